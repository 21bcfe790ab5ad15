"""From the user's options to a corrected study, or to the reason why there can be none."""

from dataclasses import replace
from math import isinf

from truegap.errors import InputError
from truegap.estimate.corrected.evidence import Evidence
from truegap.estimate.corrected.labelled import LabelCorrection, allow_for_rounds
from truegap.estimate.corrected.rates import RateCorrection, parse_error_rate
from truegap.estimate.study import Study
from truegap.labels.read import read_labels
from truegap.labels.sampling import Sampling
from truegap.spec.design import CORRECTIONS
from truegap.spec.options.option import flag, several
from truegap.spec.options.study import StudyOptions


def correct(study: Study, given: StudyOptions) -> Study:
    """The same study, with every score and gap corrected for the grader's mistakes."""
    method = study.method.name
    if method == "bootstrap":
        raise InputError(
            "A correction for the grader has intervals of its own. Leave out --method bootstrap."
        )
    typed = given.get("false_fail") is not None or given.get("false_pass") is not None
    if given.get("labels") is not None:
        if typed:
            raise InputError(
                "--labels measures the grader's mistakes, so --false-fail and --false-pass have "
                "nothing to add. Give one or the other."
            )
        return _with_labels(study, given)
    asked = next((flag(name) for name in ("signal", "random_labels") if given.get(name)), None)
    if typed and not asked and method not in ("ppi", "ppi++"):
        return _with_rates(study, given)
    other = ", or --false-fail and --false-pass" if method == "rogan-gladen" and not asked else ""
    raise InputError(f"{asked or f'--method {method}'} needs people's labels: add --labels{other}.")


def _with_rates(study: Study, given: StudyOptions) -> Study:
    fails, passes = given.get("false_fail"), given.get("false_pass")
    if fails is None or passes is None:
        raise InputError("Give both --false-fail and --false-pass. Write 0% if one never happens.")
    _require_pass_fail(study, "--false-fail and --false-pass need")
    rates = parse_error_rate(fails, "--false-fail"), parse_error_rate(passes, "--false-pass")
    if rates[0].estimate + rates[1].estimate > 1 - 1e-9:
        raise InputError(
            "--false-fail and --false-pass add up to 100% or more. Such a grader is no better than "
            "a coin, and its scores cannot be corrected."
        )
    return replace(study, estimator=RateCorrection(study.estimator, *rates))


def _with_labels(study: Study, given: StudyOptions) -> Study:
    named = several(given.get("signal"))
    _refuse_clashes(study, bool(named))
    labels = read_labels(study.scores, given["labels"])
    sampling = Sampling(
        study.scores,
        study.cases,
        labels,
        signals=named,
        seed=study.method.seed,
        trusted=bool(given.get("random_labels")),
    )
    if named:
        # A signal that was asked for is checked even if the labels turn out not to need it.
        for side in sampling.arrays.sides.values():
            sampling.signals.of(side)
    return replace(
        study,
        estimator=LabelCorrection(study.estimator, Evidence(sampling)),
        allowances=(allow_for_rounds, *study.allowances) if labels.draws else study.allowances,
        notes=(*study.notes, *labels.notes),
    )


def _refuse_clashes(study: Study, signals: bool) -> None:
    scores, method = study.scores, study.method.name
    if isinf(scores.scale.high - scores.scale.low):
        raise InputError(
            "--labels needs scores on a scale with two ends, to bound what the unlabelled answers "
            "could hide. Give it, as in --scale 0-100."
        )
    used = {
        "clusters": study.design.cluster,
        "--weights": study.design.weights,
        "--signal": signals,
    }
    if method in CORRECTIONS and (clash := next((name for name in used if used[name]), None)):
        raise InputError(
            f"--method {method} cannot allow for {clash}. Leave out --method: the default can."
        )
    if method == "rogan-gladen":
        _require_pass_fail(study, "--method rogan-gladen needs")


def _require_pass_fail(study: Study, what: str) -> None:
    if not study.scores.scale.pass_fail:
        raise InputError(
            f"{what} pass/fail scores, and these are {study.scores.scale}. Correct them with "
            "--labels and nothing else."
        )
