import subprocess
import sys

import pytest
from pytest import approx
from scipy import special, stats

from truegap.stats.estimate import alpha_of, z_quantile
from truegap.stats.rates import binomial_at_least, poisson_lower


@pytest.mark.parametrize("cases", [1, 2, 7, 50, 3000, 10**6, 10**9])
@pytest.mark.parametrize("rate", [0, 1e-7, 0.03, 0.5, 0.999, 1])
def test_binomial_tails_are_scipys(cases, rate):
    spread = (cases * rate * (1 - rate)) ** 0.5
    around = (round(cases * rate + z * spread) for z in (-6, -2, 0, 1, 2, 9, 30))
    for count in {0, 1, cases, cases + 1, *around}:
        expected = stats.binom.sf(count - 1, cases, rate)
        assert binomial_at_least(count, cases, rate) == approx(expected, rel=1e-11 + cases * 2e-14)


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-8, 1e-100, 1e-300])
def test_normal_and_poisson_limits_are_scipys_far_into_the_tail(alpha):
    assert z_quantile(alpha) == approx(-special.ndtri(alpha / 2), rel=1e-14)
    assert alpha_of(z_quantile(alpha)) / alpha == approx(1, rel=1e-11)
    for count in (1, 2, 3):
        assert poisson_lower(count, alpha) / special.gammaincinv(count, alpha) == approx(1)


def loaded_by(code):
    listed = f"{code}\nimport sys; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", listed], text=True).split()


def test_an_estimate_needs_neither_numpy_nor_scipy():
    assert not {"numpy", "scipy"} & set(loaded_by("import truegap.stats.estimate"))


def test_a_plain_pass_fail_comparison_does_not_load_scipy():
    compare = "import truegap; str(truegap.compare([1, 0, 1, 0] * 9, [1, 1, 1, 0] * 9))"
    assert "scipy" not in loaded_by(compare)
