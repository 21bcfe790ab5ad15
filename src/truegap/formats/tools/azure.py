"""Azure AI Evaluation: the file that `evaluate(output_path=...)` writes, or its rows."""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from truegap.core.names import main_roles_named
from truegap.formats.tools.contents import roles_among
from truegap.formats.tools.export import Export, ScoreField
from truegap.formats.tools.row import Row

_QUESTION = "inputs.query|inputs.question|inputs.prompt|inputs.input"
_ANSWER = "outputs.response|outputs.answer|outputs.output|inputs.response|inputs.answer"
_REFERENCE = "inputs.ground_truth|inputs.reference|inputs.expected"
_NO_SCORE = re.compile(
    r".*[._](threshold|reason|reasoning|explanation|tokens|status|model|sample_input|sample_output"
    r"|error|error_message)|.*(properties|details|evaluation_per_turn)(\..*)?|(usage|meta(data)?)\..*"
)
_HARMS = "violence|sexual|self_harm|hate_(un)?fairness"
_UNSCORED = ("(Failed)", "not applicable", "not_applicable")


def _scores(row: Row) -> Iterator[ScoreField]:
    """A built-in evaluator gives its one score several times over, and again as pass or fail."""
    given = {key: value for key, value in row.mapping("outputs").items() if "." in key}
    for key, value in given.items():
        evaluator, _, name = key.partition(".")
        base = re.sub(r"^gpt_|_(score|result|passed)$", "", name)
        # For a harm, the name alone is the severity in words.
        order = ["{}_score", "{}"] if re.fullmatch(_HARMS, base) else ["{}", "{}_score"]
        spellings = [f"{evaluator}.{spelt.format(base)}" for spelt in order]
        first = next((one for one in spellings if one in given), key)
        if first == key and not _NO_SCORE.fullmatch(key) and not isinstance(value, dict | list):
            about = f"{evaluator}.{base.removesuffix('_label')}"
            reason = given.get(f"{about}_reason") or given.get(f"{evaluator}.reason")
            yield ScoreField(key, None if value in _UNSCORED else value, reason)


def _details(row: Row) -> dict[str, Any]:
    used = f"{_QUESTION}|{_ANSWER}|{_REFERENCE}|inputs.line_number".split("|")
    inputs = {
        key: cell for key, cell in row.mapping("inputs").items() if f"inputs.{key}" not in used
    }
    outputs = row.mapping("outputs")
    return inputs | {key: outputs[key] for key in outputs if key.endswith(("_result", "_passed"))}


def _case(row: Row) -> Any:
    inputs = row.mapping("inputs")
    column = roles_among(tuple(inputs)).get("case")
    return inputs[column] if column and main_roles_named([column]) else None


def _question(row: Row) -> Any:
    """With no query, whatever else the evaluators were given, but for the answer."""
    if (query := row[_QUESTION]) is not None:
        return query
    if turns := row.rows("inputs.conversation.messages"):
        return next((turn["content"] for turn in turns if turn["role"] == "user"), None)
    skipped = ("response", "answer", "line_number")
    return {key: cell for key, cell in row.mapping("inputs").items() if key not in skipped}


def _claims(columns: Sequence[str]) -> bool:
    """Any tool may have inputs and outputs, but most keep their ids and grades apart."""
    others = [name for name in columns if not name.startswith(("inputs.", "outputs."))]
    return not any("." in name for name in others) and not (
        {"case", "score"} & roles_among(tuple(others)).keys()
    )


EXPORT = Export(
    "Azure AI Evaluation",
    _scores,
    {"case": _case, "question": _question, "answer": _ANSWER, "reference": _REFERENCE},
    metadata="inputs",
    details=_details,
    own="inputs|outputs|line_number",
    path="outputs.{}",
    higher=(
        r".*\.(gpt_)?(groundedness(_pro_label)?|relevance|coherence|fluency|similarity|retrieval"
        r"|(f1|bleu|gleu|meteor)_score|rouge\w*|intent_resolution|task_(adherence|completion)"
        r"|tool_call_accuracy|response_completeness)"
    ),
    lower=(
        rf".*\.(({_HARMS})_score|xpia\w*|(protected_material|artwork|fictional_characters"
        r"|logos_and_brands|eci|code_vulnerability|ungrounded_attributes)_label)"
    ),
    claims=_claims,
)
