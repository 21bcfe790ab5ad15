"""What the user asked for in a correction of the grader's mistakes, apart from the labels."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from truegap.core.options import several
from truegap.core.units import Amount


@dataclass(frozen=True)
class CorrectionSpec:
    """How to correct for the grader's mistakes.

    Attributes:
        signals: Columns that may predict people's labels.
        random_labels: Whether the user vouches that the labelled cases were picked at random.
        false_fail: The share of correct answers that the grader fails, as "10%" or "16/164".
        false_pass: The share of wrong answers that the grader passes, likewise.
    """

    signals: tuple[str, ...] = ()
    random_labels: bool = False
    false_fail: Amount | None = None
    false_pass: Amount | None = None

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> "CorrectionSpec":
        """The spec that the user's `options` give."""
        return cls(
            signals=tuple(several(options.get("signal"))),
            random_labels=bool(options.get("random_labels")),
            false_fail=options.get("false_fail"),
            false_pass=options.get("false_pass"),
        )

    @property
    def has_rates(self) -> bool:
        """Whether the user typed either of the grader's error rates."""
        return self.false_fail is not None or self.false_pass is not None

    @property
    def requested(self) -> bool:
        """Whether any of these options was used."""
        return self.has_rates or bool(self.signals) or self.random_labels
