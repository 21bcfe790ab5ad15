"""The words that stand for a score, and those that mean "not graded"."""

_PASSES = "pass passed passing ok yes y true t correct c right success succeeded resolved ✓ ✔ ✅"
_FAILS = "fail failed failing no n false f incorrect i wrong failure unresolved ✗ ✘ ❌"
_IN_OTHER_LANGUAGES = {
    **dict.fromkeys(["wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"], 1.0),
    **dict.fromkeys(["falsch", "faux", "falso", "onwaar"], 0.0),
}
WORDS = {
    **dict.fromkeys(_PASSES.split(), 1.0),
    **dict.fromkeys(_FAILS.split(), 0.0),
    **_IN_OTHER_LANGUAGES,
    "partial": 0.5,
}
# Unlike "yes" and "success", these are good or bad whatever was measured.
JUDGING = frozenset(
    "pass passed passing fail failed failing correct incorrect c i right wrong".split()  # noqa: SIM905
)
_NOT_GRADED = (
    "|nan|na|n/a|#n/a|<na>|null|none|-|–|—|error|errored|err|exception|timeout|timed out|skip|"
    "skipped|missing|unscored|ungraded|not graded|#div/0!|#value!|#ref!|#num!"
)
UNSCORED = frozenset(_NOT_GRADED.split("|"))
