"""terminal-bench: the `results.json` of a run."""

import re

from truegap.formats.tools.export import Export, Score
from truegap.formats.tools.row import Row


def _from_name(row: Row, part: int) -> str | None:
    """A trial is called TASK.TRY-of-TRIES.RUN."""
    found = re.search(r"\.(\d+)-of-\d+\.(.+)", row["trial_name"] or "")
    return found[part] if found else None


def _error(row: Row) -> str | None:
    mode = row["failure_mode"]
    return None if mode in ("unset", "none") else mode


EXPORT = Export(
    "terminal-bench",
    # The benchmark counts a trial that never reached its tests as unresolved.
    lambda row: [Score("is_resolved", row["is_resolved"] or False)],
    {
        "case": "task_id",
        "repeat": lambda row: _from_name(row, 1),
        "version": lambda row: _from_name(row, 2),
        "question": "instruction",
        "error": _error,
        "latency": lambda row: row.seconds("trial_started_at", "trial_ended_at"),
        "input_tokens": "total_input_tokens",
        "output_tokens": "total_output_tokens",
        "date": "trial_started_at",
    },
    own=(
        r"id|trial_name|task_id|instruction|is_resolved|failure_mode|parser_results|recording_path"
        r"|total_\w+_tokens|\w+_at"
    ),
    higher=".*",
    scores_errors=True,
)
