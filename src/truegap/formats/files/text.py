"""Bytes to text."""

from charset_normalizer import from_bytes

from truegap.errors import InputError

_ENCODINGS = ["utf_8", "utf_16", "cp1252"]


def decode(data: bytes, name: str) -> str:
    # With one character to judge by, the library takes the first encoding that is valid. Given
    # more, it goes by likelihood, and reads a short UTF-8 file with an arrow as Windows-1252.
    best = from_bytes(
        data,
        steps=1,
        chunk_size=1,
        threshold=100,
        cp_isolation=_ENCODINGS,
        preemptive_behaviour=False,
    ).best()
    if best is None or "\0" in (text := str(best)):
        raise InputError(
            f"{name} holds NUL bytes, or is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as UTF-8."
        )
    return text


def to_utf8(data: bytes, name: str) -> bytes:
    # ASCII is UTF-8 already, and a large table is seldom anything else.
    return data if data.isascii() and b"\0" not in data else decode(data, name).encode()
