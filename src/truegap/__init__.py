"""Is the change to your LLM system really better? Better, worse or not proven."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from truegap import audit as audit
    from truegap import testing as testing
    from truegap.errors import InputError as InputError
    from truegap.questions.compare import compare as compare
    from truegap.questions.describe import describe as describe
    from truegap.questions.history import history as history
    from truegap.questions.plan import plan as plan
    from truegap.questions.rank import rank as rank
    from truegap.questions.run_until_clear import run_until_clear as run_until_clear
    from truegap.questions.score import score as score
    from truegap.questions.side_by_side import side_by_side as side_by_side

_MODULES = ("audit", "testing")
_VERBS = (
    "compare",
    "describe",
    "history",
    "plan",
    "rank",
    "run_until_clear",
    "score",
    "side_by_side",
)
__all__ = ["InputError", *_MODULES, *_VERBS]


def __getattr__(name: str) -> object:
    # Loaded on first use, so that `truegap --help` and pytest start without numpy or polars.
    if name in _MODULES:
        return import_module(f"truegap.{name}")
    if name not in __all__:
        raise AttributeError(f"module 'truegap' has no attribute {name!r}")
    home = f"truegap.questions.{name}" if name in _VERBS else "truegap.errors"
    return getattr(import_module(home), name)


def __dir__() -> list[str]:
    return list(__all__)
