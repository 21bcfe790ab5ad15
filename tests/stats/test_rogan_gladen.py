import pytest

from truegap.stats import rogan_gladen
from truegap.stats.estimate import Fit
from truegap.stats.rates import wilson


def reported(passes, cases):
    return Fit(passes / cases, "wilson", lambda alpha: wilson(passes, cases, alpha))


def test_rogan_gladen_gives_82_and_an_error_one_over_j_times_as_large():
    seen = reported(756, 1000)
    result = rogan_gladen.fit_rate(
        seen, rogan_gladen.known_rate(0.1), rogan_gladen.known_rate(0.1)
    ).at(0.05)
    assert result.estimate == pytest.approx(0.82)
    assert result.margin == pytest.approx(seen.at(0.05).margin / 0.8)


def test_counted_error_rates_add_the_variance_of_rogan_and_gladens_formula():
    rates = rogan_gladen.counted_rate(1600, 16400), rogan_gladen.counted_rate(400, 3600)
    result = rogan_gladen.fit_rate(reported(75600, 100000), *rates).at(0.05)
    p, f, s = result.estimate, 1600 / 16400, 400 / 3600
    variance = 0.756 * 0.244 / 1e5 + p**2 * f * (1 - f) / 16400 + (1 - p) ** 2 * s * (1 - s) / 3600
    assert result.margin == pytest.approx(1.96 * variance**0.5 / (1 - f - s), rel=0.002)


def test_a_score_that_the_error_rates_cannot_give_keeps_an_interval():
    result = rogan_gladen.fit_rate(
        reported(990, 1000), rogan_gladen.known_rate(0.1), rogan_gladen.known_rate(0.1)
    ).at(0.05)
    assert result.low < result.estimate == result.high == 1
