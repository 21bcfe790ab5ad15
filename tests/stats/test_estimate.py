"""Critical values, and what it costs to import them."""

import subprocess
import sys

import pytest
from pytest import approx
from scipy import special

from truegap.stats.estimate import alpha_of, z_quantile


@pytest.mark.parametrize("alpha", [0.5, 0.05, 1e-8, 1e-100, 1e-300])
def test_normal_limits_are_scipys_far_into_the_tail(alpha):
    assert z_quantile(alpha) == approx(-special.ndtri(alpha / 2), rel=1e-14)
    assert alpha_of(z_quantile(alpha)) / alpha == approx(1, rel=1e-11)


def loaded_by(code):
    listed = f"{code}\nimport sys; print(*sys.modules)"
    return subprocess.check_output([sys.executable, "-c", listed], text=True).split()


def test_an_estimate_needs_neither_numpy_nor_scipy():
    assert not {"numpy", "scipy"} & set(loaded_by("import truegap.stats.estimate"))


def test_a_plain_pass_fail_comparison_does_not_load_scipy():
    compare = "import truegap; str(truegap.compare([1, 0, 1, 0] * 9, [1, 1, 1, 0] * 9))"
    assert "scipy" not in loaded_by(compare)


def test_a_plain_pass_rate_does_not_load_scipy():
    assert "scipy" not in loaded_by("import truegap; str(truegap.score([1, 1, 1, 0] * 9))")
