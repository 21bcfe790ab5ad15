"""`rank` on verdicts between pairs of versions."""

import json

import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
from made_up import codes, words
from scipy.special import expit, logit
from statsmodels.stats.proportion import proportion_confint

from truegap import InputError, rank
from truegap.stats.bradley_terry import Games, fit_strengths


def table(*kinds):
    """Each kind is (rows, model_a, model_b, winner), and each row has a question of its own."""
    rows = [row for count, *row in kinds for _ in range(count)]
    frame = pl.DataFrame(rows, ["model_a", "model_b", "winner"], orient="row")
    return frame.with_row_index("case")


def simulated(strengths, games=1500, position=0.0, earlier_first=0.5, seed=0):
    rng = np.random.default_rng(seed)
    pairs = np.sort([rng.choice(len(strengths), 2, replace=False) for _ in range(games)]).T
    a, b = np.where(rng.random(games) < earlier_first, pairs, pairs[::-1])
    won = rng.random(games) < expit(np.take(strengths, a) - np.take(strengths, b) + position)
    frame = pl.DataFrame({"case": np.arange(games) // 5, "a": a, "b": b, "won": won})
    return frame.with_columns(
        model_a=pl.format("v{}", "a"),
        model_b=pl.format("v{}", "b"),
        winner=pl.when("won").then(pl.lit("model_a")).otherwise(pl.lit("model_b")),
    )


def strengths(result):
    return {row.version: row.strength.estimate for row in result.versions}


def by_name(result):
    return {row.version: row for row in result.versions}


def test_real_verdicts_give_the_published_strengths(shared):
    result = rank(shared / "data/pandalm_pairs.csv")
    expected = {"llama-7b": 0.698, "bloom-7b": 0.069, "pythia-6.9b": 0.014, "opt-7b": -0.212}
    assert strengths(result) == pytest.approx({**expected, "cerebras-gpt-6.7B": -0.569}, abs=5e-4)
    assert (result.best, result.judgements) == ("llama-7b", 974)
    assert codes(result) >= {"unscored", "one_order"}


@pytest.mark.parametrize("column", ["pandalm", "human"])
def test_strengths_with_ties_are_those_of_choix(shared, column):
    import choix

    frame = pl.read_csv(shared / "data/pandalm_pairs.csv")
    estimates = strengths(rank(frame, verdict_column=column))
    names, pairs = list(estimates), []
    for a, b, winner in frame["model_a", "model_b", column].rows():
        a, b = names.index(a), names.index(b)
        pairs += {"model_a": [(a, b)] * 2, "model_b": [(b, a)] * 2, "tie": [(a, b), (b, a)]}[winner]
    assert list(estimates.values()) == pytest.approx(choix.ilsr_pairwise(5, pairs), abs=1e-6)


@pytest.mark.parametrize("versions", [4, 60])
def test_the_position_and_the_sandwich_are_those_of_a_clustered_logistic_regression(versions):
    frame = simulated(np.linspace(1, -1, versions), games=3000, position=0.5)
    a, b, won, case = (frame[name].to_numpy() for name in ("a", "b", "won", "case"))
    case = case if versions == 4 else np.arange(len(a))
    ours = fit_strengths(Games(versions, a, b, won * 1.0, a >= 0, case))
    sides = np.eye(versions)[a] - np.eye(versions)[b]
    design = np.column_stack([sides[:, :-1] - sides[:, -1:], np.ones(len(a))])
    theirs = sm.GLM(won, design, sm.families.Binomial()).fit(
        cov_type="cluster", cov_kwds={"groups": case, "use_correction": False}
    )
    terms = [*ours.model.strengths[:-1], ours.model.position]
    assert terms == pytest.approx(theirs.params, abs=1e-3)
    assert np.delete(np.diag(ours.sandwich), -2) == pytest.approx(theirs.bse**2, rel=5e-3)


def test_being_shown_first_more_often_makes_no_version_stronger():
    result = rank(simulated([0, 0, 0], position=1.0, earlier_first=0.9))
    assert all(row.could_be_best and not row.strength.side() for row in result.versions)
    assert result.first_wins.low < expit(1.0) < result.first_wins.high
    assert "favours the first answer" in words(result)


def test_a_judge_that_always_picks_the_first_answer_proves_nothing():
    result = rank(table((90, "x", "y", "A"), (10, "y", "x", "A"), (50, "y", "z", "A")))
    assert all(row.could_be_best for row in result.versions)


def test_repeating_the_verdicts_on_a_question_adds_no_evidence():
    once = simulated([0.3, 0, -0.3], games=300).with_columns(case=pl.int_range(300))
    margins = [rank(pl.concat([once] * n)).versions[0].strength.margin for n in (1, 9)]
    assert margins[1] == pytest.approx(margins[0], rel=0.05)


@pytest.mark.parametrize("column", ["prompt", "question", "document_id", "cluster"])
def test_verdicts_with_ids_of_their_own_can_still_share_a_question(column):
    once = simulated([0.3, 0, -0.3], games=300).with_columns(case=pl.int_range(300))
    again = pl.concat([once] * 9).rename({"case": column}).with_row_index("id")
    assert rank(again).questions == 300


def test_many_verdicts_on_three_questions_prove_nothing():
    frame = table((99, "x", "y", "A")).with_columns(pl.col("case") % 3)
    assert rank(frame).best is None


def test_a_version_that_won_every_game_is_finite_and_plainly_the_best():
    rest = [(15, "x", "y", "A"), (15, "x", "y", "B"), (15, "y", "z", "A"), (15, "y", "z", "B")]
    result = rank(table((15, "top", "x", "A"), (15, "top", "z", "A"), *rest))
    top = result.versions[0].strength
    assert (result.best, 0 < top.low < top.estimate < top.high < 10) == ("top", True)
    assert '"top" won every game' in words(result)


def test_for_two_versions_the_interval_holds_wilsons_and_is_close_to_it():
    [pair] = rank(table((130, "x", "y", "A"), (70, "x", "y", "B"))).head_to_head
    low, high = proportion_confint(130, 200, method="wilson")
    assert low - 0.002 < pair.win_rate.low <= low < high <= pair.win_rate.high < high + 0.002


def test_ties_are_half_a_win_and_narrow_the_interval():
    tied = rank(table((60, "x", "y", "A"), (20, "x", "y", "B"), (120, "x", "y", "tie")))
    plain = rank(table((120, "x", "y", "A"), (80, "x", "y", "B")))
    assert strengths(tied)["x"] == pytest.approx(logit(0.6) / 2) == strengths(plain)["x"]
    assert tied.versions[0].strength.margin < 0.7 * plain.versions[0].strength.margin


def test_groups_that_never_met_are_refused_by_name():
    frame = table((5, "w", "x", "A"), (5, "y", "z", "B"), (5, "x", "y", None))
    with pytest.raises(InputError, match=r"never met(.|\n)*w.*x.*\n.*y.*z"):
        rank(frame)


def test_the_next_pair_is_the_one_that_leaves_the_best_in_doubt():
    result = rank(simulated([1, 0.95, -0.5, -0.55, -1]))
    assert sorted(result.next_pair.versions) == ["v0", "v1"]
    assert rank(simulated([2, 0, -2])).next_pair is None


def test_a_version_does_not_lead_on_the_games_that_happened_to_be_judged():
    frame = table((40, "x", "y", "A"), (10, "x", "y", "B"), (60, "x", "y", "error"))
    result = rank(frame, baseline="y")
    assert (result.best, by_name(result)["x"].verdict) == (None, "not_proven")
    assert "verdict_withheld" in codes(result)
    assert rank(frame, missing="drop").best == "x"


def test_each_version_is_judged_against_a_baseline():
    rows = by_name(rank(simulated([1, 0, 0, -1]), baseline="v1"))
    verdicts = [rows[f"v{place}"].verdict for place in range(4)]
    assert verdicts == ["better", None, "not_proven", "worse"]


GAMES = [("x", "y")] * 3 + [("y", "x"), ("y", "z"), ("y", "z"), ("z", "y"), ("z", "x"), ("x", "z")]
LAYOUTS = {
    "names": ("model_1;model_2;preferred", lambda w, x, y: f"{x};{y.upper()};{w}"),
    "letters": ("left_model,right_model,vote", lambda w, x, y: f"{x},{y},{'AB'[w == y]}"),
    "ticks": (
        "model_a,model_b,winner_model_a,winner_model_b,winner_tie",
        lambda w, x, y: f"{x},{y},{int(w == x)},{int(w == y)},0",
    ),
    "losers": ("winner,loser", lambda w, x, y: f"{w},{y if w == x else x}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_strengths(write, layout):
    import choix

    header, line = LAYOUTS[layout]
    result = rank(
        write("\n".join([header, *(line(won, *sorted((won, lost))) for won, lost in GAMES)]))
    )
    expected = choix.ilsr_pairwise(3, [tuple(map("xyz".index, game)) for game in GAMES])
    estimates = {name.lower(): value for name, value in strengths(result).items()}
    assert [estimates[name] for name in "xyz"] == pytest.approx(expected, abs=1e-6)
    assert "no_case_ids" in codes(result)


def test_an_order_column_says_who_came_first_where_the_sides_are_fixed():
    frame = simulated([0.5, 0, -0.5], position=0.7)
    turned = pl.col("a") > pl.col("b")
    fixed = frame.select(
        "case",
        model_a=pl.min_horizontal("model_a", "model_b"),
        model_b=pl.max_horizontal("model_a", "model_b"),
        order=pl.when(turned).then(pl.lit("BA")).otherwise(pl.lit("AB")),
        winner=pl.when("won").then(pl.lit("first")).otherwise(pl.lit("second")),
    )
    assert strengths(rank(fixed)) == pytest.approx(strengths(rank(frame)))


def test_several_tables_are_one_arena_and_where_picks_rows():
    frame = simulated([0.5, 0, -0.5], games=300).with_columns(topic=pl.col("case") % 2)
    odd, even = frame.filter(topic=1), frame.filter(topic=0)
    assert strengths(rank(odd, even)) == pytest.approx(strengths(rank(frame)))
    assert strengths(rank(frame, where="topic=1")) == pytest.approx(strengths(rank(odd)))


def test_scores_under_the_names_model_a_and_model_b_are_no_verdicts(write):
    path = write("case,model_a,model_b\n" + "".join(f"{n},{n % 2},1\n" for n in range(40)))
    assert rank(path).versions[0].score.estimate == 1


@pytest.mark.parametrize("option", [{"labels": "won"}, {"statistic": "median"}, {"unpaired": True}])
def test_an_option_for_scores_is_refused(option):
    with pytest.raises(InputError, match=f"{next(iter(option))}="):
        rank(simulated([0, 0], games=20), **option)


def test_the_result_is_json_a_frame_and_a_chart_of_who_beats_whom(cli, write):
    path = write(simulated([1, 0, -1]).write_csv().replace("v1", "<b>v1"))
    output = json.loads(cli("rank", path, "--json").stdout)["versions"]
    assert sum(row["strength"]["estimate"] for row in output) == pytest.approx(0, abs=1e-9)
    result = rank(path)
    assert result.to_frame()["could_be_best"].to_list() == [True, False, False]
    assert "v0 beats &lt;b&gt;v1" in result.charts()["who-beats-whom"]
    assert "<b>v1" not in result.to_html()


def test_a_leader_that_loses_its_own_match_is_pointed_out():
    result = rank(table((90, "x", "y", "A"), (60, "y", "z", "A"), (30, "z", "x", "A")))
    assert (result.versions[0].version, "not_transitive" in codes(result)) == ("x", True)


def test_a_teams_settings_for_scores_are_passed_over():
    frame = simulated([1, -1], games=100)
    assert rank(frame, metric="accuracy", scale="1-5").best == "v0"
    with pytest.raises(InputError, match="verdict_column="):
        rank(frame, metric="won")


def test_letters_are_sides_in_every_row_if_one_cannot_be_the_version_of_that_name():
    def records(*rows):
        table = pl.DataFrame(
            [*map(list, rows)] * 10, ["model_a", "model_b", "winner"], orient="row"
        )
        return {row.version: (row.wins, row.losses) for row in rank(table).versions}

    first_always = records("ABA", "BAA", "BCA", "CBA")
    assert first_always == {"A": (10, 10), "B": (20, 20), "C": (10, 10)}
    by_name = records("ABA", "BAA", "BCC", "CBC")
    assert by_name == {"A": (20, 0), "B": (0, 40), "C": (20, 0)}
