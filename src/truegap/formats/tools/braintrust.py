"""Braintrust: what `Eval(...)` returns, as JSON."""

import re

from truegap.formats.source import Source
from truegap.formats.table import Table
from truegap.formats.tools.export import Export, under
from truegap.formats.tools.settle import with_run


def _named(table: Table, source: Source) -> Table:
    """A local run is called "project [experiment_name=NAME]"."""
    found = re.search(r"\[experiment_name=(.+)\]$", table.version or "")
    return with_run(table, model=found[1]) if found else table


EXPORT = Export(
    "Braintrust",
    under("scores"),
    # An exception with no message leaves only its traceback.
    {"question": "input", "answer": "output", "reference": "expected", "error": "error|exc_info"},
    metadata="metadata",
    own="input|output|expected|scores|metadata|error|exc_info|origin|classifications",
    higher=".*",
    title="summary.experiment_name",
    finish=_named,
)
