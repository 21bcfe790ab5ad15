"""Whether a result lets a change ship."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from truegap.render.blocks import Headline


@dataclass(frozen=True)
class RuleCheck:
    """One rule of a gate. `largest_drop` is the largest that its interval leaves possible."""

    rule: str
    passed: bool
    reason: str
    largest_drop: float | None = None


@dataclass(frozen=True)
class Gate:
    """It passes if each of its `rules` does, and no other part of the result objects."""

    rule: str
    passed: bool
    reason: str
    largest_drop: float | None
    rules: tuple[RuleCheck, ...] = ()

    @classmethod
    def of(
        cls,
        checks: Sequence[RuleCheck],
        objections: Iterable[str] = (),
        remarks: Iterable[str] = (),
    ) -> "Gate":
        """`objections` fail the gate. `remarks` say what it did not see."""
        failures = [*(one.reason for one in checks if not one.passed), *objections]
        reasons = [*(failures or (one.reason for one in checks)), *remarks]
        drops = [one.largest_drop for one in checks if one.largest_drop is not None]
        return cls(
            rule=", ".join(dict.fromkeys(one.rule for one in checks)),
            passed=not failures,
            reason=" ".join(dict.fromkeys(reasons)),
            largest_drop=max(drops, default=None),
            rules=tuple(checks),
        )

    def headline(self) -> Headline:
        reason = f"{self.reason} (Rule: {self.rule})"
        if self.passed:
            return Headline("GATE PASSED", reason, "good", gate=True)
        return Headline("GATE FAILED", reason, "bad", gate=True)
