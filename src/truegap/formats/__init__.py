"""Read files, data frames and Python values into tables of cells.

`registry` lists every format, and is the place to start. It reaches each reader's module as an
attribute of this package, which imports the module on first use. So reading a plain CSV file never
loads the readers of logs and exports. `__init__.pyi` lists those modules.
"""

import signal

import lazy_loader
import polars  # noqa: F401 (it installs its signal handler as it loads)

__getattr__, __dir__, _ = lazy_loader.attach_stub(__name__, __file__)

# Polars' handler restarts a waiting read, so Ctrl-C would not stop one on standard input or a pipe.
if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)
