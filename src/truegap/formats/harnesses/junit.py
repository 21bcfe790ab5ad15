"""JUnit XML, as pytest and other test runners write it."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any
from xml.etree.ElementTree import ParseError

from defusedxml import DefusedXmlException
from defusedxml.ElementTree import XMLParser

from truegap.errors import InputError, listing
from truegap.formats import limits
from truegap.formats.harnesses.log import Log, short
from truegap.formats.source import Source, damaged
from truegap.formats.table import RunInfo, Table
from truegap.spec.roles import find_roles

_POSITIONAL = re.compile(r"\[(?:.*-)?[a-z_]+0(?:-.*)?\]$")
_RECORDED = ("question", "answer", "reference", "cost")


@dataclass
class _Test:
    suite: str
    case: str
    seconds: str | None
    properties: dict[str, str | None]
    failed: bool = False
    error: str | None = None


class _Tests:
    """What the parser calls for each element. It keeps no tree, and no captured output."""

    def __init__(self, name: str) -> None:
        self.name, self.suite = name, ""
        self.date: str | None = None
        self.tests: list[_Test] = []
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
        if tag == "testsuite":
            self.suite = attributes.get("name", "")
            self.date = self.date or attributes.get("timestamp")
        elif tag == "testcase":
            case = "::".join(filter(None, map(attributes.get, ("classname", "name"))))
            self.tests.append(_Test(self.suite, case, attributes.get("time"), {}))
        elif inside and tag == "property":
            self.tests[-1].properties[attributes.get("name", "")] = attributes.get("value")
        elif inside and tag == "failure":
            self.tests[-1].failed = True
        elif inside and tag in ("error", "skipped"):
            self.tests[-1].error = short(f"{tag}: {attributes.get('message', '')}".strip(": "))

    def end(self, tag: str) -> None:
        self.open.pop()

    def data(self, text: str) -> None:
        self.marks += 1


def read(source: Source) -> Table:
    log, found = Log(source, "JUnit XML"), _parsed(source)
    tests = list(_once_each(found.tests))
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
            f"{test.suite}::" * (suites[test.case] > 1) + test.case,
            {"passed": passed},
            test.properties,
            error=test.error,
            latency=None if passed is None else test.seconds,
            **fields,
        )
    cases = set(suites)
    starts = (case for case in sorted(cases) if _POSITIONAL.search(case))
    numbered = [case for case in starts if re.sub(r"(?<=[a-z_])0(?=[]-])", "1", case) in cases]
    if numbered and "question" not in recorded:
        log.note(
            "positional_ids",
            f"Some tests seem to be named by their position ({listing(numbered, 1)}), so they pair "
            "wrongly if the list of cases changes. Give each parameter an id.",
        )
    return log.table(RunInfo(date=found.date), "passed")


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
