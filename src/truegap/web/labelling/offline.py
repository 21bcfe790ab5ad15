"""`audit export FILE page.html`: the labelling page as one file, which needs no server."""

import os
from base64 import b64encode
from hashlib import sha256
from pathlib import Path

from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.sheets import sheet_id
from truegap.audit_file.store import opened
from truegap.errors import InputError
from truegap.files import FileName, write_text
from truegap.questions.audit.export import exported, items_for
from truegap.results.audit_steps import Exported
from truegap.web.labelling import page

_GENERATOR = b'<meta name="generator" content="truegap labelling page">'


def export_page(
    audit: FileName, target: FileName, *, rater: str | None = None, history: bool = False
) -> Exported:
    if history:
        raise InputError("--history writes a sheet, not a page. End its name in .csv or .xlsx.")
    _refuse_losing(Path(target))
    with opened(audit) as file:
        log = LabelLog(file)
        name = None if rater is None else log.rater(rater)
        items = [
            {"id": sheet_id(item.id, log.rubric.version), "texts": page.sections(item.texts)}
            for item in items_for(log, name)
        ]
        found = exported(log, target, len(items), name, labels_file="truegap-labels.json")
        drawn = {"audit": file.id, "rater": name, "saveAs": found.labels_file, **page.task(log)}
    styles, script = page.styles(), page.script("offline.js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {_hash(styles)}; script-src {_hash(script)}"
    )
    offline = drawn | {"items": items}
    write_text(target, page.html(offline=offline, styles=styles, script=script, policy=policy))
    return found


def _hash(source: str) -> str:
    return f"'sha256-{b64encode(sha256(source.encode()).digest()).decode()}'"


def _refuse_losing(path: Path) -> None:
    """Only an earlier page is replaced. That holds no label: they are in its rater's browser."""
    if not os.path.isfile(path) or not path.stat().st_size:  # noqa: PTH113
        return
    if not os.access(path, os.R_OK) or _GENERATOR not in path.read_bytes()[:200]:
        raise InputError(f"{path} exists, and would be lost. Choose another name.")
