"""From files, frames and Python values to the one table of scores."""

import signal

import polars  # noqa: F401 (it installs its signal handler as it loads)

# That handler restarts a waiting read, so Ctrl-C would not stop one on standard input or a pipe.
if hasattr(signal, "siginterrupt"):
    signal.siginterrupt(signal.SIGINT, True)
