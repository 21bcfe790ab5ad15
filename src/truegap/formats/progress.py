"""How far a long read has come, shown on a terminal."""

import shutil
import sys
from time import monotonic

from truegap.render.text import shorten, visible

PATIENCE = 1.0


class Progress:
    """One line on standard error, drawn only once the wait is noticeable, and wiped at the end."""

    def __init__(self) -> None:
        self._due = monotonic() + PATIENCE
        self._width = 0

    def show(self, name: str, share: float) -> None:
        if monotonic() < self._due or not (sys.stderr and sys.stderr.isatty()):
            return
        self._due = monotonic() + PATIENCE / 5
        room = max(shutil.get_terminal_size().columns - 16, 8)
        self._draw(f"Reading {shorten(visible(name), room)} {min(share, 1):.0%}")

    def close(self) -> None:
        if self._width:
            self._draw("")

    def _draw(self, line: str) -> None:
        print("\r" + line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(line)
