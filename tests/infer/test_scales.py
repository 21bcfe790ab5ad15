"""Rounding does not change a scale, and a code for a failed grading is never a score."""

import pytest

from truegap import InputError, compare


@pytest.mark.parametrize("noisy", [1.0000000000000002, 1.0000001, -1e-9])
def test_rounding_noise_does_not_change_the_scale(pair, noisy):
    path = pair("score", lambda n: 0.7 + n % 9 / 50 if n else noisy, lambda n: 0.6 + n % 9 / 50)
    result = compare(path, gate="within:5%")
    assert (result.metric.scale, result.passed) == ("0 to 1", False)


@pytest.mark.parametrize("code", [-1, 999, 99, -99])
@pytest.mark.parametrize("every", [100, 10, 3])
def test_a_code_for_a_failed_grading_is_never_averaged_in(pair, code, every):
    path = pair("score", lambda n: 1 + n % 10, lambda n: 1 + n % 10 if n % every else code)
    with pytest.raises(InputError, match=f'unscored="?{code}'):
        compare(path)
    result = compare(path, unscored=code, missing="drop")
    assert (result.gap.estimate, result.metric.scale) == (0, "1 to 10")


def test_a_code_in_a_guard_is_found_too(pair):
    path = pair("score,safety", lambda n: (1, 0.9 if n % 5 else -1), lambda n: (1, 0.8))
    with pytest.raises(InputError, match="-1"):
        compare(path, guard="safety:-2%", gate="not-worse")


@pytest.mark.parametrize("values", [range(6), range(-2, 3), (0, 50, 100), (0, 10), (-0.5, 0.2, 1)])
def test_plain_scales_are_not_refused(pair, values):
    def mark(n):
        return values[n % len(values)]

    assert compare(pair("score", mark, mark), gate="not-worse").passed


def test_passes_in_one_version_and_ratings_in_the_other_are_refused(pair):
    with pytest.raises(InputError, match="different scales"):
        compare(pair("score", lambda n: n % 2, lambda n: 1 + n % 5))
