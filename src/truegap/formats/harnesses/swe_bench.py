"""SWE-bench: the report of a run, which is lists of instance ids."""

from truegap.formats.files.json_stream import JsonStream
from truegap.formats.harnesses.log import Log
from truegap.formats.source import Source
from truegap.formats.table import Reported, RunInfo, Table

# The first list that holds an id decides. An empty patch is an answer, and a wrong one.
_OUTCOMES = {
    "resolved_ids": (True, None),
    "infra_failure_ids": (None, "the infrastructure failed"),
    "error_ids": (None, "the evaluation ended in an error"),
    "unresolved_ids": (False, None),
    "empty_patch_ids": (False, None),
    "incomplete_ids": (None, "no prediction was submitted"),
    "submitted_ids": (None, "the prediction was not evaluated"),
}


def read(source: Source) -> Table:
    log, stream = Log(source, "SWE-bench"), JsonStream(source)
    report = stream.value()
    stream.finish()
    with log.reading():
        outcomes = {
            case: outcome
            for key, outcome in reversed(_OUTCOMES.items())
            for case in report.get(key) or ()
        }
        for case, (resolved, error) in sorted(outcomes.items()):
            repo = case.rpartition("-")[0].replace("__", "/")
            log.add(case, {"resolved": resolved}, {"repo": repo or None}, error=error)
        share = len(report["resolved_ids"]) / max(len(outcomes), 1)
        why = "it counts errors and missing predictions as unresolved"
        return log.table(
            RunInfo(source.stem), "resolved", reported=(Reported("resolved", share, why),)
        )
