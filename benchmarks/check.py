"""How precise `truegap check` is, how quiet on sound evals, and how fast.

python benchmarks/check.py real     # against people's labels in ../shared/data
python benchmarks/check.py made-up  # sound evals, and evals with planted faults
python benchmarks/check.py speed    # 100,000 cases by 20 versions, against rank
"""

import resource
import subprocess
import sys
import tempfile
import time
from itertools import combinations
from pathlib import Path
from unittest.mock import patch

import numpy as np
import polars as pl

import truegap

DATA = Path(__file__).parent.parent.parent / "shared" / "data"
RUNS = 20


def precision(results, flawed, top):
    """The length of the list, the share of its top that is flawed, and that of all of it."""
    hits = [suspect.case in flawed for suspect in truegap.check(results).suspects]
    return len(hits), *(np.mean(part) if part else np.nan for part in (hits[:top], hits))


def report(name, samples, flawed, top):
    listed, at_top, in_all = np.array([precision(each, flawed, top) for each in samples]).T
    if not listed.any():
        print(f"{name:<46} lists none")
        return
    print(
        f"{name:<46} lists {np.median(listed):>4.0f} ({listed.min():.0f} to {listed.max():.0f}); "
        f"top {top}: {np.nanmean(at_top):.0%} (least {np.nanmin(at_top):.0%}); "
        f"whole list: {np.nanmean(in_all):.0%}"
    )


def halves(results, random):
    ids = results["case"].unique().sort()
    for _ in range(RUNS):
        yield results.filter(pl.col("case").is_in(random.permutation(ids)[::2].tolist()))


def renamed(results, random):
    """The results under random ids, which breaks any remaining tie at random."""
    ids = results["case"].unique().sort()
    names = dict(zip(ids, (f"c{n}" for n in random.permutation(len(ids))), strict=True))
    return results.with_columns(pl.col("case").replace(names)), names


def report_renamed(name, results, flawed, top, random):
    shares = []
    for _ in range(RUNS):
        shuffled, names = renamed(results, random)
        shares.append(precision(shuffled, {names[case] for case in flawed}, top)[1])
    print(f"{name:<46} top {top}: {np.mean(shares):.0%} ({min(shares):.0%} to {max(shares):.0%})")


def accepted_failures(results, least):
    """The cases with so many failed answers that people accept."""
    counts = results.filter(score=0, human=1).group_by("case").len()
    return set(counts.filter(pl.col("len") >= least)["case"])


def real():
    random = np.random.default_rng(0)
    mmlu = pl.read_csv(DATA / "mmlu_redux_answers.csv")
    flawed = set(mmlu.filter(pl.col("flaw") != "ok")["case"])
    mmlu, models = mmlu.drop("flaw"), mmlu.columns[4:]
    report("MMLU", [mmlu], flawed, 50)
    report_renamed("  with random ids", mmlu, flawed, 50, random)
    report_renamed("  with random ids and no subjects", mmlu.drop("subject"), flawed, 50, random)
    for weight in (0.0, 0.03, 0.3, 1.0):
        with patch("truegap.check.suspects._CATEGORY_WEIGHT", weight):
            report(f"  with a weight of {weight} for subjects", [mmlu], flawed, 50)
    report("  random halves of the cases", halves(mmlu, random), flawed, 25)
    for size in (10, 7, 5, 3, 2):
        subsets = (random.choice(models, 14 - size, replace=False).tolist() for _ in range(RUNS))
        report(f"  {size} random versions", map(mmlu.drop, subsets), flawed, 50)
    scores = mmlu.select("case", (pl.col(models) == pl.col("reference")).fill_null(False))
    report("  scores alone", [scores], flawed, 50)

    labelled = pl.read_csv(DATA / "nq301_text.csv")
    nq, narrow = labelled.drop("human", "gpt4", "bem"), accepted_failures(labelled, 3)
    report("NQ301: three or more accepted", [nq], narrow, 30)
    report_renamed("  with random ids", nq, narrow, 30, random)
    report("  random halves of the cases", halves(nq, random), narrow, 15)
    versions = nq["version"].unique().sort().to_list()
    for size in (7, 5, 2):
        every = list(combinations(versions, size))
        subsets = (every[at] for at in random.choice(len(every), RUNS, replace=False))
        samples = (nq.filter(pl.col("version").is_in(subset)) for subset in subsets)
        report(f"  {size} random versions", samples, narrow, 30)

    labelled = pl.read_csv(DATA / "evouna_nq_text.csv")
    report(
        "EVOUNA: one or more accepted", [labelled.drop("human")], accepted_failures(labelled, 1), 30
    )


def made_up_answers(random, cases, versions, options, faulty=0.0, ease=2.0, lure=0.0):
    """Answers by a Rasch model, and the ids of the cases whose reference was then made wrong.

    A wrong answer is the case's most tempting one with the chance `lure`, and otherwise random.
    """
    logits = random.normal(ease, 1.5, (cases, 1)) + random.normal(0, 0.4, versions)
    right = random.random(logits.shape) < 1 / (1 + np.exp(-logits))
    truth = random.integers(options, size=(cases, 1))
    errors = np.where(
        random.random(right.shape) < lure, 1, random.integers(1, options, right.shape)
    )
    given = np.where(right, truth, (truth + errors) % options)
    planted = random.random((cases, 1)) < faulty
    reference = np.where(planted, (truth - 1) % options, truth)
    frame = pl.DataFrame(
        {
            "case": np.repeat([f"q{n}" for n in range(cases)], versions),
            "version": np.tile([f"v{n}" for n in range(versions)], cases),
            "answer": given.ravel(),
            "reference": np.repeat(reference, versions),
            "score": (given == reference).ravel().astype(int),
        }
    )
    return frame, {f"q{n}" for n in np.flatnonzero(planted)}


def made_up():
    random = np.random.default_rng(0)
    kinds = {
        "free text": {"options": 10**6},
        "four options": {"options": 4},
        "four options, one tempting": {"options": 4, "lure": 0.6},
        "four options, hard": {"options": 4, "ease": -0.5},
        "yes or no": {"options": 2},
        "scores alone": {"options": 4},
    }
    print(
        "1,000 cases: suspects in a sound eval; with 3% faulty, the share found and the precision"
    )
    for name, kind in kinds.items():
        cells = []
        for versions in (2, 5, 14):
            sound, found, listed, planted = [], 0, 0, 0
            for faulty in (0.0, 0.03) * (RUNS // 2):
                frame, faults = made_up_answers(random, 1000, versions, faulty=faulty, **kind)
                frame = frame.drop("answer", "reference") if name == "scores alone" else frame
                suspects = {suspect.case for suspect in truegap.check(frame).suspects}
                if not faulty:
                    sound.append(len(suspects))
                    continue
                found, listed = found + len(suspects & faults), listed + len(suspects)
                planted += len(faults)
            cells.append(
                f"{versions} versions: {np.mean(sound):4.1f} (most {max(sound):>2}), "
                f"{found / planted:4.0%}, {found / max(listed, 1):4.0%}"
            )
        print(f"{name:<27}", " | ".join(cells))


def large_files(folder):
    """Files of 100,000 cases by 20 versions."""
    random, cases = np.random.default_rng(0), 100_000
    letters = np.array(list("abcdefghijklmnopqrstuvwxyz"))
    words = pl.Series(["".join(word) for word in letters[random.integers(26, size=(20_000, 7))]])

    def phrases(count, length):
        picks = np.minimum(
            random.zipf(1.2, (length, count)), random.integers(1, 20_000, (length, count))
        )
        return pl.select(pl.concat_str([words.gather(each) for each in picks], separator=" "))[:, 0]

    def save(name, frame):
        frame.write_csv(path := folder / f"{name}.csv")
        return path

    def wide(frame, values, *index):
        return frame.pivot("version", index=["case", *index], values=values)

    frame, _ = made_up_answers(random, cases, 20, 4, faulty=0.03, ease=1.0)
    frame = frame.with_columns(
        pl.col("answer", "reference").replace_strict(dict(enumerate("ABCD")))
    )
    scores, wide_scores = frame.drop("answer", "reference"), save("wide", wide(frame, "score"))
    yield "scores, long", save("long", scores)
    yield "scores, wide", wide_scores
    yield "letters, long", save("letters", frame)
    yield (
        "letters, wide, no scores",
        save("wide_letters", wide(frame, "answer", "reference")),
    )
    of_case = np.repeat(np.arange(cases), 20)
    reference = phrases(cases, 2).gather(of_case)
    slots = [words.gather(random.integers(46, size=cases) + 46 * n) for n in range(3)]
    template = pl.select(pl.format("Which route goes from {} to {} by way of {}?", *slots))[:, 0]
    right = pl.when(pl.col("score") == 1).then(reference).otherwise(phrases(frame.height, 2))
    for name, questions, answers in (
        ("short answers", phrases(cases, 12), right),
        ("templated questions", template, right),
        ("sentences", phrases(cases, 12), right + " " + phrases(frame.height, 12)),
    ):
        texts = scores.with_columns(
            question=questions.gather(of_case), reference=reference, answer=answers
        )
        yield f"{name}, long", save("texts", texts)
    texts = texts.with_columns(question=template.gather(of_case))
    yield "templated questions, wide", save("texts", wide(texts, "score", "question", "reference"))
    # Nearly every answer fails, and has to be compared word by word.
    hard = pl.col("score") * (pl.int_range(pl.len()) % 5 == 0)
    yield "sentences that fail, long", save("texts", texts.with_columns(hard))


def seconds(*words):
    """The time on the clock, and the processor time, of one command."""
    before, start = resource.getrusage(resource.RUSAGE_CHILDREN), time.perf_counter()
    command = [sys.executable, "-m", "truegap", *map(str, words), "--json"]
    subprocess.run(command, stdout=subprocess.DEVNULL, check=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.perf_counter() - start, sum(after[:2]) - sum(before[:2])


def speed():
    with tempfile.TemporaryDirectory() as folder:
        for name, path in large_files(Path(folder)):
            runs = [(seconds("check", path), seconds("rank", path)) for _ in range(2)]
            check, rank = np.min(runs, axis=0)
            print(
                f"{name:<28} check {check[0]:5.1f} s, rank {rank[0]:5.1f} s: "
                f"{check[0] / rank[0]:.1f} times as long, and "
                f"{check[1] / rank[1]:.1f} times the processor time",
                flush=True,
            )


if __name__ == "__main__":
    parts = {"real": real, "made-up": made_up, "speed": speed}
    for part in sys.argv[1:] or parts:
        parts[part]()
