"""Read JUnit XML, as pytest and other test runners write it. Each test is a case."""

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
from truegap.formats.log_builder import LogBuilder, abbreviated
from truegap.formats.source import Source, damaged
from truegap.formats.table import LogHeader, Table

# pytest names a parameter that has no id by its position, as in `test_answer[case0]`.
_FIRST_POSITIONAL_ID = re.compile(r"\[(?:.*-)?[a-z_]+0(?:-.*)?\]$")
# GoogleTest and CTest mark a test that did not run only by its `status` attribute.
_NOT_RUN = ("notrun", "disabled", "skipped", "ignored")
# The roles that a test may record as properties.
_PROPERTY_ROLES = ("question", "answer", "reference", "cost")


@dataclass
class _TestCase:
    suite: str
    case: str
    seconds: str | None
    properties: dict[str, str | None]
    failed: bool = False
    error: str | None = None
    reason: str | None = None
    # Whether an earlier attempt failed.
    is_rerun: bool = False


def read_junit(source: Source) -> Table:
    """Read the report `source`. Any other XML or HTML is refused."""
    log, report = LogBuilder(source, "JUnit XML"), _parse(source)
    tests = report.tests
    suites_per_case = Counter(case for case, _ in {(test.case, test.suite) for test in tests})
    keys = list(dict.fromkeys(key for test in tests for key in test.properties))
    properties = {
        role: names[0] for role, names in find_roles(keys, ()).items() if role in _PROPERTY_ROLES
    }
    for test in tests:
        fields: dict[str, Any] = {
            role: test.properties.pop(name, None) for role, name in properties.items()
        }
        # A test that failed, and then had an error in its teardown, has still failed.
        passed = None if test.error and not test.failed else not test.failed
        log.add(
            f"{test.suite}::{test.case}" if suites_per_case[test.case] > 1 else test.case,
            {"passed": passed},
            test.properties,
            reason=test.reason,
            error=test.error,
            latency=None if passed is None else test.seconds,
            **fields,
        )
    passes = [test for test in tests if not (test.failed or test.error)]
    if reruns := sum(test.is_rerun for test in passes):
        log.note(
            "passed_on_rerun",
            f"In {source.name}, {reruns:,} of the {len(passes):,} passes came only on a rerun.",
        )
    if "question" not in properties and (positional := _positional_ids(set(suites_per_case))):
        message = Message(
            "Some tests seem to be named by their position ({}), so they pair wrongly if the list "
            "of cases changes. Give each parameter an id.",
            listing(positional, 1),
        )
        log.note("positional_ids", message)
    return log.build(LogHeader(date=report.date), "passed", higher_is_better=("passed",))


class _ReportTarget:
    """Receives the XML parser's events. It keeps no tree, and no captured output."""

    def __init__(self, name: str) -> None:
        self.tests: list[_TestCase] = []
        self.date: str | None = None
        self.event_count = 0
        self._name, self._suite = name, ""
        self._by_pytest = False
        self._open_tags: list[str] = []
        # For each open suite: the index of its first test, and how many tests it declares.
        self._open_suites: list[tuple[int, str]] = []

    def start(self, tag: str, attributes: dict[str, str]) -> None:
        tag, in_test = tag.rpartition("}")[2], "testcase" in self._open_tags
        if not self._open_tags and tag not in ("testsuites", "testsuite"):
            raise InputError(
                f"{self._name} is XML or HTML, but not a JUnit report. Export the results as CSV."
            )
        self._open_tags.append(tag)
        self.event_count += 1
        if len(self._open_tags) > limits.NESTING:
            raise limits.too_deep(self._name)
        if tag.startswith("testsuite"):
            self._by_pytest |= attributes.get("name") in ("pytest", "pytest tests")
        if tag == "testsuite":
            self._open_suites.append((len(self.tests), attributes.get("tests", "")))
            self._suite = attributes.get("name", "")
            self.date = self.date or attributes.get("timestamp")
        elif tag == "testcase":
            case = "::".join(filter(None, map(attributes.get, ("classname", "name"))))
            self.tests.append(_TestCase(self._suite, case, attributes.get("time"), {}))
            if (status := attributes.get("status", "").lower()) in _NOT_RUN:
                self.tests[-1].error = f"not run: {status}"
        elif in_test and tag == "property":
            self.tests[-1].properties[attributes.get("name", "")] = attributes.get("value")
        elif in_test and tag == "failure":
            self.tests[-1].failed = True
            self.tests[-1].reason = attributes.get("message") or None
        elif in_test and tag in ("flakyFailure", "flakyError"):
            self.tests[-1].is_rerun = True
        elif in_test and tag in ("error", "skipped"):
            error = f"{tag}: {attributes.get('message', '')}".strip(": ")
            self.tests[-1].error = abbreviated(error)

    def end(self, tag: str) -> None:
        if self._open_tags.pop() == "testsuite":
            first, declared = self._open_suites.pop()
            tests = list(_merge_teardown_errors(self.tests[first:]))
            if declared.isdecimal() and _has_reruns(tests, float(declared), self._by_pytest):
                tests = _last_attempts(tests)
            self.tests[first:] = tests

    def data(self, text: str) -> None:
        self.event_count += 1


def _parse(source: Source) -> _ReportTarget:
    report = _ReportTarget(source.name)
    parser, buffered = XMLParser(target=report), 0
    try:
        for chunk in source.chunks(16 * limits.MB):
            events_before = report.event_count
            parser.feed(chunk)
            # A chunk that gives no event lies within one element, which the parser has to buffer.
            buffered = buffered + len(chunk) if report.event_count == events_before else 0
            if buffered > limits.RECORD:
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
    return report


def _positional_ids(cases: set[str]) -> list[str]:
    """The cases whose parameter is numbered 0, where there is also a case with it numbered 1."""
    firsts = filter(_FIRST_POSITIONAL_ID.search, sorted(cases))
    return [case for case in firsts if re.sub(r"(?<=[a-z_])0(?=[]-])", "1", case) in cases]


def _merge_teardown_errors(tests: list[_TestCase]) -> Iterator[_TestCase]:
    """pytest writes a test twice if it fails and then has an error in its teardown."""
    last = None
    for test in tests:
        if last and last.failed and last.case == test.case and "teardown" in (test.error or ""):
            last.error = test.error
        else:
            yield (last := test)


def _has_reruns(tests: list[_TestCase], declared: float, by_pytest: bool) -> bool:
    """Whether a test that recurs was run again because it failed, and not as a planned repeat.

    pytest writes a failed attempt that it reruns as if it had passed, but leaves it out of the
    suite's declared count. That count also includes subtests, and counts a pass twice if its
    teardown has an error.
    """
    last = {(test.suite, test.case): test for test in tests}
    if any(test.failed and last[test.suite, test.case] is not test for test in tests):
        return False
    counted_twice = sum("teardown" in (test.error or "") and not test.failed for test in tests)
    return declared != len(tests) + counted_twice if by_pytest else declared < len(tests)


def _last_attempts(tests: list[_TestCase]) -> list[_TestCase]:
    last: dict[tuple[str, str], _TestCase] = {}
    for test in tests:
        test.is_rerun |= (test.suite, test.case) in last
        last[test.suite, test.case] = test
    return list(last.values())
