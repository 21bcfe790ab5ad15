"""Calling the user's functions, plain or async, a few at a time."""

import asyncio
import inspect
import sys
from collections.abc import Awaitable, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import cache
from threading import Event, Lock, Thread
from typing import Any

_STARTING = Lock()
_BAR = 24


def call(function: Callable[[Any], object], case: object) -> object:
    value = function(case)
    if not inspect.isawaitable(value):
        return value
    with _STARTING:
        loop = _loop()
    value, error = asyncio.run_coroutine_threadsafe(_outcome(value), loop).result()
    if error is not None:
        raise error
    return value


@cache
def _loop() -> asyncio.AbstractEventLoop:
    """A loop in its own thread, since a notebook's is busy running us.

    It outlives a run because an async client's open connections belong to it.
    """
    loop = asyncio.new_event_loop()
    Thread(target=loop.run_forever, name="truegap-async", daemon=True).start()
    return loop


async def _outcome(pending: Awaitable[object]) -> tuple[object, BaseException | None]:
    try:
        return await pending, None
    except asyncio.CancelledError:
        return None, RuntimeError("the call was cancelled")
    except BaseException as error:
        # Raised here, a KeyboardInterrupt would stop the loop under the other calls.
        return None, error


def run_all(jobs: Sequence[Callable[[], None]], concurrency: int, done: Callable[[], None]) -> None:
    """After an error or Ctrl-C no job starts, and those under way, being paid for, may finish."""
    if concurrency == 1:
        for job in jobs:
            job()
            done()
        return
    stopping = Event()

    def attempt(job: Callable[[], None]) -> None:
        try:
            if not stopping.is_set():
                job()
        except BaseException:
            stopping.set()
            raise

    with ThreadPoolExecutor(concurrency, "truegap") as pool:
        try:
            futures = [pool.submit(copy_context().run, attempt, job) for job in jobs]
            for future in as_completed(futures):
                future.result()
                done()
        finally:
            stopping.set()


class Progress:
    """One line on standard error. By default it shows in a terminal or a notebook, not in a log."""

    def __init__(self, total: int, shown: bool | None) -> None:
        self.shown = (sys.stderr.isatty() or "ipykernel" in sys.modules) if shown is None else shown
        self.total, self.done, self.status = total, 0, ""
        self._width = 0

    def advance(self, calls: int = 1) -> None:
        self.done += calls
        if self.shown:
            bar = ("#" * (_BAR * self.done // self.total)).ljust(_BAR, ".")
            line = f"[{bar}] {self.done:,}/{self.total:,} calls  {self.status}"[:79]
            print(f"\r{line.ljust(self._width)}", end="", file=sys.stderr, flush=True)
            self._width = len(line)

    def close(self) -> None:
        if self._width:
            print(file=sys.stderr)
