"""Parse dates as people write them, in cells and in file names, without ever guessing.

A date needs all three parts, and all the dates of a column must have them in the same order. The
`parse` of python-dateutil fills in missing parts, swaps a day and month that do not fit, and
reverses the sign of "GMT+0200", so only its names of months are used.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache

import polars as pl

from truegap.core.messages import Ambiguous, InputError, Message, UserText
from truegap.core.names import ROLES

# The orders in which day, month and year can be written.
ORDERS = ("dmy", "mdy", "ymd")
ISO_DAY = r"^\d{4}-\d\d-\d\d"

_YEAR = r"(?:19|20)\d\d"
_MONTH = (
    "(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?"
    "|sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?)"
)
_ISO = re.compile(rf"{_YEAR}-?\d\d-?\d\d($|[t ]\d\d)|20\d{{10}}(\d\d)?$")
_UNIX_TIME = re.compile(r"1\d{9}(\d{3}){0,3}(\.\d*)?")
_SERIAL_NUMBER = re.compile(r"[3-6]\d{4}(\.\d*)?")
# A spreadsheet counts days from here.
_SERIAL_ZERO = datetime(1899, 12, 30)
_FILLER = re.compile(
    r"(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?|st|[nr]d|th?|at|o[nf]"
)
_CLOCK = re.compile(
    r"(?:(?<=\d)t|\b)(?P<hour>\d\d?)(?P<rest>:\d\d(:\d\d([.,]\d+)?)?)\s*((?P<half>[ap])\.?m\.?)?"
    r"\s*(z|utc|gmt)?\s*(?P<zone>[-+]\d\d(:?\d\d)?)?"
)
_DATE_IN_NAME = re.compile(
    rf"(?<!\d)(?P<day>{_YEAR}([-_./]?)\d\d\2\d\d|{_YEAR}([-_.])\d\d?\3\d\d?"
    rf"|\d\d?([-_./])\d\d?\4{_YEAR}|\d\d?[-_ ]?{_MONTH}[-_ ]?{_YEAR}"
    rf"|{_MONTH}[-_ ]?\d\d?,?[-_ ]{_YEAR})"
    # What follows may be a time of day, unless it is another date.
    rf"(?:[-_t ]?(?!{_YEAR}(?:[-_.]\d\d?[-_.]\d|\d{{4}}))"
    r"(?P<hour>[01]\d|2[0-3])[-_:.h]?(?P<minute>[0-5]\d)(?:[-_:.]?(?P<second>[0-5]\d))?)?"
    r"(?!\d)"
)


@dataclass(frozen=True, order=True, slots=True)
class Moment:
    """A date, with its time of day if it has one.

    Attributes:
        seconds: The Unix time, by which moments sort. A time with no zone is taken as UTC.
        day: The day as written, in its own time zone.
        clock: The time of day as HH:MM:SS, or "" if there is none.
    """

    seconds: float
    day: date
    clock: str = ""

    def __str__(self) -> str:
        return f"{self.day}T{self.clock}" if self.clock else str(self.day)


def parse_dates(
    spellings: Sequence[str], where: Callable[[str], str], order: str | None = None
) -> list[Moment]:
    """Parse the dates of one column. Any of them can settle the order of day and month for all.

    Args:
        spellings: The dates as written. For speed, pass each distinct one once.
        where: Gives the place of a spelling, for an error.
        order: One of `ORDERS`, if the user has said which.

    Returns:
        The moment of each spelling.

    Raises:
        InputError: If one is no complete date, or the order is inconsistent or stays ambiguous.

    >>> [str(day) for day in parse_dates(["03/04/2026", "13/04/2026", "May 2nd, 2026"], str)]
    ['2026-04-03', '2026-04-13', '2026-05-02']
    """
    known = list(map(_parse_machine_format, spellings))
    unknown = (spelling for spelling, moment in zip(spellings, known, strict=True) if not moment)
    readings = {spelling: _moments_by_order(spelling, order) for spelling in unknown}
    order = _shared_order(readings, where, order)
    return [moment or readings[each][order] for each, moment in zip(spellings, known, strict=True)]


def dates_in(name: str) -> list[str]:
    """The spellings of the dates in the `name` of a file or a version, ready for `parse_dates`.

    >>> dates_in("runs/20260105_0930/gpt-4o-2024-08-06.csv")
    ['20260105 09:30:00', '2024-08-06']
    """
    spellings = []
    for match in _DATE_IN_NAME.finditer(name.lower().replace("\\", "/")):
        day, hour, minute, second = match.group("day", "hour", "minute", "second")
        spellings.append(f"{day} {hour}:{minute}:{second or '00'}" if hour else day)
    return [spelling for spelling in dict.fromkeys(spellings) if _moments_by_order(spelling, None)]


def date_column(frame: pl.DataFrame) -> str | None:
    """The column of the scores that is named as the date, or else the first to start with one."""
    if "date" in frame:
        return "date"
    free = frame.head(1).select(pl.col(pl.String, pl.Date, pl.Datetime)).drop(ROLES, strict=False)
    dated = (cells.name for cells in free if cells.cast(pl.String).str.contains(ISO_DAY).any())
    return next(dated, None)


def _parse_machine_format(spelling: str) -> Moment | None:
    """Parse ISO 8601, a Unix time in seconds or finer units, or a spreadsheet's serial number."""
    text = spelling.strip().lower()
    if _ISO.match(text):
        lacks_t = len(text) > 8 and text.isdigit()
        try:
            instant = datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if lacks_t else text.upper())
        except ValueError:
            return None
    elif _UNIX_TIME.fullmatch(text):
        instant = datetime.fromtimestamp(float(text) / 10 ** (len(text.split(".")[0]) - 10), UTC)
    elif _SERIAL_NUMBER.fullmatch(text):
        instant = _SERIAL_ZERO + timedelta(seconds=round(float(text) * 86400))
    else:
        return None
    return _moment(instant.date(), instant.timetz())


def _shared_order(
    readings: dict[str, dict[str, Moment]], where: Callable[[str], str], order: str | None
) -> str:
    """The order in which every spelling has a reading. Any other must give the same days."""
    possible, deciding = list(ORDERS), ""
    for spelling, by_order in readings.items():
        if not by_order:
            template = "{}: {} is not a date{}. Give the year, month and day, as in 2026-03-14."
            in_order = f" in the order {order}" if order else ""
            raise InputError(template, where(spelling), UserText(spelling), in_order)
        if not (remaining := [name for name in possible if name in by_order]):
            raise InputError(
                "{}: the dates {} and {} put day and month in different orders. Write them all "
                "one way, as in 2026-03-14.",
                *(where(spelling), UserText(deciding), UserText(spelling)),
            )
        if remaining != possible:
            possible, deciding = remaining, spelling
    for spelling, by_order in readings.items():
        if len(orders := {by_order[name].day: name for name in possible}) > 1:
            choices = {f"{day.day} {day:%B %Y}": {"date_order": orders[day]} for day in orders}
            template, days = "{}: the date {} could be {}.", " or ".join(choices)
            question = Message(template, where(spelling), UserText(spelling), days)
            raise Ambiguous(question, "date_order", choices)
    return possible[0]


def _moments_by_order(spelling: str, order: str | None) -> dict[str, Moment]:
    """What the spelling means in each of the `ORDERS` in which it is valid."""
    text, time_of_day = spelling.strip().lower(), time()
    if clock := _CLOCK.search(text):
        hour, rest, half, zone = clock.group("hour", "rest", "half", "zone")
        hour = int(hour) % 12 + 12 * (half == "p") if half else int(hour)
        try:
            time_of_day = time.fromisoformat(f"{hour:02}{rest}{zone or ''}")
        except ValueError:
            return {}
    days = _days_by_order(text.replace(clock[0], " ") if clock else text, order)
    return {name: _moment(day, time_of_day) for name, day in days.items()}


@lru_cache(maxsize=4096)
def _days_by_order(text: str, order: str | None) -> dict[str, date]:
    """A day whose spelling shows its order is valid in all `ORDERS`, so that it rules none out."""
    tokens = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(\d{4})(\d\d)(\d\d)", r"\1 \2 \3", text))
    if len(parts := [token for token in tokens if not _FILLER.fullmatch(token)]) != 3:
        return {}
    if len(parts[0]) == 4 or any(map(str.isalpha, parts)):
        shown = "mdy" if parts[0].isalpha() else "ymd" if len(parts[0]) == 4 else "dmy"
        return dict.fromkeys(ORDERS, day) if (day := _day_in_order(parts, shown)) else {}
    # Only a date with dashes may start with a two-digit year.
    orders = [order] if order else ORDERS if "-" in text else ["dmy", "mdy"]
    return {name: day for name in orders if (day := _day_in_order(parts, name))}


def _day_in_order(parts: list[str], order: str) -> date | None:
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if month.isalpha():
        from dateutil.parser import parserinfo

        month = str(parserinfo().month(month) or 0)
    with suppress(ValueError, OverflowError):
        if re.fullmatch(rf"{_YEAR}|\d\d", year) and len(day) <= 2:
            return date(int(year) + (2000 if len(year) == 2 else 0), int(month), int(day))
    return None


def _moment(day: date, clock: time) -> Moment:
    """Midnight counts as no time of day, since that is how programs store a bare date."""
    seconds = datetime.combine(day, clock, clock.tzinfo or UTC).timestamp()
    text = clock.isoformat()[:8]
    return Moment(seconds, day, "" if text == "00:00:00" else text)
