"""Input that is too large, too deep, damaged or not results at all."""

import gzip
import io
import sqlite3
import sys
import zipfile
from contextlib import closing

import pytest
from logs_made_up import inspect_log, junit, lines

import truegap
from truegap import InputError
from truegap.formats import limits


def refusal(tmp_path, data):
    path = tmp_path / "input"
    path.write_bytes(data if isinstance(data, bytes) else data.encode())
    with pytest.raises(InputError) as caught:
        truegap.score(path)
    return str(caught.value)


def zipped(**members):
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(f"{name}.json", text)
    return data.getvalue()


def nested(depth):
    return '{"id": 1, "score": 1, "a": ' + '{"a": ' * (depth - 1) + "1" + "}" * depth


def test_nesting_is_read_up_to_the_limit_and_refused_past_it(tmp_path, write):
    assert truegap.score(write(nested(limits.NESTING))).versions[0].cases == 1
    for text in (nested(limits.NESTING + 1), "[" * 100_000, "<testsuite>" * 1000):
        assert "100 levels" in refusal(tmp_path, text)


def test_a_record_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "RECORD", limits.MB)
    log = inspect_log({"a": {"input": "x" * 3 * limits.MB}})
    for data in (log, zipped(header=log)):
        assert "one record is past the limit of 1 MB" in refusal(tmp_path, data)


def test_a_gzip_bomb_is_refused_before_it_is_unpacked(tmp_path):
    # Each of these members unpacks to 16 MB, so the file stands for 16 GB.
    assert "500 times" in refusal(tmp_path, gzip.compress(b"0" * 16 * limits.MB) * 1000)


def test_the_unpacked_size_is_limited(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "TABLE", limits.MB)
    monkeypatch.setattr(limits, "LOG", limits.MB)
    for data in (gzip.compress(b"a,1\n" * limits.MB), zipped(header=" " * 2 * limits.MB)):
        assert "unpacked size is past the limit" in refusal(tmp_path, data)


def test_records_that_share_no_field_are_refused(tmp_path):
    assert "too many different fields" in refusal(tmp_path, lines({n: 1} for n in range(3000)))


@pytest.mark.parametrize(
    "definition", ['<!ENTITY a "ha"><!ENTITY b "&a;&a;&a;">', '<!ENTITY b SYSTEM "secret.txt">']
)
def test_xml_entities_are_not_expanded(tmp_path, definition):
    text = f"<!DOCTYPE testsuite [{definition}]>" + junit("<testcase name='a'>&b;</testcase>")
    assert "never expanded" in refusal(tmp_path, text)


@pytest.mark.parametrize(
    "whole",
    [
        inspect_log(dict.fromkeys(range(9), "C")).encode(),
        junit(*["<testcase name='a'/>"] * 9).encode(),
        gzip.compress(b"id,score\n" + b"".join(b"%d,1\n" % n for n in range(99))),
        zipped(header=inspect_log({})),
    ],
    ids=["json", "xml", "gzip", "zip"],
)
def test_a_file_cut_short_says_so(tmp_path, whole):
    assert "cut short" in refusal(tmp_path, whole[: len(whole) * 2 // 3])


def test_an_audit_file_given_as_results_points_to_the_right_flag(tmp_path):
    with closing(sqlite3.connect(tmp_path / "audit.db")) as database:
        database.execute("create table labels (label)")
    assert "labels=" in refusal(tmp_path, (tmp_path / "audit.db").read_bytes())


def test_other_archives_and_pages_are_named_for_what_they_are(tmp_path):
    assert "Unpack it" in refusal(tmp_path, zipped(results="[]"))
    assert "not a JUnit report" in refusal(tmp_path, "<!DOCTYPE html><html></html>")


@pytest.mark.parametrize("terminal", [True, False])
def test_a_long_read_shows_progress_only_on_a_terminal(write, monkeypatch, capsys, terminal):
    monkeypatch.setattr("truegap.formats.source._PROGRESS_DELAY_SECONDS", 0)
    monkeypatch.setattr(sys.stderr, "isatty", lambda: terminal)
    truegap.score(write(inspect_log({"a": "C"})))
    shown = capsys.readouterr().err
    assert ("100%" in shown and shown.endswith(" \r")) if terminal else shown == ""
