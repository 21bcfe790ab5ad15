"""Resolving is pure, and gives a spec that says everything the analysis needs."""

import json
from hashlib import sha256

import pytest

from truegap.core.rules import Rule
from truegap.core.spec import Spec
from truegap.pipeline.read import read
from truegap.pipeline.resolve import resolve_scores, resolve_spec

ROWS = "".join(
    f"c{case},{version},{int(case % 3 > shift)},t{case % 2},{case + 1}.5\n"
    for case in range(30)
    for shift, version in enumerate(("v1", "v2"))
)


@pytest.fixture
def path(write):
    return write("case,version,passed,topic,latency\n" + ROWS)


def resolved(inputs, **options):
    return resolve_spec(inputs, resolve_scores(inputs, options), options, Spec)


def test_the_spec_holds_the_roles_the_design_and_the_gate(path):
    _, spec = resolved(read([path], {}), by="Topic", gate="Within: 2%", missing="fail")
    assert spec.columns == ({"case": "case", "version": "version", "score": "passed"},)
    assert (spec.versions, spec.design.by, spec.method.missing) == (("v1", "v2"), "topic", "fail")
    assert spec.gate == (Rule("within", "2%"),)
    assert (spec.basis["gate"], spec.basis["metrics"]) == ("user", "inferred")
    assert spec.basis["correction"] == "default"


def test_a_spec_survives_strict_json_with_its_inferences(path):
    _, spec = resolved(read([path], {}), metric="latency", guard="passed:-1%", map="ok=1")
    assert spec.metrics[0].scale.high == float("inf")
    loaded = Spec.from_dict(json.loads(json.dumps(spec.to_dict(), allow_nan=False)))
    assert loaded == spec
    assert [each.reason for each in loaded.inferences] == [each.reason for each in spec.inferences]


def test_resolving_reads_no_file_and_keeps_no_state(path):
    inputs = read([path], {})
    path.unlink()
    first, spec = resolved(inputs)
    resolved(inputs, metric="latency", where="topic=t0")
    again, same = resolved(inputs)
    assert same.to_dict() == spec.to_dict()
    assert again.scores.frame.equals(first.scores.frame)


def test_a_guards_column_is_read_before_the_analysis(path):
    data, spec = resolved(read([path], {}), guard="latency.p95:+20%")
    assert data.scores.auxiliary["latency.p95"].scale.lower_is_better
    assert 'The scale of "latency"' in [each.subject for each in spec.inferences]


def test_each_version_has_a_run_with_the_hash_of_its_source(path):
    runs = resolved(read([path], {}))[0].scores.runs
    assert [(run.version, run.finished) for run in runs] == [("v1", True), ("v2", True)]
    assert runs[0].inputs[0].sha256 == sha256(path.read_bytes()).hexdigest()
