"""The bytes of a file or a pipe, unpacked if they are gzipped."""

import gzip
import hashlib
import io
import sys
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import IO

from truegap.errors import InputError
from truegap.formats import limits
from truegap.formats.progress import Progress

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
