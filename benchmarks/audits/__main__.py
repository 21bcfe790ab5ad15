"""Replay audits of 40, 100 and 200 cases: `python -m benchmarks.audits [PART...]`."""

import argparse
from pathlib import Path

from benchmarks.audits import replay, worlds
from benchmarks.audits.replay import SIZES

PARTS = "real", "graders", "designs", "rounds"
METHODS = {
    "truegap": replay.corrected,
    "labels alone": replay.labels_alone,
    "ppi-python": replay.ppi_python,
}


def table(settings, methods, runs):
    """Each cell is coverage / width, in points; for ratings, in hundredths of a rating."""
    print(f"{'':42}", *(f"{name:>{14 * len(SIZES) - 1}}" for name in methods), sep=" | ")
    worst = dict.fromkeys(methods, 1.0)
    for world in settings:
        measured = {name: replay.measure(world, METHODS[name], runs) for name in methods}
        cells = [
            " ".join(f"{100 * covered:5.1f} / {100 * width:5.1f}" for covered, width in results)
            for results in measured.values()
        ]
        if len(measured) > 1:
            narrowing = measured["labels alone"][-1][1] / measured["truegap"][-1][1]
            cells.append(f"{SIZES[-1]} are worth {SIZES[-1] * narrowing**2:.0f}")
        print(f"{world.name:42}", *cells, sep=" | ", flush=True)
        worst = {
            name: min(worst[name], *(result[0] for result in measured[name])) for name in methods
        }
    print("Worst coverage:", ", ".join(f"{name} {least:.1%}" for name, least in worst.items()))


def rounds(world, runs):
    plain, default, budget = replay.ever_missed(world, runs)
    print(
        f"Audits that miss in some round of ten ({world.name}): unadjusted {plain:.1%}, "
        f"by default {default:.1%}, with --budget {budget:.1%}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--runs", type=int, default=1500)
    parser.add_argument("--data", type=Path, default=Path("../shared/data"))
    parser.add_argument("--only", default="", help="just the settings whose names hold this")
    parser.add_argument("--no-rivals", action="store_true")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"no such part: {unknown.pop()}")
    for part in arguments.parts or PARTS:
        if part == "rounds":
            rounds(worlds.graded("10% flips", 0.1, 0.1, cases=3000), arguments.runs)
            continue
        settings = worlds.real(arguments.data) if part == "real" else getattr(worlds, part)()
        chosen = (world for world in settings if arguments.only in world.name)
        table(chosen, list(METHODS)[: 1 if arguments.no_rivals else None], arguments.runs)


main()
