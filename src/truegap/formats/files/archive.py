"""A zip file's members, within the limits."""

import io
import sys
import zipfile
import zlib
from copy import copy

from truegap.errors import InputError, listing
from truegap.formats import limits
from truegap.formats.source import Source, damaged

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
                f"{self._source.name} is a zip of {listing(self.names, 3)}, and not a workbook or "
                "an Inspect log. Unpack it, and give the files or their folder."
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
