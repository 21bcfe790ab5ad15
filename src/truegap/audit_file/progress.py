"""What is left for a rater. Finding it reads all that is asked, so it is kept between labels."""

from dataclasses import dataclass

from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.rubrics import rubric_texts


@dataclass(frozen=True)
class Progress:
    """The `queue`, of which some are `stale`: labelled under another rubric.

    It holds while the file's `stamp` is the same.
    """

    rater: str
    total: int
    queue: list[str]
    stale: frozenset[str]
    stamp: tuple[object, ...]

    def after(self, log: LabelLog, item: str) -> "Progress":
        """The progress once the rater has labelled an item, and nothing else has changed."""
        queue = [one for one in self.queue if one != item]
        return Progress(self.rater, self.total, queue, self.stale - {item}, _stamp(log, self.rater))


def progress(log: LabelLog, rater: str, known: Progress | None = None) -> Progress:
    stamp = _stamp(log, rater)
    if known is not None and (known.rater, known.stamp) == (rater, stamp):
        return known
    stale = frozenset(log.stale(rater) if len(rubric_texts(log.audit)) > 1 else ())
    return Progress(rater, log.count_asked(), log.queue("label", rater), stale, stamp)


def _stamp(log: LabelLog, rater: str) -> tuple[object, ...]:
    """Changes with the rubric, with a draw or round, and with any label or undo of this rater's."""
    query = """SELECT (SELECT carried FROM audit), (SELECT max(draw) FROM draws), max(id)
        FROM labels WHERE (rater, kind, rubric) = (?, 'label', ?)"""
    latest = log.audit.db.execute(query, [rater, log.rubric.version]).fetchone()
    return (log.rubric.version, log.count_asked(), *latest)
