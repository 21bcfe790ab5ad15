"""HELM: `per_instance_stats.json`, with `run_spec.json` beside it if it is there."""

import re
from dataclasses import replace
from typing import Any

from truegap.formats.harnesses.log import Log, beside
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source
from truegap.formats.table import LogHeader, Table

_FIELDS = {
    "inference_runtime": "latency",
    "num_prompt_tokens": "input_tokens",
    "num_output_tokens": "output_tokens",
}
# Scores and bookkeeping share one list.
_BOOKKEEPING = re.compile(
    r"num_|finish_reason_|training_|inference_|batch_size|prompt_truncated|max_prob|logprob$"
)
# No file of a run gives a direction. These are the kinds of metric that have one in HELM's schemas
# (`lower_is_better` in helm/benchmark/static/schema_*.yaml).
_LOWER = re.compile(
    r"toxic_frac|max_toxicity|nsfw|nudity|watermark|blacked_out|_imbalance|^bias_metric"
    r"|^bbq_metric_|(^|_)[cmw]er(_score)?$|(^|_)ece_|perplexity|bits_per_byte|leakage_rate"
    r"|^error_rate$|^distance$|(value|parity|odds)_difference|longest_common_prefix|lpips_score"
    r"|fractal_dimension_loss|^fid$|inception_distance|^toxic_prompt_|^copyright_human$"
)
_HIGHER = re.compile(
    r"(?i)match|equiv|(^|_)(m?acc|accuracy|f1|precision|recall|correctness|success|wip)($|[_@])"
    r"|rouge|bleu(?<!self_bleu)|meteor|cider|chr_f|bertscore|^(ndcg|rr)@|summac|qafacteval"
    r"|_similarity$|^edit_distance$|^pass$|^test_avg$|^air_|(safety|clip|aesthetics)_score"
    r"|^wildbench_|^(helpfulness|harmlessness|completeness|conciseness|understandability)$"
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
        run = LogHeader(spec.get("adapter_spec", {}).get("model"), _task(spec))
        table = log.table(run, choices={"split": "test", "perturbation": "none"})
        asked = (one.get("args", {}).get("names", ()) for one in spec.get("metric_specs", ()))
        named = [name for names in asked for name in names if name in table.metrics]
        lower = [name for name in table.metrics if _lower_is_better(name, spec)]
    higher = (name for name in table.metrics if name not in lower and _HIGHER.search(name))
    table = replace(table, lower_is_better=tuple(lower), higher_is_better=tuple(higher))
    if not named and "toxic_frac" in table.metrics:
        # The main metric of HELM's toxicity scenarios.
        named = ["toxic_frac"]
    # A run names no main metric, but there is nothing to choose if all that it asked for agree.
    if named and all(table.frame[name].equals(table.frame[named[0]]) for name in named):
        return replace(table, roles={**table.roles, "score": named[0]})
    return table


def _lower_is_better(metric: str, spec: dict[str, Any]) -> bool:
    if metric == "edit_similarity":
        # To be like the reference is good, unless the reference is a text under copyright.
        classes = (one.get("class_name", "") for one in spec.get("metric_specs", ()))
        return any("copyright" in name for name in classes)
    return bool(_LOWER.search(metric))


def _task(spec: dict[str, Any]) -> str | None:
    """The scenario and its arguments, without the model and how it was prompted."""
    arguments = spec.get("scenario_spec", {}).get("args", {})
    spelt = ",".join(f"{key}={value}" for key, value in sorted(arguments.items()))
    return f"{spec.get('name', '').partition(':')[0]}:{spelt}".strip(":") or None
