"""Audit files store these hashes, so each must equal its plain, row-by-row definition."""

import json
from hashlib import sha256

import polars as pl
import pytest

from truegap.audit_file.identity import digest, fingerprints, permanent_random_numbers, run_hash

AWKWARD = ["", " ", "é😀", 'a "b" \\', "a\r\nb\tc", "a\u00a0b\u2028c\x85d", "], [", "\x7f", None]


@pytest.mark.parametrize("texts", [AWKWARD, *([text, "~ plain", None] for text in AWKWARD)])
def test_a_random_number_is_the_hash_of_its_seed_and_key_as_json(texts):
    keys = pl.DataFrame({"question": texts, "case": texts[::-1], "copy": range(len(texts))})
    hashes = (sha256(json.dumps([7, *row]).encode()).digest() for row in keys.iter_rows())
    expected = [int.from_bytes(hashed[:7]) for hashed in hashes]
    assert permanent_random_numbers(7, keys).to_list() == expected


@pytest.mark.parametrize("cases", [AWKWARD[:-1], list("hgfedccb")])
def test_a_runs_hash_is_the_digest_of_its_sorted_cases_and_scores(cases):
    scores = [0.0, -0.0, None, 1 / 3, 10.0, 9.0, 10.0, 2.5e-9]
    texts = ["" if score is None else f"{score:.9f}" for score in scores]
    expected = digest('v"é', sorted(zip(cases, texts, strict=True)))
    assert run_hash('v"é', pl.DataFrame({"case": cases, "score": scores})) == expected


@pytest.mark.parametrize("second", ["answer", "reference"])
def test_a_fingerprint_is_the_hash_of_the_texts_with_their_spacing_evened_out(second):
    frame = pl.DataFrame({"question": AWKWARD * 2, second: AWKWARD[::-1] * 2})
    texts = ("\n".join(" ".join((cell or "").split()) for cell in row) for row in frame.iter_rows())
    expected = [sha256(text.encode()).hexdigest()[:16] for text in texts]
    assert fingerprints(frame, frame.columns).to_list() == expected
