"""How often `compare` suspects a grader, rightly and wrongly, and what looking costs.

    python benchmarks/suspect_grader.py real DATA    # DATA holds the NQ301 and EVOUNA files
    python benchmarks/suspect_grader.py made-up
    python benchmarks/suspect_grader.py speed

The made-up files have 300 cases each. In all but the last few, the grader is fair.
"""

import argparse
import statistics
import subprocess
import sys
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
import polars as pl

import truegap
from truegap.core.matching import matches_exactly

TEXTS = ["question", "reference", "answer"]
WORDS = [f"word{chr(97 + n % 26)}{chr(97 + n // 26)}" for n in range(400)]


def flagged(rows, old="old", new="new", **options):
    return truegap.compare(rows, old=old, new=new, **options).grader_suspect is not None


def real(folder):
    rows = pl.read_csv(folder / "nq301_text.csv", infer_schema_length=None)
    bias = dict(rows.group_by("version").agg((pl.col("score") - pl.col("human")).mean()).rows())
    pairs = list(combinations(sorted(bias), 2))
    large = [pair for pair in pairs if abs(bias[pair[0]] - bias[pair[1]]) >= 0.1]
    small = [pair for pair in pairs if abs(bias[pair[0]] - bias[pair[1]]) < 0.03]
    print(f"NQ301: flagged of {len(large)} pairs moved by 10 points, of {len(small)} by under 3")
    for name, table in {
        "texts only": rows.drop("human", "gpt4", "bem"),
        "texts and graders": rows.drop("human"),
        "graders only": rows.drop("human", *TEXTS),
        "gpt4 only": rows.drop("human", "bem", *TEXTS),
        "bem only": rows.drop("human", "gpt4", *TEXTS),
        "the whole file": rows,
    }.items():
        counts = [
            [sum(flagged(table, *pair[::order]) for pair in group) for group in (large, small)]
            for order in (1, -1)
        ]
        print(f"  {name:20} {counts[0]}, and with old and new swapped {counts[1]}")
    print(f"NQ301 with a fairer score: flagged of {len(pairs)} pairs")
    for score, beside in (
        ("human", TEXTS),
        ("gpt4", TEXTS),
        ("human", [*TEXTS, "gpt4", "bem"]),
        ("gpt4", [*TEXTS, "bem"]),
        ("gpt4", [*TEXTS, "bem", "score"]),
    ):
        table = rows.select("case", "version", score, *beside)
        count = sum(flagged(table, *pair, metric=score) for pair in pairs)
        print(f"  {score} beside {', '.join(beside):45} {count}")
    rows = pl.read_csv(folder / "evouna_nq_text.csv")
    print("EVOUNA, fid against chatgpt, with texts only")
    for name, score in {
        "people's labels": rows["human"],
        "containment": rows["score"],
        "exact match": matches_exactly(rows["answer"], rows["reference"]).fill_null(False),
    }.items():
        table = rows.drop("human").with_columns(score=score.cast(pl.Int8))
        print(f"  {name:20} {flagged(table, 'fid', 'chatgpt')}")


def prose(rng, words):
    return " ".join(rng.choice(WORDS, words))


# Each kind of answer gives a case's reference, and a terse and a wordy answer that is right or not.


def summaries(rng, case, right):
    reference = prose(np.random.default_rng(case), 60)
    return reference, prose(rng, 40), f"{reference} {prose(rng, 80)}"


def essays(rng, case, right):
    reference = WORDS[case]
    return reference, reference if right else "no idea", f"{prose(rng, 200)} {reference * right}"


def passing_mention(rng, case, right):
    reference, said = f"Town{case}", f"Town{case}" if right else f"Village{case}"
    return reference, said, f"{prose(rng, 30)} {reference} {prose(rng, 30)}. It is {said}."


def letters(rng, case, right):
    reference, said = "ABCD"[case % 4], "ABCD"[(case + (not right)) % 4]
    return reference, said, f"It is a close call between {reference} and {said}. I pick {said}."


def yes_or_no(rng, case, right):
    reference, said = ("yes", "no")[case % 2], ("yes", "no")[(case + (not right)) % 2]
    return reference, said, "There is no doubt that it is so." if said == "yes" else "Surely false."


def reasoning(rng, case, right):
    reference, said = 100 + 7 * case, 100 + 7 * case + (not right)
    return str(reference), str(said), f"First {case}, then {reference}, which makes {said}."


def hedges(rng, case, right):
    reference, said = f"Town{case}", f"Town{case}" if right else f"Village{case}"
    options = rng.permutation([reference, f"Village{case}", f"City{case}"])
    mark = rng.choice([" or ", ", ", " / "])
    return reference, said, f"It is {said}." if right else f"It is {mark.join(options)}."


def paraphrases(rng, case, right):
    reference = f"Town{case}"
    return reference, reference if right else "Nowhere", f"The one by river{case}."


def sentences(rng, case, right):
    reference, said = f"Town{case}", f"Town{case}" if right else f"Village{case}"
    return reference, said, f"The answer is {said}." if rng.random() < 0.3 else said


def rivals(rng, case, right):
    reference, said = f"Town{case}", f"Town{case if right else (case + 1) % 300}"
    return reference, said, f"The answer is {said}."


def with_texts(kind, rng, cases=300, fair=True):
    rows = []
    for case in range(cases):
        for place, version in enumerate(("old", "new")):
            right = bool(rng.random() < 0.6)
            reference, *answers = kind(rng, case, right)
            score = right if fair else answers[place] == reference
            rows.append((f"q{case}", version, int(score), reference, answers[place]))
    return pl.DataFrame(rows, ["case", "version", "score", "reference", "answer"], orient="row")


def with_graders(rng, graders, gain=0.0, fooled=0.0, cases=300):
    """A grader that errs on 5% of the answers, beside others that err on 10%."""
    truth = np.concatenate([rng.random(cases) < 0.5, rng.random(cases) < 0.5 + gain])
    is_new = np.arange(2 * cases) >= cases

    def marks(errors):
        return (truth ^ (rng.random(2 * cases) < errors)).astype(int)

    return pl.DataFrame(
        {
            "case": [f"q{case}" for case in range(cases)] * 2,
            "version": np.where(is_new, "new", "old"),
            "score": marks(0.05) | (is_new & (rng.random(2 * cases) < fooled)),
            **{f"panel{n}": marks(0.1) for n in range(graders)},
        }
    )


def fooled(rows, rng):
    lucky = (rows["version"] == "new").to_numpy() & (rng.random(rows.height) < 0.4)
    return rows.with_columns(score=rows["score"].to_numpy() | lucky)


def made_up(runs):
    kinds = summaries, essays, passing_mention, letters, yes_or_no, reasoning, hedges, paraphrases
    worlds = {kind.__name__: lambda rng, kind=kind: with_texts(kind, rng) for kind in kinds}
    worlds |= {
        "1 other grader": lambda rng: with_graders(rng, 1),
        "20 other graders": lambda rng: with_graders(rng, 20),
        "a noisier grader, a gain of 40 points": lambda rng: with_graders(rng, 1, gain=0.4),
        "biased: exact match, 30% in sentences": lambda rng: with_texts(sentences, rng, fair=False),
        "biased: passes 40% of new's wrong towns": lambda rng: fooled(with_texts(rivals, rng), rng),
        "biased: passes 30% of new's errors": lambda rng: with_graders(rng, 1, fooled=0.3),
    }
    for name, world in worlds.items():
        count = sum(flagged(world(np.random.default_rng(seed))) for seed in range(runs))
        print(f"{name:40} {count} of {runs}")


# The whole command, with or without the test.
_COMMAND = """
import sys, time
import truegap.compare.comparison
if sys.argv.pop(1) == "without":
    sys.modules["truegap.compare.comparison"]._says_more_than_scores = lambda scores: False
sys.modules["truegap.compare"].compare(sys.argv[1]).blocks()
print(time.process_time())
"""


def speed(runs):
    rng = np.random.default_rng(0)
    with tempfile.TemporaryDirectory() as folder:
        for rows in (600, 200_000):
            for kind, fair in ((sentences, True), (sentences, False), (passing_mention, True)):
                table = with_texts(kind, rng, rows // 2, fair)
                numbers = {f"extra{n}": rng.random(rows).round(3) for n in range(5)}
                second = table["score"].to_numpy() ^ (rng.random(rows) < 0.1)
                path = Path(folder, "results.csv")
                table.with_columns(**numbers, panel=second).write_csv(path)
                seconds = {"without": [], "with": []}
                for _ in range(runs):
                    for mode, times in seconds.items():
                        command = [sys.executable, "-c", _COMMAND, mode, path]
                        times.append(float(subprocess.check_output(command)))
                before, after = map(statistics.median, seconds.values())
                name = f"{rows:,} rows, {kind.__name__}, {'fair' if fair else 'biased'}"
                print(f"{name:40} {before:.2f} s -> {after:.2f} s of CPU ({after / before:.2f}x)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["real", "made-up", "speed"])
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--runs", type=int)
    arguments = parser.parse_args()
    if arguments.part == "real":
        real(arguments.data)
    elif arguments.part == "made-up":
        made_up(arguments.runs or 100)
    else:
        speed(arguments.runs or 7)
