"""Small made-up logs, with the fields that each harness writes."""

import json


def inspect_log(scores, model="m", task="quiz", created="2026-03-01T09:00:00+00:00", **spec):
    """`scores` maps a sample's id to its value, or to the fields that replace the usual ones."""
    samples = [
        {"id": case, "epoch": 1, "input": f"{task} question {case}", "target": "4"}
        | (value if isinstance(value, dict) else {"scores": {"match": {"value": value}}})
        for case, value in scores.items()
    ]
    spec = {"task": task, "model": model, "created": created, "dataset": {}, **spec}
    return json.dumps({"version": 2, "status": "success", "eval": spec, "samples": samples})


def promptfoo_row(question, success, place=0, **fields):
    return {
        "promptIdx": place,
        "testIdx": 0,
        "success": success,
        "score": float(success),
        "provider": {"id": "echo"},
        "prompt": {"label": f"prompt{place}"},
        "gradingResult": {"pass": success},
        "vars": {"question": question},
        **fields,
    }


def lm_eval_row(case, **fields):
    return {"doc_id": case, "doc": {"q": f"question {case}"}, "filtered_resps": ["a"], **fields}


def junit(*cases):
    return f"<testsuite name='suite'>{''.join(cases)}</testsuite>"


def lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows)
