"""Each command that an output suggests runs as it stands, on input that needs its flags."""

import csv
import html
import re
import shlex
import sys
from pathlib import Path
from random import Random

import pytest

# No column's name can be guessed, there is a third version, and half the rows are not wanted.
READ = (
    "'my runs.csv' --case-column ticket --version-column 'the build' --metric ok --where env=live"
)
PAIR = "--old 'blue one' --new red"
COMMANDS = [
    f"compare {READ} {PAIR} --by topic --labels human",
    f"score {READ}",
    f"rank {READ}",
    f"history {READ}",
    f"describe {READ}",
    f"plan --from {READ} {PAIR} --gap 3%",
    "plan --old 80% --gap 3%",
    f"audit report {READ} --labels human",
    f"audit report {READ} {PAIR} --labels human",
    f"audit report {READ} --version red --labels human",
    f"audit draw {READ} {PAIR} --cases 30 --out audit.db",
]
# They serve a page, or need what only the user can give.
NOT_RUN = re.compile(r"truegap (audit label|calculator)|old\.csv new\.csv|\b[A-Z]{4,}\b")


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    """Run a line in a folder of results. Returns the commands that it printed or put in a page."""
    chance = Random(0)
    with (tmp_path / "my runs.csv").open("w", newline="") as file:
        rows = csv.writer(file)
        rows.writerow(["ticket", "the build", "ok", "env", "topic", "human", "date", "answer"])
        for day, (build, rate) in enumerate({"blue one": 0.9, "red": 0.5, "green": 0.5}.items(), 1):
            for n, env in ((n, env) for n in range(120) for env in ("live", "test")):
                ok = int(chance.random() < rate)
                label = "" if n % 2 else ok if chance.random() < 0.9 else 1 - ok
                rows.writerow(
                    [n, build, ok, env, "abc"[n % 3], label, f"2026-03-0{day}", f"{build} {n}"]
                )
    monkeypatch.chdir(tmp_path)

    def run(line):
        words = shlex.split(line.removeprefix("truegap "))
        monkeypatch.setattr(sys, "argv", ["truegap", *words])
        done = cli(*words)
        assert done.exit_code in (0, 1), f"{line}\n{done.stderr}"
        suggested = re.findall(r"^ +(truegap .*)", done.stdout, re.M)
        if "--html" in words:
            for shown in re.findall(
                "<pre><code>(truegap .*?)</code>", (tmp_path / "a.html").read_text()
            ):
                suggested.append(html.unescape(re.sub("<[^>]*>", "", shown)))
        return [command for command in dict.fromkeys(suggested) if not NOT_RUN.search(command)]

    return run


@pytest.mark.parametrize("command", COMMANDS)
def test_every_suggested_command_runs(run, command):
    suggested = run(f"{command} --html a.html")
    assert suggested
    for line in suggested:
        # The page says how it was made, and a draw never overwrites its file.
        if line.startswith("truegap audit draw"):
            Path("audit.db").unlink(missing_ok=True)
        run(line)


def test_the_steps_of_an_audit_lead_to_a_comparison_that_runs(run, tmp_path):
    run(COMMANDS[-1])
    later = run("audit export audit.db sheet.csv")
    with (tmp_path / "sheet.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row | {"label": "pass"} for row in csv.DictReader(file)]
    with (tmp_path / "sheet.csv").open("w", encoding="utf-8", newline="") as file:
        sheet = csv.DictWriter(file, rows[0])
        sheet.writeheader()
        sheet.writerows(rows)
    later += run("audit import audit.db sheet.csv --rater ann")
    later += run("audit report audit.db")
    assert any(line.startswith("truegap compare") for line in later)
    for line in later:
        run(line)


def test_the_demos_commands_run(run):
    suggested = run("demo")
    assert len(suggested) == 2
    for line in suggested:
        run(line)
