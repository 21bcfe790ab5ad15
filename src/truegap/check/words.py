"""The words by which two questions, or two answers, are compared."""

import polars as pl

# English words that carry no content. Negations and question words do, and are not among them.
# In other languages, answers lose such words for being common, and questions keep them.
_FUNCTION_WORDS = [
    "am",
    "is",
    "are",
    "was",
    "were",
    "be",
    "been",
    "do",
    "does",
    "did",
    "has",
    "have",
    "had",
    "can",
    "could",
    "would",
    "will",
    "shall",
    "should",
    "may",
    "i",
    "me",
    "my",
    "we",
    "our",
    "you",
    "your",
    "he",
    "she",
    "it",
    "its",
    "his",
    "her",
    "they",
    "their",
    "this",
    "that",
    "these",
    "those",
    "there",
    "of",
    "in",
    "on",
    "at",
    "for",
    "by",
    "with",
    "as",
    "and",
    "so",
    "just",
    "please",
    "kindly",
    "tell",
]
NUMBER = r"\d"


def content_words(normal_forms: pl.Expr) -> pl.Expr:
    """The words of texts in normal form, in order and without function words."""
    return normal_forms.str.split(" ").list.filter(~pl.element().is_in(_FUNCTION_WORDS))


def has_number(words: pl.Expr) -> pl.Expr:
    """Whether any word of a list holds a digit."""
    return words.list.join(" ").str.contains(NUMBER)
