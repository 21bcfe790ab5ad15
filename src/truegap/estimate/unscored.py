"""The one rule for answers that have no score.

They are left out of an estimate, but nothing may be concluded unless it also holds with them
counted as failures. `--missing` chooses one of the two readings. A gate also counts the cases that
the new run lacks as failures, unless they are still to come.
"""

from dataclasses import dataclass, replace
from typing import TypeVar

import polars as pl

from truegap.core.cases import Cases, Pairs
from truegap.core.messages import Message, Option
from truegap.core.scores import Scores
from truegap.core.spec import Design, Method

Answers = TypeVar("Answers", Cases, Pairs)


@dataclass(frozen=True, eq=False)
class Unscored:
    """The rule, for one table. Each method takes cases as they were run, scored or not."""

    scores: Scores
    method: Method
    design: Design

    def counted(self, everything: Answers) -> Answers:
        """The cases that an estimate is made on."""
        if self.method.missing == "fail":
            return everything.failing(self.scores.failure).scored()
        return everything.scored()

    def in_doubt(self, everything: Cases | Pairs) -> bool:
        """Whether there are two readings."""
        return bool(everything.unscored) and not self.method.missing

    def as_failures(self, everything: Answers) -> Answers | None:
        """The other reading that a conclusion must survive, if there is one."""
        if self.in_doubt(everything):
            return everything.failing(self.scores.failure).scored()
        return None

    def lacking(self, new: Cases) -> int:
        """How many cases that the new run lacks count against it at a gate."""
        if self.design.sequential or self.method.missing == "drop":
            return 0
        return new.total(new.frame["answers"] == 0)

    def worst(self, direction: int) -> float:
        """What a failure scores, for a floor or a guard that says itself which way is good."""
        scale = replace(self.scores.scale, lower_is_better=direction < 0)
        return replace(self.scores, metric=replace(self.scores.metric, scale=scale)).failure

    def at_gate(self, everything: Pairs) -> dict[str, Pairs]:
        """Every reading that a gate must hold in, the counted cases first, by its words."""
        doubt, lacking = self.in_doubt(everything), bool(self.lacking(everything.new))
        first = " on the cases scored in both" if doubt else ""
        readings = {first: self.counted(everything)}
        if doubt or lacking:
            harsh = everything.failing(self.scores.failure, lacking)
            readings[failure_words(bool(everything.unscored), lacking)] = harsh
        return readings

    def without_errors(self, everything: Pairs) -> dict[str, Pairs]:
        """One more reading for a gate, where a benchmark counted the old run's errors as failures
        and so may hide a loss: the cases in which neither run had an error."""
        frame, old, new = self.scores.frame, everything.old.version, everything.new.version
        is_log = all(origin.is_log for origin in self.scores.origins)
        if self.method.missing == "fail" or not (is_log and "error" in frame):
            return {}
        errors = frame.filter(pl.col("error").is_not_null(), pl.col("score").is_not_null())
        if errors.filter(version=old).is_empty():
            return {}
        errored = errors.filter(pl.col("version").is_in([old, new]))["case"].to_list()
        rest = everything.where(~pl.col("case").is_in(errored)).scored()
        if not (rest.old.size and rest.new.size):
            return {}
        before, after = (side.frame["score"].to_numpy() for side in (rest.old, rest.new))
        loss = (before.mean() - after.mean()) * self.scores.scale.direction
        # Many errors are the version's own, so a loss that may be noise overturns nothing.
        lost = loss > 1.645 * (before.var() / len(before) + after.var() / len(after)) ** 0.5
        words = Message(
            " on the cases with no error ({} counts errors as failures)", Option("missing", "fail")
        )
        return {words: rest} if lost else {}


def failure_words(unscored: bool, lacking: bool) -> str:
    """
    >>> failure_words(unscored=True, lacking=False)
    ' with unscored answers counted as failures'
    """
    kinds = {"unscored answers": unscored, "the cases that the new run lacks": lacking}
    return f" with {' and '.join(kind for kind in kinds if kinds[kind])} counted as failures"
