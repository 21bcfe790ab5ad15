"""Rounding does not change a scale, a guessed one loosens no limit, and a code is never a score."""

import pytest
from results_made_up import codes

from truegap import InputError, compare, score


@pytest.mark.parametrize("noisy", [1.0000000000000002, 1.0000001, -1e-9])
def test_rounding_noise_does_not_change_the_scale(pair, noisy):
    path = pair("score", lambda n: 0.7 + n % 9 / 50 if n else noisy, lambda n: 0.6 + n % 9 / 50)
    result = compare(path, gate="within:5%")
    assert (result.metric.scale, result.passed) == ("0 to 1", False)


def test_a_guessed_scale_never_loosens_a_limit(pair):
    path = pair("score", lambda n: 2 + n % 19, lambda n: n % 19, range(2000))
    with pytest.raises(InputError, match=r"(?s)gate passes.*gate fails.*scale=\"0-20\""):
        compare(path, gate="within:5%")
    assert not compare(path, gate="within:5%", scale="0-20").passed
    assert compare(path).verdict == "worse"


@pytest.mark.parametrize("code", [-1, 999, 99, -99])
@pytest.mark.parametrize("every", [100, 10, 3])
def test_a_code_for_a_failed_grading_is_never_averaged_in(pair, code, every):
    path = pair("score", lambda n: 1 + n % 10, lambda n: 1 + n % 10 if n % every else code)
    with pytest.raises(InputError, match=f'unscored="?{code}'):
        compare(path)
    result = compare(path, unscored=code, missing="drop")
    assert (result.gap.estimate, result.metric.scale) == (0, "1 to 10")


def test_a_code_among_passes_and_fails_stops_where_it_decides(pair):
    path = pair("score", lambda n: n % 2 if n % 5 else -1, lambda n: n % 2 if n % 7 else 0)
    with pytest.raises(InputError, match='unscored="-1"'):
        compare(path)
    with pytest.raises(InputError, match='unscored="-1"'):
        score(path)


def test_a_code_in_a_guard_is_found_too(pair):
    path = pair("score,safety", lambda n: (1, 0.9 if n % 5 else -1), lambda n: (1, 0.8))
    with pytest.raises(InputError, match="-1"):
        compare(path, guard="safety:-2%", gate="not-worse")


def test_a_zero_among_ratings_stops_only_where_the_verdict_depends_on_it(pair):
    def old(n):
        return 3 + n % 3

    with pytest.raises(InputError, match="unscored=0"):
        compare(pair("score", lambda n: old(n) if n % 8 else 0, old))
    result = compare(pair("score", lambda n: old(n) if n else 0, lambda n: old(n) - 2))
    assert (result.verdict, "readings_agree" in codes(result)) == ("worse", True)


@pytest.mark.parametrize("values", [range(6), range(-2, 3), (0, 50, 100), (0, 10), (-0.5, 0.2, 1)])
def test_plain_scales_are_not_refused(pair, values):
    def mark(n):
        return values[n % len(values)]

    assert compare(pair("score", mark, mark), gate="not-worse").passed


def test_passes_in_one_version_and_ratings_in_the_other_are_refused(pair):
    with pytest.raises(InputError, match="different scales"):
        compare(pair("score", lambda n: n % 2, lambda n: 1 + n % 5))


def test_a_pipe_is_read_once_for_all_readings(cli, pair):
    text = pair("score", lambda n: 3 + n % 3 if n else 0, lambda n: 1 + n % 3).read_text()
    assert "the outcome is the same" in " ".join(cli("compare", "-", input=text).stdout.split())
