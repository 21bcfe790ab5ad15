"""A slice of the planning benchmark: evals of the planned size, analysed by `compare`."""

import pytest

from benchmarks.planning import ERRING, HARSH, LARGE, LENIENT, PAIRED, SAME, SETTINGS, simulate

SEPARATE = {"old": 0.7, "new": 0.8, "unpaired": True}


@pytest.mark.parametrize(
    "setting",
    [
        PAIRED | ERRING,
        LARGE | HARSH,
        SEPARATE | LENIENT,
        SETTINGS["small"][0],
        SETTINGS["small"][4],
        SAME | {"gate": "within:10%"},
    ],
    ids=["paired", "harsh", "separate", "small", "small separate", "within"],
)
def test_compare_finds_the_gap_78_to_83_times_in_100(setting):
    assert 0.78 <= simulate(setting, runs=4000)[1] <= 0.83


@pytest.mark.parametrize("setting", SETTINGS["margin"][1:5], ids=str)
def test_score_gives_the_planned_margin(setting):
    assert simulate(setting, runs=40)[1] == pytest.approx(1, abs=0.07)
