"""Audit files store these hashes, so each must equal its plain, row-by-row definition."""

import json
from hashlib import sha256

import polars as pl

from truegap.audit_file.identity import fingerprints, permanent_random_numbers

AWKWARD = ["", " ", "é😀", 'a "b" \\', "a\r\nb\tc", "a\u00a0b\u2028c\x85d", "], [", "\x7f", None]


def test_a_random_number_is_the_hash_of_its_seed_and_key_as_json():
    keys = pl.DataFrame({"question": AWKWARD, "case": AWKWARD[::-1], "copy": range(len(AWKWARD))})
    hashes = (sha256(json.dumps([7, *row]).encode()).digest() for row in keys.iter_rows())
    expected = [int.from_bytes(digest[:7]) for digest in hashes]
    assert permanent_random_numbers(7, keys).to_list() == expected


def test_a_fingerprint_is_the_hash_of_the_texts_with_their_spacing_evened_out():
    frame = pl.DataFrame({"question": AWKWARD, "answer": AWKWARD[::-1]})
    texts = ("\n".join(" ".join((cell or "").split()) for cell in row) for row in frame.iter_rows())
    expected = [sha256(text.encode()).hexdigest()[:16] for text in texts]
    assert fingerprints(frame, frame.columns).to_list() == expected
