"""What failed answers look like where nothing is wrong with a case.

A case that most versions pass is taken to be sound. Its failed answers show how often two wrong
answers agree, as they do on a tempting choice, and how close a wrong answer is to its reference.
"""

from math import inf, sqrt

import numpy as np
import polars as pl

from truegap.check.answers import FailedAnswers
from truegap.check.outcomes import CaseOutcomes
from truegap.formats.stored_runs import FORMAT as STORED
from truegap.stats.sample import Codes, Flags, Floats

# Fewer answers, or pairs of answers, than this say too little about chance.
_LEAST_EVIDENCE = 20
# Two versions are runs of one system if they agree so well on their failed answers (Cohen's kappa),
# and in more than so many cases. Stored runs are of one system unless they show otherwise.
_ALIKE, _ALIKE_CASES = 0.8, 10
# Several thresholds are tried, and a false alarm could accuse many cases at once.
_CRITICAL_Z, _EXCESS = 3, 1.5
_FEW_CASES, _FEW_SHARE = 3, 0.02


def chance_closeness(outcomes: CaseOutcomes, answers: FailedAnswers) -> float:
    """The mean closeness of a failed answer to the reference of a sound case."""
    closeness = _on_sound_cases(outcomes, answers)["closeness"].to_numpy()
    return float(np.round(closeness.mean(), 9)) if len(closeness) >= _LEAST_EVIDENCE else 0.0


def chance_agreement(outcomes: CaseOutcomes, answers: FailedAnswers) -> float:
    """The chance that two wrong answers to a sound case are the same.

    It is the share of such pairs that agree, and at least what a blind choice among the eval's
    wrong answers gives: 1 in 3 for four options, 1 for yes or no, and nearly 0 for free text.
    """
    sound = _on_sound_cases(outcomes, answers)
    pairs = sound.select((pl.len().over("case") - 1).sum()).item()
    agreeing = (sound["agreeing"] - 1).sum()
    seen = agreeing / pairs if pairs >= _LEAST_EVIDENCE else 0
    return float(max(_blind_agreement(answers), seen))


def least_agreement(
    outcomes: CaseOutcomes, answers: FailedAnswers, most: Codes, is_shared: Flags
) -> float:
    """The share of versions from which agreement on a failed answer is beyond chance.

    The cases on which all versions agree count if they are significantly more than chance
    explains, or too few to be much work. The threshold is then lowered for as long as the cases
    gained are half as many again as chance explains.

    Args:
        outcomes: The versions' results.
        answers: Their failed answers.
        most: For each case, how many versions give its commonest failed answer.
        is_shared: The cases in which those are enough to consider.

    Returns:
        The threshold; infinity if no excess is significant.
    """
    from scipy.special import bdtrc

    scored = outcomes.scored
    failed = np.bincount(answers.votes["case"], minlength=len(scored))
    hard = np.flatnonzero((failed > 1) & (2 * failed > scored))
    shares = most[is_shared] / scored[is_shared]
    sizes = np.column_stack([failed[hard], scored[hard]])
    (failures, versions), counts = (each.T for each in np.unique(sizes, axis=0, return_counts=True))
    sound = counts * _share_that_is_only_hard(outcomes, failures / versions, counts)
    # If one wrong answer draws each failure with this chance, two agree as often as was seen.
    attraction = sqrt(chance_agreement(outcomes, answers))
    few = max(_FEW_CASES, _FEW_SHARE * len(scored)) if outcomes.versions > 2 else 0
    threshold, best = inf, 0.0
    for share in np.unique(shares)[::-1]:
        needed = np.ceil(share * versions - 1e-9).astype(int)
        tails = bdtrc(np.minimum(needed - 1, failures), failures, attraction)
        found, expected = int((shares >= share).sum()), float(sound @ tails)
        is_significant = found > expected + _CRITICAL_Z * sqrt(expected)
        if is_significant and found - _EXCESS * expected > best:
            threshold, best = float(share), found - _EXCESS * expected
        elif share == 1 and answers.has_answers and (is_significant or found <= few):
            threshold = 1.0
    return threshold


def systems_of(outcomes: CaseOutcomes, answers: FailedAnswers) -> Codes:
    """For each version, the number of its system, which versions that repeat each other share.

    Each commit may change a few answers, so a chain of alike versions is one system (single
    linkage). Likeness is beyond chance, since different versions fail together on a hard eval.
    """
    sampled, versions = np.flatnonzero(answers.in_sample), len(outcomes.scores.versions)

    def table(rows: pl.DataFrame, values: pl.Expr) -> Codes:
        rows = rows.filter(answers.in_sample[rows["case"]])
        cells = np.zeros((versions, len(sampled)), np.intp)
        places = rows["version"].to_numpy(), np.searchsorted(sampled, rows["case"])
        cells[places] = rows.with_columns(cell=values)["cell"].to_numpy()
        return cells

    given = table(answers.votes, pl.col("key").rank("dense"))
    scored = table(outcomes.results, pl.col("value").is_not_null()).astype(float)
    failed = (given > 0) @ scored.T
    same = np.array([(given[:, own > 0] == own[own > 0]).sum(axis=1) for own in given])
    chance = _blind_agreement(answers) * failed * failed.T / np.maximum(scored @ scored.T, 1)
    is_stored = all(source.format == STORED for source in outcomes.scores.inputs)
    alike = same - chance >= _ALIKE * ((failed + failed.T) / 2 - chance) - 1e-9
    alike &= same > (0 if is_stored else _ALIKE_CASES)
    systems = np.arange(versions)
    for version in range(versions):
        systems[np.isin(systems, systems[alike[version]])] = systems[version]
    return systems


def _blind_agreement(answers: FailedAnswers) -> float:
    """The chance that two blind choices among the eval's wrong answers to a case are the same."""
    if not answers.has_answers:
        return 1.0
    votes = answers.votes.filter(answers.in_sample[answers.votes["case"]])
    uses = votes.unique(["case", "key"])["key"].unique_counts().to_numpy().astype(float)
    alike = (uses * (uses - 1)).sum() / max(uses.sum() * (uses.sum() - 1), 1)
    # One of the options is right, and so not among the wrong answers to that case.
    return float(alike / max(1 - alike, alike))


def _on_sound_cases(outcomes: CaseOutcomes, answers: FailedAnswers) -> pl.DataFrame:
    return answers.votes.filter((2 * outcomes.failed < outcomes.scored)[answers.votes["case"]])


def _share_that_is_only_hard(outcomes: CaseOutcomes, failing: Floats, counts: Codes) -> Floats:
    """At each level of failure, the largest share of its cases that may be sound.

    `failing` is the share of versions that fail at that level, and `counts` its number of cases.

    In an eval that is mostly passed, ever fewer sound cases are failed by ever more versions. So
    no level of failure has more sound cases than the levels around a half have on average. Faulty
    cases show as a second peak. In a harder eval there is no such limit.
    """
    versions, scored = outcomes.versions, outcomes.scored > 0
    shares = outcomes.failed[scored] / outcomes.scored[scored]
    easy, hard = (shares < 1 / 3).sum(), (shares > 2 / 3).sum()
    if versions < 3 or easy < 4 * hard:
        return np.ones(len(failing))
    levels = 2 * versions // 3 - (versions - 1) // 3
    per_level = (len(shares) - easy - hard) / levels
    level = np.round(failing * versions).astype(int)
    return np.asarray(np.minimum(1, per_level / np.bincount(level, counts)[level]), float)
