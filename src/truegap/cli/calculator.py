"""`truegap calculator`."""

import click

from truegap.cli import options
from truegap.cli.serving import serving


@click.command(epilog=options.example("truegap calculator --port 8000"))
@serving(port=8765)
def calculator(port: int, browser: bool) -> None:
    """Plan an eval in a browser.

    The page gives the same answers as `truegap plan`, and needs no network.
    """
    from truegap.web.calculator import create_app
    from truegap.web.server import serve

    serve(create_app(), port, "Calculator", browser=browser)
