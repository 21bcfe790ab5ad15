"""The case, the version and the scores are found by structure, whatever their columns' names."""

import duckdb
import numpy as np
import polars as pl
import pytest
from results_made_up import codes

from truegap import InputError, compare, describe, rank, score

LETTERS = ["bcdfgjkqvxz", "бвгджзклмн", "βγδζθλξπφψ", "あいうえおかきくけこ"]


def nonsense(rng, names):
    """A new name for each of `names`, in one of several scripts."""
    letters = list(LETTERS[rng.integers(len(LETTERS))])
    words = set()
    while len(words) < len(names):
        words.add("".join(rng.choice(letters, rng.integers(5, 9))))
    return dict(zip(names, rng.permutation(sorted(words)).tolist(), strict=True))


def made_up_results(rng):
    """Results with the usual names, and the shares of the cases that v1 and v2 pass.

    They have an id or a question, and any of some columns that describe a case, run or answer.
    """
    cases, repeats = int(rng.integers(40, 150)), int(rng.choice([1, 1, 3]))
    old = rng.random(cases) < 0.65
    change = rng.choice([-1, 0, 1])
    flipped = (rng.random(cases) < 0.5) & (old if change < 0 else ~old) & bool(change)
    new = old ^ flipped
    ids = [list(range(cases)), [f"t-{n:03}" for n in range(cases)]][rng.integers(2)]
    rows = [
        {
            "case": ids[n],
            "question": f"What is the rule for order {n * 7 + 3}?",
            "version": version,
            "repeat": repeat,
            "passed": "PASS" if marks[n] else "FAIL",
            "topic": ("billing", "refunds", "shipping")[n % 3],
            "answer": f"See section {rng.integers(10**9)} of the handbook.",
            "latency_ms": int(rng.integers(200, 4000)),
            "trace_id": f"{rng.integers(2**60):x}",
            "difficulty": 1 + n * n % 4,
            "temperature": 0.2 if version == "v1" else 0.7,
        }
        for version, marks in (("v1", old), ("v2", new))
        for n in range(cases)
        for repeat in range(repeats)
    ]
    identifying = [["case"], ["question"], ["case", "question"]][rng.integers(3)]
    extras = [name for name in list(rows[0])[5:] if rng.random() < 0.5]
    kept = [*identifying, "version", "passed", *extras, *(["repeat"] if repeats > 1 else [])]
    frame = pl.DataFrame(rows).select(rng.permutation(kept).tolist())
    if rng.random() < 0.5:
        frame = frame[rng.permutation(frame.height)]
    return frame, cases, old.mean(), new.mean()


@pytest.mark.parametrize("seed", range(40))
def test_columns_renamed_to_nonsense_give_the_same_verdict(seed, tmp_path):
    rng = np.random.default_rng(seed)
    frame, cases, old, new = made_up_results(rng)
    tables = [frame]
    if seed % 2:
        tables = [frame.filter(version=name).drop("version") for name in ("v1", "v2")]
    names, results = nonsense(rng, tables[0].columns), []
    for renaming in ({}, names):
        paths = [tmp_path / f"{side}.csv" for side in ("first", "second")[: len(tables)]]
        for table, path in zip(tables, paths, strict=True):
            table.rename(renaming).write_csv(path)
        # A refusal raises, and so fails the test.
        results.append(compare(*paths, gate="not-worse"))
    named, renamed = results
    assert (renamed.verdict, renamed.passed) == (named.verdict, named.passed)
    assert (renamed.cases, renamed.metric.name) == (cases, names["passed"])
    assert renamed.gap.estimate == pytest.approx(new - old)
    if old != new:
        assert renamed.verdict == ("better" if new > old else "worse")


def two_runs(cases=60, **columns):
    """Two runs, of which the second breaks a third of the cases. A column is `cell(n, side)`."""
    return [
        pl.DataFrame(
            {name: [cell(n, side) for n in range(cases)] for name, cell in columns.items()}
            | {"score": [int(not side or n % 3 > 0) for n in range(cases)]}
        )
        for side in (0, 1)
    ]


def changes(*sources, **options):
    result = compare(*sources, **options)
    return result.cases, result.fixed, result.broken


def case_column(*sources):
    return compare(*sources).inputs[0].columns["case"]


def test_an_id_that_is_new_in_each_run_gives_way_to_one_that_recurs():
    runs = two_runs(id=lambda n, side: f"r{side}-{n}", scenario=lambda n, side: f"flow {n}")
    assert (changes(*runs), case_column(*runs)) == ((60, 0, 20), "scenario")


def test_ids_that_give_the_same_pairing_are_no_ambiguity():
    runs = two_runs(id=lambda n, side: n, task_id=lambda n, side: f"k{n * n}")
    assert changes(*runs) == (60, 0, 20)


def test_ids_that_pair_differently_stop_a_verdict_that_they_would_change():
    marks = [n / 100 for n in range(60)]
    old = pl.DataFrame({"uid": [f"a{n * n}" for n in range(60)], "score": marks})
    old = old.with_columns(key=pl.col("uid").str.replace("a", "b"))
    new = old.with_columns(pl.col("score") + 0.06, pl.col("key").reverse())
    with pytest.raises(InputError, match='case_column="key"'):
        compare(old, new)


def test_an_answer_that_mostly_recurs_is_not_the_id():
    def reply(n, side):
        return f"The reply to case {n}" + ("!" if side and n % 3 == 0 else "")

    runs = two_runs(aaa=reply, bbb=lambda n, side: n)
    assert changes(*runs) == (60, 0, 20)


@pytest.mark.parametrize("name", ["id", "nr"])
def test_a_row_number_gives_way_to_a_text_that_recurs_in_another_order(name):
    old, new = two_runs(vraag=lambda n, side: f"Hoe werkt regel {n * n}?")
    old = old.with_columns(score=pl.int_range(60) % 3 != 1)
    numbered = (frame.with_row_index(name) for frame in (old, new.reverse()))
    assert changes(*numbered) == (60, 20, 20)


def test_a_topic_is_not_an_id():
    with pytest.raises(InputError, match="no ids"):
        compare(*two_runs(thema=lambda n, side: ("eins", "zwei", "drei", "vier")[n % 4]))


@pytest.mark.parametrize("first", ["dataset", "reeks"])
def test_numbers_that_start_again_in_each_group_are_part_of_the_id(first):
    groups = ["math"] * 30 + ["law"] * 20 + ["code"] * 10
    runs = two_runs(
        **{first: lambda n, side: groups[n]}, id=lambda n, side: groups[:n].count(groups[n])
    )
    assert changes(*runs) == (60, 0, 20)
    assert "case_columns" in codes(compare(*runs))


def test_an_id_given_by_the_user_does_not_merge_different_questions():
    runs = two_runs(local=lambda n, side: n % 5, frage=lambda n, side: f"Wie lautet Regel {n}?")
    assert changes(*runs, case_column="local") == (60, 0, 20)


def test_numbered_questions_on_a_few_documents_are_not_repeats_of_one_run():
    run, _ = two_runs(arquivo=lambda n, side: f"manual{n // 5}.pdf", local=lambda n, side: n % 5)
    assert score(run).versions[0].cases == 60


def test_a_counter_under_any_name_numbers_repeats():
    runs = two_runs(fall=lambda n, side: f"f{n // 3}", lauf=lambda n, side: n % 3)
    assert (compare(*runs).cases, compare(*runs).new.answers) == (20, 60)


def test_files_may_call_the_same_id_by_different_names():
    old, new = two_runs(ticket=lambda n, side: f"T-{n * n}")
    assert changes(old, new.rename({"ticket": "vorgang"}).reverse()) == (60, 0, 20)


def stacked(column, values, **columns):
    runs = two_runs(nr=lambda n, side: n, **columns)
    return pl.concat(
        run.with_columns(pl.lit(v).alias(column)) for run, v in zip(runs, values, strict=True)
    )


@pytest.mark.parametrize("values", [("1.9", "1.10"), ("vorher", "nachher"), (41, 42)])
def test_the_version_is_the_column_under_whose_values_the_cases_recur(values):
    table = stacked(
        "build", values, model=lambda n, side: "same", thema=lambda n, side: "ab"[n % 2]
    )
    assert changes(table) == (60, 0, 20)


def test_a_model_that_differs_from_case_to_case_is_no_version():
    runs = two_runs(
        id=lambda n, side: n, model=lambda n, side: ("small", "large")[n % 2], x=lambda n, side: "a"
    )
    assert changes(*runs) == (60, 0, 20)


def test_two_columns_that_divide_the_rows_differently_are_asked_about():
    table = pl.concat(
        stacked("aaa", ("rot", "blau")).with_columns(bbb=pl.lit(b)) for b in ("hund", "katze")
    )
    with pytest.raises(InputError, match=r'(?s)version_column="aaa".*version_column="bbb"'):
        compare(table)


def test_a_flag_that_varies_among_repeats_is_no_version():
    rng = np.random.default_rng(0)
    run = pl.DataFrame(
        {"id": np.arange(400) // 8, "flag": rng.choice(["yes", "no"], 400), "score": 1}
    )
    assert len(score(run).versions) == 1


def test_a_lazy_frame_has_the_structure_of_its_table():
    table = stacked("stand", ("alt", "neu"))
    for lazy in (table.lazy(), duckdb.from_arrow(table)):
        assert changes(lazy) == changes(table) == (60, 0, 20)


def test_a_large_table_is_judged_from_a_sample_of_whole_cases():
    cases = np.random.default_rng(0).permutation(30_000)
    runs = (
        pl.DataFrame({"k": cases, "v": name, "score": cases % 3 >= side})
        for side, name in enumerate(("v1", "v2"))
    )
    assert changes(pl.concat(runs).sample(fraction=1, shuffle=True, seed=0)) == (30_000, 0, 10_000)


def test_numbers_of_the_case_and_times_are_not_scores():
    rng = np.random.default_rng(0)
    runs = two_runs(
        nr=lambda n, side: n,
        stufe=lambda n, side: 1 + n % 4,
        zzz=lambda n, side: round(rng.lognormal(0, 0.4), 2),
    )
    result = compare(*(run.rename({"score": "qqq"}) for run in runs))
    assert (result.metric.name, result.verdict) == ("qqq", "lower")
    assert "not_scores" in codes(result)


def test_a_verdict_in_unknown_words_is_asked_about_and_not_passed_over():
    runs = two_runs(nr=lambda n, side: n, zzz=lambda n, side: 1 + (n + side) % 7 / 10)
    words = pl.col("score").replace_strict({1: "ffoo", 0: "bbar"}).alias("qqq")
    runs = [run.with_columns(words).drop("score") for run in runs]
    with pytest.raises(InputError, match="ffoo=1,bbar=0"):
        compare(*runs)


def test_classes_that_two_columns_share_make_a_classifier():
    classes = ("katze", "hund", "maus")
    runs = two_runs(nr=lambda n, side: n, soll=lambda n, side: classes[n // 3 % 3])
    guess = pl.when(score=1).then("soll").otherwise(pl.col("soll").shift(3, fill_value="hund"))
    result = compare(*(run.with_columns(ist=guess).drop("score") for run in runs))
    assert (result.metric.name, result.broken) == ("accuracy", 20)


def test_a_wide_table_may_have_a_hundred_versions():
    names = [f"style_{word}" for word in ("expert", "error", "short", "human")] + [
        f"style_s{n}" for n in range(96)
    ]
    rng = np.random.default_rng(0)
    table = pl.DataFrame({"q": range(50), **{name: rng.integers(2, size=50) for name in names}})
    assert len(rank(table).versions) == len(describe(table).versions) == 100


@pytest.mark.parametrize(
    "number", [8, 11, 16, 25, 26, 27, 31, 32, 33, 34, 35, 36, 39, 40, 42, 49, 51]
)
def test_each_ordinary_shared_file_shows_its_drop(shared, number):
    paths = sorted(
        (shared / "inputs/reading/ordinary").glob(f"{number:02}*"),
        key=lambda path: ("after" in path.name or "new" in path.name, path.name),
    )
    result = compare(*paths, gate="not-worse")
    assert (result.verdict, result.passed) == ("worse", False)


@pytest.mark.parametrize(
    ("files", "options", "figures"),
    [
        ("id-name/old.csv id-name/new.csv", {}, (0.5, 0.8, 40)),
        ("id-name/pt_old.csv id-name/pt_new.csv", {}, (0.6, 0.8, 100)),
        ("id-name/pt_old.csv id-name/pt_new.csv", {"case_column": "idx_local"}, (0.6, 0.8, 100)),
        ("word-grades/old.jsonl word-grades/new.jsonl", {}, (0.5, 0.75, 40)),
        ("prediction-gold/old.json prediction-gold/new.json", {}, (0.5, 0.9, 60)),
    ],
)
def test_the_shared_pairs_give_their_right_figures(shared, files, options, figures):
    result = compare(*(shared / "inputs/reading" / name for name in files.split()), **options)
    assert (result.old.score.estimate, result.new.score.estimate, result.cases) == pytest.approx(
        figures
    )


def test_the_other_shared_tables_are_read_rightly(shared):
    reading = shared / "inputs/reading"
    result = compare(reading / "scenario_old.csv", reading / "scenario_new.csv")
    assert (result.verdict, result.gap.estimate) == ("worse", pytest.approx(-0.045, abs=5e-4))
    [run] = score(reading / "row-number/run.csv").versions
    assert (run.score.estimate, run.cases) == (pytest.approx(0.7), 12)
    for name, versions in (("gapminder_prompts.csv", 108), ("swebench_verified_all.csv", 134)):
        assert len(describe(shared / "data" / name).versions) == versions
