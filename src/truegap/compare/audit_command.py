"""The `audit draw` command for a suspect grader, which must run as it is printed."""

import os
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from truegap.compare.comparison import Comparison
from truegap.compare.scorecard import Scorecard
from truegap.compare.suspicion import GraderSuspect
from truegap.core.messages import Message, as_options, joined
from truegap.core.names import key
from truegap.core.options import several
from truegap.formats.source import is_path
from truegap.pipeline.flags import reading_options
from truegap.pipeline.read import with_defaults


def audit_command(
    suspect: GraderSuspect,
    result: Comparison | Scorecard,
    sources: Sequence[object],
    options: Mapping[str, Any],
) -> Message | None:
    """The command that audits the `sources` of a `result`; None if there are no files to name."""
    paths = [os.fspath(source) for source in sources if is_path(source)]
    if len(paths) < len(sources) or not all(map(_can_be_read_again, paths)):
        return None
    if suspect.suite_files and not Path(suspect.suite_files[-1]).is_file():
        # Beside a stored run, a folder of suites is known only as a whole.
        return None
    options = with_defaults(result.baseline.defaults if result.baseline else {}, options)
    options |= suspect.text_options
    # An audit is of one metric. As typed, its name may also give its direction.
    named = several(options.get("metric"))
    if len(named) > 1 or sum(not row.secondary for row in result.metrics) > 1:
        typed = (name for name in named if name.rpartition(":")[0] == suspect.metric)
        options["metric"] = next(typed, suspect.metric)
    if suspect.suite_files:
        where = several(options.get("where"))
        options["where"] = [each for each in where if key(each.partition("=")[0]) != "suite"]
    paths, versions = _audited(suspect, result, paths, options.get("new"))
    flags = [*reading_options(options), *as_options({**versions, "into": "audit.db"})]
    return joined(["truegap audit draw", shlex.join(paths), *flags])


def _audited(
    suspect: GraderSuspect, result: Comparison | Scorecard, paths: list[str], typed_new: object
) -> tuple[list[str], dict[str, object]]:
    """The files to audit, and the options that pick versions in them.

    An audit takes one suite. It takes one version if the two ran on separate cases, or if the
    old one was stored without its text.
    """
    old, new, paired = result.old.version, result.new.version, result.design == "paired"
    files = list(suspect.suite_files)
    if result.baseline:
        stored, paths = result.baseline.file_with_text, files[-1:] or paths
        if stored and paired and not files:
            return [stored, *paths], {"old": old} | ({"new": typed_new} if typed_new else {})
        return paths, {"version": typed_new} if typed_new else {}
    disputed = suspect.examples[0].version if suspect.examples else new
    if files:
        return files if paired else [files[disputed == new]], {}
    return paths, {"old": old, "new": new} if paired else {"version": disputed}


def _can_be_read_again(path: str) -> bool:
    """Whether a path is not that of standard input or of a pipe. It may be a pattern."""
    return path != "-" and (Path(path).is_file() or Path(path).is_dir() or not Path(path).exists())
