"""Is the change to your LLM system really better? Better, worse or not proven."""

import lazy_loader

from truegap import audit as audit
from truegap import testing as testing

# Each of these functions shares its name with its package, so it must be bound before anything can
# import that package. They are light: numpy and polars load only when one is called.
from truegap.compare import compare as compare
from truegap.describe import describe as describe
from truegap.history import history as history
from truegap.plan import plan as plan
from truegap.rank import rank as rank
from truegap.score import score as score

# The rest load on first use. `__init__.pyi` lists every public name, for type checkers too.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
