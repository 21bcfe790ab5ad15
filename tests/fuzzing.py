"""Damage files at random: whatever is read must give a result or an InputError.

For a longer run than the tests make: python tests/fuzzing.py ROUNDS SEED [FILE...]
"""

import gzip
import io
import json
import random
import sys
import tempfile
import traceback
import zipfile
from datetime import datetime
from pathlib import Path

import polars as pl
import xlsxwriter
from logs_made_up import inspect_log, junit, lines, lm_eval_row, promptfoo_row

import truegap
from truegap.formats.source import Archive, Source

ODD = [None, True, -1, 1.5, 10**30, float("nan"), float("inf"), "", " ", "x", "\ud800", "^.*$"]
ODD += [[], {}, [[]], [None], [{}], {"": {}}, {"a": [1]}, "score", "version", "a\0b", "_row"]
OPTIONS = [{}] * 6 + [{"metric": "score"}, {"case_column": "question"}, {"pair_by": "id"}]
OPTIONS += [{"version_column": "category"}, {"filter": "strict-match"}, {"metric": "latency"}]
JUNK = [b"", b"\0", b"\xff", b'"', b"\n", b",", b"{", b"]", b"<", b"&x;", b"9" * 5000, b"\\u"]


def seeds():
    rows = [{"id": n, "model": f"v{v}", "score": n % 2} for n in range(3) for v in (1, 2)]
    metric = {"name": "m", "score": 1, "threshold": 0.5, "success": True}
    case = {"name": "a", "inputs": "q", "assertions": {"m": {"value": True}}, "task_duration": 1}
    stat = {"name": {"name": "f1", "split": "test"}, "mean": 1}
    event = {"run_id": "r", "event_id": 0, "sample_id": "a", "type": "match"}
    documents = [
        rows,
        {"model": "m", "rows": rows},
        {"v1": {"a": 1, "b": 0}, "v2": {"a": [1, 0], "b": {"score": 1}}},
        {"id": [1, 2], "score": [1, 0]},
        {"evalId": "e", "results": {"version": 3, "results": [promptfoo_row("a", True)]}},
        {"testCases": [{"input": "q", "success": True, "metricsData": [metric]}]},
        {"name": "m", "cases": [case], "failures": []},
        {"resolved_ids": ["a-1"], "unresolved_ids": ["a-2"], "submitted_ids": ["a-3"]},
        [{"instance_id": "a", "train_trial_index": 0, "stats": [stat]}],
    ]
    log = json.loads(inspect_log({1: "C", 2: "I"}))
    texts = [
        *map(json.dumps, [*documents, log]),
        lines(rows),
        lines(promptfoo_row(q, True, place) for q in "ab" for place in (0, 1)),
        lines(lm_eval_row(n, acc=1) for n in (0, 1)),
        lines([event | {"data": {"correct": True}}]),
        junit("<testcase name='a' time='1'><failure/></testcase><testcase name='b'/>"),
        "id,model,score\na,v1,1\nb,v1,0\na,v2,1\n",
        'Title\n\nCase;Note;Score;Repeat;Cluster\n1;"x\ny";0,5;1;a\n2;;85%;2;b\n\nTotal;;1;;\n',
        ",v1,v2\n0,pass,fail\n1,error,1\n2,0.5,C\n",
        "q,[p] a,Status,Score,Grader Reason\nx,y,PASS,1,ok\nz,y,ERROR,0,\n",
    ]
    members = {"header.json": log, "samples/1_epoch_1.json": log["samples"][0]}
    archive = zipped({name: json.dumps(value).encode() for name, value in members.items()})
    return [text.encode() for text in texts] + [archive, *typed_tables(rows)]


def typed_tables(rows):
    frame, parquet, workbook = pl.DataFrame(rows), io.BytesIO(), io.BytesIO()
    frame.write_parquet(parquet, compression="uncompressed")
    with xlsxwriter.Workbook(workbook) as book:
        book.set_properties({"created": datetime(2026, 1, 1)})
        frame.write_excel(book)
    return parquet.getvalue(), workbook.getvalue()


def zipped(members):
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, member in members.items():
            archive.writestr(zipfile.ZipInfo(name), member, zipfile.ZIP_DEFLATED)
    return data.getvalue()


def damaged(data, rng):
    if rng.random() < 0.7:
        if data.startswith(b"PK"):
            archive = Archive(Source("seed", io.BytesIO(data)))
            members = {name: archive.member(name).read() for name in archive.names}
            name = rng.choice([*members, *[archive.names[-1]] * 5])
            return zipped(members | {name: damaged(members[name], rng)})
        for texts in ([data], data.splitlines()):
            try:
                values = [json.loads(text) for text in texts]
            except ValueError:
                continue
            for _ in range(rng.randint(1, 3)):
                _alter(values, rng)
            return lines(values).encode()
    if rng.random() < 0.1:
        data = gzip.compress(data, mtime=0)
    start = rng.randrange(len(data) + 1)
    end = rng.choice([start, start + 1, start + rng.randrange(50), len(data)])
    junk = rng.choice([*JUNK, *[rng.randbytes(min(end - start, 4))] * 6])
    return data[:start] + junk + data[end:]


def _alter(holder, rng):
    """Replace, rename or remove one value somewhere inside."""
    while holder:
        key = rng.choice(list(holder) if isinstance(holder, dict) else range(len(holder)))
        if isinstance(holder[key], dict | list) and holder[key] and rng.random() < 0.85:
            holder = holder[key]
            continue
        odd, kind = json.loads(json.dumps(rng.choice(ODD))), rng.random()
        if kind < 0.7:
            holder[key] = odd
        elif kind < 0.85 and isinstance(holder, dict):
            holder[str(odd)] = holder.pop(key)
        else:
            del holder[key]
        return


def crashes(samples, rounds, seed, folder):
    """Each damaged input that raised anything but an InputError, with its traceback."""
    rng = random.Random(seed)
    old, new = folder / "old", folder / "new"
    for _ in range(rounds):
        old.write_bytes(sample := rng.choice(samples))
        new.write_bytes(data := damaged(sample, rng))
        try:
            verb = rng.choice([truegap.describe, truegap.describe, truegap.score, truegap.compare])
            result = verb(*rng.choice([[new], [old, new]]), **rng.choice(OPTIONS))
            json.dumps(result.to_dict(), allow_nan=False)
            repr(result)
        except truegap.InputError:
            continue
        except KeyboardInterrupt:
            raise
        except BaseException:
            yield data, traceback.format_exc()


if __name__ == "__main__":
    samples = [Path(name).read_bytes() for name in sys.argv[3:]] or seeds()
    with tempfile.TemporaryDirectory() as scratch:
        failed = False
        for data, trace in crashes(samples, int(sys.argv[1]), int(sys.argv[2]), Path(scratch)):
            print(data[:600], trace, sep="\n", flush=True)
            failed = True
    print(f"Read {sys.argv[1]} damaged files.")
    sys.exit(failed)
