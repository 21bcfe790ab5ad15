"""The words by which two questions, or two answers, are compared."""

from collections.abc import Iterable

import polars as pl

# English words that carry no content. Negations and question words do, and are not among them.
# In other languages, answers lose such words for being common, and questions keep them.
_FUNCTION_WORDS = (
    "am is are was were be been do does did has have had can could would will shall should may "
    "i me my we our you your he she it its his her they their this that these those there "
    "of in on at for by with as and so just please kindly tell"
)
NUMBER = r"\d"


def content_words(normal_forms: pl.Expr, filler: Iterable[str] = ()) -> pl.Expr:
    """The words of texts in normal form, in order and without function words or `filler`."""
    dropped = [*_FUNCTION_WORDS.split(), *filler]
    return normal_forms.str.split(" ").list.filter(~pl.element().is_in(dropped))
