"""JUnit XML, as pytest and other test runners write it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import XMLParser

from truegap.core.messages import InputError, Message, listing
from truegap.core.names import find_roles
from truegap.formats import limits
from truegap.formats.harnesses.log import Log, short
from truegap.formats.source import Source, damaged
from truegap.formats.table import LogHeader, Table

_POSITIONAL = re.compile(r"\[(?:.*-)?[a-z_]+0(?:-.*)?\]$")
# GoogleTest and CTest mark these by an attribute alone.
_NOT_RUN = ("notrun", "disabled", "skipped", "ignored")
_RECORDED = ("question", "answer", "reference", "cost")


@dataclass
class _Test:
    suite: str
    case: str
    seconds: str | None
    properties: dict[str, str | None]
    failed: bool = False
    error: str | None = None
    reason: str | None = None
    # Whether an earlier attempt failed.
    rerun: bool = False


class _Tests:
    """What the parser calls for each element. It keeps no tree, and no captured output."""

    def __init__(self, name: str) -> None:
        self.name, self.suite = name, ""
        self.date: str | None = None
        self.tests: list[_Test] = []
        # For each open suite: its first test's place, and the number of tests that it declares.
        self.suites: list[tuple[int, str]] = []
        self.by_pytest = False
        self.open: list[str] = []
        self.marks = 0

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, inside = tag.rpartition("}")[2], "testcase" in self.open
        if not self.open and tag not in ("testsuites", "testsuite"):
            raise InputError(
                f"{self.name} is XML or HTML, but not a JUnit report. Export the results as CSV."
            )
        self.open.append(tag)
        self.marks += 1
        if len(self.open) > limits.NESTING:
            raise limits.too_deep(self.name)
        if tag.startswith("testsuite"):
            self.by_pytest |= attributes.get("name") in ("pytest", "pytest tests")
        if tag == "testsuite":
            self.suites.append((len(self.tests), attributes.get("tests", "")))
            self.suite = attributes.get("name", "")
            self.date = self.date or attributes.get("timestamp")
        elif tag == "testcase":
            case = "::".join(filter(None, map(attributes.get, ("classname", "name"))))
            self.tests.append(_Test(self.suite, case, attributes.get("time"), {}))
            if (status := attributes.get("status", "").lower()) in _NOT_RUN:
                self.tests[-1].error = f"not run: {status}"
        elif inside and tag == "property":
            self.tests[-1].properties[attributes.get("name", "")] = attributes.get("value")
        elif inside and tag == "failure":
            self.tests[-1].failed = True
            self.tests[-1].reason = attributes.get("message") or None
        elif inside and tag in ("flakyFailure", "flakyError"):
            self.tests[-1].rerun = True
        elif inside and tag in ("error", "skipped"):
            self.tests[-1].error = short(f"{tag}: {attributes.get('message', '')}".strip(": "))

    def end(self, tag: str) -> None:
        if self.open.pop() == "testsuite":
            first, declared = self.suites.pop()
            tests = list(_once_each(self.tests[first:]))
            if declared.isdecimal() and _has_reruns(tests, float(declared), self.by_pytest):
                tests = _last_attempts(tests)
            self.tests[first:] = tests

    def data(self, text: str) -> None:
        self.marks += 1


def read(source: Source) -> Table:
    log, found = Log(source, "JUnit XML"), _parsed(source)
    tests = found.tests
    suites = Counter(case for case, _ in {(test.case, test.suite) for test in tests})
    keys = list(dict.fromkeys(key for test in tests for key in test.properties))
    recorded = {role: names[0] for role, names in find_roles(keys, ()).items() if role in _RECORDED}
    for test in tests:
        fields: dict[str, Any] = {
            role: test.properties.pop(name, None) for role, name in recorded.items()
        }
        # A test that failed before its teardown broke has still failed.
        passed = None if test.error and not test.failed else not test.failed
        log.add(
            f"{test.suite}::{test.case}" if suites[test.case] > 1 else test.case,
            {"passed": passed},
            test.properties,
            reason=test.reason,
            error=test.error,
            latency=None if passed is None else test.seconds,
            **fields,
        )
    passes = [test for test in tests if not (test.failed or test.error)]
    if lucky := sum(test.rerun for test in passes):
        log.note(
            "passed_on_rerun",
            f"In {source.name}, {lucky:,} of the {len(passes):,} passes came only on a rerun.",
        )
    cases = set(suites)
    starts = (case for case in sorted(cases) if _POSITIONAL.search(case))
    numbered = [case for case in starts if re.sub(r"(?<=[a-z_])0(?=[]-])", "1", case) in cases]
    if numbered and "question" not in recorded:
        log.note(
            "positional_ids",
            Message(
                "Some tests seem to be named by their position ({}), so they pair wrongly if the "
                "list of cases changes. Give each parameter an id.",
                listing(numbered, 1),
            ),
        )
    return log.table(LogHeader(date=found.date), "passed", higher_is_better=("passed",))


def _parsed(source: Source) -> _Tests:
    found = _Tests(source.name)
    parser, pending = XMLParser(target=found), 0
    try:
        for chunk in source.chunks(16 * limits.MB):
            marks = found.marks
            parser.feed(chunk)
            pending = pending + len(chunk) if found.marks == marks else 0
            if pending > limits.RECORD:
                raise limits.too_large(source.name, "one element", limits.RECORD)
        parser.close()
    except DefusedXmlException:
        raise InputError(
            f"{source.name} defines XML entities, which are never expanded. Remove its DOCTYPE."
        ) from None
    except InputError:
        raise
    except (ParseError, LookupError, ValueError) as error:
        raise damaged(source.name, error) from None
    return found


def _once_each(tests: list[_Test]) -> Iterator[_Test]:
    """pytest writes a test twice if it fails and then its teardown breaks."""
    last = None
    for test in tests:
        if last and last.failed and last.case == test.case and "teardown" in (test.error or ""):
            last.error = test.error
        else:
            yield (last := test)


def _has_reruns(tests: list[_Test], declared: float, by_pytest: bool) -> bool:
    """Whether a test that recurs was run again because it failed, and not as a repeat.

    pytest writes a failed attempt that it runs again as if it had passed, but leaves it out of the
    suite's count. That count also takes in subtests, and a pass twice if its teardown breaks.
    """
    last = {(test.suite, test.case): test for test in tests}
    if any(test.failed and last[test.suite, test.case] is not test for test in tests):
        return False
    twice = sum("teardown" in (test.error or "") and not test.failed for test in tests)
    return declared != len(tests) + twice if by_pytest else declared < len(tests)


def _last_attempts(tests: list[_Test]) -> list[_Test]:
    last: dict[tuple[str, str], _Test] = {}
    for test in tests:
        test.rerun |= (test.suite, test.case) in last
        last[test.suite, test.case] = test
    return list(last.values())
