"""`audit draw` and `audit report` resolve their options into specs, with no input or output."""

import pickle
import subprocess
import sys

import polars as pl
from audit_support import label_all, made_up

from truegap.audit import draw, report
from truegap.audit.drawing import DrawInputs, DrawSpec, resolve_draw
from truegap.audit.report_card import ReportSpec, analyse_report
from truegap.audit.reporting import ReportInputs, resolve_report
from truegap.audit_file.store import open_audit
from truegap.pipeline.read import read


def test_a_draws_options_are_parsed_into_a_spec_that_can_be_saved(results):
    inputs = DrawInputs(**vars(read([results], {})))
    results.unlink()
    options = {"width": "20pt", "false_fail": "5%", "by": "TASK", "show": "task", "seed": "3"}
    _, spec = resolve_draw(inputs, options)
    assert (spec.width, spec.assumptions.false_fail, spec.seed) == (0.2, 0.05, 3)
    assert spec.shown == ("question", "reference", "answer", "task")
    assert DrawSpec.from_dict(spec.to_dict()) == spec


def test_a_report_needs_only_its_data_and_its_saved_spec(results):
    options = {"labels": "human", "gap": "5pt", "confidence": "90%"}
    expected = report(results, **options).to_dict()
    inputs = ReportInputs(**vars(read([results], options)), graders=())
    results.unlink()
    data, spec = resolve_report(inputs, options)
    assert analyse_report(data, ReportSpec.from_dict(spec.to_dict())).to_dict() == expected


def test_results_pickle_without_the_tables_behind_them(tmp_path):
    table, path = made_up(3000), tmp_path / "a.db"
    sample = draw(table, out=path)
    label_all(path)
    for result in (sample, report(path), report(table, labels="human")):
        assert len(saved := pickle.dumps(result)) < 50_000
        assert pickle.loads(saved).to_dict() == result.to_dict()


def test_every_answer_is_stored_however_the_rows_are_batched(tmp_path):
    table = made_up(2777).with_columns(score=pl.when(pl.int_range(pl.len()) != 700).then("score"))
    draw(table, out=tmp_path / "a.db")
    schema = {"case": pl.String, "version": pl.String, "score": pl.Float64}
    with open_audit(tmp_path / "a.db") as audit:
        stored = audit.frame("SELECT case_id, version, score FROM answers", **schema)
    assert stored.rows() == sorted(table.select(*schema).rows(), key=lambda row: row[:2])


def test_a_first_draw_loads_no_scipy(results, tmp_path):
    script = (
        "import sys, truegap; truegap.audit.draw(sys.argv[1], out=sys.argv[2]); "
        "sys.exit('scipy' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, results, tmp_path / "a.db"], check=True)
