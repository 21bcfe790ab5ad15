"""An audit file's labels, put beside the results that they were given for."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace

import polars as pl

from truegap.audit_file.identity import FIRST
from truegap.audit_file.label_log import FINAL, LabelLog
from truegap.audit_file.pool import snapshot
from truegap.audit_file.store import Audit, Settings, is_audit
from truegap.core.messages import InputError, Message, Note, Option, UserText, listing
from truegap.core.names import match_name
from truegap.core.private import remember
from truegap.core.run import Input
from truegap.core.scores import TEXTS, Origin, Scores, answer_lengths
from truegap.core.spec import Metric, Scale
from truegap.core.units import counted
from truegap.labels.source import LabelSource, read_label_source
from truegap.labels.values import Draw, Labels, from_answers

# MERGED: Which of an audit's draws were made from the answers in these results.


_ANSWER = ["case", "version", "fingerprint"]


@dataclass(frozen=True, eq=False)
class Match:
    """A draw whose answers are unchanged, though another grader may have `regraded` them.

    `answers` has the `row` and `score` of each in the results, and whether it was `picked`.
    `versions` are the draw's, by the names that the results have for them. The results are
    `partial` if --where left some of the answers out.
    """

    draw: Settings
    answers: pl.DataFrame
    versions: tuple[str, ...]
    regraded: bool = False
    partial: bool = False


class Matcher:
    def __init__(self, scores: Scores, audit: Audit) -> None:
        self.scores, self.audit = scores, audit
        self._snapshots: dict[tuple[str, ...], pl.DataFrame] = {}

    def usable(self) -> list[Match]:
        """For each set of versions, the latest draw that speaks of these answers and this metric.

        A version whose every draw was of other answers stops the question.
        """
        check_kind(self.scores, self.audit)
        found: dict[frozenset[str], Match] = {}
        refusals: dict[str, InputError] = {}
        for draw in reversed(self.audit.draws):
            versions = self._versions(draw)
            if frozenset(versions) in found or not set(versions) & set(self.scores.versions):
                continue
            try:
                found[frozenset(versions)] = self._graded_alike(self.match(draw))
            except InputError as refusal:
                refusals = dict.fromkeys(versions, refusal) | refusals
        for version in self.scores.versions:
            if version in refusals and not any(version in names for names in found):
                raise refusals[version]
        if not found:
            drawn = dict.fromkeys(name for draw in self.audit.draws for name in draw.versions)
            raise InputError(
                "{name} is an audit of {drawn}, not of {versions}. Give the results that it was "
                "drawn from, or draw from these {into} it.",
                name=self.audit.name,
                drawn=listing(drawn),
                versions=listing(self.scores.versions),
                into=Option("into"),
            )
        return list(reversed(found.values()))

    def match(self, draw: Settings) -> Match:
        """Raises if an answer differs. A draw's version that the results lack is passed over."""
        if lacking := [name for name in draw.columns if self.scores.find(name) is None]:
            raise self._changed(draw, Message("they have no column {}", listing(lacking)))
        versions, same_files = self._versions(draw), self._same_files(draw)
        now = self._now(draw).filter(pl.col("version").is_in(versions))
        then = self._then(draw).with_columns(pl.col("version").replace(draw.versions, versions))
        then = then.filter(pl.col("version").is_in(self.scores.versions))
        # Of an answer that is kept elsewhere, only the score could show that it has changed.
        same = [*_ANSWER, "score"] if draw.looked_up and not same_files else _ANSWER
        copy = pl.int_range(pl.len()).over(same).alias("copy")
        now, then = (side.sort("score", maintain_order=True) for side in (now, then))
        both = now.with_columns(copy).join(
            then.with_columns(copy, was="score"),
            [*same, "copy"],
            "full",
            nulls_equal=True,
            coalesce=True,
        )
        added, gone = both.filter(pl.col("picked").is_null()), both.filter(pl.col("row").is_null())
        # From the very same files, only --where can have taken rows away.
        if added.height or (gone.height and not same_files):
            raise self._changed(draw, _difference(added, gone))
        both = both.drop_nulls("row")
        regraded = both["score"].ne_missing(both["was"]).any()
        answers = both.select(*_ANSWER, "row", "score", "picked")
        return Match(draw, answers, versions, regraded, partial=bool(gone.height))

    def _graded_alike(self, match: Match) -> Match:
        """Other scores under another name may measure another thing than the labels do."""
        draw, metric = match.draw, self.scores.metric.name
        if match.regraded and metric not in draw.graders:
            raise InputError(
                "{name} is an audit of {metric}, not of {other_metric}. Add {metric_option}. Or, "
                "if {other_metric} is another grader of the same thing, draw for it {into} that "
                "file, which needs no new label.",
                name=self.audit.name,
                metric=UserText(draw.metric),
                other_metric=UserText(metric),
                metric_option=Option("metric", UserText(draw.metric)),
                into=Option("into"),
            )
        if match.regraded:
            check_scale(self.scores, self.audit)
        return match

    def _same_files(self, draw: Settings) -> bool:
        hashes = {source.sha256 for source in draw.sources} - {None}
        return all(source.sha256 in hashes for source in self.scores.inputs)

    def _versions(self, draw: Settings) -> tuple[str, ...]:
        """A version that is named after its file has another name once that has moved."""
        scores, names = self.scores, {}
        lost = [name for name in draw.versions if name not in scores.versions]
        hashes = {source.sha256 for source in draw.sources} - {None}
        if not lost or any(scores.find(name) is None for name in draw.columns):
            return draw.versions

        def answers(table: pl.DataFrame, version: str) -> pl.DataFrame:
            own = table.filter(version=version)
            return own.select("case", "fingerprint", "score").sort(pl.all())

        for at, source in enumerate(scores.inputs):
            if source.sha256 not in hashes:
                continue
            own = scores.frame.filter(_origin=at)["version"]
            if len(own) == source.rows and own.n_unique() == 1 and own[0] not in draw.versions:
                now, then = answers(self._now(draw), own[0]), self._then(draw)
                if len(same := [name for name in lost if answers(then, name).equals(now)]) == 1:
                    names[same[0]] = own[0]
        return tuple(names.get(name, name) for name in draw.versions)

    def _now(self, draw: Settings) -> pl.DataFrame:
        if draw.columns not in self._snapshots:
            found = snapshot(self.scores, draw.columns)
            self._snapshots[draw.columns] = found.with_columns(pl.col("score").round(9))
        return self._snapshots[draw.columns]

    def _then(self, draw: Settings) -> pl.DataFrame:
        found = self.audit.frame(
            "SELECT case_id, version, fingerprint, score, picked FROM answers WHERE draw = ?",
            draw.number,
            **dict.fromkeys(_ANSWER, pl.String),
            score=pl.Float64,
            picked=pl.Int8,
        )
        return found.with_columns(pl.col("score").round(9), pl.col("picked") == 1)

    def _changed(self, draw: Settings, how: str) -> InputError:
        return InputError(
            "The results have changed since {name} was drawn: {how}.\n"
            "Labels hold only for the answers that they were given for. Draw from these results "
            "{into} that file, which asks only for the labels that are missing, or use those that "
            "it was drawn from ({sources}).",
            name=self.audit.name,
            how=how,
            into=Option("into"),
            sources=listing(source.name for source in draw.sources),
        )


def check_kind(scores: Scores, audit: Audit) -> None:
    if audit.pairs != (FIRST in scores.frame):
        raise InputError(
            f"{audit.name} holds preferences between two answers, which side-by-side takes."
            if audit.pairs
            else f"{audit.name} holds labels of single answers. Draw pairs into another file."
        )


def check_scale(scores: Scores, audit: Audit) -> None:
    theirs, ours = audit.scale, scores.scale
    if (theirs.bounds, theirs.direction) != (ours.bounds, ours.direction):
        ends = [
            f"{one}, {'lower' if one.lower_is_better else 'higher'} is better"
            for one in (theirs, ours)
        ]
        raise InputError(
            "The labels in {audit} are {ends}, but {name} is {other_ends}. If they are on one "
            "scale, give it with {scale}; if not, draw into another file.",
            audit=audit.name,
            ends=ends[0],
            name=UserText(scores.metric.name),
            other_ends=ends[1],
            scale=Option("scale"),
        )


def regrade(audit: Audit, match: Match, scores: Scores, reading: tuple[str, ...]) -> Settings:
    """Give a draw another grader's scores. Its strata stay, and so do the cases that it drew."""
    draw, metric = match.draw, scores.metric.name
    answers = match.answers.with_columns(
        pl.col("version").replace(match.versions, draw.versions),
        length=answer_lengths(scores).gather(match.answers["row"]),
    )
    audit.db.execute("DELETE FROM answers WHERE draw = ?", [draw.number])
    audit.fill("answers", draw, answers.drop("row"))
    graders = (*(name for name in draw.graders if name != metric), metric)
    return audit.save_draw(replace(draw, graders=graders, sources=scores.inputs, reading=reading))


def _difference(added: pl.DataFrame, gone: pl.DataFrame) -> str:
    reworded = added.join(gone, _ANSWER[:2], "semi").join(gone, _ANSWER, "anti")
    what, rows = next(
        (what, rows)
        for what, rows in (
            ("the text differs", reworded),
            ("the score differs", added.join(gone, _ANSWER, "semi")),
            ("there is a new answer", added),
            ("an answer is missing", gone),
        )
        if rows.height
    )
    cases = rows["case"].unique().sort()
    return Message("{} in {} ({})", what, counted(len(cases), "case"), listing(cases, 3))


# MERGED: An audit file's labels, put beside the results that they were given for.


def audited_pair(
    labels: object, versions: Sequence[str], old: str | None, new: str | None
) -> tuple[str | None, str | None]:
    """`old` and `new`, filled in if `labels` is an audit file with just one pair that fits."""
    if old is not None and new is not None:
        return old, new
    if not isinstance(labels, LabelSource):  # TRANSITIONAL
        labels = read_label_source(labels) if is_audit(labels) else LabelSource(None)
    if labels.audit is None:
        return old, new
    with labels.audit.opened() as audit:
        pairs = {draw.versions for draw in draws_of(audit, old, new) if len(draw.versions) == 2}
    fitting = [(first, second) for first, second in pairs if {first, second} <= set(versions)]
    if len(fitting) > 1 and len(versions) > 2:
        drawn = listing(f"{first} to {second}" for first, second in sorted(fitting))
        raise InputError(
            "{labels} has draws of {drawn}. Choose one with {old} and {new}.",
            labels=labels.path,
            drawn=drawn,
            old=Option("old"),
            new=Option("new"),
        )
    return fitting[0] if len(fitting) == 1 else (old, new)


def draws_of(
    audit: Audit, old: str | None = None, new: str | None = None, version: str | None = None
) -> list[Settings]:
    """The draws that have the versions named, oldest first."""

    def fits(draw: Settings) -> bool:
        places = ((old, draw.versions[:-1]), (new, draw.versions[1:]), (version, draw.versions))
        return all(name is None or match_name(str(name), among) for name, among in places)

    return [draw for draw in audit.draws if fits(draw)]


def labels_for(scores: Scores, audit: Audit) -> Labels:
    """The audit's labels for each row of `scores`, from every draw that was made of them."""
    return _labels(scores, audit, Matcher(scores, audit).usable())


def labelled_scores(audit: Audit, draw: Settings | None = None) -> tuple[Scores, Labels]:
    """A draw's picked answers and their labels, from the audit file alone; or the latest's."""
    draw = draw or audit.settings
    named = [name for name in TEXTS if name in draw.shown]
    texts = "".join(f", iif(round, json_extract(texts, '$.{name}'), NULL)" for name in named)
    frame = audit.frame(
        f"SELECT case_id, version, score, length, slice, cluster{texts} FROM answers "
        "JOIN cases USING (draw, case_id) LEFT JOIN picks USING (draw, case_id, version) "
        "LEFT JOIN items USING (item) WHERE draw = ? AND picked",
        draw.number,
        **{"case": pl.String, "version": pl.String, "score": pl.Float64, "length": pl.Float64},
        **dict.fromkeys(["_slice", "_cluster", *named], pl.String),
    )
    frame = frame.drop(name for name in ("_slice", "_cluster") if frame[name].null_count())
    frame = frame.with_row_index("_row").with_columns(_origin=0)
    remember(frame)  # TRANSITIONAL
    source = Input(audit.name, "audit file", frame.height, {})
    origin = Origin(
        source, lambda row: Message("{}, case {}", audit.name, UserText(frame["case"][row]))
    )
    marks = frame["score"].drop_nulls().is_in([0.0, 1.0]).all()
    pass_fail = draw.scale.pass_fail and (marks or not draw.graders[1:])
    scale = Scale(*draw.scale.bounds, pass_fail, draw.scale.lower_is_better)
    scores = Scores(frame, draw.scored, Metric(draw.metric, scale), (origin,))
    answers = frame.select("case", "version", row="_row", picked=True)
    return scores, _labels(scores, audit, [Match(draw, answers, draw.versions)])


def _labels(scores: Scores, audit: Audit, matches: Sequence[Match]) -> Labels:
    log, draws, placed = LabelLog(audit), [], []
    for match in matches:
        picks = _picks(audit, match)
        rows = match.answers.filter("picked").select("case", "version", answer="row")
        draws.append(_draw(audit, match, picks, rows["answer"]))
        placed.append(picks.join(rows, ["case", "version"]))
    picks = pl.concat(placed).unique("answer", keep="last", maintain_order=True)
    if not picks["labelled"].any():
        regrade = " under its current rubric" if log.stale() else ""
        raise InputError(
            f"{audit.name} has no labels yet{regrade} for these answers. Add some with truegap "
            "audit label, or with truegap audit export and import."
        )
    value = pl.when("swapped").then(1 - pl.col("value")).otherwise("value").alias("value")
    final = picks.filter("labelled").select("answer", value, ambiguous=pl.col("value").is_null())
    ratings = audit.frame(
        "SELECT item, rater, value FROM standing WHERE kind = 'label' AND rubric = ? AND item IN "
        "(SELECT value FROM json_each(?)) ORDER BY id",
        log.rubric.version,
        json.dumps(picks["item"].to_list()),
        item=pl.String,
        rater=pl.String,
        value=pl.Float64,
    )
    ratings = ratings.join(picks.select("item", "answer", "swapped"), "item", maintain_order="left")
    return replace(
        from_answers(scores, final, audit.name),
        notes=_progress(log, picks),
        draws=tuple(draws),
        preferences=audit.pairs,
        ratings=ratings.select("answer", "rater", value),
    )


def _picks(audit: Audit, match: Match) -> pl.DataFrame:
    """A draw's drawn answers, each with its label, and whether another draw `shared` it."""
    flags = ("swapped", "labelled", "shared")
    found = audit.frame(
        f"""SELECT case_id, version, item, turn, value, swapped, final.item IS NOT NULL, EXISTS (
            SELECT 1 FROM picks WHERE item = own.item AND round IS NOT NULL AND draw != own.draw
        ) FROM picks AS own LEFT JOIN {FINAL} AS final USING (item)
        WHERE draw = ? AND round IS NOT NULL""",
        match.draw.number,
        **dict.fromkeys(["case", "version", "item"], pl.String),
        turn=pl.Int64,
        value=pl.Float64,
        **dict.fromkeys(flags, pl.Int8),
    )
    names = pl.col("version").replace(match.draw.versions, match.versions)
    return found.with_columns(names, pl.col(flags) == 1)


def _draw(audit: Audit, match: Match, picks: pl.DataFrame, rows: pl.Series) -> Draw:
    drawn = picks.group_by("case").agg(pl.col("labelled", "shared").all(), pl.col("turn").min())
    # The cases whose labels were there already are those that did not change, and are no random
    # sample. They count only as raters reach them in the draw's random order.
    reached = pl.col("turn") < pl.col("turn").filter(~pl.col("labelled")).min()
    counting = drawn.filter(pl.col("labelled") & (~pl.col("shared") | reached.fill_null(True)))
    query = "SELECT case_id, stratum FROM cases WHERE draw = ?"
    cases = audit.frame(query, match.draw.number, case=pl.String, stratum=pl.Int64)
    strata = cases.drop_nulls().with_columns(
        drawn=pl.col("case").is_in(drawn["case"].implode()),
        labelled=pl.col("case").is_in(counting["case"].implode()),
    )
    identical = cases.filter(pl.col("stratum").is_null())["case"]
    return Draw(
        strata, identical, rows, match.versions, audit.rounds(match.draw), match.draw.budget
    )


def _progress(log: LabelLog, picks: pl.DataFrame) -> tuple[Note, ...]:
    """What is left to do for these answers."""
    label = Message(
        "truegap audit label {} {}", shlex.quote(log.audit.name), Option("rater", "NAME")
    )
    items, unlabelled = set(picks["item"]), set(picks.filter(~pl.col("labelled"))["item"])
    stale = unlabelled.intersection(log.stale()) if unlabelled else set()
    notes = []
    if waiting := len(unlabelled - stale):
        message = Message(
            "No label yet for {:,} of the {:,} drawn answers. Go on with: {}",
            waiting,
            len(items),
            label,
        )
        notes.append(Note("audit_unfinished", message))
    if stale:
        message = Message(
            "Left out the labels of {}, given under another rubric. They are queued for "
            "regrading: {}",
            counted(len(stale), "answer"),
            label,
        )
        notes.append(Note("stale_labels", message))
    if unsettled := items.intersection(log.unsettled()):
        message = Message(
            "Raters disagree on {}, counted as ambiguous until settled: {} {}",
            counted(len(unsettled), "answer"),
            label,
            Option("settle", True),
        )
        notes.append(Note("unsettled_disputes", message))
    return tuple(notes)
