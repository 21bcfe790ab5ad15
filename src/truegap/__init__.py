"""Is the change to your LLM system really better? Better, worse or not proven."""

from importlib import import_module
from typing import TYPE_CHECKING

from truegap import audit as audit
from truegap import testing as testing
from truegap.api.compare import compare as compare
from truegap.api.describe import describe as describe
from truegap.api.history import history as history
from truegap.api.plan import plan as plan
from truegap.api.rank import rank as rank
from truegap.api.score import score as score
from truegap.api.side_by_side import side_by_side as side_by_side
from truegap.errors import InputError as InputError

if TYPE_CHECKING:
    from truegap.questions.run_until_clear import run_until_clear as run_until_clear
    from truegap.render.blocks import Note as Note
    from truegap.results.arena import Arena as Arena
    from truegap.results.audit_report import AuditReport as AuditReport
    from truegap.results.audit_steps import Drawn as Drawn
    from truegap.results.audit_steps import Exported as Exported
    from truegap.results.audit_steps import Imported as Imported
    from truegap.results.audit_steps import RubricInForce as RubricInForce
    from truegap.results.base import Result as Result
    from truegap.results.comparison import Comparison as Comparison
    from truegap.results.description import Description as Description
    from truegap.results.gate import Gate as Gate
    from truegap.results.history import History as History
    from truegap.results.plan import Plan as Plan
    from truegap.results.ranking import Ranking as Ranking
    from truegap.results.run import Run as Run
    from truegap.results.scorecard import Scorecard as Scorecard
    from truegap.results.scoring import Scoring as Scoring
    from truegap.results.side_by_side import SideBySide as SideBySide
    from truegap.stats.estimate import Estimate as Estimate

# Loaded on first use, so that `truegap --help` and pytest start without numpy or polars.
_HOMES = {
    "Arena": "results.arena",
    "AuditReport": "results.audit_report",
    "Comparison": "results.comparison",
    "Description": "results.description",
    "Drawn": "results.audit_steps",
    "Estimate": "stats.estimate",
    "Exported": "results.audit_steps",
    "Gate": "results.gate",
    "History": "results.history",
    "Imported": "results.audit_steps",
    "Note": "render.blocks",
    "Plan": "results.plan",
    "Ranking": "results.ranking",
    "Result": "results.base",
    "RubricInForce": "results.audit_steps",
    "Run": "results.run",
    "Scorecard": "results.scorecard",
    "Scoring": "results.scoring",
    "SideBySide": "results.side_by_side",
    "run_until_clear": "questions.run_until_clear",
}
__all__ = [
    "InputError",
    "audit",
    "compare",
    "describe",
    "history",
    "plan",
    "rank",
    "score",
    "side_by_side",
    "testing",
]
__all__ += _HOMES


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module 'truegap' has no attribute {name!r}")
    return getattr(import_module(f"truegap.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
