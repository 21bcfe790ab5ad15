"""Cases with no ids are paired by a column where one could serve. All data are made up."""

import pytest

import truegap
from truegap import InputError


def error_for(write, label):
    rows = (f"{label(v, n)},{v},{n % 3 % 2}" for n in range(120) for v in ("old", "new"))
    with pytest.raises(InputError) as error:
        truegap.compare(write("\n".join(["topic,version,score", *rows])))
    return error.value


def test_a_few_texts_that_recur_evenly_are_offered_as_the_cases(write):
    error = error_for(write, lambda version, n: "abcdef"[n % 6] * 3)
    assert error.choices[0].alternatives[0].options == {"case_column": "topic"}


def test_separate_cases_get_only_the_conditional_advice(write):
    assert "Only if the versions ran" in str(error_for(write, lambda version, n: f"{version}{n}"))
