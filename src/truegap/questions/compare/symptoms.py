"""What changed in the answers that broke, and what the judge said of them."""

import re

import polars as pl

from truegap.results.drivers import SYMPTOMS, Symptom

# Lengths cost nothing to count, but the texts of a large log stay on disk unless they are read.
MOST_READ = 300
_STOP_REASON = re.compile(r"(?i)(^|\W)(finish|stop)[ _]?reason$")
_OUT_OF_TOKENS = ["length", "max_tokens", "max_output_tokens", "model_length"]
# The end of a sentence, a bracket or a block of code, with any quotes or emphasis after it.
_FINISHED = r"""([.!?。！？…)\]}>]|```)["'”’*_\s]*$"""
# In bytes: a shorter answer may well be blank, and a smaller change in length is not "far".
_BLANK, _FAR = 12, 20


def text_columns(frame: pl.DataFrame) -> list[str]:
    """The columns that say something of an answer."""
    known = ("answer", "length", "error", "reason")
    return [name for name in frame.columns if name in known or _STOP_REASON.search(name)]


def marked(old: pl.DataFrame, new: pl.DataFrame) -> pl.DataFrame:
    """For broken cases, row for row: a column for each symptom, null where it was not looked for.

    A case has only the first symptom that fits it.
    """
    found = {name: pl.repeat(False, new.height, eager=True) for name in SYMPTOMS}
    if "error" in new:
        found["errored"] = _has(new["error"]) & ~_has(old["error"])
    for name in filter(_STOP_REASON.search, new.columns):
        stopped = new[name].cast(pl.String).str.to_lowercase().is_in(_OUT_OF_TOKENS)
        found["cut_short"] |= stopped.fill_null(False)
    if lengths := sizes(old, new):
        before, after = lengths
        found["empty"] = ((after == 0) & (before > 0)).fill_null(False)
        found["far_longer"] = ((after >= 2 * before) & (after - before >= _FAR)).fill_null(False)
        found["far_shorter"] = ((before >= 2 * after) & (before - after >= _FAR)).fill_null(False)
    if lengths and "answer" in new and not found["cut_short"].any():
        found["cut_short"] = _cut_short(*(side["answer"].cast(pl.String) for side in (old, new)))
    earlier = pl.repeat(False, new.height, eager=True)
    for name, fits in found.items():
        found[name] = (fits & ~earlier).zip_with(fits.is_not_null(), fits)
        earlier |= fits.fill_null(False)
    return pl.DataFrame(found)


def common(marks: pl.DataFrame) -> tuple[Symptom, ...]:
    """A change of length is told only where it is common, and mostly goes one way."""
    counts = {name: int(marks[name].sum()) for name in SYMPTOMS}
    longer, shorter = counts["far_longer"], counts["far_shorter"]
    for name, opposite in (("far_longer", shorter), ("far_shorter", longer)):
        if counts[name] < max(marks.height / 5, 2 * opposite, 2):
            counts[name] = 0
    return tuple(
        Symptom(name, count, marks[name].count()) for name, count in counts.items() if count
    )


def reasons(new: pl.DataFrame) -> tuple[tuple[str, int], ...]:
    """The judge's reasons for the first broken answers, the commonest first."""
    if "reason" not in new:
        return ()
    given = new["reason"].head(MOST_READ).cast(pl.String).str.strip_chars().replace("", None)
    counts = given.drop_nulls().to_frame().group_by("reason", maintain_order=True).len()
    return tuple(counts.sort("len", descending=True, maintain_order=True).head(10).rows())


def _has(cells: pl.Series) -> pl.Series:
    text = cells.cast(pl.String)
    return _length(text.replace(["0", "false", "False", "none", "None"], None)) > 0


def _length(text: pl.Series) -> pl.Series:
    """The bytes in each text, and 0 for a blank one."""
    size = text.str.len_bytes().fill_null(0).cast(pl.Int64)
    short = (size <= _BLANK).arg_true()
    blank = text.gather(short).str.strip_chars() == ""
    return size.scatter(short.filter(blank), 0)


def sizes(old: pl.DataFrame, new: pl.DataFrame) -> tuple[pl.Series, pl.Series] | None:
    """The length of each old and each new answer, where they are known."""
    if "answer" in new:
        return _length(old["answer"].cast(pl.String)), _length(new["answer"].cast(pl.String))
    if "length" in new:
        before, after = (side["length"].cast(pl.Float64, strict=False) for side in (old, new))
        return before, after
    return None


def _cut_short(old: pl.Series, new: pl.Series) -> pl.Series:
    """Whether a new answer of several words breaks off, where the old one came to an end."""
    read = pl.int_range(0, len(new), -(-len(new) // MOST_READ), eager=True)
    before, after = (side.gather(read).str.strip_chars_end() for side in (old, new))
    prefix = pl.select(pl.lit(before).str.starts_with(pl.lit(after))).to_series()
    begun = prefix & (after.str.len_bytes() >= _BLANK)
    wordy = (after.str.count_matches(r"\s+") >= 7) & before.str.contains(_FINISHED)
    cut = (begun | wordy) & (before != after) & ~after.str.contains(_FINISHED)
    unread = pl.repeat(None, len(new), dtype=pl.Boolean, eager=True)
    return unread.scatter(read, cut.fill_null(False))
