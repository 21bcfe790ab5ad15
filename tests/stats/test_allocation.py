import pytest
from hypothesis import given
from hypothesis import strategies as st

from truegap.stats.stratified import allocate, expected_width

VERDICTS = [(1, 1), (1, 0), (0, 1), (0, 0)]
SIZES = [700, 80, 120, 100]


@pytest.mark.parametrize("verdicts", [None, VERDICTS])
def test_the_reference_allocation(verdicts):
    assert allocate(SIZES, 100, verdicts) == [61, 11, 15, 13]


def test_cases_that_differ_or_fail_are_drawn_at_a_higher_rate():
    rates = [n / size for n, size in zip(allocate(SIZES, 250, VERDICTS), SIZES, strict=True)]
    assert min(rates[1:]) > 1.5 * rates[0]


@given(st.lists(st.integers(0, 300), min_size=4, max_size=4), *[st.integers(0, 300)] * 2)
def test_drawing_in_rounds_changes_nothing(sizes, first, more):
    start, whole = allocate(sizes, first, VERDICTS), allocate(sizes, first + more, VERDICTS)
    assert allocate(sizes, first + more, VERDICTS, have=start) == whole
    assert sum(whole) == min(first + more, sum(sizes))
    assert all(a <= b <= size for a, b, size in zip(start, whole, sizes, strict=True))


def test_a_perfect_graders_width_is_that_of_the_clean_reference_audit():
    sizes, counts = [800, 40, 60, 100], [30, 5, 5, 10]
    width = expected_width(sizes, counts, VERDICTS, false_fail=0, false_pass=0)
    assert width == pytest.approx(0.1143 + 0.0747, abs=1e-4)


def test_identical_answers_narrow_the_interval_for_free():
    counts = allocate(SIZES, 100, VERDICTS)
    alone = expected_width(SIZES, counts, VERDICTS)
    assert expected_width(SIZES, counts, VERDICTS, identical=1000) == pytest.approx(alone / 2, 0.02)
