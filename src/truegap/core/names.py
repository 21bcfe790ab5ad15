"""What names mean: the roles of columns, the words that stand for scores, and users' spellings."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache
from unicodedata import normalize

from truegap.core.messages import InputError, UserText, listing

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
# For each role, names that surely mean it, and then names that do if no surer one is there.
_NAMES = {
    "case": (
        "case caseid id testid testcase testcaseid sampleid questionid qid itemid exampleid "
        "instanceid taskid problemid docid promptid queryid",
        "test testname item sample example instance uid uuid key name idx index",
    ),
    "version": (
        "version model variant system modelname modelversion promptversion modelid",
        "run runname runid arm experiment config provider candidate",
    ),
    "score": (
        "score passed pass correct iscorrect success accuracy acc rating grade resolved reward",
        "result verdict outcome status value exactmatch em match passfail",
    ),
    "repeat": ("repeat epoch trial attempt repetition rep repeatindex replicate", ""),
    "judge_run": ("judgerun graderrun gradingrun", ""),
    "turn": ("turn turnid turnindex turnidx turnnumber turnnum turnno", ""),
    "cluster": ("cluster clusterid", ""),
    "question": ("question", "input query userinput"),
    "answer": ("answer output response completion prediction actualoutput modelanswer", ""),
    "reference": ("reference expected expectedoutput expectedanswer target gold groundtruth", ""),
    "length": ("length answerlength", ""),
    "cost": ("cost costusd totalcost", ""),
    "latency": ("latency latencyms latencys latencyseconds", "duration durationms seconds elapsed"),
    "date": (
        "date rundate",
        "timestamp datetime createdat created day night startedat runat ranat evaldate evaluatedat",
    ),
    "reason": ("reason explanation rationale judgereason graderreason", ""),
    "error": ("error errormessage exception", ""),
}
_RATER = re.compile(r"(?i)(rater|annotator|reviewer|labell?er)[ _-]?(id|name)?")
ROLES = tuple(_NAMES)
# The roles of what a user, a model or a judge wrote.
TEXT_ROLES = ("question", "reference", "answer", "messages", "reason", "error", "content")
# The option that names the column for each of the three main roles.
ROLE_OPTIONS = {"case": "case_column", "version": "version_column", "score": "metric"}
_KEYS = {role: [set(tier.split()) for tier in tiers] for role, tiers in _NAMES.items()}


@lru_cache(maxsize=10_000)
def key(name: str) -> str:
    """A column's name without its letter case, spaces and punctuation.

    >>> key("Test-Case ID")
    'testcaseid'
    """
    return re.sub(r"[\W_]+", "", name.casefold())


def main_roles_named(cells: Iterable[str]) -> int:
    """How many of case, version and score a row surely names. "Pass" could be a result."""
    keys = {key(cell) for cell in cells}
    keys = keys if keys & _KEYS["case"][0] else keys.difference(WORDS)
    return sum(bool(keys & _KEYS[role][0]) for role in ROLE_OPTIONS)


def find_roles(columns: Sequence[str], taken: Iterable[str]) -> dict[str, list[str]]:
    """The columns that could fill each role, among those not yet `taken`."""
    used = set(taken)
    tiers: dict[str, dict[int, list[str]]] = {}
    for column in columns:
        if column not in used:
            for role, tier in _roles_of(column):
                tiers.setdefault(role, {}).setdefault(tier, []).append(column)
    return {role: tiers[role][min(tiers[role])] for role in ROLES if role in tiers}


@lru_cache(maxsize=10_000)
def _roles_of(column: str) -> list[tuple[str, int]]:
    """Each role that a column's name could mean, with 0 if it surely does and 1 if it may."""
    # "score (2)" is the second column that a header called "score".
    name = key(re.sub(r" \(\d+\)$", "", column))
    return [(role, tier) for role in ROLES for tier, keys in enumerate(_KEYS[role]) if name in keys]


def named_column(name: str, columns: Sequence[str], flag: str, source: str) -> str:
    """The column of that name; or the only one for the role of that name, as `latency_ms` is."""
    if (column := match_name(name, columns)) is None:
        if len(fitting := find_roles(columns, ()).get(name.lower(), [])) == 1:
            return fitting[0]
        raise InputError(
            "{source}: {flag} names {name}, which is not a column. The columns are {columns}.",
            source=source,
            flag=flag,
            name=UserText(name),
            columns=listing(columns, 20),
        )
    return column


def rater_column(columns: Iterable[str]) -> str | None:
    """The column of a table that gives each answer once for every person who labelled it."""
    return next(filter(_RATER.fullmatch, columns), None)


def match_name(name: str, known: Iterable[str]) -> str | None:
    """The one of `known` that a user means: the same, or else the only one that differs in case."""
    choices = list(known)
    if name in choices:
        return name
    matches = [choice for choice in choices if folded(choice) == folded(name)]
    return matches[0] if len(matches) == 1 else None


def folded(name: str) -> str:
    """A name without its letter case, outer spaces, and choice of how to encode an accent."""
    return normalize("NFC", name.strip().casefold())
