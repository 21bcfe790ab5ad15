import pytest
from pytest import approx
from results_made_up import paired

from truegap import InputError, compare

UNSURE, BETTER, WORSE = paired(172, 15, 12, 1), paired(160, 14, 2, 24), paired(160, 2, 14, 24)


@pytest.mark.parametrize(
    ("results", "passing"),
    [(BETTER, {"better", "not-worse", "within:2%"}), (UNSURE, {"not-worse"}), (WORSE, set())],
)
def test_each_gate_passes_what_it_says(results, passing):
    gates = ("better", "not-worse", "within:2%")
    assert {gate for gate in gates if compare(*results, gate=gate).passed} == passing


def test_within_uses_the_conservative_interval():
    # The default interval reaches -3.78 points, and the corrected one -4.33.
    assert not compare(*UNSURE, gate="within:4%").passed
    assert not compare(*UNSURE, gate="within:4%", method="bootstrap").passed
    assert compare(*UNSURE, gate="within:4.4pt").passed


def test_a_not_worse_pass_says_what_drop_could_have_gone_unseen():
    gate = compare(*UNSURE, gate="not-worse").gate
    assert gate.largest_drop == approx(0.0378, abs=1e-4)
    assert "3.8 points could have gone unseen" in gate.reason


@pytest.mark.parametrize("gate", ["better", "not-worse", "within:2%"])
def test_a_run_cut_short_cannot_pass(gate):
    old, new = (dict(enumerate(scores)) for scores in BETTER)
    short = {case: score for case, score in new.items() if case >= 60}
    assert not compare(old, short, gate=gate).passed
    assert not compare(old, short, gate=gate, missing="fail").passed
    assert compare(old, short, gate=gate, missing="drop").passed


def test_errors_in_the_new_run_fail_a_gate():
    result = compare([1] * 100, [1] * 80 + ["error"] * 20, gate="not-worse")
    assert (result.verdict, result.passed) == ("not_proven", False)


def test_where_lower_is_better_a_rise_is_the_drop():
    assert compare(*WORSE, gate="within:2%", lower_is_better=True).passed
    assert not compare(*BETTER, gate="within:2%", lower_is_better=True).passed


def test_a_margin_on_ratings_is_in_their_own_units():
    # Fifty unchanged ratings leave 0.2989 either way.
    same = [3, 4] * 25
    assert compare(same, same, gate="within:0.5").passed
    assert not compare(same, same, gate="within:0.25").passed


@pytest.mark.parametrize("gate", ["best", "within", "within:1", "within:0", "within:x", "better:2"])
def test_a_gate_that_is_unclear_is_refused(gate):
    with pytest.raises(InputError, match="gate="):
        compare(*UNSURE, gate=gate)


def test_errors_in_the_old_run_do_not_excuse_a_drop():
    old, new = WORSE
    result = compare([None] * 12 + old[12:], new, gate="not-worse")
    assert (result.verdict, result.passed) == ("not_proven", False)
