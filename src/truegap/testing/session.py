"""Gathering a pytest run's scores, from this process or from xdist's workers."""

import os
import shlex
from collections.abc import Generator
from typing import TYPE_CHECKING

import pytest

from truegap.core.messages import InputError
from truegap.render.blocks import Block, Headline
from truegap.render.terminal import to_text
from truegap.render.text import visible
from truegap.testing.rows import ROWS, Row, new_row

if TYPE_CHECKING:
    from truegap.testing.outcome import Orders


def start(
    config: pytest.Config,
    save: str | None,
    baseline: str | None,
    gate: list[str] | None,
    html: str | None,
) -> None:
    if any(config.getoption(name, False) for name in ("collectonly", "setuponly", "help")):
        return
    config.pluginmanager.register(_Sender())
    if hasattr(config, "workerinput"):
        return
    from truegap.testing.outcome import Orders, for_pytest

    try:
        orders = Orders.checked(save, baseline, gate, html, config.rootpath)
    except InputError as error:
        raise pytest.UsageError(visible(for_pytest(error))) from None
    config.pluginmanager.register(_Receiver(orders))


class _Sender:
    """Puts a test's rows on each of its reports, so that even a crash leaves an unscored one."""

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if ROWS in item.stash or "record_score" in getattr(item, "fixturenames", ()):
            rows = item.stash.setdefault(ROWS, [])
            if (raised := call.excinfo) and call.when != "teardown":
                # A failed assertion after a score is about that score. Any other end may have
                # cut off answers that were still to come.
                judged = raised.errisinstance((AssertionError, pytest.fail.Exception))
                if not (rows and judged):
                    # Only the type: the message of a failed request can hold a key.
                    rows.append(new_row(item, {}, {"error": raised.typename}))
            vars(report)["truegap_rows"] = list(rows) or [new_row(item, {}, {})]
        return report


class _Receiver:
    def __init__(self, orders: "Orders") -> None:
        self.orders = orders
        self.rows: dict[tuple[str, str], list[Row]] = {}
        self.uncollected = False
        self.blocks: list[Block] = []
        self.failed = False

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        self.uncollected |= report.failed

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if rows := getattr(report, "truegap_rows", None):
            self.rows[report.nodeid, getattr(report, "worker_id", "")] = rows

    def pytest_sessionfinish(self, session: pytest.Session, exitstatus: int) -> None:
        from truegap.testing.outcome import conclude

        ended = exitstatus in (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)
        whole = ended and not (self.uncollected or session.shouldfail or session.shouldstop)
        rows = [row for test in sorted(self.rows) for row in self.rows[test]]
        command = shlex.join(["pytest", *map(os.fspath, session.config.invocation_params.args)])
        self.blocks, code = conclude(self.orders, rows, whole, command)
        self.failed = code != pytest.ExitCode.OK
        if exitstatus == pytest.ExitCode.OK:
            session.exitstatus = code

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        writer = terminalreporter.config.get_terminal_writer()
        terminalreporter.section("truegap")
        terminalreporter.line(to_text(self.blocks, writer.fullwidth, writer.hasmarkup))

    def pytest_unconfigure(self, config: pytest.Config) -> None:
        """pytest's own last line counts only tests, and could read "120 passed"."""
        if self.failed and (reporter := config.pluginmanager.get_plugin("terminalreporter")):
            bad = [one for one in self.blocks if isinstance(one, Headline) and one.tone == "bad"]
            reporter.write_sep("=", f"truegap: {bad[0].decision}", red=True, bold=True)
