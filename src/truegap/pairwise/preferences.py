"""The win rate that people would give, and how far the judge agrees with them."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import polars as pl

from truegap.audit_file.identity import FIRST, SECOND
from truegap.audit_file.pool import answer_columns, pair_scores
from truegap.audit_file.store import is_audit, opened
from truegap.core.cases import Cases, Pairs
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.scores import Scores, codes, squeezed
from truegap.core.units import PERCENT, counted
from truegap.estimate.correction import Corrected, Evidence, LabelCorrection
from truegap.estimate.means import Mean
from truegap.estimate.study import Study
from truegap.estimate.verdict import Judgement, judge
from truegap.formats.frames import is_path, object_table
from truegap.formats.read import read_tables
from truegap.formats.table import Table
from truegap.gate.regression import fell_in_every_cluster, overall_level, paired_drop
from truegap.gate.rules import EVEN, rate_of
from truegap.infer.verdicts import (
    VERDICT_NAMES,
    Verdicts,
    matching,
    names_a_side,
    read_verdicts,
    relabelled,
    side_columns,
    trimmed,
)
from truegap.labels.read import read_labels
from truegap.labels.sample import LabelSample, gather
from truegap.labels.sampling import Sampling
from truegap.labels.stored import draws_of
from truegap.labels.values import AMBIGUOUS, Labels
from truegap.pairwise import SideBySideOptions
from truegap.pairwise.win_rate import fields_of, fit_net_wins, rescaled
from truegap.render.blocks import Block, Text
from truegap.render.phrases import score_text
from truegap.sections.correction import Correction, GradedVersion, score_correction
from truegap.stats.estimate import Estimate, Fit
from truegap.stats.sample import Sample
from truegap.stats.weighted_rates import Rate

# MERGED: People's preferences between two answers: from a column, a table or an audit file.


_PEOPLE = "human(label|verdict|preference|winner|choice|vote)?|people|labels?"
_SHARE, _UNSURE = pl.col("score"), pl.col("_unsure")


def label_columns(table: Table, labels: object) -> list[str]:
    """The columns of the judge's own table that `labels` names, with commas between raters."""
    columns = table.frame.columns
    if not isinstance(labels, str):
        return []
    names = [labels] if match_name(labels, columns) else labels.split(",")
    found = [column for name in names if (column := match_name(name.strip(), columns))]
    if len(found) == len(names):
        return list(dict.fromkeys(found))
    if not os.path.exists(labels):  # noqa: PTH110 (Path raises on long names)
        raise InputError(
            "{} names {}, which is neither a file nor a column. The columns are {}.",
            Option("labels"),
            UserText(labels),
            listing(columns, 20),
        )
    return []


def read_preferences(
    verdicts: Verdicts,
    pairs: Scores,
    old: str,
    source: object,
    columns: Sequence[str],
    letters: str | None,
) -> Labels:
    """For each of `pairs`, the new version's share of a win. `columns` are what `source` names."""
    [new] = pairs.versions
    if is_audit(source):
        return _from_audit(verdicts, pairs, old, source)
    notes: tuple[Note, ...] = ()
    if columns:
        if verdicts.roles["verdict"] in columns:
            raise InputError(
                "{} names {}, which holds the judge's own verdicts. Name the column of people's "
                "preferences, and the judge's with {}.",
                Option("labels"),
                UserText(source),
                Option("verdict_column"),
            )
        name = Message("the {} {}", "columns" if columns[1:] else "column", UserText(source))
        given = pl.concat(_shares(verdicts, column, old, new, letters) for column in columns)
        on = ["case", FIRST, SECOND]
    else:
        table = _table(source)
        name = table.name
        given, on, notes = _from_table(table, verdicts, pairs, old, letters)
    final = given.group_by(on).agg(_SHARE.mean(), _UNSURE.any())
    final = pairs.frame.select(on).join(final, on, "left", maintain_order="left")
    ambiguous = final["_unsure"].fill_null(False) & final["score"].is_null()
    if not (final["score"].count() or ambiguous.any()):
        raise InputError(
            "There is no label between {} and {} in {}. To pick pairs worth labelling, use "
            "truegap audit draw.",
            old,
            new,
            name,
        )
    return Labels(final["score"], ambiguous, name, notes, columns=(*columns,), preferences=True)


def _table(source: object) -> Table:
    if not is_path(source):
        return object_table(source, "the table of labels")
    table, *others = read_tables([source], {})
    if others:
        raise InputError(f"{source} holds {len(others) + 1} tables. Put the labels in one.")
    return table


def _shares(
    verdicts: Verdicts, column: str, old: str, new: str, letters: str | None
) -> pl.DataFrame:
    """Each pair of answers, with the new one's share of the wins that a column gives."""
    verdicts = verdicts.between(old, new)
    cells = trimmed(verdicts.frame[column])
    unsure = cells.str.to_lowercase().is_in([word for word in AMBIGUOUS if word != "a"])
    unsure = unsure.fill_null(False)
    people = relabelled(verdicts, cells.set(unsure, None), letters)
    frame = people.frame.with_columns(_unsure=unsure).with_columns(_UNSURE.any().over("_case"))
    pairs = pair_scores(replace(verdicts, frame=frame), old, new, unjudged=True)
    return pairs.frame.select("case", FIRST, SECOND, _SHARE, _UNSURE)


def _from_table(
    table: Table, verdicts: Verdicts, pairs: Scores, old: str, letters: str | None
) -> tuple[pl.DataFrame, list[str], tuple[Note, ...]]:
    """The shares in a table of its own, and the columns that tie them to `pairs`."""
    columns, [new] = table.frame.columns, pairs.versions
    if {"rubric_version", FIRST} & set(columns):
        raise InputError(
            "{} was exported from an audit. Add any new labels to it with truegap audit import, "
            "and name the audit file itself with {}.",
            table.name,
            Option("labels"),
        )
    names = verdicts.versions if verdicts.lettered else (old, new)
    case = match_name(verdicts.roles.get("case", "case"), columns)
    column = _label_column(table)
    blank = replace(table, frame=table.frame.with_columns(label=pl.lit(None, pl.String)))
    theirs = read_verdicts(blank, names, "label", None, case, needs_cases=False)
    if "case" not in theirs.roles:
        raise InputError(
            '{} needs a column "case". Its columns are {}.', table.name, listing(columns, 20)
        )
    meant = {name: match_name(name, verdicts.versions) or name for name in theirs.versions}
    frame = theirs.frame.with_columns(
        pl.col("_a", "_b").cast(pl.String).replace(meant), _given=table.frame[column]
    )
    theirs = replace(theirs, frame=frame, versions=tuple(meant.values()))
    if not side_columns(columns):
        _refuse_loose_letters(table, column, verdicts.between(old, new), names[0])
    given = _shares(theirs, "_given", old, new, letters).filter(_SHARE.is_not_null() | _UNSURE)
    known = given["case"].is_in(pairs.frame["case"].implode())
    notes = []
    if lost := given.filter(~known)["case"].to_list():
        message = Message(
            "Left out {} in {} for cases that the judge did not see: {}.",
            counted(len(lost), "label"),
            table.name,
            listing(lost, 4),
        )
        notes.append(Note("unmatched_labels", message))
    if answer_columns(columns) and answer_columns(verdicts.frame.columns):
        return _same_answers(given.filter(known), pairs, table), ["case", FIRST, SECOND], (*notes,)
    if (twice := pairs.frame["case"].is_duplicated()).any():
        raise InputError(
            "Case {} has several pairs of answers, and {} does not say which its label is for. "
            "Add the answers to it.",
            UserText(pairs.frame.filter(twice)["case"][0]),
            table.name,
        )
    return given, ["case"], (*notes,)


def _label_column(table: Table) -> str:
    found = matching(table.frame.columns, _PEOPLE, *VERDICT_NAMES)
    if len(found) != 1:
        raise InputError(
            '{}: cannot tell which column holds the labels, among {}. Name it "label".',
            table.name,
            listing(found or table.frame.columns, 20),
        )
    return found[0]


def _refuse_loose_letters(table: Table, column: str, verdicts: Verdicts, a: str) -> None:
    """A label of A could mean the old version, or the one that the judge's row calls A."""
    if verdicts.letters != "positions" and (verdicts.frame["_a"] == a).all():
        return
    if names_a_side(trimmed(table.frame[column])):
        raise InputError(
            f"{table.name}: A could be the old version, or the one that was A for the judge. "
            "Write the winner's name, or add the columns model_a and model_b."
        )


def _same_answers(given: pl.DataFrame, pairs: Scores, table: Table) -> pl.DataFrame:
    """The labels, with their answers spelt as in `pairs`. None may count for other answers."""
    texts = {f"_{name}": pl.col(name).map_batches(squeezed, pl.String) for name in (FIRST, SECOND)}
    ours = pairs.frame.select("case", FIRST, SECOND, **texts)
    found = given.select("case", _SHARE, _UNSURE, **texts).join(ours, ["case", *texts], "left")
    if (changed := found.filter(pl.col(FIRST).is_null())["case"].sort()).len():
        raise InputError(
            "{}: the labels of {}, such as {}, were given for other answers than the judge saw. "
            "Use the verdicts that they were given for, or draw from these with truegap audit "
            "draw.",
            table.name,
            counted(len(changed), "case"),
            UserText(changed[0]),
        )
    return found


def _from_audit(verdicts: Verdicts, pairs: Scores, old: str, path: object) -> Labels:
    """A pair that was drawn the other way round serves as well."""
    [new] = pairs.versions
    with opened(str(path)) as audit:
        turned = draws_of(audit, new, old) and not draws_of(audit, old, new)
    if not turned:
        return read_labels(pairs, path)
    found = read_labels(pair_scores(verdicts, new, old), path)
    draws = tuple(replace(draw, versions=(new,)) for draw in found.draws)
    return replace(found, values=1 - found.values, draws=draws, ratings=None)


# MERGED: The part of a side-by-side result that sets the judge's word beside people's.


@dataclass(frozen=True)
class JudgeAgreement:
    """How often the judge gives people's verdict, and how often it prefers the other answer.

    In the rest, just one of them calls a tie. Both are weighted back from the labelled `pairs`.
    """

    pairs: int
    same: Estimate
    opposite: Estimate


@dataclass(frozen=True, kw_only=True)
class PreferenceCorrection(Correction):
    """The one `grader_score` is the judge's own win rate."""

    agreement: JudgeAgreement | None

    def blocks(self) -> Iterator[Block]:
        yield Text(" ".join([*self._basis(), *self._grader()]))
        if self.labels and self.labels.wanted:
            yield Text("Next, label more pairs. Pick them at random, as `truegap audit draw` does.")

    def _grader(self) -> Iterator[str]:
        own = f"The judge alone gives {score_text(self.versions[0].grader_score, PERCENT)}"
        if self.grader_verdict and self.grader_verdict != self.verdict:
            own += f", which would read {self.grader_verdict.replace('_', ' ')}"
        yield f"{own}."
        if found := self.agreement:
            yield (
                f"By {counted(found.pairs, 'labelled pair')}, it agrees with people on "
                f"{score_text(found.same, PERCENT)}, and prefers the other answer on "
                f"{score_text(found.opposite, PERCENT)}."
            )


# MERGED: The win rate that people would give, and how far the judge agrees with them.


class _ShareOfWins(Mean):
    """With every pair labelled, people's verdicts get the interval that a judge's would."""

    def score(self, study: Study, cases: Cases) -> Fit:
        [net] = study.samples(cases, 2 * cases.frame["score"] - 1)
        return rescaled(fit_net_wins(net, study.method.name == "conservative"), EVEN, EVEN)


@dataclass(frozen=True, eq=False)
class PeoplesWinRate(Corrected):
    """`people` is the corrected study of the new version's share of each pair's verdicts.

    The judge's position bias needs no adjusting here: labels correct it like any other mistake.
    """

    people: Study
    labels: Labels
    trusted: bool

    def score(self, study: Study, cases: Cases) -> Fit:
        return self.statistic.score(study, cases)

    def values(self, study: Study, cases: Cases) -> pl.Series:
        return self.statistic.values(study, cases)

    def gap(self, study: Study, pairs: Pairs, conservative: bool) -> Fit:
        cases = self.people.cases[pairs.new.version]
        cases = cases.where(pl.col("case").is_in(pairs.new.frame["case"].implode()))
        if pairs.new.failure is not None:
            cases = cases.failing(pairs.new.failure)
        if "cluster" not in pairs.new.frame:
            cases = replace(cases, frame=cases.frame.drop("cluster", strict=False))
        method = replace(study.method, name="conservative") if conservative else study.method
        people = replace(self.people, design=study.design, method=method)
        return rescaled(people.score(cases), shift=-EVEN)

    def correction(self, study: Study, everything: Pairs, found: Judgement) -> PreferenceCorrection:
        """The judge's own word, beside the corrected one that was `found`."""
        own, new = judge(self.grader(study), everything), everything.new.version
        plain = replace(
            score_correction(self.people, [self.people.cases[new]]),
            grader_gap=own.gap,
            grader_verdict=own.verdict,
            verdict=found.verdict,
            versions=(GradedVersion(new, rate_of(own.gap)),),
        )
        return PreferenceCorrection(**fields_of(plain), agreement=self._agreement())

    def objections(self, pairs: Pairs) -> Iterator[str]:
        """To `not-worse`. The interval allows for clusters that were not met, which must not excuse
        a drop, so the labels also get the gate's own test."""
        design, alpha, sample = self.people.design, self.people.method.alpha, self._sample
        if sample is None or not design.cluster or design.weights:
            return
        net = (2 * sample.seen["label"].fill_null(1) - 1).to_numpy() * sample.weighting.weights
        gains = Sample(net, np.ones(len(net)), codes(sample.seen["cluster"]))
        if paired_drop(gains, overall_level(pairs, alpha)) or fell_in_every_cluster(gains, alpha):
            yield "People prefer the old version by more than luck explains."

    @cached_property
    def _sample(self) -> LabelSample | None:
        scores = self.people.scores
        if not (self.labels.values + scores.frame["score"]).count():
            return None
        return gather(scores, self.labels, scores.versions, self.trusted)

    def _agreement(self) -> JudgeAgreement | None:
        if (sample := self._sample) is None:
            return None
        judged, labelled = (sample.seen[name].to_numpy() - EVEN for name in ("score", "label"))
        clear = ~np.isnan(labelled)

        def rate(holds: np.ndarray) -> Estimate:
            found = replace(Rate.of(sample.weighting, holds.astype(float)), inside=clear)
            return found.fit().at(self.people.method.alpha)

        same, opposite = np.sign(judged) == np.sign(labelled), judged * labelled < 0
        return JudgeAgreement(int(clear.sum()), rate(same), rate(opposite))


def with_labels(
    study: Study, verdicts: Verdicts, columns: Sequence[str], given: SideBySideOptions
) -> Study:
    """The same study, corrected. `columns` are those of the verdicts that hold the labels."""
    old, new = study.scores.versions
    pairs = pair_scores(verdicts, old, new)
    labels = read_preferences(verdicts, pairs, old, given["labels"], columns, given.get("letters"))
    rows = study.scores.frame.select("case", "^_(cluster|slice)$").unique("case")
    pairs = replace(pairs, frame=pairs.frame.join(rows, "case", maintain_order="left"))
    people = Study(pairs, _ShareOfWins(), study.design, study.method)
    trusted = bool(given.get("random_labels"))
    evidence = Evidence(Sampling(pairs, people.cases, labels, trusted=trusted))
    people = replace(people, estimator=LabelCorrection(people.estimator, evidence))
    estimator = PeoplesWinRate(study.estimator, people, labels, trusted)
    return replace(study, estimator=estimator, notes=(*study.notes, *labels.notes))
