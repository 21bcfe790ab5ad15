"""A statistic that is corrected with error rates which the user typed."""

import re
from dataclasses import dataclass

from truegap.errors import InputError, quoted
from truegap.estimate.corrected.wrapper import Corrected
from truegap.estimate.study import Study
from truegap.scores.cases import Cases
from truegap.scores.pairs import Pairs
from truegap.stats.correction import rogan_gladen
from truegap.stats.estimate import Fit
from truegap.units import Amount, parse_count, parse_rate


@dataclass(frozen=True, eq=False)
class RateCorrection(Corrected):
    false_fail: Fit
    false_pass: Fit

    def score(self, study: Study, cases: Cases) -> Fit:
        reported = self.grader(study).score(cases)
        return rogan_gladen.fit_rate(reported, self.false_fail, self.false_pass)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        reported = self.grader(study).single_gap(pairs, conservative)
        return rogan_gladen.fit_gap(reported, self.false_fail, self.false_pass)


def parse_error_rate(value: Amount, flag: str) -> Fit:
    """A rate such as 10%, taken as exact, or counts such as 16/164."""
    parts = re.split(r"/| of ", str(value), maxsplit=1)
    if len(parts) == 1:
        return rogan_gladen.known_rate(parse_rate(value, flag))
    mistakes, answers = parse_count(parts[0], flag, least=0), parse_count(parts[1], flag)
    if mistakes > answers:
        raise InputError(
            f"{flag} is {quoted(value)}, which is more mistakes than answers. Write the mistakes "
            "first, as in 16/164."
        )
    return rogan_gladen.counted_rate(mistakes, answers)
