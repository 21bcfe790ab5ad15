"""SWE-bench: the report of a run, which is lists of instance ids."""

from truegap.core.units import counted
from truegap.formats.harnesses.log import Log
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Table

# The first list that holds an id decides. As in the benchmark, a patch that is empty, does not
# apply or hangs the tests is a wrong answer. `submitted_ids` may reach beyond the run.
_OUTCOMES = {
    "resolved_ids": (True, None),
    "infra_failure_ids": (False, "the infrastructure failed"),
    "error_ids": (False, "the patch did not apply, or its tests did not finish"),
    "unresolved_ids": (False, None),
    "empty_patch_ids": (False, None),
    "incomplete_ids": (None, "no prediction was submitted"),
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
        if broken := {*(report.get("error_ids") or ()), *(report.get("infra_failure_ids") or ())}:
            log.note(
                "errors_failed",
                f"In {source.name}, {counted(len(broken), 'instance')} ended in an error, which "
                "SWE-bench counts as not resolved. If the machine was at fault, evaluate again.",
            )
        return log.table(LogHeader(source.stem), "resolved", higher_is_better=("resolved",))
