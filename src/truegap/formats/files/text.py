"""Bytes to text."""

from charset_normalizer import from_bytes

from truegap.errors import InputError


def decode(data: bytes, name: str) -> str:
    # Left to choose among all encodings, the library misreads small Western files.
    best = from_bytes(data, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=100).best()
    if best is None or "\0" in (text := str(best)):
        raise InputError(
            f"{name} holds NUL bytes, or is not text in UTF-8, UTF-16 or Windows-1252. "
            "Save it as UTF-8."
        )
    return text


def to_utf8(data: bytes, name: str) -> bytes:
    return decode(data, name).encode()
