"""The words for estimates and verdicts that all results share."""

from typing import Literal

from truegap.render.blocks import Interval, Tone
from truegap.stats.estimate import Estimate
from truegap.units import Unit

Verdict = Literal["better", "worse", "not_proven"]
TONES: dict[Verdict, Tone] = {"better": "good", "worse": "bad", "not_proven": "unsure"}


def verdict_of(gap: Estimate, direction: int = 1) -> Verdict:
    """`direction` is the sign of a gap that is an improvement."""
    side = gap.side() * direction
    return "better" if side > 0 else "worse" if side < 0 else "not_proven"


def score_text(score: Estimate, unit: Unit) -> str:
    """As in "92.0% (87.4 to 95.0)"."""
    unit = unit.showing(score.margin)
    return f"{unit.score(score.estimate)} ({unit.interval(score.low, score.high)})"


def gap_text(gap: Estimate, unit: Unit) -> str:
    """As in "+1.5 points (-3.8 to +6.9)"."""
    unit = unit.showing(gap.margin)
    return f"{unit.gap(gap.estimate)} ({unit.interval(gap.low, gap.high, signed=True)})"


def row(label: str, found: Estimate, text: str = "", tone: Tone = "plain") -> Interval:
    """An estimate as one row of a forest plot."""
    return Interval(label, found.estimate, found.low, found.high, text, tone)


def worth_text(cases: int, clusters: int | None, effective: float) -> str:
    """What clusters or weights leave of the number of cases."""
    design = f"in {clusters:,} clusters" if clusters else "with these weights"
    return f"{cases:,} cases {design} count as about {effective:,.0f} independent ones."
