"""When the outcome under an alternative counts as the same as the outcome under the inference."""

import pytest

from truegap import Estimate
from truegap.render.result import Outcome

DECISIONS = [
    {},
    {"verdicts": {"": "better"}},
    {"verdicts": {"": "not_proven"}},
    {"verdicts": {"": "better"}, "passed": True},
    {"verdicts": {"accuracy": "better", "tone": "worse"}},
    {"verdicts": {"accuracy": "worse", "tone": "better"}},
    {"could_be_best": frozenset({"v1"})},
    {"could_be_best": frozenset({"v1", "v2"})},
    {"worse_since": "v2"},
    {"worse_since": "v3"},
    {"passed": True},
    {"passed": False},
]


def scores(margin=0.125, **estimates):
    return {
        version: Estimate(estimate, estimate - margin, estimate + margin, "wilson")
        for version, estimate in estimates.items()
    }


@pytest.mark.parametrize("decision", DECISIONS)
def test_a_decision_agrees_only_with_itself(decision):
    agreeing = [other for other in DECISIONS if Outcome(**decision).agrees_with(Outcome(**other))]
    assert agreeing == [decision]


@pytest.mark.parametrize("decision", DECISIONS[1:])
def test_where_something_is_decided_the_scores_may_differ(decision):
    low, high = (Outcome(**decision, scores=scores(v1=score)) for score in (0.25, 0.75))
    assert low.agrees_with(high)


@pytest.mark.parametrize(
    ("score", "agrees"), [(0.37, False), (0.375, True), (0.5, True), (0.625, True), (0.63, False)]
)
def test_with_no_decision_every_score_must_stay_in_its_confidence_interval(score, agrees):
    inferred = Outcome(scores=scores(v1=0.25, v2=0.5))
    assert inferred.agrees_with(Outcome(scores=scores(v1=0.25, v2=score))) is agrees


def test_only_the_confidence_interval_that_is_shown_counts():
    narrow, wide = Outcome(scores=scores(0.01, v1=0.5)), Outcome(scores=scores(0.2, v1=0.6))
    assert wide.agrees_with(narrow)
    assert not narrow.agrees_with(wide)


def test_a_version_that_the_alternative_lacks_is_no_disagreement():
    assert Outcome(scores=scores(v1=0.25, v2=0.5)).agrees_with(Outcome(scores=scores(v1=0.25)))
