"""The error for a port that cannot be served."""

import socket

import pytest

from truegap.core.messages import InputError
from truegap.render.server import LOOPBACK, serve


def test_a_busy_port_names_the_flag_in_the_shell_and_the_keyword_in_python():
    with socket.create_server((LOOPBACK, 0)) as busy, pytest.raises(InputError) as caught:
        serve(None, busy.getsockname()[1], "Page")
    assert caught.value.message.endswith("with --port, or any free one with --port 0.")
    assert str(caught.value).endswith("with port=, or any free one with port=0.")
