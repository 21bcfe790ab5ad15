"""The first step: from the user's files and objects to tables of cells. All input happens here."""

import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, cast

from truegap.core.exclusion import Exclusion
from truegap.core.messages import InputError, Option
from truegap.core.metric_settings import merged
from truegap.core.names import match_name
from truegap.core.options import ReadOptions
from truegap.formats.read import read_tables
from truegap.formats.registry import collected, is_lazy
from truegap.formats.source import decode, is_path, opened
from truegap.formats.table import Table
from truegap.pipeline.stopped import as_scheduled

if TYPE_CHECKING:
    from truegap.infer.weights import WeightSource
    from truegap.labels.source import LabelSource

_TEXT_OPTIONS = ("question_column", "answer_column", "reference_column")


@dataclass(frozen=True, eq=False)
class Inputs:
    """Everything that a call has read, before any column is given a meaning.

    Attributes:
        tables: The cells of the results. A folder or a pattern gives a table for each file.
        lazy_frames: The sources, in place of `tables`, if they stay in a query engine.
        folders: The sources that are folders, as the user named them.
        labels: What `labels` names.
        weights: What `weights` names.
        exclusion: The cases that `exclude` lists. Each of the `tables` has it too.
        defaults: The options with which the latest stored run among them was stored.
    """

    tables: tuple[Table, ...] = ()
    lazy_frames: tuple[object, ...] = ()
    folders: tuple[str, ...] = ()
    labels: "LabelSource | None" = None
    weights: "WeightSource | None" = None
    exclusion: Exclusion | None = None
    defaults: Mapping[str, Any] = field(default_factory=dict)

    @property
    def all_tables(self) -> tuple[Table, ...]:
        """The tables of the results, the labels and the weights."""
        labels = self.labels.tables if self.labels else ()
        return (*self.tables, *labels, *(self.weights.tables if self.weights else ()))

    def collected(self) -> "Inputs":
        """The inputs with any lazy frames run, for an analysis that needs every answer."""
        if not self.lazy_frames:
            return self
        tables = read_tables(collected(self.lazy_frames), {})
        return replace(self, tables=tuple(tables), lazy_frames=()).excluding(self.exclusion)

    def following(self, spec: Mapping[str, Any]) -> "Inputs":
        """The inputs of a run that follows a stored one, whose `spec` gives their defaults.

        A column of text that the run has dropped is not asked for, as no score depends on it.
        """
        columns = [name for table in self.tables for name in (*table.frame.columns, *table.aliases)]
        texts = (name for name in _TEXT_OPTIONS if name in spec)
        gone = [name for name in texts if match_name(spec[name], columns) is None]
        return replace(self, defaults={name: spec[name] for name in spec if name not in gone})

    def excluding(self, exclusion: Exclusion | None) -> "Inputs":
        """The inputs, from which these cases are to be left out."""
        tables = tuple(replace(table, exclusion=exclusion) for table in self.tables)
        return replace(self, tables=tables, exclusion=exclusion)


def read(sources: Sequence[object], options: Mapping[str, Any], collect: bool = False) -> Inputs:
    """Read the sources, and any labels, weights and excluded cases that the options name.

    Args:
        sources: Paths, data frames, mappings and sequences.
        options: The call's options. Only those about files are used.
        collect: Whether to run lazy frames, which otherwise stay in their engine.

    Returns:
        The tables, with every cell as it stands in its source.
    """
    if not collect and (frames := list(filter(is_lazy, sources))):
        from truegap.formats.frames import fit_in_memory
        from truegap.infer.lazy_rows import qualifies_scores

        # An engine returns only counts of scores, which is too little for these.
        needs_rows = "gate" in options or any(map(qualifies_scores, frames))
        collect = needs_rows and fit_in_memory(frames)
    sources = collected(sources) if collect else sources
    if any(map(is_lazy, sources)):
        inputs = Inputs(lazy_frames=tuple(sources))
    else:
        paths = (os.fspath(source) for source in sources if is_path(source))
        tables = read_tables(sources, cast(ReadOptions, options))
        tables = [as_scheduled(table, options) for table in tables]
        specs = [{}, *(table.recording.spec for table in tables if table.recording)]
        inputs = Inputs(tuple(tables), (), tuple(filter(os.path.isdir, paths)), defaults=specs[-1])
    return with_sidecars(inputs, options)


def with_sidecars(inputs: Inputs, options: Mapping[str, Any]) -> Inputs:
    """The `inputs`, with any labels, weights and excluded cases that the `options` name."""
    if options.get("exclude") is not None:
        inputs = inputs.excluding(read_exclusion(options["exclude"]))
    if options.get("labels") is not None:
        from truegap.labels.source import read_label_source

        inputs = replace(inputs, labels=read_label_source(options["labels"]))
    if options.get("weights") is not None:
        from truegap.infer.weights import read_weight_source

        inputs = replace(inputs, weights=read_weight_source(options["weights"]))
    return inputs


def with_defaults(defaults: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """The user's `options`, with the `defaults` of a stored run for whatever they leave out.

    >>> with_defaults({"metric": "wait", "statistic": "p95", "map": "ok=1"}, {"metric": "tone"})
    {'map': 'ok=1', 'metric': 'tone'}
    """
    of_the_metric = ("metric", "statistic", "per") if "metric" in options else ()
    return merged({key: defaults[key] for key in defaults if key not in of_the_metric}, options)


def read_exclusion(source: object) -> Exclusion:
    """The ids in a file that has one to a line, or in a collection."""
    if is_path(source):
        with opened(os.fspath(source)) as file:
            return Exclusion.parse(decode(file.read(), file.name))
    if not isinstance(source, Iterable) or isinstance(source, bytes) or hasattr(source, "columns"):
        raise InputError("{} takes a file of case ids, or a collection of them.", Option("exclude"))
    return Exclusion.of(source)
