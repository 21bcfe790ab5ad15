"""What a comparison means for shipping, for a reader who did not run it."""

from truegap.render.blocks import Fact, Overview
from truegap.results.scoring import MetricSummary, VersionScore
from truegap.results.words import DO_NOT_SHIP, SHIP, TONES, Verdict, subject
from truegap.stats.estimate import Estimate


def overview(
    versions: tuple[str, str],
    verdict: Verdict,
    *,
    passed: bool | None,
    objections: bool,
    measured: tuple[MetricSummary, VersionScore, VersionScore, Estimate] | None,
) -> Overview:
    """`passed` is None with no gate. `measured` is the deciding metric, its scores and its gap."""
    old, new = versions
    title, advice = f"{new} against {old}", _advice(old, new, verdict, passed, objections)
    if measured is None:
        return Overview(title, advice)
    metric, before, after, gap = measured
    unit = metric.unit.showing(gap.margin)
    interval = unit.interval(gap.low, gap.high, signed=True)
    facts = (
        _score(f"Old: {old}", before, metric),
        _score(f"New: {new}", after, metric),
        Fact("Gap", unit.gap(gap.estimate), f"likely {interval}", TONES[verdict]),
    )
    return Overview(title, advice, subject(metric), facts)


def _score(label: str, version: VersionScore, metric: MetricSummary) -> Fact:
    score = version.score
    unit = metric.unit.showing(score.margin)
    likely = f"likely {unit.interval(score.low, score.high)}"
    return Fact(label, unit.score(score.estimate), f"{version.basis}; {likely}")


def _advice(old: str, new: str, verdict: Verdict, passed: bool | None, objections: bool) -> str:
    finding = {
        "better": f"{new} beats {old} by more than luck would explain.",
        "worse": f"{new} falls behind {old} by more than luck would explain.",
        "not_proven": f"These results do not show which of {old} and {new} is better, nor that "
        "they are as good as each other.",
    }.get(verdict, f"{new} scores {verdict} than {old} by more than luck would explain.")
    if passed:
        return f"{SHIP} {finding}"
    if passed is not None:
        if verdict == "better":
            finding = f"{new} beats {old} overall, but the rule asks for more than that."
        elif objections and verdict != "worse":
            finding = "Whatever the overall score, the problem above breaks the rule that was set."
        return f"{DO_NOT_SHIP} {finding}"
    if verdict == "worse":
        return f"{DO_NOT_SHIP} {finding}"
    if objections:
        return f"Look into the problem above before you ship. {finding}"
    if verdict == "better":
        return f"These results support shipping. {finding}"
    if verdict == "not_proven":
        return f"Ship only if you can accept the worst of the likely range. {finding}"
    return f"Whether to ship depends on which way is good, and nothing here says. {finding}"
