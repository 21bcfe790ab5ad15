"""Is the change to your LLM system really better? Better, worse or not proven."""

from importlib import import_module
from typing import TYPE_CHECKING

from truegap import audit as audit
from truegap import testing as testing
from truegap.compare import compare as compare
from truegap.core.messages import InputError as InputError
from truegap.describe import describe as describe
from truegap.history import history as history
from truegap.pairwise import side_by_side as side_by_side
from truegap.plan import plan as plan
from truegap.rank import rank as rank
from truegap.score import score as score

if TYPE_CHECKING:
    from truegap.audit.report_card import AuditReport as AuditReport
    from truegap.audit.rounds import Drawn as Drawn
    from truegap.audit.rubrics import RubricInForce as RubricInForce
    from truegap.audit.sheets import Exported as Exported
    from truegap.audit.sheets import Imported as Imported
    from truegap.compare.comparison import Comparison as Comparison
    from truegap.compare.scorecard import Scorecard as Scorecard
    from truegap.core.messages import Note as Note
    from truegap.describe.description import Description as Description
    from truegap.gate.check import Gate as Gate
    from truegap.history.analysis import History as History
    from truegap.pairwise.side_by_side import SideBySide as SideBySide
    from truegap.plan.planning import Plan as Plan
    from truegap.rank.arena import Arena as Arena
    from truegap.rank.ranking import Ranking as Ranking
    from truegap.render.result import Result as Result
    from truegap.run.runner import Run as Run
    from truegap.run.runner import run_until_clear as run_until_clear
    from truegap.score.scoring import Scoring as Scoring
    from truegap.stats.estimate import Estimate as Estimate

# Loaded on first use, so that `truegap --help` and pytest start without numpy or polars.
_HOMES = {
    "Arena": "rank.arena",
    "AuditReport": "audit.report_card",
    "Comparison": "compare.comparison",
    "Description": "describe.description",
    "Drawn": "audit.rounds",
    "Estimate": "stats.estimate",
    "Exported": "audit.sheets",
    "Gate": "gate.check",
    "History": "history.analysis",
    "Imported": "audit.sheets",
    "Note": "core.messages",
    "Plan": "plan.planning",
    "Ranking": "rank.ranking",
    "Result": "render.result",
    "RubricInForce": "audit.rubrics",
    "Run": "run.runner",
    "Scorecard": "compare.scorecard",
    "Scoring": "score.scoring",
    "SideBySide": "pairwise.side_by_side",
    "run_until_clear": "run.runner",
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
