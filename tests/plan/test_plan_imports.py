import subprocess
import sys

SCRIPT = """
import sys, truegap
truegap.plan(old=0.82, new=0.85, disagreement=0.1)
print(sorted({"truegap.audit.report_card", "scipy.sparse", "sqlite3"} & set(sys.modules)))
"""


def test_a_plan_without_labels_does_not_load_the_audit():
    done = subprocess.run(
        [sys.executable, "-c", SCRIPT], capture_output=True, text=True, check=True
    )
    assert done.stdout.strip() == "[]"
