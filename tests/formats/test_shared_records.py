"""The made-up files in ../shared/inputs/reading, whose records stand among other things."""

import pytest

import truegap
from truegap import InputError


@pytest.fixture
def reading(shared):
    return shared / "inputs/reading"


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        ("keyed-records/summary_old.json keyed-records/summary_new.json", {}, (0.9, 0.3, 40)),
        ("keyed-records/worse_old.json keyed-records/worse_new.json", {}, (0.9, 0.3, 40)),
        ("prediction-gold/old.json prediction-gold/new.json", {}, (0.5, 0.9, 60)),
        ("sidecar/old sidecar/new", {}, (4, 4, 30)),
        ("text-column/old.jsonl text-column/new.jsonl", {}, (0.6, 0.8, 10)),
        ("sheets/results.xlsx", {"old": "baseline", "new": "candidate"}, (0.5, 0.8, 40)),
        ("sheets/results.xlsx", {}, (0.5, 0.8, 40)),
        ("promptfoo-old-csv/results.csv", {}, (0.5, 0.9, 30)),
        ("promptfoo-old-csv/long_header.csv", {}, (0.5, 0.9, 30)),
        ("tau2/old.json tau2/new.json", {}, (0.4, 0.8, 20)),
    ],
)
def test_the_cases_are_found(reading, names, options, expected):
    result = truegap.compare(*(reading / name for name in names.split()), **options)
    figures = result.old.score.estimate, result.new.score.estimate, result.cases
    assert figures == pytest.approx(expected)


@pytest.mark.parametrize("name", ["trec/{}.txt", "trec/headed_{}.tsv"])
def test_the_row_of_all_queries_is_no_query(reading, name):
    assert truegap.compare(*(reading / name.format(side) for side in ("old", "new"))).cases == 15


def test_a_file_for_each_case_is_one_version(reading):
    [version] = truegap.score(reading / "file-per-case/old").versions
    assert (version.score.estimate, version.cases) == (7, 12)


def test_totals_are_refused(reading):
    with pytest.raises(InputError, match="only totals"):
        truegap.compare(reading / "summary1.csv", gate="not-worse")
