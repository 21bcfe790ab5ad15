"""Inspect itself runs two mock models, and its logs are compared as it left them."""

import json
import os
import subprocess
import sys
from importlib.util import find_spec

import pytest

# Of 30 cases, old gets the first 10 right, and new gets all but the first 2.
SCRIPT = """
import json
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import match

def run(right, log_format):
    def reply(messages, *rest):
        number = int(messages[-1].text.split()[-1])
        output = ModelOutput.from_content("mockllm", str(2 * number if number in right else -1))
        # Without this, the mock would download a tokenizer to count.
        output.usage = ModelUsage(input_tokens=2, output_tokens=1, total_tokens=3)
        return output

    cases = [Sample(input=f"Double {n}", target=str(2 * n)) for n in range(30)]
    [log] = eval(
        Task(dataset=cases, scorer=match(location="exact"), name="double"),
        model=get_model("mockllm/model", custom_outputs=reply, memoize=False),
        log_dir="logs",
        log_format=log_format,
        display="none",
    )
    return log.location, log.results.scores[0].metrics["accuracy"].value

print(json.dumps([run(range(10), "eval"), run(range(2, 30), "json")]))
"""


def test_two_real_inspect_runs_of_one_model_are_compared(needs, tmp_path, cli):
    needs(find_spec("inspect_ai"), "needs Inspect: uv sync --group harnesses")
    homes = dict.fromkeys(["XDG_DATA_HOME", "XDG_CACHE_HOME"], str(tmp_path))
    ran = subprocess.run(
        [sys.executable, "-c", SCRIPT],
        cwd=tmp_path,
        env=os.environ | homes,
        capture_output=True,
        text=True,
    )
    assert ran.returncode == 0, ran.stderr
    (old, old_mean), (new, new_mean) = json.loads(ran.stdout.splitlines()[-1])
    result = json.loads(cli("compare", tmp_path / old, tmp_path / new, "--json").stdout)
    assert (result["verdict"], result["fixed"], result["broken"]) == ("better", 20, 2)
    assert result["old"]["score"]["estimate"] == pytest.approx(old_mean)
    assert result["new"]["score"]["estimate"] == pytest.approx(new_mean)
