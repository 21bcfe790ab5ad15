"""The bytes of a file or a pipe, unpacked if they are gzipped."""

import glob
import gzip
import hashlib
import io
import os
import re
import shutil
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from copy import copy
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from pathlib import Path
from tempfile import SpooledTemporaryFile
from time import monotonic
from typing import IO

from charset_normalizer import from_bytes

from truegap.core.messages import InputError, UserText, listing
from truegap.formats import limits
from truegap.render.text import shorten, visible

# MERGED: How far a long read has come, shown on a terminal.


PATIENCE = 1.0


class Progress:
    """One line on standard error, drawn only once the wait is noticeable, and wiped at the end."""

    def __init__(self) -> None:
        self._due = monotonic() + PATIENCE
        self._width = 0

    def show(self, name: str, share: float) -> None:
        if monotonic() < self._due or not (sys.stderr and sys.stderr.isatty()):
            return
        self._due = monotonic() + PATIENCE / 5
        room = max(shutil.get_terminal_size().columns - 16, 8)
        self._draw(f"Reading {shorten(visible(name), room)} {min(share, 1):.0%}")

    def close(self) -> None:
        if self._width:
            self._draw("")

    def _draw(self, line: str) -> None:
        print("\r" + line.ljust(self._width), end="\r", file=sys.stderr, flush=True)
        self._width = len(line)


# MERGED: The bytes of a file or a pipe, unpacked if they are gzipped.


STDIN = "-"


@dataclass(frozen=True, eq=False)
class Source:
    """An open file that can be read again from its start. A pipe has no `path`."""

    name: str
    file: IO[bytes]
    path: Path | None = None
    progress: Progress = field(default_factory=Progress)

    @property
    def stem(self) -> str:
        return self.name if self.path is None else stem_of(self.path)

    @cached_property
    def size(self) -> int:
        return self.file.seek(0, io.SEEK_END)

    @cached_property
    def packed(self) -> bool:
        self.file.seek(0)
        return self.file.read(2) == b"\x1f\x8b"

    @cached_property
    def head(self) -> bytes:
        return next(self.chunks(4096), b"")

    def chunks(self, size: int = limits.MB, most: int = limits.LOG) -> Iterator[bytes]:
        """The content from its start, refused once it is longer than `most`."""
        total, done = self.size, 0
        if total > most:
            raise limits.too_large(self.name, "the size", most)
        stream = gzip.GzipFile(fileobj=self.file, mode="rb") if self.packed else self.file
        self.file.seek(0)
        try:
            while chunk := stream.read(size):
                done += len(chunk)
                limits.check_unpacked(self.name, done, self.file.tell(), most, limits.RATIO)
                self.progress.show(self.name, self.file.tell() / total)
                yield chunk
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise damaged(self.name, error) from None

    def read(self) -> bytes:
        """The whole content, for a format that is held in memory."""
        return b"".join(self.chunks(limits.RATIO_FROM, limits.TABLE))

    def sha256(self) -> str:
        self.file.seek(0)
        digest = hashlib.sha256()
        while chunk := self.file.read(limits.MB):
            digest.update(chunk)
        return digest.hexdigest()


def stem_of(path: Path) -> str:
    """
    >>> stem_of(Path("runs/v1.2.jsonl.gz"))
    'v1.2'
    """
    return Path(path.stem).stem if path.suffix.lower() == ".gz" else path.stem


def damaged(name: str, why: object) -> InputError:
    return InputError(
        f"{name} is damaged or cut short ({str(why).rstrip('.')}). Copy or write it again."
    )


@contextmanager
def opened(name: str, progress: Progress | None = None) -> Iterator[Source]:
    """Open a path, or standard input for `-`."""
    path = None
    with ExitStack() as stack:
        try:
            if name != STDIN:
                file: IO[bytes] = stack.enter_context(Path(name).open("rb"))
                path = Path(name) if Path(name).is_file() else None
            elif sys.stdin is None or sys.stdin.isatty():
                raise InputError("Nothing is piped to standard input. Give a file in place of -.")
            else:
                name, file = "standard input", sys.stdin.buffer
            if path is None:
                copy = stack.enter_context(SpooledTemporaryFile(64 * limits.MB))
                file = _copied(file, copy, name)
            yield Source(name, file, path, progress or Progress())
        except OSError as error:
            raise InputError(f"Cannot read {name}: {error.strerror or error}.") from None


def _copied(pipe: IO[bytes], copy: IO[bytes], name: str) -> IO[bytes]:
    """A pipe can be read only once, and recognising a format takes a first look."""
    line = 0
    while chunk := pipe.read(limits.MB):
        copy.write(chunk)
        line = 0 if b"\n" in chunk else line + len(chunk)
        if line > limits.RECORD or copy.tell() > limits.TABLE:
            raise InputError(
                f"{name} is past the limit for a pipe: {limits.size(limits.TABLE)} in all, and "
                f"{limits.size(limits.RECORD)} a line. Save it as a file."
            )
    return copy


# MERGED: From a path that a user gave to the files that it stands for.


_RESULTS = re.compile(r"(?i)\.(csv|tsv|json|jsonl|ndjson|eval|xml|xlsx|parquet)(\.gz)?$")
_LM_EVAL = re.compile(r"(?!samples_).+_(\d{4}-[-T.\d]+)\.json(\.gz)?")
_HELM = re.compile(r"(run_spec|stats)\.json(\.gz)?")


def files_of(name: str) -> tuple[list[str], bool]:
    """The files, and whether they were found in a folder or by a pattern, not named one by one."""
    if "\0" in name or not name:
        raise InputError("{} is not the name of a file.", UserText(name))
    # `os.path` answers False for a name that is too long, where Path raises.
    if os.path.isdir(name):  # noqa: PTH112
        if not (files := _within(name)):
            raise InputError(
                f"The folder {name} holds no results: no CSV, TSV, JSON, JSON Lines, XML, xlsx, "
                "Parquet or .eval file."
            )
    elif name != STDIN and not os.path.lexists(name) and re.search(r"[*?[]", name):
        found = sorted(islice(glob.iglob(name, recursive=True), limits.FILES + 1))  # noqa: PTH207
        files = [file for one in found for file in (_within(one) if Path(one).is_dir() else [one])]
        if not files:
            raise InputError(f"No file matches {name}.")
    else:
        files = _answers_for(name)
        return files or [name], bool(files)
    if len(files) > limits.FILES:
        raise InputError(f"{name} has over {limits.FILES:,} files, which is the limit. Name fewer.")
    return list(dict.fromkeys(one for file in files for one in _answers_for(file) or [file])), True


def _within(folder: str) -> list[str]:
    found: list[str] = []
    for place, folders, files in os.walk(folder):
        folders[:] = (name for name in folders if not name.startswith((".", "node_modules")))
        # "~$" marks the lock of an open workbook.
        shown = (name for name in files if not name.startswith((".", "~$")))
        found += (str(Path(place, name)) for name in shown if _RESULTS.search(name))
        if len(found) > limits.FILES:
            break
    return sorted(found, key=_in_counting_order)


def _in_counting_order(name: str) -> list[str]:
    """run2 comes before run10."""
    return [part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", name)]


def _answers_for(name: str) -> list[str]:
    """A harness's summary of a run stands for the files of answers beside it."""
    path = Path(name)
    if summary := _LM_EVAL.fullmatch(path.name):
        pattern = f"samples_*_{summary[1]}.jsonl*"
    elif _HELM.fullmatch(path.name):
        pattern = "per_instance_stats.json*"
    else:
        return []
    return sorted(map(str, path.parent.glob(pattern))) if os.path.isfile(name) else []  # noqa: PTH113


# MERGED: Bytes to text.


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


# MERGED: A zip file's members, within the limits.


if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_ZSTD = 93
FAULTS = (zipfile.BadZipFile, zstd.ZstdError, zlib.error, EOFError, RuntimeError, ValueError)
_WORKBOOK = {"[Content_Types].xml", "xl/workbook.xml", "xl/workbook.bin", "content.xml"}


class Archive:
    """Where a name appears twice, the later member counts: that is how a zip is updated."""

    def __init__(self, source: Source) -> None:
        self._source = source
        file = io.BytesIO(source.read()) if source.packed else source.file
        try:
            self._zip = zipfile.ZipFile(file)
        except FAULTS as error:
            raise damaged(source.name, "its list of contents is missing") from error
        self._members = {member.filename: member for member in self._zip.infolist()}
        self.names = list(self._members)
        self._check_size(limits.LOG, limits.ZSTD_RATIO)

    def member(self, name: str) -> Source:
        member, source = self._members[name], self._source
        where = f"{source.name}, {name}"
        if member.file_size > limits.RECORD:
            raise limits.too_large(where, "one record", limits.RECORD)
        source.progress.show(source.name, member.header_offset / source.size)
        try:
            return Source(where, io.BytesIO(self._unpacked(member)))
        except FAULTS as error:
            raise damaged(where, error) from None

    def check_workbook(self) -> None:
        if _WORKBOOK.isdisjoint(self.names):
            raise InputError(
                "{} is a zip of {}, and not a workbook or an Inspect log. Unpack it, and give the "
                "files or their folder.",
                self._source.name,
                listing(self.names, 3),
            )
        self._check_size(limits.TABLE, limits.RATIO)

    def _check_size(self, most: int, ratio: int) -> None:
        unpacked = sum(member.file_size for member in self._members.values())
        limits.check_unpacked(self._source.name, unpacked, self._source.size, most, ratio)

    def _unpacked(self, member: zipfile.ZipInfo) -> bytes:
        if member.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
            with self._zip.open(member) as stream:
                return stream.read(member.file_size + 1)
        if member.compress_type != _ZSTD:
            raise ValueError(f"unknown compression method {member.compress_type}")
        # zipfile cannot unpack zstd before Python 3.14, and Inspect may write several frames.
        packed = copy(member)
        packed.compress_type, packed.file_size = zipfile.ZIP_STORED, member.compress_size
        del packed.CRC
        with self._zip.open(packed) as raw, zstd.ZstdFile(raw) as frames:
            data: bytes = frames.read(member.file_size + 1)
        if zlib.crc32(data) != member.CRC:
            raise ValueError("wrong checksum")
        return data
