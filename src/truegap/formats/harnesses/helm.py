"""HELM: `per_instance_stats.json`, with `run_spec.json` beside it if it is there."""

import re
from dataclasses import replace
from typing import Any

from truegap.formats.files.json_stream import JsonStream
from truegap.formats.harnesses.log import Log, beside
from truegap.formats.source import Source
from truegap.formats.table import RunInfo, Table

_FIELDS = {
    "inference_runtime": "latency",
    "num_prompt_tokens": "input_tokens",
    "num_output_tokens": "output_tokens",
}
# Scores and bookkeeping share one list.
_BOOKKEEPING = re.compile(
    r"num_|finish_reason_|training_|inference_|batch_size|prompt_truncated|max_prob|logprob$"
)


def read(source: Source) -> Table:
    log, stream = Log(source, "HELM"), JsonStream(source)
    # Each of a run's metric classes writes its own entry for an instance.
    answers: dict[tuple[Any, ...], dict[str, float]] = {}
    with log.reading(lambda: stream.where):
        for entry in stream.values():
            for stat in entry["stats"]:
                name = stat["name"]
                changed = name.get("perturbation") or entry.get("perturbation") or {}
                key = (entry["instance_id"], entry["train_trial_index"], name.get("split"))
                means = answers.setdefault((*key, changed.get("name", "none")), {})
                if "mean" in stat:
                    means[name["name"]] = stat["mean"]
    spec = beside(source, "run_spec.json")
    with log.reading():
        for (case, trial, split, perturbation), means in answers.items():
            scores = {name: mean for name, mean in means.items() if not _BOOKKEEPING.match(name)}
            fields = {field: means.get(name) for name, field in _FIELDS.items()}
            log.add(case, scores, repeat=trial, split=split, perturbation=perturbation, **fields)
        run = RunInfo(spec.get("adapter_spec", {}).get("model"), _task(spec))
        table = log.table(run, choices={"split": "test", "perturbation": "none"})
        asked = (one.get("args", {}).get("names", ()) for one in spec.get("metric_specs", ()))
        named = [name for names in asked for name in names if name in table.metrics]
    # A run names no main metric, but there is nothing to choose if all that it asked for agree.
    if named and all(table.frame[name].equals(table.frame[named[0]]) for name in named):
        return replace(table, roles={**table.roles, "score": named[0]})
    return table


def _task(spec: dict[str, Any]) -> str | None:
    """The scenario and its arguments, without the model and how it was prompted."""
    arguments = spec.get("scenario_spec", {}).get("args", {})
    spelt = ",".join(f"{key}={value}" for key, value in sorted(arguments.items()))
    return f"{spec.get('name', '').partition(':')[0]}:{spelt}".strip(":") or None
