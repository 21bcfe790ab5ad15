"""Time and peak memory of reading each tool's export, at a usual size and at ten times that.

python benchmarks/readers.py [--cases 1000] [FORMAT...]

The exports are made up. A reader fails if its time or memory, beyond that of a tiny file, grows
more than half again as fast as the file.
"""

import argparse
import csv
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import polars as pl
from large_log import prose

MB = 10**6
GROWTH, TOLERANCE = 10, 1.5
# Differences smaller than these are the noise of starting Python and of its allocator.
LEAST_SECONDS, LEAST_BYTES = 0.1, 10 * MB
READ = """
import sys, time
from truegap.pipeline.read import read
from truegap.pipeline.resolve import resolve_scores
start = time.process_time()
options = {"metric": sys.argv[2]}
cases = resolve_scores(read([sys.argv[1]], options), options).frame["case"].n_unique()
print(cases, time.process_time() - start)
"""


def langsmith(case, question, answer, passed):
    texts = {"inputs.question": question, "outputs.answer": answer, "error": None}
    return texts | {"feedback.ok": passed, "execution_time": 1.5, "example_id": case}


def braintrust(case, question, answer, passed):
    return {"input": question, "output": answer, "scores": {"ok": passed}, "exc_info": None}


def ragas(case, question, answer, passed):
    contexts = [prose(case, "context", 1000)]
    return {
        "user_input": question,
        "retrieved_contexts": contexts,
        "response": answer,
        "ok": passed,
    }


def mlflow(case, question, answer, passed):
    mark = {"assessment_name": "ok", "feedback": {"value": passed}, "rationale": answer[:300]}
    trace = {"trace_id": f"tr-{case}", "state": "OK", "execution_duration": 1500}
    trace |= {"request": {"question": question}, "response": answer, "tags": {"topic": case % 9}}
    return trace | {"spans": [{"attributes": {"outputs": answer}}], "assessments": [mark]}


def azure(case, question, answer, passed):
    return {"inputs.query": question, "outputs.response": answer, "outputs.judge.ok": passed}


def phoenix(case, question, answer, passed):
    run = {"example_id": case, "repetition_number": 1, "input": {"question": question}}
    marks = [{"name": "ok", "score": passed, "explanation": answer[:300]}]
    return run | {"reference_output": {}, "output": answer, "annotations": marks}


def langfuse(case, question, answer, passed):
    marks = [{"name": "ok", "value": passed}]
    return {"item": {"input": question}, "output": answer, "evaluations": marks, "trace_id": case}


def weave(case, question, answer, passed):
    call = {"op_name": "weave:///t/p/op/Evaluation.predict_and_score:x", "trace_id": "t"}
    output = {"output": answer, "scores": {"ok": passed}}
    return call | {"inputs": {"example": {"question": question}}, "output": output}


def lighteval(case, question, answer, passed):
    doc = {"id": str(case), "query": question, "choices": ["4"], "gold_index": 0}
    return {"doc": doc, "metric": {"ok": passed}, "model_response": {"text": [answer]}}


def terminal_bench(case, question, answer, passed):
    trial = {"task_id": case, "trial_name": f"{case}.1-of-1.run", "instruction": question}
    return trial | {"is_resolved": bool(passed), "failure_mode": "unset"}


def harbor(case, question, answer, passed):
    trial = {"task_name": f"t{case}", "trial_name": f"t{case}__x", "agent_info": {"name": "a"}}
    return trial | {"verifier_result": {"rewards": {"ok": passed}}, "config": {"note": answer}}


def evalplus(case, question, answer, passed):
    return {"solution": answer, "base_status": "pass" if passed else "fail", "plus_status": "pass"}


def bfcl(case, question, answer, passed):
    return {"id": f"simple_{case}", "result": answer, "valid": bool(passed)}


def mt_bench(case, question, answer, passed):
    asked = {"question_id": case, "turn": 1, "model": "m", "user_prompt": question + answer}
    return asked | {"judge": ["j", "v1"], "judgment": answer[:300], "score": 4 + 4 * passed}


def alpaca_eval(case, question, answer, passed):
    pair = {"generator_1": "a", "generator_2": "b", "output_1": answer, "output_2": answer}
    return pair | {"instruction": question, "preference": 1 + passed}


def unknown(case, question, answer, passed):
    return {
        "id": case,
        "input": question,
        "output": answer,
        "checks": [{"name": "a", "ok": passed}],
    }


def as_csv(path, rows):
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, rows[0])
        writer.writeheader()
        writer.writerows(rows)


def as_lines(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))


def as_json(key=None):
    return lambda path, rows: path.write_text(json.dumps({key: rows} if key else rows))


def as_parquet(path, rows):
    pl.DataFrame(rows).write_parquet(path)


def as_job(path, rows):
    for row in rows:
        (path.parent / row["trial_name"]).mkdir()
        as_json()(path.parent / row["trial_name"] / "result.json", row)
    tallies = {"reward_stats": {"ok": {"1": [row["trial_name"] for row in rows]}}}
    as_json()(path, {"n_total_trials": len(rows), "stats": {"evals": {"a__set": tallies}}})


def as_tasks(path, rows):
    as_json()(path, {"date": "", "hash": "", "eval": {n: [row] for n, row in enumerate(rows)}})


def as_failures(path, rows):
    failures = [row for row in rows if not row["valid"]]
    totals = {"accuracy": 0, "correct_count": len(rows) - len(failures), "total_count": len(rows)}
    as_lines(path, [totals, *failures])
    as_lines(path.with_name("run_result.json"), rows)


# How each is saved, under what name, and its metric.
FORMATS = {
    langsmith: (as_csv, "run.csv", "ok"),
    braintrust: (as_json("results"), "run.json", "ok"),
    ragas: (as_csv, "run.csv", "ok"),
    mlflow: (as_csv, "run.csv", "ok"),
    azure: (as_json("rows"), "run.json", "ok"),
    phoenix: (as_json(), "run.json", "ok"),
    langfuse: (as_json("item_results"), "run.json", "ok"),
    weave: (as_csv, "run.csv", "ok"),
    lighteval: (as_parquet, "run.parquet", "ok"),
    terminal_bench: (as_json("results"), "run.json", "is_resolved"),
    harbor: (as_job, "result.json", "ok"),
    evalplus: (as_tasks, "run.json", "plus"),
    bfcl: (as_failures, "run_score.json", "valid"),
    mt_bench: (as_lines, "run.jsonl", "score"),
    alpaca_eval: (as_json(), "run.json", "win_rate"),
    unknown: (as_lines, "run.jsonl", "checks.a.ok"),
}


def write(make, path: Path, cases: int) -> None:
    """Questions of 500 characters, and answers of 2,000."""
    texts = ((n, prose(n, "", 500), prose(n, "answer", 2000)) for n in range(cases))
    FORMATS[make][0](path, [make(n, *said, int(n % 4 > 0)) for n, *said in texts])


def measure(make, cases: int) -> tuple[float, float, float]:
    """The bytes on disk, the seconds of processor time, and the peak resident bytes."""
    _, name, metric = FORMATS[make]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, name)
        # A child starts with its parent's peak, so the rows are made in another process.
        making = [sys.executable, __file__, make.__name__, f"--cases={cases}", f"--write={path}"]
        subprocess.run(making, check=True)
        size = sum(file.stat().st_size for file in Path(folder).rglob("*.*"))
        command = [sys.executable, "-c", READ, path, metric]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            cases_read, seconds = process.stdout.read().split()
            peak = os.wait4(process.pid, 0)[2].ru_maxrss
    assert int(cases_read) == cases, cases_read
    return size, float(seconds), peak * (1 if sys.platform == "darwin" else 1024)


def main() -> None:
    makers = {make.__name__: make for make in FORMATS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("formats", nargs="*", default=list(makers), help=", ".join(makers))
    parser.add_argument("--cases", type=int, default=1000, help="the usual size")
    parser.add_argument("--write", type=Path, help="only write one export, to this path")
    args = parser.parse_args()
    if args.write:
        return write(makers[args.formats[0]], args.write, args.cases)
    failed = []
    for name in args.formats:
        sizes = (20, args.cases, args.cases * GROWTH)
        tiny, usual, large = (measure(makers[name], cases) for cases in sizes)
        file, time, memory = (
            (large[at] - tiny[at]) / max(usual[at] - tiny[at], least)
            for at, least in enumerate((1, LEAST_SECONDS, LEAST_BYTES))
        )
        print(
            f"{name:15}{large[0] / MB:4.0f} MB {large[1]:5.1f} s {large[2] / MB:5.0f} MB at peak; "
            f"file x{file:.1f}, time x{time:.1f}, memory x{memory:.1f}",
            flush=True,
        )
        if max(time, memory) > TOLERANCE * file:
            failed.append(name)
    return sys.exit(f"Grew faster than the file: {', '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
