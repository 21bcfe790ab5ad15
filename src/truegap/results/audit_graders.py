"""The part of a report card that chooses among graders."""

from collections.abc import Iterator, Sequence

from truegap.render.blocks import Block, Grid, Heading, Text
from truegap.results.audit_card import GraderCard
from truegap.results.audit_findings import PLAIN, WHOLE, cell
from truegap.units import PERCENT, Unit


def grader_blocks(
    graders: Sequence[GraderCard], unit: Unit, gap: float, versions: int, binary: bool
) -> Iterator[Block]:
    yield Heading("Graders side by side")
    merit = "how much of a true gap it reports" if binary else "how well it follows people"
    best = [one.grader for one in graders if one.could_be_best]
    if len(best) == 1:
        yield Text(f"{best[0]} is the best: on the same answers, it beats the rest in {merit}.")
    else:
        yield Text(f"Any of {', '.join(best)} could be the best, in {merit}.")
    columns = (
        [
            ("correct failed", "false_fail", PERCENT),
            ("wrong passed", "false_pass", PERCENT),
            ("gap reported", "j", WHOLE),
        ]
        if binary
        else [
            ("offset", "offset", unit),
            ("distance", "distance", unit),
            ("correlation", "correlation", PLAIN),
        ]
    )
    rows = tuple(
        (one.grader, *(cell(getattr(one, measure), own) for _, measure, own in columns))
        for one in graders
    )
    yield Grid(("grader", *(title for title, _, _ in columns)), rows)
    yield from (Text(threshold_text(one)) for one in graders if one.threshold is not None)
    needs = (
        f"{one.grader} {one.cases_needed:,}" if one.cases_needed else f"{one.grader} perhaps never"
        for one in graders
    )
    like = "between versions like these" if versions > 1 else "if a tenth of the cases differ"
    yield Text(f"Cases needed to show a true gap of {unit.size(gap)}, {like}: {'; '.join(needs)}.")
    if biased := [one.grader for one in graders if one.biased]:
        yield Text(
            f"Shown to favour a version, which no number of cases cures: {', '.join(biased)}."
        )
    elif versions > 1:
        yield Text("None is shown to favour a version.")


def threshold_text(card: GraderCard) -> str:
    side = "below" if card.lower_passes else "above"
    return (
        f"{card.grader} gives a number. It does best by passing answers at {card.threshold:g} or "
        f"{side}; its error rates are from labels that did not choose the threshold. It ranks a "
        f"right answer over a wrong one {cell(card.auc, PERCENT)} of the time (AUC)."
    )
