"""lm-evaluation-harness: a file of samples, with the run's results beside it if they are there."""

import re
from collections import Counter
from statistics import fmean
from typing import Any

from truegap.core.messages import InputError, listing
from truegap.formats.harnesses.log import Log, beside, digest, only
from truegap.formats.json_stream import JsonStream
from truegap.formats.source import Source, damaged
from truegap.formats.table import LogHeader, Reported, Table

_NAME = re.compile(r"samples_(.+)_((\d{4}-\d\d-\d\d)T(\d\d)-(\d\d)-(\d\d)[.\d]*)")
_NOT_METRICS = {"doc_id", "doc", "target", "arguments", "resps", "filtered_resps", "filter"}
# A sample's "perplexity" is its log-likelihood, of which more is better.
_RENAMED = {"perplexity": "log_likelihood"}
_BRIER = "brier_score"
# Whether higher is better, for the harness's own metrics that score each case.
_BUILT_IN = {
    _BRIER: False,
    **dict.fromkeys(("acc", "acc_norm", "acc_mutual_info", "acc_bytes", "exact_match"), True),
}


def read(source: Source) -> Table:
    log, stream = Log(source, "lm-evaluation-harness"), JsonStream(source)
    task, time, *clock = named.groups() if (named := _NAME.fullmatch(source.stem)) else (None, None)
    summary = _summary(source, time)
    seen: Counter[str] = Counter()
    pooled: set[str] = set()
    with log.reading(lambda: stream.where):
        config = summary.get("configs", {}).get(task, {})
        filters = dict(enumerate((one["name"] for one in config.get("filter_list") or ()), 1))
        for row in stream.values():
            # Older releases write the rows of each filter in turn, and do not name it.
            seen[case := str(row["doc_id"])] += 1
            name = row.get("filter") or filters.get(seen[case], f"filter {seen[case]}")
            pooled |= _add(log, row, name)
    with log.reading():
        if not log.metrics() and pooled:
            raise InputError(
                "{} has no score for each case: {} can be worked out only for the whole set.",
                source.name,
                listing(sorted(pooled)),
            )
        results = summary.get("results", {}).get(task, {})
        written = results.get("sample_len", 0) * max(len(filters), 1)
        if seen.total() < written:
            raise damaged(source.name, f"it has {seen.total():,} of its run's {written:,} rows")
        folder = source.path and time and source.path.absolute().parent.name
        date = "{}T{}:{}:{}".format(*clock) if time else None
        stated = (summary.get("higher_is_better") or {}).get(task) or {}
        directions = {**_BUILT_IN, **stated, **dict.fromkeys(_RENAMED.values(), True)}
        return log.table(
            LogHeader(summary.get("model_name") or folder or None, task, time, date),
            choices={"filter": None},
            lower_is_better=tuple(name for name, higher in directions.items() if higher is False),
            higher_is_better=tuple(name for name, higher in directions.items() if higher is True),
            scales={_BRIER: (0, 2)},
            reported=_reported(results),
        )


def _summary(source: Source, time: str | None) -> Any:
    """The summary bears the time of its samples, after "results" or a name that the user chose."""
    if source.path and time:
        for path in sorted(source.path.parent.glob(f"*_{time}.json*")):
            if path.name.endswith((".json", ".json.gz")) and not path.name.startswith("samples_"):
                return beside(source, path.name)
    return {}


def refuse_summary(source: Source) -> Table:
    raise InputError(
        f"{source.name} holds only the averages of an lm-evaluation-harness run. Run it with "
        "--log_samples, and give the folder that holds the samples_*.jsonl files."
    )


def _add(log: Log, row: dict[str, Any], name: str) -> set[str]:
    """Returns the metrics that are no score, such as the label and prediction that F1 needs."""
    metrics = row.get("metrics") or [
        key for key in row if key not in _NOT_METRICS and not key.endswith("_hash")
    ]
    values = {_RENAMED.get(key, key): _score(key, row.get(key)) for key in metrics}
    arguments = row.get("arguments") or [[None]]
    if isinstance(arguments, dict):
        arguments = [list(request.values()) for request in arguments.values()]
    answer, reference = only(row.get("resps")), row.get("target")
    if len(arguments) > 1 and all(isinstance(request[1], str) for request in arguments):
        # Multiple choice: the answer is the choice with the highest log-likelihood.
        choices = [request[1].strip() for request in arguments]
        likelihoods = [float(reply[0]) for reply in row["filtered_resps"]]
        if len(set(choices)) > 1:
            answer = max(zip(likelihoods, choices, strict=False))[1]
            reference = {str(at): one for at, one in enumerate(choices)}.get(
                str(reference), reference
            )
    log.add(
        row["doc_id"],
        {key: value for key, value in values.items() if not isinstance(value, list | dict)},
        row["doc"],
        filter=name,
        question=arguments[0][0],
        content=digest(row["doc"]),
        reference=reference,
        answer=answer,
    )
    return {key for key, value in values.items() if isinstance(value, list | dict)}


def _score(metric: str, value: Any) -> Any:
    """Two kinds of list are a score: the rules met, and the Brier score's label and forecast."""
    if metric == _BRIER and isinstance(value, list):
        label, forecast = value
        shares = forecast.strip("[]").split() if isinstance(forecast, str) else forecast
        return sum((float(share) - (at == int(label))) ** 2 for at, share in enumerate(shares))
    rules = isinstance(value, list) and value and all(isinstance(one, bool) for one in value)
    return fmean(value) if rules else value


def _reported(results: dict[str, Any]) -> tuple[Reported, ...]:
    why = "it pools the items of all cases, or does not take a mean"
    return tuple(
        Reported(key.partition(",")[0], mean, why, {"filter": key.partition(",")[2]})
        for key, mean in results.items()
        if isinstance(mean, float)
    )
