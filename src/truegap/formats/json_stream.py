"""JSON read a piece at a time, so that a log need not fit in memory.

The standard decoder reads each piece. Streaming parsers refuse the bare NaN that harnesses write.
"""

import codecs
import json
import re
from collections.abc import Collection, Iterator
from typing import Any

from truegap.core.messages import InputError
from truegap.formats import limits
from truegap.formats.source import Source

_MARK = re.compile(r"[^ \t\r\n]")
# A token that the end of the buffer cuts, such as `-Infinit` or `1.5e`, is no longer than this.
_TOKEN = 16


class JsonStream:
    """A cursor in JSON text. After each key from `members`, read or skip its value."""

    def __init__(self, source: Source, decoder: json.JSONDecoder | None = None) -> None:
        self.name = source.name
        self._decoder = decoder or json.JSONDecoder()
        encoding = json.detect_encoding(source.head)
        self._chunks = codecs.iterdecode(source.chunks(), encoding)
        self._text, self._at, self._ended = "", 0, False
        self._dropped, self._line, self._counted = 0, 1, 0

    @property
    def offset(self) -> int:
        return self._dropped + self._at

    @property
    def line(self) -> int:
        self._line += self._text.count("\n", self._counted, self._at)
        self._counted = self._at
        return self._line

    @property
    def where(self) -> str:
        return f"{self.name}, line {self.line}"

    def peek(self) -> str:
        """The next character that is not a space, or "" at the end."""
        while not (found := _MARK.search(self._text, self._at)):
            self._at = len(self._text)
            if self._ended:
                return ""
            self._fill()
        self._at = found.start()
        return found[0]

    def value(self) -> Any:
        self.peek()
        while True:
            try:
                value, end = self._decoder.raw_decode(self._text, self._at)
                closed = self._text[end - 1] in '"]}'
                if closed or self._ended or end + _TOKEN < len(self._text):
                    self._at = end
                    return value
            except json.JSONDecodeError as error:
                open_text = error.msg.startswith("Unterminated")
                cut = open_text or error.pos + _TOKEN >= len(self._text)
                if self._ended or not cut:
                    self._at = error.pos
                    raise self._invalid(error.msg, open_text) from None
            except RecursionError:
                raise limits.too_deep(self.where) from None
            except ValueError as error:
                raise InputError(f"{self.where}: {error}") from None
            self._fill()

    def values(self) -> Iterator[Any]:
        """Each row of JSON Lines, or of the list that they were gathered into."""
        if self.peek() == "[":
            yield from (self.value() for _ in self.items())
            self.finish()
        while self.peek():
            yield self.value()

    def batches(self) -> Iterator[list[Any]]:
        """The remaining values, many lines to a call of the decoder, which is much faster."""
        while self.peek():
            end = self._text.rfind("\n", self._at)
            lines = self._text[self._at : max(end, 0)].split("\n")
            lines = list(filter(str.strip, lines))
            try:
                batch = self._decoder.decode(f"[{','.join(lines)}]")
            except (ValueError, RecursionError):
                batch = []
            if batch and len(batch) == len(lines):
                self._at = end
            else:
                stop, batch = self._dropped + end, [self.value()]
                while self.peek() and self.offset < stop:
                    batch.append(self.value())
            yield batch

    def items(self) -> Iterator[None]:
        """Stop before each item of a list."""
        return self._parts("[", "]")

    def members(self) -> Iterator[str]:
        """Each key of an object, stopping before its value."""
        for _ in self._parts("{", "}"):
            if self.peek() != '"':
                raise self._invalid("Expecting a name in double quotes")
            key = self.value()
            self._expect(":")
            yield key

    def skip(self, depth: int = 2) -> None:
        """Pass a value. Its outer levels are taken apart, since they may be most of the file."""
        mark = self.peek()
        if depth and mark in ("{", "["):
            for _ in self.members() if mark == "{" else self.items():
                self.skip(depth - 1)
        else:
            self.value()

    def records(
        self, lists: Collection[str], kept: Collection[str], header: dict[str, Any]
    ) -> Iterator[Any]:
        """The items of the `lists` of one object. What is `kept` goes into `header` as it passes.

        Both are given as dotted paths.
        """
        yield from self._records(lists, kept, header, "")
        self.finish()

    def finish(self) -> None:
        if self.peek():
            raise InputError(f"{self.where}: more follows the end of the log. Keep one log a file.")

    def _records(
        self, lists: Collection[str], kept: Collection[str], header: dict[str, Any], prefix: str
    ) -> Iterator[Any]:
        for key in self.members():
            path, mark = prefix + key, self.peek()
            if path in lists and mark == "[":
                yield from (self.value() for _ in self.items())
            elif path in kept:
                header[path] = self.value()
            elif mark == "{" and any(name.startswith(f"{path}.") for name in lists):
                yield from self._records(lists, kept, header, f"{path}.")
            else:
                self.skip(3)

    def _parts(self, opening: str, closing: str) -> Iterator[None]:
        self._expect(opening)
        more = self.peek() != closing
        while more:
            yield
            more = self.peek() == ","
            self._at += more
        self._expect(closing)

    def _expect(self, mark: str) -> None:
        if self.peek() != mark:
            wanted = f"{mark!r} or ','" if mark in "]}" else repr(mark)
            raise self._invalid(f"Expecting {wanted}")
        self._at += 1

    def _fill(self) -> None:
        """Drop what has been read, and at least double what has not."""
        where, parts = self.where, [self._text[self._at :]]
        if (held := len(parts[0])) >= limits.RECORD:
            raise limits.too_large(where, "one record", limits.RECORD)
        wanted = min(held, limits.RECORD - held)
        try:
            for chunk in self._chunks:
                parts.append(chunk)
                if (wanted := wanted - len(chunk)) < 0:
                    break
            else:
                self._ended = True
        except UnicodeError:
            raise InputError(f"{self.name} is damaged or cut short, or is not UTF-8.") from None
        self._dropped += self._at
        self._text, self._at, self._counted = "".join(parts), 0, 0

    def _invalid(self, why: str, open_text: bool = False) -> InputError:
        if self._ended and (open_text or not _MARK.search(self._text, self._at)):
            return InputError(
                f"{self.where}: the JSON stops before it is complete. The file was cut short, or "
                "is still being written."
            )
        why = why.removesuffix(" at")
        return InputError(
            f"{self.where}: this is not valid JSON ({why}). Fix it or write it again."
        )
