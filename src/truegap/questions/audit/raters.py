"""How well the raters agree with one another."""

import polars as pl

from truegap.labels.sample import LabelSample
from truegap.results.audit_card import Agreement
from truegap.scores.answers import codes
from truegap.stats.concordance import fit_kappa
from truegap.stats.weighted_rates import Rate, Weighting

_MOST_PAIRS = 10
_AMBIGUOUS = -1.0


def agreements(
    ratings: pl.DataFrame | None, sample: LabelSample, alpha: float
) -> tuple[Agreement, ...]:
    """For the pairs of raters who share the most answers, before any dispute was settled."""
    if ratings is None:
        return ()
    scale, graded = sample.scale, not sample.binary
    given = ratings.join(sample.answers.select("case", answer="row"), "answer")
    given = given.with_columns(share=(pl.col("value") - scale.low) / scale.span)
    given = given.drop_nulls("share") if graded else given.fill_null(_AMBIGUOUS)
    pairs = given.join(given, "answer").filter(pl.col("rater") < pl.col("rater_right"))
    shared = pairs.partition_by("rater", "rater_right", as_dict=True)
    found = []
    for names in sorted(shared, key=lambda names: (-shared[names].height, names))[:_MOST_PAIRS]:
        both = shared[names]
        first, second, cases = (
            both["share"].to_numpy(),
            both["share_right"].to_numpy(),
            codes(both["case"]),
        )
        same = Rate.of(Weighting.whole(cases), 1.0 * (first == second)).fit().at(alpha)
        kappa = fit_kappa(first, second, cases, graded)
        raters = str(names[0]), str(names[1])
        found.append(Agreement(raters, both.height, same, kappa.at(alpha) if kappa else None))
    return tuple(found)
