"""What one audit file saves along a chain of real versions, and how quick a large one is.

python -m benchmarks.lasting_labels chain PATH/nq301_text.csv [RUNS [CASES [SIGNAL...]]]
python -m benchmarks.lasting_labels size
"""

import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from itertools import pairwise
from pathlib import Path
from statistics import median

import numpy as np
import polars as pl

import truegap
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.store import open_audit

CHAIN = ("fid", "fid-kd", "gar-fid", "rocketv2-fid", "davinci003-zeroshot", "davinci003-fewshot")


def label_missing(path: Path, truth: Callable[[str, str], float]) -> None:
    """Label what is asked for, by each answer's case and version."""
    with open_audit(path, write=True) as audit:
        log = LabelLog(audit)
        for item in audit.items(log.queue("label", "rater1")):
            log.record("label", item.id, "rater1", truth(item.case, item.version))


def along_chain(
    table: pl.DataFrame,
    chain: Sequence[str],
    seed: int,
    cases: int = 100,
    signals: Sequence[str] = (),
) -> list[tuple[float, ...]]:
    """For each step: the new labels, those of an audit of its own, and the interval's limits."""
    human = {(case, name): label for case, name, label in table["case", "version", "human"].rows()}
    table = table.select("case", "version", "score", "question", "reference", "answer", *signals)
    steps = []
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.db")
        for old, new in pairwise(chain):
            drawn = truegap.audit.draw(
                table, old=old, new=new, cases=cases, signal=signals, into=path, seed=seed
            )
            label_missing(path, lambda case, version: human[case, version])
            gap = truegap.compare(table, old=old, new=new, labels=path).gap
            steps.append((drawn.answers, 2 * drawn.cases, gap.low, gap.high))
    return steps


def resampled(table: pl.DataFrame, random: np.random.Generator) -> pl.DataFrame:
    """As many cases, drawn with replacement. Each copy is a question of its own."""
    cases = table["case"].unique().sort()
    picked = cases.gather(random.integers(len(cases), size=len(cases))).to_frame()
    copies = picked.with_row_index("copy").join(table, "case")
    return copies.with_columns(
        case=pl.col("copy").cast(pl.String), question=pl.format("{} ({})", "question", "copy")
    )


def chain(path: str, runs: int = 300, cases: int = 100, *signals: str) -> None:
    table = pl.read_csv(path, infer_schema_length=None).filter(pl.col("version").is_in(CHAIN))
    rates = dict(table.group_by("version").agg(pl.col("human").mean()).rows())
    random = np.random.default_rng(0)
    steps = np.array(
        [along_chain(resampled(table, random), CHAIN, run, cases, signals) for run in range(runs)]
    )
    print(f"{runs} runs of {cases} cases a step\nstep: new labels, times fewer, width, coverage")
    for step, (old, new) in enumerate(pairwise(CHAIN)):
        labels, alone, low, high = steps[:, step].T
        true = rates[new] - rates[old]
        print(
            f"{old} to {new}: {labels.mean():.0f}, {alone.sum() / labels.sum():.2f}, "
            f"{100 * (high - low).mean():.1f}, {((low <= true) & (true <= high)).mean():.1%}"
        )
    print(f"later steps: {steps[:, 1:, 1].sum() / steps[:, 1:, 0].sum():.2f} times fewer")


def size(versions: int = 50, cases: int = 2_000) -> None:
    """Made-up results in which every answer is new, and every case is labelled."""
    from truegap.audit.labelling import RaterView

    random = np.random.default_rng(0)
    table = pl.DataFrame(
        {
            "case": np.tile(np.arange(cases), versions + 1),
            "version": np.repeat([f"v{n}" for n in range(versions + 1)], cases),
            "score": random.integers(2, size=(versions + 1) * cases),
        }
    ).with_columns(
        question=pl.format("Question {}?", "case"),
        answer=pl.format("Answer {} {}" + " word" * 60, "case", pl.int_range(pl.len())),
    )

    def pair(new: int) -> pl.DataFrame:
        return table.filter(pl.col("version").is_in([f"v{new - 1}", f"v{new}"]))

    def timed(name: str, step: Callable[[], object], repeats: int = 5) -> None:
        times = []
        for _ in range(repeats):
            start = time.perf_counter(), time.process_time()
            step()
            times.append((time.perf_counter() - start[0], time.process_time() - start[1]))
        wall, cpu = (1000 * median(clock) for clock in zip(*times, strict=True))
        print(f"{name}: {wall:.0f} ms, of which {cpu:.0f} ms on the processor")

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "labels.db")
        for new in range(1, versions):
            truegap.audit.draw(pair(new), cases=cases, into=path)
            label_missing(path, lambda case, version: float(random.integers(2)))
        with open_audit(path) as audit:
            print(f"{len(audit.item_ids()):,} labels, {path.stat().st_size / 1e6:.0f} MB")
        timed("compare", lambda: truegap.compare(pair(versions - 1), labels=path))
        timed("draw", lambda: truegap.audit.draw(pair(versions), cases=200, into=path), 1)
        view, state = RaterView(path, "rater1"), {}

        def open_page() -> None:
            state.update(RaterView(path, "rater1").open())

        def save() -> None:
            label = {"item": state["item"]["id"], "rubric": state["rubric"]["version"], "value": 1}
            state.update(view.label(state | label))

        timed("open the page", open_page)
        timed("save a label and show the next", save, 21)
        truegap.audit.rubric(path, "Be strict.")
        timed("open the page, with every answer to label again", open_page, 1)
        timed("save a label and show the next", save, 21)


if __name__ == "__main__":
    if sys.argv[1] == "size":
        size()
    else:
        chain(sys.argv[2], *map(int, sys.argv[3:5]), *sys.argv[5:])
