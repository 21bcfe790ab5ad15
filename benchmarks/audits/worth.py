"""What 200 labelled cases are worth, through an audit file: `python -m benchmarks.audits.worth`.

Each pair of real versions is audited as a user would do it, and the published labels are entered
as the rater's. The worth is the number of labelled cases that would give the same width without a
grader.
"""

from itertools import combinations
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
import polars as pl

import truegap
from truegap.audit_file.label_log import LabelLog
from truegap.audit_file.store import open_audit
from truegap.stats.rates import tango

LABELS, GROWN = 200, 3000


def enter_labels(path: Path, known: pl.DataFrame) -> None:
    """Label every drawn answer as the column `human` does."""
    people = {(case, name): label for case, name, label in known["case", "version", "human"].rows()}
    with open_audit(path, write=True) as audit:
        log = LabelLog(audit)
        for item in audit.items():
            log.record("label", item.id, "published", people[item.case, item.version])


def worth(frame: pl.DataFrame, old: str, new: str, seed: int) -> float:
    pair = frame.filter(pl.col("version").is_in([old, new])).sort("case")
    results, options = pair.drop("human"), {"old": old, "new": new, "metric": "score"}
    with TemporaryDirectory() as folder:
        path = Path(folder) / "labels.db"
        truegap.audit.draw(results, **options, cases=LABELS, into=path, seed=seed)
        enter_labels(path, pair)
        margin = truegap.compare(results, **options, labels=path).gap.margin
    changes = (pair.filter(version=new)["human"] - pair.filter(version=old)["human"]).to_numpy()
    low, high = tango(*(LABELS * (changes == way).mean() for way in (1, -1)), LABELS, 0.05)
    return LABELS * ((high - low) / 2 / margin) ** 2


def grown(frame: pl.DataFrame) -> pl.DataFrame:
    """More cases, drawn with replacement. Copies of a question would count once, so it goes."""
    drawn = frame["case"].unique().sort().sample(GROWN, with_replacement=True, seed=0)
    cases = drawn.to_frame().with_columns(copy=pl.format("c{}", pl.int_range(GROWN)))
    return cases.join(frame, "case").drop("case", "question").rename({"copy": "case"})


@click.command()
@click.option("--data", type=click.Path(exists=True, path_type=Path), default="../shared/data")
@click.option("--draws", type=click.IntRange(1), default=2, help="Audits of each pair.")
def main(data: Path, draws: int) -> None:
    """Print the least, median and greatest worth over the pairs of each data set."""
    texts = pl.read_csv(data / "nq301_text.csv").drop("gpt4", "bem")
    for name, frame in (
        ("EVOUNA NQ", pl.read_csv(data / "evouna_nq.csv")),
        ("EVOUNA TriviaQA", pl.read_csv(data / "evouna_tq.csv")),
        ("NQ301 with its text", texts),
        (f"NQ301 with its text, resampled to {GROWN:,}", grown(texts)),
    ):
        pairs = list(combinations(frame["version"].unique().sort(), 2))
        worths = [np.mean([worth(frame, *pair, seed) for seed in range(draws)]) for pair in pairs]
        least, median, most = np.quantile(worths, [0, 0.5, 1])
        click.echo(f"{name}: {len(pairs)} pairs, {least:.0f} to {most:.0f}, median {median:.0f}")


if __name__ == "__main__":
    main()
