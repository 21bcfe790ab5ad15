from inspect import signature

import pytest

import truegap
from truegap import InputError
from truegap.testing import assert_better, assert_not_worse, assert_within

OLD = [1] * 172 + [0] * 15 + [1] * 12 + [0]
SLIGHTLY_HIGHER = [1] * 187 + [0] * 13
BROKEN = [0] * 40 + OLD[40:]


def test_a_gain_within_sampling_noise_is_not_better_and_the_failure_explains_why():
    with pytest.raises(AssertionError) as failure:
        assert_better(OLD, SLIGHTLY_HIGHER)
    message = str(failure.value)
    assert "not proven better" in message.splitlines()[0]
    assert "-3.8 to +6.9" in message
    assert "fixed 15 cases and broke 12" in message


def test_a_real_gain_is_better():
    assert assert_better(BROKEN, OLD).verdict == "better"


def test_not_worse_fails_only_on_a_proven_drop():
    assert assert_not_worse(SLIGHTLY_HIGHER, OLD).verdict == "not_proven"
    with pytest.raises(AssertionError, match="proven worse"):
        assert_not_worse(OLD, BROKEN)


def test_within_needs_the_drop_to_be_ruled_out():
    assert assert_within(OLD, SLIGHTLY_HIGHER, margin="5%").passed
    assert assert_within(OLD, SLIGHTLY_HIGHER, 0.05).passed
    with pytest.raises(AssertionError, match="more than 2 points is not ruled out"):
        assert_within(OLD, SLIGHTLY_HIGHER, "2%")


def test_within_has_no_default_margin():
    with pytest.raises(TypeError, match="margin"):
        assert_within(OLD, SLIGHTLY_HIGHER)


def test_bad_input_is_an_error_and_not_a_failed_assertion():
    with pytest.raises(InputError, match="share no case"):
        assert_not_worse({"a": 1}, {"b": 1})


@pytest.mark.parametrize("assertion", [assert_better, assert_not_worse, assert_within])
def test_help_shows_every_keyword_of_compare(assertion):
    assert set(signature(truegap.compare).parameters) <= set(signature(assertion).parameters)


def test_an_assertion_takes_a_floor_beside_its_own_rule():
    scores = [1] * 45 + [0] * 5
    with pytest.raises(AssertionError, match="not proven above 80"):
        assert_not_worse(scores, scores, gate="at-least:80%")
