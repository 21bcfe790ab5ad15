"""The coverage study of the statistics measures the intervals that users get."""

import numpy as np
import polars as pl
import pytest

import truegap
from benchmarks.coverage import statistics
from benchmarks.coverage.measure import DEFAULT, TARGET, measure

STUDIES = {study.name: study for study in statistics.STUDIES}


def options_and_table(study, data):
    statistic = study.methods[DEFAULT].args[0]
    frames = []
    for version, side in enumerate(data.sides):
        frame = pl.DataFrame(side).with_columns(case=pl.row_index(), version=pl.lit(f"v{version}"))
        if data.groups is not None:
            frame = frame.with_columns(cluster=data.groups)
        frames.append(frame.explode("score") if statistic.startswith("pass") else frame)
    options = {"statistic": statistic, "cluster": "none" if data.groups is None else "cluster"}
    if "meant" in data.sides[0]:
        options |= {"prediction": "sure" if statistic == "auc" else "said", "truth": "meant"}
    elif statistic == "ratio":
        options |= {"statistic": None, "per": "bottom"}
    elif statistic == "p95":
        options |= {"scale": "0-inf"}
    return options, pl.concat(frames)


@pytest.mark.parametrize("name", STUDIES)
@pytest.mark.parametrize("size", ["100 cases", "200 cases in 20 clusters"])
def test_the_study_has_the_products_intervals(name, size):
    study = STUDIES[name]
    setting = next(each for each in study.settings(1) if each.name.endswith(size))
    data = setting.build(next(iter(setting.chances)))
    options, table = options_and_table(study, data)
    if len(data.sides) == 1:
        estimate = truegap.score(table, **options).versions[0].score
    else:
        estimate = truegap.compare(table, **options).gap
    assert np.allclose(study.methods[DEFAULT](data)[:2], (estimate.low, estimate.high), atol=1e-6)


@pytest.mark.parametrize("name", ["Recall score", "AUC score"])
def test_a_rare_class_in_thirty_cases_is_covered_where_the_textbook_fails(name):
    study = STUDIES[name]
    rare = next(each for each in study.settings(80) if each.name.startswith("8% positive"))
    [default], [textbook], *_ = measure(study, [rare]).values()
    assert textbook.coverage < 0.8
    assert default.coverage >= TARGET
