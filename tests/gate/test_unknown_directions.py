"""A metric of unknown direction stops a gate only if the outcome depends on its direction."""

import polars as pl
import pytest

from truegap import InputError, compare

CASES = range(80)
BASE = [0.4 + case % 7 / 50 for case in CASES]
NOISE = [0.02 if case % 2 else -0.02 for case in CASES]


def gate(rule="not-worse", **changes):
    def run(moved):
        columns = {
            name: [
                value + moved * (change + noise) for value, noise in zip(BASE, NOISE, strict=True)
            ]
            for name, change in changes.items()
        }
        return pl.DataFrame({"id": CASES, **columns})

    return compare(run(0), run(1), gate=rule).gate


@pytest.mark.parametrize("change", [-0.1, 0, 0.1])
def test_a_known_metric_that_fell_fails_the_gate(change):
    result = gate(coherence=-0.1, zing=change)
    assert not result.passed
    assert "coherence is proven worse" in result.reason
    assert "zing is proven" not in result.reason


def test_a_gate_that_passes_either_way_passes():
    assert gate(zing=0).passed
    assert gate("within:5%", coherence=0, zing=0).passed
    assert gate("better", coherence=0.1, zing=0).passed


def test_a_gate_that_fails_either_way_fails():
    assert not gate("better", zing=0).passed


@pytest.mark.parametrize("rule", ["not-worse", "better", "within:5%"])
@pytest.mark.parametrize("change", [-0.1, 0.1])
def test_a_change_that_decides_the_gate_is_asked_about(rule, change):
    with pytest.raises(InputError, match="which way is good"):
        gate(rule, coherence=0, zing=change)


def test_metrics_that_moved_apart_are_asked_about_together():
    with pytest.raises(InputError) as caught:
        gate(coherence=0, zing=0.1, zest=-0.1)
    assert [choice.code for choice in caught.value.choices] == ["direction", "direction"]


@pytest.mark.parametrize(("number", "case"), [(36, "scenario"), (39, "doc")])
def test_shared_files_that_plainly_fell_fail(shared, number, case):
    sources = (shared / "inputs/reading/ordinary" / f"{number}{side}.csv" for side in "ab")
    result = compare(*sources, case_column=case, gate="not-worse")
    assert (result.verdict, result.passed) == ("worse", False)
