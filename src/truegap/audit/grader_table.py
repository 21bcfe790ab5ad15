"""The part of a report card that sets several graders side by side."""

from collections.abc import Iterator, Sequence
from math import inf

from truegap.audit.findings import PLAIN, WHOLE_PERCENT, GraderCard, cell_text, threshold_text
from truegap.core.units import PERCENT, Unit
from truegap.render.blocks import Block, Grid, Heading, Text


def grader_blocks(
    graders: Sequence[GraderCard], best: GraderCard | None, unit: Unit, gap: float, versions: int
) -> Iterator[Block]:
    """The part of a report card that sets several `graders` side by side, from the `best` down.

    `gap` is the true gap that their `cases_needed` are for, and `versions` how many were audited.
    """
    yield Heading("Graders side by side")
    binary, graders = graders[0].counts.correct is not None, ranked(graders)
    merit = "how much of a true gap it reports" if binary else "how well it follows people"
    kept = [card.grader for card in graders if card.could_be_best]
    if len(kept) == 1:
        yield Text(f"{kept[0]} is the best: on the same answers, it beats the rest in {merit}.")
    else:
        some = "these graders" if len(kept) == len(graders) else ", ".join(kept)
        yield Text(f"Any of {some} could be the best in {merit}: the labels cannot tell which.")
    columns = (
        [
            ("correct failed", "false_fail", PERCENT),
            ("wrong passed", "false_pass", PERCENT),
            ("gap reported", "j", WHOLE_PERCENT),
        ]
        if binary
        else [
            ("offset", "offset", unit),
            ("distance", "distance", unit),
            ("correlation", "correlation", PLAIN),
        ]
    )
    rows = tuple(
        (
            card.grader,
            *(cell_text(getattr(card.corrected or card, name), its) for _, name, its in columns),
        )
        for card in graders
    )
    yield Grid(("grader", *(title for title, _, _ in columns)), rows)
    if graders[0].without_reference_faults:
        yield Text("These figures include the cases with a faulty reference.")
    if best:
        yield from _correction_blocks(graders[0], best, len(graders))
    yield from _threshold_blocks([card for card in graders if card.threshold is not None])
    needs = (
        f"{card.grader} " + (f"{card.cases_needed:,}" if card.cases_needed else "perhaps never")
        for card in graders
    )
    like = "between versions like these" if versions > 1 else "if a tenth of the cases differ"
    yield Text(f"Cases needed to show a true gap of {unit.size(gap)}, {like}: {'; '.join(needs)}.")
    if biased := [card.grader for card in graders if card.biased]:
        yield Text(
            f"Shown to favour a version, which no number of cases cures: {', '.join(biased)}."
        )
    elif versions > 1:
        yield Text("None is shown to favour a version.")


def ranked(graders: Sequence[GraderCard]) -> list[GraderCard]:
    """The `graders` from the highest J or correlation down. Any that has neither comes last."""
    return sorted(
        graders, key=lambda card: -one.estimate if (one := card.j or card.correlation) else inf
    )


def _correction_blocks(observed: GraderCard, best: GraderCard, graders: int) -> Iterator[Block]:
    """What was taken from the `best` grader's figure for having been picked, if it shows."""
    unit = WHOLE_PERCENT if best.j else PLAIN
    before, after = (
        unit.showing(one.margin).score(one.estimate)
        for card in (observed, best)
        if (one := card.j or card.correlation)
    )
    if before != after:
        yield Text(
            f"{best.grader} came first with {before}, but the best of {graders} owes some of its "
            f"lead to luck. Corrected for having been picked, it has {after}. The figures here are "
            "the corrected ones, and no other grader is credited with more."
        )


def _threshold_blocks(graders: Sequence[GraderCard]) -> Iterator[Block]:
    """The thresholds of these `graders`, which give numbers."""
    if len(graders) < 2:
        yield from (Text(threshold_text(card)) for card in graders)
        return
    yield Text(
        "These graders give numbers. Their error rates are from labels that did not choose their "
        "thresholds. The AUC is how often one ranks a right answer over a wrong one."
    )
    rows = tuple((card.grader, card.passing, cell_text(card.auc, PERCENT)) for card in graders)
    yield Grid(("grader", "does best by passing", "AUC"), rows)
