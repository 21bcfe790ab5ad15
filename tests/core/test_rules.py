import pytest

from truegap import InputError
from truegap.core.rules import Limit, Rule, parse_gate, parse_guards


def test_a_rule_keeps_its_amount_as_typed():
    assert parse_gate(["At least: 80", "within:-2pt"]) == (
        Rule("at-least", "80"),
        Rule("within", "2pt"),
    )


@pytest.mark.parametrize("text", ["best", "within", "at-most", "better:2"])
def test_an_unknown_rule_is_refused_before_any_scale_is_known(text):
    with pytest.raises(InputError, match="must be better, not-worse"):
        parse_gate(text)


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        ("safety", ("safety",)),
        ("tone:lower", ("tone", "max")),
        ("latency.p95:+20%", ("latency.p95", "", "+", "20%")),
        ("toxicity:min-1%", ("toxicity", "min", "-", "1%")),
    ],
)
def test_a_guard_is_parsed_into_its_parts(text, parts):
    assert parse_guards(text) == (Limit(text, *parts),)


@pytest.mark.parametrize("text", ["judge:safety", "recall:5"])
def test_a_columns_name_may_hold_a_colon(text):
    [limit] = parse_guards(text)
    assert limit.in_table({text}.__contains__) == Limit(text, text)


def test_a_malformed_guard_that_names_no_column_is_refused():
    [limit] = parse_guards("cost:cheap")
    with pytest.raises(InputError, match="METRIC:LIMIT"):
        limit.in_table({"cost"}.__contains__)
