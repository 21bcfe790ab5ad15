"""The calculator's form. Each field is a keyword of `plan`; none names a file."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Field:
    """`blank` says what an empty field means. A field with `choices` is picked, not typed."""

    name: str
    label: str
    help: str
    blank: str = ""
    choices: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class Group:
    """A `folded` group opens only when one of its fields is in use."""

    title: str
    fields: tuple[Field, ...]
    folded: bool = False


EXAMPLE = {"old": "82%", "new": "85%", "disagreement": "10%"}
# The one figure of the example that a user is unlikely to know, and so to replace.
ASSUMED = "disagreement"
_UNKNOWN = "not known"

GROUPS = (
    Group(
        "The change",
        (
            Field("old", "Current accuracy", "How often the old version is truly right.", _UNKNOWN),
            Field("new", "Target accuracy", "The smallest true rise that you would act on."),
            Field(
                "unpaired",
                "Design",
                "Giving both the same cases takes far fewer.",
                choices=(("", "Same cases"), ("yes", "Separate sets")),
            ),
            Field(
                "disagreement",
                "Disagreement",
                "Cases that only one version gets right.",
                _UNKNOWN,
            ),
            Field("cases", "Cases you have", "To see what so many can detect.", "optional"),
        ),
    ),
    Group(
        "The grader",
        (
            Field("false_fail", "False fails", "Right answers that it fails.", _UNKNOWN),
            Field("false_pass", "False passes", "Wrong answers that it passes.", _UNKNOWN),
            Field(
                "shared",
                "Shared mistakes",
                "0% if it errs on each version independently; 100% if the same cases fool it.",
                _UNKNOWN,
            ),
        ),
    ),
    Group(
        "Certainty and method",
        (
            Field("confidence", "Confidence", "Of the interval that gives the verdict.", "95%"),
            Field("power", "Power", "The chance that the eval shows a real gap.", "80%"),
            Field(
                "method",
                "Method",
                "The rule of thumb assumes separate sets, with one rate.",
                choices=(
                    ("", "Default"),
                    ("conservative", "Conservative"),
                    ("rule-of-thumb", "Rule of thumb"),
                ),
            ),
        ),
        folded=True,
    ),
    Group(
        "Other goals",
        (
            Field("gap", "Gap", "In place of a target, as in 3%. A drop is negative."),
            Field("margin", "Margin", "For an interval of this much either way, as in 2%."),
            Field("gate", "Gate", "To rule out a loss, as in within:2%."),
        ),
        folded=True,
    ),
    Group(
        "Clusters and repeats",
        (
            Field("cluster_size", "Cluster size", "Cases that come from one source.", "1"),
            Field("icc", "Correlation", "How alike a cluster's cases are, as in 0.1.", _UNKNOWN),
            Field("repeats", "Repeats", "Answers to each case from each version.", "1"),
            Field("flaky", "Flaky verdicts", "Verdicts that change on a rerun.", _UNKNOWN),
        ),
        folded=True,
    ),
    Group(
        "Ratings",
        (
            Field(
                "sd",
                "Standard deviation",
                "Of new minus old, or of scores on separate sets. Give mean ratings above.",
                "pass/fail",
            ),
            Field("scale", "Scale", "The lowest and highest rating, as in 1-5."),
            Field("rerun_sd", "Rerun spread", "Of one case's rating between runs.", _UNKNOWN),
        ),
        folded=True,
    ),
    Group(
        "Prices",
        (
            Field("case_price", "Price of a case", "To run and grade it on both versions."),
            Field("label_price", "Price of a label", "For a person to judge one answer."),
        ),
        folded=True,
    ),
)
FIELDS = {field.name: field for group in GROUPS for field in group.fields}
