"""From the user's tables and options to the scores of two versions and a `CompareSpec`.

Every guess that a comparison needs is made here, and nothing later sees the raw options. The
functions are pure, so `run_steps` tries an alternative to a guess by calling them again.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from truegap.compare import CompareOptions
from truegap.core.messages import InputError, Option
from truegap.core.rules import parse_guards
from truegap.core.scores import Scores
from truegap.core.spec import Spec
from truegap.core.units import Amount
from truegap.estimate.assemble import Dataset
from truegap.infer.versions import choose, explain_order, version_names
from truegap.pipeline.read import Inputs
from truegap.pipeline.resolve import refuse_single_metric_options, resolve_scores, resolve_spec


@dataclass(frozen=True, kw_only=True)
class CompareSpec(Spec):
    """What to compare, and how. `versions` is the old version and then the new.

    Attributes:
        gap: The gap worth finding, as typed. Its size depends on the scale of the statistic.
        show_cases: Whether to list the fixed and broken cases.
        suites: The suites, if two folders of them are compared.
        missing_suites: The suites that the old run has and the new run lacks.
    """

    gap: Amount | None = None
    show_cases: bool = False
    suites: tuple[str, ...] = ()
    missing_suites: tuple[str, ...] = ()

    @property
    def is_scorecard(self) -> bool:
        """Whether there are several metrics and none decides."""
        return len(self.metrics) > 1 and not self.first_decides


def resolve_compare(inputs: Inputs, options: CompareOptions) -> tuple[Dataset, CompareSpec]:
    """Give the columns of the `inputs` their roles, pick two versions, and parse the `options`."""
    missing_suites: Sequence[str] = ()
    if _are_two_folders(inputs):
        from truegap.compare.suites import resolve_folders

        scores, missing_suites = resolve_folders(inputs, options, _resolve_scores)
    else:
        scores = _resolve_scores(inputs, options)
    scores = _old_and_new(scores, inputs, options)

    refuse_single_metric_options(scores, options)
    if options.get("show_cases") and (options.get("unpaired") or scores.aggregated):
        raise InputError(
            "{} lists cases that both versions ran, so it cannot be used with {} or with a frame "
            "that stays in its engine.",
            Option("show_cases", True),
            Option("unpaired", True),
        )
    suites = scores.frame["_suite"].unique().sort() if scores.has_suites else ()
    if scores.has_suites and options.get("by") is None:
        options = {**options, "by": "suite"}
    return resolve_spec(
        inputs,
        scores,
        options,
        CompareSpec,
        expenses=True,
        gap=options.get("gap"),
        show_cases=bool(options.get("show_cases")),
        suites=tuple(suites),
        missing_suites=tuple(missing_suites),
    )


def _are_two_folders(inputs: Inputs) -> bool:
    sources = {table.found_in or table.name for table in inputs.tables}
    return len(inputs.folders) == 2 and len(sources) <= 2


def _resolve_scores(inputs: Inputs, options: CompareOptions) -> Scores:
    return resolve_scores(
        inputs,
        options,
        versions=version_names(options.get("old"), options.get("new")),
        columns=[limit.name for limit in parse_guards(options.get("guard"))],
        paired=not options.get("unpaired"),
        several_metrics=True,
    )


def _old_and_new(scores: Scores, inputs: Inputs, options: CompareOptions) -> Scores:
    """The rows of the two versions to compare, with the old one first."""
    old, new = version_names(options.get("old"), options.get("new"))
    if inputs.labels is not None:
        from truegap.labels.draws import audited_pair

        old, new = audited_pair(inputs.labels, scores.versions, old, new)
    versions = choose(scores, old, new)
    if old is None and new is None and (order := explain_order(scores)):
        scores = scores.with_inferences(order)
    return scores.only(versions)
