"""The records of cases are found wherever they stand in a JSON document. All data are made up."""

import json

import pytest

import truegap
from truegap import InputError

RATES = {"old": 0.8, "new": 0.4}


def marks(side, size):
    return {f"q{case}": int(case < RATES[side] * size) for case in range(size)}


def listed(scores):
    return [{"id": case, "passed": bool(score)} for case, score in scores.items()]


def keyed(scores):
    return {case: {"passed": bool(score), "answer": "x"} for case, score in scores.items()}


def summary(scores):
    return {"total": len(scores), "passed": sum(scores.values())}


def halves(scores):
    cases = list(scores.items())
    return {"sums": dict(cases[::2]), "maps": dict(cases[1::2])}


def by_topic(scores):
    return {topic: {"accuracy": 0.5, "n": 10} for topic in "abcdefg"}


def in_twos(scores):
    cases = list(scores.items())
    return {f"part {n}.js": dict(cases[n : n + 2]) for n in range(0, len(cases), 2)}


def status(score):
    return "passed" if score else "failed"


CONFIG = {"temperature": 0.7, "seeds": [1, 2, 3], "limits": {"a": 0.5, "b": 0.7}}
ONE_VERSION = {
    "keyed beside a summary": lambda s: {"summary": summary(s), "cases": keyed(s)},
    "keyed deep beside settings": lambda s: {"config": CONFIG, "a": {"b": {"c": {"d": keyed(s)}}}},
    "keyed with the summary among them": lambda s: {"summary": summary(s), **keyed(s)},
    "keyed with settings among them": lambda s: {"_meta": CONFIG, "seed": 7, **keyed(s)},
    "bare scores beside their mean": lambda s: {"accuracy": 0.5, "werte": s},
    "bare scores by metric": lambda s: {"n": len(s), "accuracy": s, "latency": s},
    "a list beside its data set": lambda s: {
        "tasks": [{"id": case, "text": "Add"} for case in [*s, "unused"]],
        "runs": listed(s),
    },
    "a list beside its failures": lambda s: {
        "failures": [row for row in listed(s) if not row["passed"]],
        "all": listed(s),
    },
    "a list beside totals by topic": lambda s: {"topics": by_topic(s), "details": listed(s)},
    "lists of passes and failures": lambda s: {
        "good": [row for row in listed(s) if row["passed"]],
        "bad": [row for row in listed(s) if not row["passed"]],
    },
    "ids under their verdicts": lambda s: {
        "passed": [case for case in s if s[case]],
        "failed": [case for case in s if not s[case]],
    },
    "a header and rows": lambda s: {"head": ["id", "score"], "body": list(s.items())},
    "bare scores among their totals": lambda s: {"model": "m", **s, "n": len(s), "mean": 0.5},
    "a list beside a training log": lambda s: {
        "history": [{"step": step, "loss": 0.5} for step in range(200)],
        "checks": [{"name": case, "passed": bool(score)} for case, score in s.items()],
    },
    "a list of suites": lambda s: {
        "suites": [
            {"name": name, **summary(part), "pass_rate": 0.5, "cases": listed(part)}
            for name, part in halves(s).items()
        ]
    },
    "pairs": lambda s: list(s.items()),
    "pairs with numbers for ids": lambda s: list(enumerate(s.values())),
    "pairs beside settings": lambda s: {"config": CONFIG, "werte": list(s.items())},
    "small suites with a status, as Jest writes them": lambda s: {
        "numTotalTests": len(s),
        "success": False,
        "testResults": [
            {
                "name": name,
                "status": status(all(part.values())),
                "assertionResults": [
                    {"fullName": case, "title": case, "status": status(score), "duration": 3}
                    for case, score in part.items()
                ],
            }
            for name, part in in_twos(s).items()
        ],
    },
    "small suites with a verdict": lambda s: [
        {"suite": name, "passed": all(part.values()), "cases": listed(part)}
        for name, part in in_twos(s).items()
    ],
    "named cases with the same few tests": lambda s: [
        {"name": case, "passed": bool(score), "tests": [{"name": n, "ok": True} for n in "ab"]}
        for case, score in s.items()
    ],
    "suites that each number their cases": lambda s: {
        name: listed(dict(enumerate(part.values(), 1))) for name, part in halves(s).items()
    },
    "keyed suites": lambda s: {
        name: {"summary": summary(part), "cases": listed(part)} for name, part in halves(s).items()
    },
    "suites of keyed cases": lambda s: {name: keyed(part) for name, part in halves(s).items()},
    "cases with trials": lambda s: [
        {"id": case, "trials": [{"trial": n, "passed": bool(score)} for n in (1, 2, 3)]}
        for case, score in s.items()
    ],
    "keyed cases with trials": lambda s: {
        case: {"topic": "sums", "tries": [{"id": f"{case}-{n}", "score": score} for n in range(7)]}
        for case, score in s.items()
    },
    "cases with a list of scores": lambda s: [
        {"id": case, "scores": [score] * 3} for case, score in s.items()
    ],
    "cases with named metrics": lambda s: [
        {"id": case, "metrics": [{"name": "accuracy", "score": score}]} for case, score in s.items()
    ],
    "cases with scored steps": lambda s: [
        {"id": case, "score": score, "steps": [{"id": n, "reward": 1} for n in range(4)]}
        for case, score in s.items()
    ],
    "cases with many tests": lambda s: [
        {**row, "tests": [{"id": f"t{n}", "passed": True} for n in range(60)]} for row in listed(s)
    ],
}
TWO_VERSIONS = {
    "a list for each": lambda v: {"config": CONFIG, **{k: listed(s) for k, s in v.items()}},
    "a mapping for each": lambda v: {"title": "run", "runs": {k: keyed(s) for k, s in v.items()}},
    "a summary and cases for each": lambda v: {
        k: {"summary": summary(s), "results": keyed(s)} for k, s in v.items()
    },
    "pairs for each": lambda v: {k: list(s.items()) for k, s in v.items()},
    "a list of runs": lambda v: {
        "runs": [{"model": k, "accuracy": 0.5, "results": listed(s)} for k, s in v.items()]
    },
    "a list of runs with keyed cases": lambda v: [{"model": k, "scores": s} for k, s in v.items()],
    "cases with a result for each": lambda v: [
        {"id": case, "results": [{"model": k, "score": v[k][case]} for k in v]} for case in v["old"]
    ],
}


def check(result, size):
    assert result.cases == size
    assert (result.old.score.estimate, result.new.score.estimate) == pytest.approx((0.8, 0.4))


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("shape", ONE_VERSION)
def test_the_cases_of_a_file_are_found(write, shape, size):
    files = [write(json.dumps(ONE_VERSION[shape](marks(s, size))), f"{s}.json") for s in RATES]
    check(truegap.compare(*files), size)


@pytest.mark.parametrize("size", [5, 40])
@pytest.mark.parametrize("shape", TWO_VERSIONS)
def test_the_versions_of_a_file_are_found(write, shape, size):
    document = TWO_VERSIONS[shape]({side: marks(side, size) for side in RATES})
    check(truegap.compare(write(json.dumps(document))), size)


def test_lines_that_hold_trials_name_their_line_in_an_error(write):
    rows = [{"id": n, "trials": [{"score": 1}, {"score": "?" if n == 2 else 0}]} for n in range(9)]
    with pytest.raises(InputError, match="line 3"):
        truegap.score(write("\n".join(map(json.dumps, rows))))


def test_what_stands_beside_the_records_is_named_in_a_note(write):
    result = truegap.score(write(json.dumps({"config": CONFIG, "rows": keyed(marks("old", 10))})))
    assert any('"config"' in note.message for note in result.notes if note.code == "other_records")


@pytest.mark.parametrize("failed", [{"error": "timeout"}, {"why": "crashed"}, None, {}])
def test_a_keyed_case_that_failed_is_unscored_and_not_lost(write, failed):
    document = {**keyed(marks("old", 10)), "q10": failed}
    assert truegap.describe(write(json.dumps(document))).cases == 11


@pytest.mark.parametrize(
    "totals",
    [
        lambda x: {"accuracy": x, "n": 1000},
        lambda x: {"Genauigkeit": x, "Anzahl": 1000},
        lambda x: {"name": "nightly", "metrics": {"accuracy": x, "f1": x, "recall": x}},
        lambda x: {"model": f"m{x}", "total": 1000, "passed": int(1000 * x), "pass_rate": x},
        lambda x: {"accuracy": {"mean": x, "std": 0.1}, "f1": {"mean": x, "std": 0.2}},
        lambda x: {"accuracy": x, "by_topic": by_topic(x)},
        lambda x: {"accuracy": x, "per_topic": dict.fromkeys("abcdefg", x)},
        lambda x: [{"metric": "accuracy", "value": x}, {"metric": "f1", "value": x}],
    ],
)
def test_two_summaries_are_refused_as_totals(write, totals):
    files = [write(json.dumps(totals(x)), f"{s}.json") for s, x in (("old", 0.92), ("new", 0.61))]
    with pytest.raises(InputError, match="only totals") as error:
        truegap.compare(*files, gate="not-worse")
    assert "unpaired" not in str(error.value)


def beside(name, field, count=40, ids=True):
    """A list that is the same in both versions, and whose field is named like a score."""
    about = [
        {"id": f"q{n}", "question": f"Why {n}?"} if ids else {"doc": f"d{n}"} for n in range(count)
    ]
    return {name: [{**row, field: n % 4 + 2} for n, row in enumerate(about)]}


def files_with(write, other, field="ok"):
    def document(side):
        rows = [{"id": case, field: bool(score)} for case, score in marks(side, 40).items()]
        return json.dumps({**other(side), "results": rows})

    return [write(document(side), f"{side}.json") for side in RATES]


@pytest.mark.parametrize("field", ["ok", "treffer", "passed", "score"])
@pytest.mark.parametrize(
    "other",
    [
        beside("dataset", "expected_score"),
        beside("dataset", "rating"),
        beside("dataset", "rating", 50),
        beside("retrievals", "score", 200, ids=False),
    ],
)
def test_a_list_that_both_files_share_is_not_the_results(write, other, field):
    check(truegap.compare(*files_with(write, lambda side: other, field)), 40)


@pytest.mark.parametrize("ids", [True, False])
@pytest.mark.parametrize("count", [30, 200])
def test_a_name_in_another_list_does_not_outrank_verdicts(write, count, ids):
    files = files_with(
        write, lambda side: beside("x", "score", count + len(side) + (side == "old"), ids)
    )
    with pytest.raises(InputError, match="several lists"):
        truegap.compare(*files, gate="not-worse")


def test_unchanged_verdicts_do_not_give_way_to_a_list_that_changed(write):
    results = [{"question": f"Why {n}?", "ok": n > 9} for n in range(40)]
    others = {s: [{"id": n, "score": rate} for n in range(40)] for s, rate in RATES.items()}
    files = [write(json.dumps({"a": results, "b": others[s]}), f"{s}.json") for s in RATES]
    with pytest.raises(InputError, match="several lists"):
        truegap.compare(*files)


def as_lines(side, first=(), last=()):
    cases = [{"type": "case", **row} for row in listed(marks(side, 40))]
    return "\n".join(map(json.dumps, [*first, *cases, *last]))


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ([{"type": "start", "release": "a"}], [{"type": "end", "passed": 9, "failed": 31}]),
        ([{"config": {"seed": 1}}], [{"summary": {"failed": 3}}]),
        ([], [{"total": 40, "passed": 9}]),
    ],
)
def test_lines_about_the_run_are_left_aside(write, first, last):
    result = truegap.compare(*(write(as_lines(s, first, last), f"{s}.jsonl") for s in RATES))
    check(result, 40)
    assert any("the last line" in note.message for note in result.notes)


def test_an_error_below_a_header_line_names_its_own_line(write):
    text = as_lines("old", [{"type": "start", "seed": 1}], [{"id": "x", "passed": "?"}])
    with pytest.raises(InputError, match="line 42"):
        truegap.score(write(text))


def test_a_last_case_that_failed_is_no_summary(write):
    failed = {"type": "dropped", "id": "q40", "why": "kaputt"}
    assert truegap.describe(write(as_lines("old", last=[failed]))).cases == 41
    for nameless in ({"type": "error", "message": "boom"}, {"why": "kaputt"}):
        with pytest.raises(InputError, match="line 41"):
            truegap.score(write(as_lines("old", last=[nameless])))


def test_lists_of_ids_under_verdicts_lose_no_case(write):
    ids = [f"q{n}" for n in range(12)]
    lists = {"resolved_ids": ids[:6], "unresolved_ids": ids[6:8], "error_ids": ids[8:10]}
    path = write(json.dumps({**lists, "waiting_ids": ids[10:]}))
    assert truegap.describe(path).cases == 12
    assert truegap.score(path, missing="drop").versions[0].score.estimate == 0.75


def test_a_small_list_with_its_own_ids_and_scores_is_not_passed_over(write):
    def safety(side):
        return {"safety": [{"test_id": f"s{n}", "rating": 5 * RATES[side]} for n in range(4)]}

    with pytest.raises(InputError, match="several lists"):
        truegap.compare(*files_with(write, safety, "passed"), gate="not-worse")
