"""pydantic-evals: an `EvaluationReport` as JSON."""

import re
from typing import Any

from truegap.formats.harnesses.conversation import reasons
from truegap.formats.harnesses.log import Log, case_from, digest
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Table


def read(source: Source) -> Table:
    log, stream = Log(source, "pydantic-evals"), JsonStream(source)
    header: dict[str, Any] = {}
    assertions: dict[str, Any] = {}
    with log.reading(lambda: stream.where):
        # A case whose task raised is not among the cases.
        for case in stream.records(["cases", "failures"], ["name", "dataset_name"], header):
            _add(log, case)
            assertions |= case.get("assertions") or {}
        run = LogHeader(header.get("name"), header.get("dataset_name"))
        return log.table(run, higher_is_better=tuple(assertions))


def _add(log: Log, case: dict[str, Any]) -> None:
    def values(kind: str) -> dict[str, Any]:
        return {name: result["value"] for name, result in (case.get(kind) or {}).items()}

    name, inputs = case.get("source_case_name") or case["name"], case["inputs"]
    repeat = case.get("source_case_name") and re.search(r"\[(\d+)/\d+\]$", case["name"])
    faults = [
        f"{fault['name']}: {fault['error_message']}"
        for fault in case.get("evaluator_failures") or ()
    ]
    metadata, metrics = case.get("metadata"), dict(case.get("metrics") or {})
    cost = metrics.pop("cost", None)
    details = metadata if isinstance(metadata, dict) else {"metadata": metadata}
    judged = {**(case.get("assertions") or {}), **(case.get("scores") or {})}
    log.add(
        case_from(inputs) if re.fullmatch(r"Case \d+", name) else name,
        values("assertions") | values("scores"),
        {**(case.get("attributes") or {}), **metrics, **values("labels"), **details},
        repeat=repeat[1] if repeat else None,
        question=inputs,
        content=digest(inputs),
        reference=case.get("expected_output"),
        answer=case.get("output"),
        reason=reasons({name: result.get("reason") for name, result in judged.items()}),
        error=case.get("error_message") or "; ".join(faults) or None,
        cost=cost,
        latency=case.get("task_duration"),
    )
