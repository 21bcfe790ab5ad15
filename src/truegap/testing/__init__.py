"""Gates as assertions. Each takes what `truegap.compare` takes, and returns its result."""

from typing import TYPE_CHECKING, Any

from truegap.api.compare import compare

if TYPE_CHECKING:
    from truegap.results.comparison import Comparison

__all__ = ["assert_better", "assert_not_worse", "assert_within"]


def assert_better(*sources: object, **options: Any) -> "Comparison":
    """Fail unless the new version is proven better.

    >>> assert_better([0] * 30 + [1] * 70, [1] * 100).fixed
    30
    """
    __tracebackhide__ = True
    return _assert("better", sources, options)


def assert_not_worse(*sources: object, **options: Any) -> "Comparison":
    """Fail if the new version is proven worse. A small eval can miss a large drop."""
    __tracebackhide__ = True
    return _assert("not-worse", sources, options)


def assert_within(
    *sources: object, margin: float | str | None = None, **options: Any
) -> "Comparison":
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


def _assert(gate: str, sources: tuple[object, ...], options: dict[str, Any]) -> "Comparison":
    __tracebackhide__ = True
    result = compare(*sources, gate=gate, **options)
    if result.gate and not result.passed:
        # pytest's short summary shows only the first line.
        raise AssertionError(f"{result.gate.reason}\n\n{result!r}")
    return result
