"""Gates: whether a comparison lets a change ship."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from truegap.errors import InputError, quoted
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement
from truegap.results.comparison import Gate
from truegap.results.words import gap_text
from truegap.scores.pairs import Pairs
from truegap.spec.scale import Scale
from truegap.stats.estimate import Estimate


@dataclass(frozen=True)
class Rule:
    """`better`, `not-worse`, or `within` with the drop that it allows."""

    kind: str
    text: str
    allowed: float = 0.0

    @classmethod
    def parse(cls, text: str, scale: Scale) -> "Rule":
        kind, colon, amount = str(text).strip().lower().partition(":")
        kind = kind.strip().replace("_", "-").replace(" ", "-")
        if kind in ("better", "not-worse") and not colon:
            return cls(kind, kind)
        if kind == "within" and colon:
            drop = amount.strip().removeprefix("-")
            return cls(kind, f"within:{drop}", scale.gap(drop, "--gate within"))
        raise InputError(f"--gate is {quoted(text)}, but must be better, not-worse or within:2%.")

    def holds(self, gap: Estimate, scale: Scale) -> bool:
        if self.kind == "not-worse":
            return gap.side() != -scale.direction
        return _largest_drop(gap, scale) < self.allowed


def check(
    rule: Rule, study: Study, everything: Pairs, found: Judgement, objections: Iterable[str]
) -> Gate:
    """A gate passes only if it holds in every reading, and no other part objects."""
    scale = study.scores.scale
    gaps = dict(_readings(rule, study, everything, found))
    drop = max(_largest_drop(gap, scale) for gap in gaps.values())
    failed = [
        _failure(rule, gap, reading, scale)
        for reading, gap in gaps.items()
        if not rule.holds(gap, scale)
    ]
    if reasons := [*failed[:1], *objections]:
        return Gate(rule.text, False, " ".join(reasons), max(drop, 0.0))
    if rule.kind == "within":
        reason = f"A drop of more than {scale.unit.size(rule.allowed)} is ruled out."
    elif drop < 0:
        reason = "The new version is proven better."
    else:
        reason = (
            f"The new version is not proven worse, but a drop of up to {scale.unit.size(drop)} "
            "could have gone unseen."
        )
    return Gate(rule.text, True, reason, max(drop, 0.0))


def _readings(
    rule: Rule, study: Study, everything: Pairs, found: Judgement
) -> Iterator[tuple[str, Estimate]]:
    cautious = rule.kind == "within"
    scored = found.unwidened or found.gap
    reading = " on the cases scored in both" * bool(found.failing)
    yield reading, study.gap(found.pairs, True).at(study.method.alpha) if cautious else scored
    if study.method.missing == "drop":
        return
    # In a sequential comparison, the cases that the new run lacks are still to come.
    lacking = not study.design.sequential and bool((everything.new.frame["answers"] == 0).any())
    if lacking or (found.failing and not study.method.missing):
        pairs = everything.failing(study.scores.failure, lacking)
        what = ["unscored answers"] * bool(everything.old.unscored or everything.new.unscored)
        what += ["the cases that the new run lacks"] * lacking
        reading = f" with {' and '.join(what)} counted as failures"
        yield reading, study.gap(pairs, cautious).at(study.method.alpha)


def _largest_drop(gap: Estimate, scale: Scale) -> float:
    return gap.high if scale.lower_is_better else -gap.low


def _failure(rule: Rule, gap: Estimate, reading: str, scale: Scale) -> str:
    evidence = f"{reading}: {gap_text(gap, scale.unit)}" if reading else ""
    if rule.kind == "within":
        allowed, possible = map(scale.unit.size, (rule.allowed, _largest_drop(gap, scale)))
        return (
            f"A drop of more than {allowed} is not ruled out{reading}: by the conservative "
            f"interval it could be {possible}."
        )
    claim = "not proven better" if rule.kind == "better" else "proven worse"
    return f"The new version is {claim}{evidence}."
