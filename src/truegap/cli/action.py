"""The GitHub Action's one step: run a gate, and write the job summary and the step's outputs."""

import json
import os
import secrets
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from truegap.cli.output import BAD_INPUT, GATE_FAILED
from truegap.core.messages import InputError
from truegap.core.options import several
from truegap.render.blocks import Block, Command, Headline, Text
from truegap.render.markdown import to_markdown
from truegap.settings import settings_for

_COMMAND = "truegap compare "


def main() -> int:
    """Run the comparison that the action's inputs describe, and return its exit code."""
    folder = Path(tempfile.mkdtemp(prefix="truegap-", dir=os.environ["RUNNER_TEMP"]))
    summary, report = folder / "summary.md", folder / "report.html"
    outputs: dict[str, object] = {"passed": "false", "summary": summary}
    try:
        words = _arguments()
        result = json.loads(_compare("--json", *words))
        text = _compare("--markdown", *words, report=report)
        passed = result["gate"]["passed"]
        outputs |= {"passed": json.dumps(passed), "verdict": result["verdict"], "report": report}
        code = 0 if passed else GATE_FAILED
    except (InputError, json.JSONDecodeError) as error:
        reason = (
            error.message if isinstance(error, InputError) else "The options ask for no result."
        )
        text = to_markdown(_no_verdict(reason)) + "\n"
        code = BAD_INPUT
    summary.write_text(text, encoding="utf-8")
    _append("GITHUB_STEP_SUMMARY", text)
    _append("GITHUB_OUTPUT", "".join(f"{name}={value}\n" for name, value in outputs.items()))
    # The runner takes log lines such as "::error::" for commands, and a name could spell one.
    token = secrets.token_hex()
    sys.stdout.buffer.write(f"::stop-commands::{token}\n{text}::{token}::\n".encode())
    return code


def _no_verdict(reason: str) -> list[Block]:
    """The error as a headline. One that has commands to copy keeps its lines."""
    lines = [line.strip() for line in reason.splitlines() if line.strip()]
    if not any(line.startswith(_COMMAND) for line in lines):
        return [Headline("NO VERDICT", " ".join(reason.split()), "bad")]
    rest = (Command(line) if line.startswith(_COMMAND) else Text(line) for line in lines[1:])
    return [Headline("NO VERDICT", lines[0], "bad"), *rest]


def _arguments() -> list[str]:
    def action_input(name: str) -> str:
        return os.environ.get(f"TRUEGAP_{name.upper()}", "").strip()

    try:
        options = shlex.split(action_input("options"))
    except ValueError as error:
        raise InputError(f"The action's options cannot be split into words: {error}.") from None
    gates = [line.strip() for line in action_input("gate").splitlines() if line.strip()]
    if any(word.partition("=")[0] == "--gate" for word in options):
        gates = []
    elif not gates:
        gates = several(settings_for("compare").get("gate", "not-worse"))
    versions = [f"--{name}={action_input(name)}" for name in ("old", "new") if action_input(name)]
    files = [line.strip() for line in action_input("files").splitlines() if line.strip()]
    return [*(f"--gate={gate}" for gate in gates), *versions, *options, "--", *files]


def _compare(*words: str, report: Path | None = None) -> str:
    page = [] if report is None else ["--html", str(report)]
    command = [sys.executable, "-I", "-X", "utf8", "-m", "truegap", "compare", *page, *words]
    done = subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode not in (0, GATE_FAILED):
        raise InputError(done.stderr or f"truegap stopped with code {done.returncode}.")
    return done.stdout


def _append(variable: str, text: str) -> None:
    with Path(os.environ[variable]).open("a", encoding="utf-8") as file:
        file.write(text)


if __name__ == "__main__":
    sys.exit(main())
