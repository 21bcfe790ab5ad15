"""A command that serves a page, running as a user would start it."""

import subprocess
import sys
from contextlib import ExitStack

import pytest


@pytest.fixture(scope="module")
def served():
    """Run `truegap WORDS --port 0` until the module's tests end, and return its address."""
    with ExitStack() as running:

        def serve(*words):
            command = [sys.executable, "-m", "truegap", *map(str, words), "--port", "0"]
            process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
            running.enter_context(process)
            running.callback(process.terminate)
            return next(line for line in process.stdout if "http://" in line).split()[-1]

        yield serve
