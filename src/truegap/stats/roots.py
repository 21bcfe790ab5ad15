"""Root finding. scipy.optimize would add a third to the time that a whole comparison takes."""

from collections.abc import Callable


def solve(f: Callable[[float], float], low: float, high: float, tolerance: float = 1e-12) -> float:
    """Where a rising function crosses zero, or the nearer end if it never does.

    False position with the Illinois step, and a bisection whenever that stalls, so it also
    converges on a function with jumps.

    >>> round(solve(lambda x: x * x - 2, 0, 2), 9)
    1.414213562
    """
    at_low = f(low)
    if at_low >= 0:
        return low
    at_high = f(high)
    if at_high <= 0:
        return high
    enough = tolerance * (high - low)
    side, checkpoint = 0, high - low
    for step in range(1, 200):
        x = low + (high - low) * at_low / (at_low - at_high)
        stalled = step % 3 == 0 and high - low > checkpoint / 2
        if stalled or not low < x < high:
            x = (low + high) / 2
        if step % 3 == 0:
            checkpoint = high - low
        value = f(x)
        if value == 0:
            return x
        if value < 0:
            low, at_low, at_high, side = x, value, at_high / 2 if side < 0 else at_high, -1
        else:
            high, at_high, at_low, side = x, value, at_low / 2 if side > 0 else at_low, 1
        if high - low <= enough:
            break
    return (low + high) / 2
