"""Time and peak memory of `truegap compare` on very large made-up logs.

python benchmarks/large_log.py [--gigabytes 1] [FORMAT...]
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import zipfile
from collections.abc import Iterator
from pathlib import Path

GB = 10**9
# For each gigabyte of a log.
MOST_MEMORY = 0.4 * GB
# Every fourth case fails in old, and every fifth in new.
FAILS = {"old": 4, "new": 5}


def prose(case: int, salt: str, length: int) -> str:
    return random.Random(f"{case}{salt}").randbytes(length // 2).hex(" ", 3)[:length]


def inspect_sample(case: int, version: str) -> dict:
    """A question of 500 characters and an answer of 2,000, which the log holds several times."""
    question, answer = prose(case, "", 500), prose(case, version, 2000)
    messages = [{"role": "user", "content": question}, {"role": "assistant", "content": answer}]
    output = {"choices": [{"message": messages[1]}], "completion": answer}
    return {
        "id": case,
        "epoch": 1,
        "input": question,
        "target": "4",
        "messages": messages,
        "output": output,
        "scores": {"match": {"value": "C" if case % FAILS[version] else "I"}},
        "metadata": {"topic": f"topic {case % 9}"},
        "events": [{"event": "model", "input": messages[:1], "output": output}],
        "total_time": 1 + case % 7 / 10,
    }


def promptfoo_row(case: int, version: str) -> dict:
    """The same question and answer. Here the answer is held once, and is a third of the log."""
    question, passed = prose(case, "", 500), bool(case % FAILS[version])
    check = {"pass": passed, "reason": prose(case, "why", 700), "assertion": {"type": "llm-rubric"}}
    return {
        "promptIdx": list(FAILS).index(version),
        "testIdx": case,
        "success": passed,
        "score": float(passed),
        "provider": {"id": "mock"},
        "prompt": {"raw": question, "label": version},
        "response": {"output": prose(case, version, 2000)},
        "gradingResult": {**check, "componentResults": [check]},
        "vars": {"question": question},
        "testCase": {"vars": {"question": question}, "metadata": {"topic": f"topic {case % 9}"}},
        "latencyMs": 1000 + case % 7 * 100,
    }


def enough(make, versions: list[str], size: float) -> Iterator[str]:
    """Records for as many cases, in twenties, as fill `size` bytes."""
    case = 0
    while size > 0 or case % 20:
        for version in versions:
            size -= len(record := json.dumps(make(case, version)))
            yield record
        case += 1


def write_list(path: Path, before: str, records: Iterator[str], after: str) -> Path:
    with path.open("w") as file:
        file.write(before + next(records))
        file.writelines(f",\n{record}" for record in records)
        file.write(after)
    return path


def header(version: str) -> dict:
    return {"status": "success", "eval": {"task": "large", "model": version, "dataset": {}}}


def inspect_json(folder: Path, size: float) -> list[Path]:
    return [
        write_list(
            folder / f"{version}.json",
            json.dumps(header(version))[:-1] + ', "samples": [',
            enough(inspect_sample, [version], size),
            "]}",
        )
        for version in FAILS
    ]


def inspect_eval(folder: Path, size: float) -> list[Path]:
    for version in FAILS:
        with zipfile.ZipFile(folder / f"{version}.eval", "w") as archive:
            archive.writestr("header.json", json.dumps(header(version)))
            for case, sample in enumerate(enough(inspect_sample, [version], size)):
                archive.writestr(f"samples/{case}_epoch_1.json", sample)
    return [folder / f"{version}.eval" for version in FAILS]


def promptfoo(folder: Path, size: float) -> list[Path]:
    start = '{"evalId": "large", "results": {"version": 3, "results": ['
    return [write_list(folder / "both.json", start, enough(promptfoo_row, [*FAILS], size), "]}}")]


def measure(files: list[Path]) -> tuple[dict, float, float]:
    """The result, the seconds of processor time, and the peak resident memory in bytes."""
    command = [sys.executable, "-m", "truegap", "compare", *files, "--json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    unit = 1 if sys.platform == "darwin" else 1024
    return json.loads(output), usage.ru_utime + usage.ru_stime, usage.ru_maxrss * unit


def main() -> None:
    makers = {maker.__name__: maker for maker in (inspect_json, inspect_eval, promptfoo)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(makers), help=", ".join(makers))
    parser.add_argument("--gigabytes", type=float, default=1.0, help="the size of each log")
    args = parser.parse_args()
    over = False
    for name in args.formats:
        with tempfile.TemporaryDirectory() as folder:
            files = makers[name](Path(folder), args.gigabytes * GB)
            sizes = " + ".join(f"{path.stat().st_size / GB:.2f}" for path in files)
            result, seconds, peak = measure(files)
        assert abs(result["gap"]["estimate"] - (1 / 4 - 1 / 5)) < 1e-3, result["gap"]
        print(f"{name}: {sizes} GB, {result['cases']:,} cases, {seconds:.0f} s, {peak / GB:.2f} GB")
        over |= peak >= MOST_MEMORY * max(args.gigabytes, 1)
    sys.exit("The peak was over its limit." if over else 0)


if __name__ == "__main__":
    main()
