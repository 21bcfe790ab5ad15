"""Which of an audit's draws were made from the answers in these results."""

from dataclasses import dataclass, replace

import polars as pl

from truegap.audit_file.identity import FIRST
from truegap.audit_file.pool import snapshot
from truegap.audit_file.store import Audit, Settings
from truegap.errors import InputError, listing, quoted
from truegap.scores.answers import answer_lengths
from truegap.scores.table import Scores
from truegap.units import counted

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
                f"{self.audit.name} is an audit of {listing(drawn)}, not of "
                f"{listing(self.scores.versions)}. Give the results that it was drawn from, or "
                "draw from these --into it."
            )
        return list(reversed(found.values()))

    def match(self, draw: Settings) -> Match:
        """Raises if an answer differs. A draw's version that the results lack is passed over."""
        if lacking := [name for name in draw.columns if self.scores.find(name) is None]:
            raise self._changed(draw, f"they have no column {listing(lacking)}")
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
                f"{self.audit.name} is an audit of {quoted(draw.metric)}, not of {quoted(metric)}. "
                f"Add --metric {quoted(draw.metric)}. Or, if {quoted(metric)} is another grader of "
                "the same thing, draw for it --into that file, which needs no new label."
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
            f"The results have changed since {self.audit.name} was drawn: {how}.\nLabels hold only "
            "for the answers that they were given for. Draw from these results --into that file, "
            "which asks only for the labels that are missing, or use those that it was drawn from "
            f"({listing(source.name for source in draw.sources)})."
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
            f"The labels in {audit.name} are {ends[0]}, but {quoted(scores.metric.name)} is "
            f"{ends[1]}. If they are on one scale, give it with --scale; if not, draw into "
            "another file."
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
    return f"{what} in {counted(len(cases), 'case')} ({listing(cases, 3)})"
