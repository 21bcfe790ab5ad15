"""The exports of platforms and libraries that evaluate a user's own application.

These are LangSmith, Braintrust, Langfuse, Phoenix, Weave, Azure AI Evaluation and Ragas.
Each section ends with the tool's `Export`, after the functions that it needs.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from typing import Any

from truegap.core.messages import Message, Option
from truegap.core.names import is_bookkeeping, is_expense, is_label, main_roles_named
from truegap.formats.export import (
    EVERY_NAME,
    Export,
    ExportRow,
    ToolScore,
    canonical,
    from_milliseconds,
    parsed_if_literal,
    roles_among,
    scores_under,
)
from truegap.formats.records import cell_text
from truegap.formats.source import Source
from truegap.formats.table import Table

# LangSmith: the frame from `evaluate(...).to_pandas()` or `Client.get_test_results`.

LANGSMITH = Export(
    "LangSmith",
    scores_under("feedback", "feedback.{}"),
    {
        # `get_test_results` drops the example's id, and its join repeats the rows of repetitions.
        "case": "example_id",
        "answer_id": "id",
        "question": "inputs|input",
        "answer": "outputs",
        "reference": "reference",
        "error": "error",
        "latency": "execution_time",
    },
    tool_columns="id|example_id|inputs?|outputs|reference|feedback|error|execution_time",
)


# Braintrust: what `Eval(...)` returns, as JSON.


def _with_experiment_name(table: Table, source: Source) -> Table:
    """A local run is called "project [experiment_name=NAME]"."""
    name = re.search(r"\[experiment_name=(.+)\]$", table.version or "")
    return table.with_header(model=name[1]) if name else table


BRAINTRUST = Export(
    "Braintrust",
    scores_under("scores"),
    # An exception with no message leaves only its traceback, in `exc_info`.
    {"question": "input", "answer": "output", "reference": "expected", "error": "error|exc_info"},
    metadata="metadata",
    tool_columns="input|output|expected|scores|metadata|error|exc_info|origin|classifications",
    higher_is_better=EVERY_NAME,
    version_path="summary.experiment_name",
    finish=_with_experiment_name,
)


# Langfuse: what `run_experiment` returns, as JSON; and the server's table of scores.


def _langfuse_scores(row: ExportRow) -> Iterator[ToolScore]:
    for evaluation in row.rows("evaluations"):
        yield ToolScore(evaluation["name"], evaluation["value"], evaluation["comment"])


def _langfuse_traces(rows: Iterator[ExportRow]) -> Iterator[ExportRow]:
    """Group the rows, one for each score, by trace. A score of a run or a session has no trace."""
    traces = defaultdict(list)
    for row in rows:
        # The number of a category is only its index in a list.
        value = row["value" if row["dataType"] in ("NUMERIC", "BOOLEAN") else "stringValue"]
        if row["traceId"]:
            score = {"name": row["name"], "value": value, "comment": row["comment"]}
            traces[row["traceId"]].append(score)
    return (ExportRow({"traceId": trace, "evaluations": traces[trace]}) for trace in traces)


def _as_unpairable(table: Table, source: Source) -> Table:
    message = Message(
        "Langfuse's table of scores names no case, so its rows cannot be paired. Compare them "
        "with {}, or save the result of run_experiment as JSON.",
        Option("unpaired", True),
    )
    # Trace ids are new in every run. Naming each file's version stops two files, which have no id
    # in common, from being taken for shards of one run.
    table = table.with_header(model=source.stem if source.path else None)
    return replace(table, unpairable=message)


LANGFUSE = Export(
    "Langfuse",
    _langfuse_scores,
    {
        # Only the items of a hosted data set have an id.
        "case": "item.id",
        "question": "item.input",
        "answer": "output",
        "reference": "item.expected_output|item.expectedOutput",
    },
    metadata="item.metadata",
    tool_columns="item|output|evaluations|trace_id|experiment_id|dataset_run_id",
    version_path="run_name",
)
LANGFUSE_SCORES = Export(
    "Langfuse",
    _langfuse_scores,
    {"case": "traceId"},
    to_answers=_langfuse_traces,
    finish=_as_unpairable,
)


# Arize Phoenix: the download of an experiment, as JSON or CSV.

_ANNOTATION_PARTS = ("score", "label", "explanation", "error")
# Releases disagree on which of these labels of the hallucination evaluator scores 1.
_IS_GROUNDED = {"factual": True, "grounded": True, "hallucinated": False}


def _phoenix_scores(row: ExportRow) -> Iterator[ToolScore]:
    """JSON has a list of annotations, and CSV has a column for each part of each."""
    annotations = [
        (annotation["name"], [annotation[part] for part in _ANNOTATION_PARTS])
        for annotation in row.rows("annotations")
    ]
    for column in row.cells:
        if match := re.fullmatch(r"annotation_(?!.*_metadata\.)(.+)_score", column):
            parts = [row[f"annotation_{match[1]}_{part}"] for part in _ANNOTATION_PARTS]
            annotations.append((match[1], parts))
    for name, (score, label, explanation, error) in sorted(annotations, key=lambda pair: pair[0]):
        higher = None
        if str(label) in _IS_GROUNDED and canonical(score) in ("0", "1"):
            higher = _IS_GROUNDED[label] == (canonical(score) == "1")
        # An evaluator may give a label and no number.
        yield ToolScore(name, label if score is None else score, explanation, error, higher)


PHOENIX = Export(
    "Phoenix",
    _phoenix_scores,
    {
        "case": "example_id",
        "repeat": "repetition_number",
        "question": "input",
        "answer": "output",
        "reference": lambda row: parsed_if_literal(row["reference_output"]),
        "error": "error",
        "latency": from_milliseconds("latency_ms"),
        "input_tokens": "prompt_token_count",
        "output_tokens": "completion_token_count",
        "date": "start_time",
    },
    metadata="metadata",
    tool_columns=(
        "example_id|repetition_number|input|reference_output|output|metadata|error|trace_id"
        "|(start|end)_time|(prompt|completion)_token_count|annotations|annotation_.*"
    ),
    metric_path="annotation_{}_score",
    higher_is_better=(
        "completeness|conciseness|correctness|faithfulness|(document|retrieval)_relevance"
        "|tool_(invocation|response_handling|selection)|exact_match|matches_regex"
    ),
    lower_is_better="pii_detection|toxicity|user_friction",
)


# Weave: the `predict_and_score` calls of an evaluation.

# A reference to an object is a URI in JSON, and an `ObjectRef(...)` in a frame.
_WEAVE_ROW_REF = re.compile(r"""rows(?:/|', ')id(?:/|', ')(\w+)""")
_WEAVE_MODEL_REF = re.compile(r"""/(?:object|op)/([^:/]+):(\w+)|name='([^']+)', _digest='(\w+)""")
_WEAVE_REASON = re.compile(r"(.*\.)?(reason|reasoning|explanation|rationale|comment)")
_WEAVE_NOT_SCORE = re.compile(
    r".*\.(metadata|extras|usage|threshold|\w*tokens|_\w+)(\..*)?"
    # This lists a category only for the answers that it flags.
    r"|OpenAIModerationScorer\.categories\..*"
)


def _weave_scoring_calls(rows: Iterator[ExportRow]) -> Iterator[ExportRow]:
    return (row for row in rows if re.search("predict_and_score|predictAndScore", row["op_name"]))


def _weave_leaves(scores: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in scores.items():
        if isinstance(value, Mapping):
            yield from _weave_leaves(value, f"{prefix}{key}.")
        elif value is not None and not _WEAVE_NOT_SCORE.fullmatch(prefix + key):
            yield prefix + key, value


def _weave_scores(row: ExportRow) -> Iterator[ToolScore]:
    """A scorer returns one value, or a mapping of values."""
    leaves = dict(_weave_leaves(row.mapping("output.scores")))
    reason_paths = list(filter(_WEAVE_REASON.fullmatch, leaves))
    reasons = {path.rpartition(".")[0]: leaves.pop(path) for path in reason_paths}
    for path, value in leaves.items():
        scorer, _, part = path.partition(".")
        yield ToolScore(scorer if part == scorer else path, value, reasons.pop(scorer, None))


def _weave_example(row: ExportRow) -> tuple[dict[str, Any], Any]:
    """The inputs and the reference answer in the data set's row."""
    example = row["inputs.example"]
    items = example.items() if isinstance(example, Mapping) else ()
    inputs = {key: value for key, value in items if not key.startswith("_")}
    roles = roles_among(tuple(inputs))
    # In a data set, "answer" means the right answer.
    reference = inputs.pop(roles.get("reference") or roles.get("answer") or "label", None)
    return inputs, reference


def _weave_case(row: ExportRow) -> str | None:
    """The digest of the data set's row, which stays the same when the rows are reordered."""
    ref = _WEAVE_ROW_REF.search(cell_text(row["inputs.example._ref|inputs.example"]) or "")
    return f"row-{ref[1][:12]}" if ref else None


def _weave_model(row: ExportRow) -> tuple[str | None, str | None]:
    """The model's name and the start of its digest."""
    ref = _WEAVE_MODEL_REF.search(cell_text(row["inputs.model._ref|inputs.model"]) or "")
    return (ref[1] or ref[3], (ref[2] or ref[4])[:8]) if ref else (None, None)


def _weave_error(row: ExportRow) -> Any:
    if row["exception"] or row["output"] is None:
        return row["exception"] or "the call did not finish"
    answered = row["output.output|output.model_output"] is not None or any(_weave_scores(row))
    return None if answered else "the model raised an error"


WEAVE = Export(
    "Weave",
    _weave_scores,
    {
        "case": _weave_case,
        "content": _weave_case,
        "version": lambda row: _weave_model(row)[0],
        "run": lambda row: _weave_model(row)[1],
        "question": lambda row: _weave_example(row)[0],
        "answer": "output.output|output.model_output",
        "reference": lambda row: _weave_example(row)[1],
        "error": _weave_error,
        "latency": "output.model_latency",
        "date": "started_at",
    },
    metadata="inputs.example",
    # The example's other fields are kept anyway, as inputs.
    select_metadata=lambda row: {},
    tool_columns=(
        r"id|\w+_id|op_name|display_name|inputs|output|exception|summary|attributes|\w+_at|wb_\w+"
        r"|\w*storage_size_bytes"
    ),
    metric_path="output.scores.{}",
    higher_is_better=(
        r"(Weave\w+ScorerV\d+|OpenAIModerationScorer)\.passed|.*\.((json|xml)_valid|valid_pydantic"
        r"|is_similar|similarity_score|string_in_input|relevancy_score|summarization_eval_score"
        r"|is_entity_dense|entity_density)"
    ),
    lower_is_better=r".*\.(has_hallucination|levenshtein_distance)",
    to_answers=_weave_scoring_calls,
)


# Azure AI Evaluation: the file that `evaluate(output_path=...)` writes, or its rows.

_AZURE_QUESTION = "inputs.query|inputs.question|inputs.prompt|inputs.input"
_AZURE_ANSWER = "outputs.response|outputs.answer|outputs.output|inputs.response|inputs.answer"
_AZURE_REFERENCE = "inputs.ground_truth|inputs.reference|inputs.expected"
_AZURE_NOT_SCORE = re.compile(
    r".*[._](threshold|reason|reasoning|explanation|tokens|status|model|sample_input|sample_output"
    r"|error|error_message|higher_is_better|total_(retrieved|ground_truth)_documents)"
    r"|.*(properties|details|evaluation_per_turn)(\..*)?|(usage|meta(data)?)\..*"
)
_AZURE_HARMS = "violence|sexual|self_harm|hate_(un)?fairness"
_AZURE_HIGHER = (
    r".*\.(gpt_)?(groundedness(_pro)?|relevance|coherence|fluency|similarity|(document_)?retrieval"
    r"|f1|bleu|gleu|meteor|rouge\w*|intent_resolution|response_completeness"
    r"|task_(adherence|completion|navigation_efficiency)"
    r"|tool_(call_accuracy|call_success|input_accuracy|output_utilization|selection)"
    r"|[nx]dcg@3|fidelity|top(1|3_max)_relevance)(_score|_label)?"
)
_AZURE_LOWER = (
    rf".*\.(({_AZURE_HARMS})_score|xpia\w*|holes(_ratio)?|(protected_material|artwork"
    r"|fictional_characters|logos_and_brands|eci|election_critical_information|indirect_attack"
    r"|code_vulnerability|ungrounded_attributes)_label)"
)
_AZURE_UNSCORED = ("(Failed)", "not applicable", "not_applicable")


def _azure_scores(row: ExportRow) -> Iterator[ToolScore]:
    """A built-in evaluator gives its one score under several names, of which one is kept."""
    outputs = {key: value for key, value in row.mapping("outputs").items() if "." in key}
    for key, value in outputs.items():
        evaluator, _, name = key.partition(".")
        base = re.sub(r"^gpt_|_(score|result|passed)$", "", name)
        # For a harm, the name with no suffix holds the severity in words.
        suffixes = ("_score", "") if re.fullmatch(_AZURE_HARMS, base) else ("", "_score")
        names = (f"{evaluator}.{base}{suffix}" for suffix in suffixes)
        is_preferred = next(filter(outputs.__contains__, names), key) == key
        if is_preferred and not (_AZURE_NOT_SCORE.fullmatch(key) or isinstance(value, dict | list)):
            metric = f"{evaluator}.{base.removesuffix('_label')}"
            reason = outputs.get(f"{metric}_reason") or outputs.get(f"{evaluator}.reason")
            score = None if value in _AZURE_UNSCORED else value
            yield ToolScore(key, score, reason, None, _azure_direction(outputs, key, metric))


def _azure_direction(outputs: Mapping[str, Any], key: str, metric: str) -> bool | None:
    """Whether higher is better for an evaluator whose name is not known, if its outputs show it.

    They may say so outright, or pass or fail a score that lies on one side of its threshold.
    """
    if re.fullmatch(f"{_AZURE_HIGHER}|{_AZURE_LOWER}", key):
        return None
    stated, result, threshold = (
        canonical(outputs.get(f"{key}_{part}", outputs.get(f"{metric}_{part}")))
        for part in ("higher_is_better", "result", "threshold")
    )
    if stated in ("true", "false"):
        return bool(stated == "true")
    with suppress(TypeError, ValueError):
        if result in ("pass", "fail") and abs(excess := float(outputs[key]) - float(threshold)) > 0:
            return (excess > 0) == bool(result == "pass")
    return None


def _azure_metadata(row: ExportRow) -> dict[str, Any]:
    used = f"{_AZURE_QUESTION}|{_AZURE_ANSWER}|{_AZURE_REFERENCE}|inputs.line_number".split("|")
    inputs, outputs = row.mapping("inputs"), row.mapping("outputs")
    unused = {key: inputs[key] for key in inputs if f"inputs.{key}" not in used}
    return unused | {key: outputs[key] for key in outputs if key.endswith(("_result", "_passed"))}


def _azure_case(row: ExportRow) -> Any:
    inputs = row.mapping("inputs")
    column = roles_among(tuple(inputs)).get("case")
    return inputs[column] if column and main_roles_named([column]) else None


def _azure_question(row: ExportRow) -> Any:
    """The query; or else the user's first message; or else all the inputs except the answer."""
    if (query := row[_AZURE_QUESTION]) is not None:
        return query
    if turns := row.rows("inputs.conversation.messages"):
        return next((turn["content"] for turn in turns if turn["role"] == "user"), None)
    skipped = ("response", "answer", "line_number")
    return {key: cell for key, cell in row.mapping("inputs").items() if key not in skipped}


def _is_azure(columns: Sequence[str]) -> bool:
    """Any tool may have inputs and outputs, but most others keep ids and scores outside them."""
    others = [name for name in columns if not name.startswith(("inputs.", "outputs."))]
    if any("." in name for name in others):
        return False
    return roles_among(tuple(others)).keys().isdisjoint(("case", "score"))


AZURE = Export(
    "Azure AI Evaluation",
    _azure_scores,
    {
        "case": _azure_case,
        "question": _azure_question,
        "answer": _AZURE_ANSWER,
        "reference": _AZURE_REFERENCE,
    },
    metadata="inputs",
    select_metadata=_azure_metadata,
    tool_columns="inputs|outputs|line_number",
    metric_path="outputs.{}",
    higher_is_better=_AZURE_HIGHER,
    lower_is_better=_AZURE_LOWER,
    confirms=_is_azure,
)


# Ragas: the frame from `evaluate(...).to_pandas()`, which holds the samples and then their metrics.

_RAGAS_SAMPLE = (
    r"user_input|response|reference|multi_responses|rubrics|(retrieved|reference)_context(s|_ids)"
    r"|reference_(tool_calls|topics)|question|answer|contexts|ground_truths?"
)
_RAGAS_NOT_METRIC = rf"(?s)({_RAGAS_SAMPLE})(\..*)?|query_style|\w+_name|column 1"
_RAGAS_HIGHER = (
    r"(\w*faithful\w*|\w*context_(precision|recall|entity_recall|relevanc[ey]|utilization)\w*"
    r"|answer_(accuracy|correctness|relevancy|similarity)|factual_correctness|semantic_similarity"
    r"|(bleu|chrf|rouge|summary|data_compare)_score|exact_match|string_present|topic_adherence"
    r"|non_llm_string_similarity|(agent_goal|tool_call|nv)_accuracy|tool_call_f1|relevance_rate"
    r"|(domain_specific|instance(_specific)?)_rubrics|rubrics_score_with(out)?_reference"
    r"|multi_modal_relevance|quoted_spans_alignment"
    r"|(nv_)?response_groundedness|\w*sql\w*_equivalence\w*)(\(mode=\w+\))?"
)
_RAGAS_LOWER = r"noise_sensitivity.*"
_RAGAS_BUILT_IN = f"{_RAGAS_HIGHER}|{_RAGAS_LOWER}"


@lru_cache(maxsize=64)
def _ragas_metrics(columns: tuple[str, ...]) -> list[str]:
    """The built-in metrics, and every other column that cannot be explained otherwise."""
    with_role = {column for role, column in roles_among(columns).items() if role != "score"}
    return [
        column
        for column in columns
        if re.fullmatch(_RAGAS_BUILT_IN, column)
        or not (
            re.fullmatch(_RAGAS_NOT_METRIC, column)
            or column in with_role
            or any(is_other(column) for is_other in (is_expense, is_bookkeeping, is_label))
        )
    ]


def _is_ragas(columns: Sequence[str]) -> bool:
    """Anyone may call a column "user_input", so a table with ids or versions is a plain one."""
    if any(re.fullmatch(_RAGAS_BUILT_IN, column) for column in columns):
        return True
    metrics = _ragas_metrics(tuple(columns))
    others = [name for name in columns if name == "score" or name not in metrics]
    return "user_input" in columns and not main_roles_named(others)


def _ragas_question(row: ExportRow) -> Any:
    """In a conversation, every turn after the first may depend on the version's replies."""
    question = row["user_input|question"]
    match parsed_if_literal(question):
        case [{"content": opening}, *_]:
            return opening
    return question


RAGAS = Export(
    "Ragas",
    lambda row: (ToolScore(name, row[name]) for name in _ragas_metrics(tuple(row.cells))),
    {
        "question": _ragas_question,
        "answer": "response|answer",
        "reference": "reference|ground_truth",
    },
    tool_columns=_RAGAS_SAMPLE,
    higher_is_better=_RAGAS_HIGHER,
    lower_is_better=_RAGAS_LOWER,
    grades_in_words=False,
    confirms=_is_ragas,
)
