import asyncio
import signal
import socket
import subprocess
import sys

import httpx
import pytest
from starlette.responses import PlainTextResponse

from truegap.render.server import guarded


def ask(method="GET", **headers):
    async def request():
        transport = httpx.ASGITransport(guarded(PlainTextResponse("page")))
        async with httpx.AsyncClient(transport=transport) as client:
            return await client.request(method, "http://127.0.0.1:8765/", headers=headers)

    return asyncio.run(request())


@pytest.mark.parametrize("host", ["127.0.0.1:8765", "localhost:8765", "LOCALHOST:9000"])
def test_the_pages_own_requests_pass_and_may_load_nothing_from_elsewhere(host):
    response = ask("POST", host=host, origin=f"http://{host}")
    assert response.text == "page"
    assert "default-src 'none'; script-src 'self';" in response.headers["content-security-policy"]


@pytest.mark.parametrize(
    "headers",
    [
        {"host": "other.example:8765"},
        {"host": "localhost.other.example"},
        {"host": ""},
        {"origin": "http://other.example"},
        {"origin": "http://127.0.0.1:9000"},
        {"origin": "null"},
    ],
)
def test_other_sites_are_refused(headers):
    assert ask("POST", **headers).status_code == 403


def test_a_port_in_use_is_a_clear_error(cli):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        done = cli("calculator", "--port", taken.getsockname()[1])
    assert done.exit_code == 2
    assert "is in use" in done.stderr


IN_A_NOTEBOOK = """
import asyncio
from starlette.responses import PlainTextResponse
from truegap.render.server import serve

async def cell():
    serve(PlainTextResponse("page"), 0, "Page")

loop = asyncio.new_event_loop()
loop.run_until_complete(cell())
loop.close()
"""


@pytest.mark.parametrize(
    "words",
    [["-m", "truegap", "calculator", "--port", "0"], ["-c", IN_A_NOTEBOOK]],
    ids=["shell", "notebook"],
)
def test_it_serves_on_loopback_until_ctrl_c_and_ends_quietly(words):
    command = [sys.executable, *words]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        try:
            url = process.stdout.readline().split()[-1]
            status = httpx.get(f"{url}page.css", trust_env=False, timeout=60).status_code
        finally:
            process.send_signal(signal.SIGINT)
        output = process.communicate(timeout=60)
    assert url.startswith("http://127.0.0.1:")
    assert (status, process.returncode, output) == (200, 0, ("", "Press Ctrl-C to stop.\n"))
