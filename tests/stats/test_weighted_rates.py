import numpy as np
import pytest
from scipy.stats import binom, binomtest

from truegap.stats.weighted_rates import Rate, Weighting


def hits(count, size):
    return 1.0 * (np.arange(size) < count)


@pytest.mark.parametrize(("count", "size"), [(0, 20), (1, 1), (1, 50), (16, 164), (30, 30)])
def test_equal_weights_give_the_exact_interval(count, size):
    limits = Rate.of(Weighting.census(np.arange(size)), hits(count, size)).fit().limits(0.05)
    assert limits == pytest.approx(tuple(binomtest(count, size).proportion_ci()))


def test_a_case_whose_answers_always_agree_counts_once():
    twice = Rate.of(Weighting.census(np.arange(100) // 2), hits(10, 100)).fit().limits(0.05)
    assert twice == pytest.approx(tuple(binomtest(5, 50).proportion_ci()))


def test_coverage_holds_where_a_heavy_stratum_may_show_nothing():
    cells = np.repeat([0, 1], [900, 100])
    weighting = Weighting(cells, np.arange(1000), np.r_[0:20, 900:920])
    limits = np.array(
        [
            [
                Rate.of(weighting, np.r_[hits(heavy, 20), hits(light, 20)]).fit().limits(0.05)
                for light in range(21)
            ]
            for heavy in range(21)
        ]
    )
    for heavy in (0.005, 0.03, 0.08, 0.15, 0.5):
        for light in (0.05, 0.5, 0.95):
            chances = np.outer(binom.pmf(range(21), 20, heavy), binom.pmf(range(21), 20, light))
            true = 0.9 * heavy + 0.1 * light
            assert chances[(limits[..., 0] <= true) & (true <= limits[..., 1])].sum() >= 0.94
