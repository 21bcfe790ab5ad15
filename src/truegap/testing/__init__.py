"""Gates as assertions. Each takes what `truegap.compare` takes, and returns its result."""

from collections.abc import Callable
from inspect import Parameter, signature
from typing import TYPE_CHECKING, TypeVar, Unpack

from truegap.compare import CompareOptions, compare
from truegap.core.options import several

if TYPE_CHECKING:
    from truegap.compare.comparison import Comparison
    from truegap.compare.scorecard import Scorecard

__all__ = ["assert_better", "assert_not_worse", "assert_within"]

Assertion = TypeVar("Assertion", bound=Callable[..., object])


def _with_keywords(assertion: Assertion) -> Assertion:
    """An editor reads the keywords from `CompareOptions`. This shows them to `help` too."""
    own = signature(assertion)
    kept = [one for one in own.parameters.values() if one.kind != Parameter.VAR_KEYWORD]
    keywords = [*signature(compare).parameters.values()][1:]
    vars(assertion)["__signature__"] = own.replace(parameters=[*kept, *keywords])
    return assertion


@_with_keywords
def assert_better(*sources: object, **options: Unpack[CompareOptions]) -> "Comparison | Scorecard":
    """Fail unless the new version is proven better. `gate` adds rules, such as a floor.

    >>> assert_better([0] * 30 + [1] * 70, [1] * 100).fixed
    30
    """
    __tracebackhide__ = True
    return _assert("better", sources, options)


@_with_keywords
def assert_not_worse(
    *sources: object, **options: Unpack[CompareOptions]
) -> "Comparison | Scorecard":
    """Fail if the new version is proven worse. A small eval can miss a large drop."""
    __tracebackhide__ = True
    return _assert("not-worse", sources, options)


@_with_keywords
def assert_within(
    *sources: object, margin: float | str | None = None, **options: Unpack[CompareOptions]
) -> "Comparison | Scorecard":
    """Fail unless a drop of more than `margin` is ruled out. It may follow the sources unnamed.

    >>> assert_within([1] * 500, [1] * 500, "2%").gate.reason
    'A drop of more than 2 points is ruled out.'
    """
    __tracebackhide__ = True
    if margin is not None:
        return _assert(f"within:{margin}", sources, options)
    if not sources or not isinstance(sources[-1], str | int | float):
        raise TypeError('assert_within needs the drop that you can accept, as in margin="2%".')
    return _assert(f"within:{sources[-1]}", sources[:-1], options)


def _assert(
    rule: str, sources: tuple[object, ...], options: CompareOptions
) -> "Comparison | Scorecard":
    __tracebackhide__ = True
    options["gate"] = [rule, *several(options.get("gate"))]
    result = compare(*sources, **options)
    if result.gate and not result.passed:
        # pytest's short summary shows only the first line.
        raise AssertionError(f"{result.gate.reason}\n\n{result!r}")
    return result
