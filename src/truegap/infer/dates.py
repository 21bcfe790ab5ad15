"""Dates as people write them, in cells and in file names. None is guessed at."""

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone

from truegap.core.messages import InputError, Option, UserText

ORDERS = ("dmy", "mdy", "ymd")
_MONTHS = (
    "january february march april may june july august september october november december".split()  # noqa: SIM905
)
_WEEKDAY = re.compile(r"\b(mon|tues?|wed(nes)?|thu(rs?)?|fri|sat(ur)?|sun)(day)?\b")
_CLOCK = re.compile(
    r"(?:(?<=\d)t|\b)(\d{1,2}):(\d\d)(?::(\d\d)(?:[.,](\d+))?)?\s*(?:([ap])\.?m\.?)?"
    r"\s*(?:z|utc|gmt)?\s*(?:([-+])(\d\d):?(\d\d)?)?"
)
_YEAR = r"(?:19|20)\d\d"
_ISO = re.compile(rf"{_YEAR}-?\d\d-?\d\d($|[t ]\d\d)|20\d{{10}}(\d\d)?$")
ISO_DAY = r"^\d{4}-\d\d-\d\d"
_MONTH = "(?:" + "|".join(f"{name[:3]}(?:{name[3:]})?" for name in _MONTHS) + "|sept)"
_IN_NAME = re.compile(
    rf"(?<!\d)(?P<day>{_YEAR}([-_./]?)\d\d\2\d\d|{_YEAR}([-_.])\d\d?\3\d\d?"
    rf"|\d\d?([-_./])\d\d?\4{_YEAR}|\d\d?[-_ ]?{_MONTH}[-_ ]?{_YEAR}"
    rf"|{_MONTH}[-_ ]?\d\d?,?[-_ ]{_YEAR})"
    # What follows may be a time of day, unless it is another date.
    rf"(?:[-_t ]?(?!{_YEAR}(?:[-_.]\d\d?[-_.]\d|\d{{4}}))"
    r"(?P<hour>[01]\d|2[0-3])[-_:.h]?(?P<minute>[0-5]\d)(?:[-_:.]?(?P<second>[0-5]\d))?)?"
    r"(?!\d)"
)
# A spreadsheet counts days from here.
_SERIAL_ZERO = datetime(1899, 12, 30)


@dataclass(frozen=True, order=True, slots=True)
class Moment:
    """`seconds` puts moments in order, with UTC where no zone is given. `day` is as written."""

    seconds: float
    day: date
    clock: str = ""

    def __str__(self) -> str:
        return f"{self.day}T{self.clock}" if self.clock else str(self.day)


def parse_dates(
    spellings: Sequence[str], where: Callable[[str], str], order: str | None = None
) -> list[Moment]:
    """Each spelling's moment. All must put day and month in one order, which any may settle.

    `where` names the place of a spelling, for an error.

    >>> [str(one) for one in parse_dates(["03/04/2026", "13/04/2026", "May 2nd, 2026"], str)]
    ['2026-04-03', '2026-04-13', '2026-05-02']
    """
    sure = [_machine_made(spelling) for spelling in spellings]
    typed = [spelling for spelling, moment in zip(spellings, sure, strict=True) if moment is None]
    rest = iter(_settled(typed, where, order))
    return [moment or next(rest) for moment in sure]


def _settled(spellings: list[str], where: Callable[[str], str], order: str | None) -> list[Moment]:
    readings = [_readings(spelling, order) for spelling in spellings]
    left, settler = list(ORDERS), ""
    for spelling, found in zip(spellings, readings, strict=True):
        if not found:
            fitting = f" in the order {order}" if order and _readings(spelling, None) else ""
            raise InputError(
                "{}: {} is not a date{}. Give the year, month and day, as in 2026-03-14.",
                where(spelling),
                UserText(spelling),
                fitting,
            )
        if not (fits := [one for one in left if one in found]):
            raise InputError(
                "{}: the dates {} and {} put day and month in different orders. Write them all "
                "one way, as in 2026-03-14.",
                where(spelling),
                UserText(settler),
                UserText(spelling),
            )
        left, settler = fits, settler if fits == left else spelling
    for spelling, found in zip(spellings, readings, strict=True):
        if len({found[one] for one in left}) > 1:
            days = {found[one].day: one for one in left}
            could = " or ".join(f"{day.day} {day:%B %Y}" for day in days)
            raise InputError(
                "{place}: the date {spelling} could be {could}. Say which with {date_order}, or "
                "write it as in 2026-03-14.",
                place=where(spelling),
                spelling=UserText(spelling),
                could=could,
                date_order=Option("date_order", " or ".join(days.values())),
            )
    return [found[left[0]] for found in readings]


def dates_in(name: str) -> list[str]:
    """The spellings of dates in the name of a file or a version, ready for `parse_dates`.

    >>> dates_in("runs/20260105_0930/gpt-4o-2024-08-06.csv")
    ['20260105 09:30:00', '2024-08-06']
    """
    found = [
        one["day"]
        + (f" {one['hour']}:{one['minute']}:{one['second'] or '00'}" if one["hour"] else "")
        for one in _IN_NAME.finditer(name.lower().replace("\\", "/"))
    ]
    return [spelling for spelling in dict.fromkeys(found) if _readings(spelling, None)]


def _readings(spelling: str, order: str | None) -> dict[str, Moment]:
    """The moment that a spelling means in each order of day, month and year that it could be in."""
    text = spelling.strip().lower()
    try:
        clock = _CLOCK.search(text)
        rest = text.replace(clock[0], " ") if clock else text
        days = _days(_WEEKDAY.sub(" ", rest), order)
        return {one: _moment(day, clock and _time(clock)) for one, day in days.items()}
    except (ValueError, OverflowError):
        return {}


def _machine_made(spelling: str) -> Moment | None:
    """ISO 8601, Unix time in seconds or finer, or a spreadsheet's count of days."""
    text = spelling.strip().lower()
    if _ISO.match(text):
        joined = len(text) > 8 and text.isdigit()
        try:
            instant = datetime.fromisoformat(f"{text[:8]}T{text[8:]}" if joined else text.upper())
        except ValueError:
            return None
    elif re.fullmatch(r"1\d{9}(\d{3}){0,3}(\.\d*)?", text):
        instant = datetime.fromtimestamp(float(text) / 10 ** (len(text.split(".")[0]) - 10), UTC)
    elif re.fullmatch(r"[3-6]\d{4}(\.\d*)?", text):
        instant = _SERIAL_ZERO + timedelta(seconds=round(float(text) * 86400))
    else:
        return None
    return _moment(instant.date(), instant.timetz())


def _days(text: str, order: str | None) -> dict[str, date]:
    if re.fullmatch(r"\s*\d{8}\s*", text):
        return dict.fromkeys(ORDERS, date.fromisoformat(text.strip()))
    parts = re.findall(r"\d+|[^\W\d_]+", re.sub(r"(?<=\d)(st|nd|rd|th)\b|\b(of|at)\b", " ", text))
    if len(parts) != 3:
        return {}
    named = [place for place, part in enumerate(parts) if re.fullmatch(_MONTH, part)]
    for place in named:
        parts[place] = str([name[:3] for name in _MONTHS].index(parts[place][:3]) + 1)
    if len(parts[0]) == 4 or named:
        sure = "ymd" if len(parts[0]) == 4 else "mdy" if named == [0] else "dmy"
        day = dict(_valid(parts, [sure])).get(sure)
        return {} if day is None or named not in ([], [0], [1]) else dict.fromkeys(ORDERS, day)
    # Only dashes leave it open whether a short year comes first.
    usual = ORDERS if "-" in text else ORDERS[:2]
    return dict(_valid(parts, [order] if order else usual))


def _valid(parts: list[str], orders: Iterable[str]) -> Iterable[tuple[str, date]]:
    for order in orders:
        year, month, day = (parts[order.index(letter)] for letter in "ymd")
        if re.fullmatch(rf"{_YEAR}|\d\d", year) and len(day) <= 2:
            try:
                yield order, date(int(year) + 2000 * (len(year) == 2), int(month), int(day))
            except ValueError:
                continue


def _time(clock: re.Match[str]) -> time:
    hour, minute, second, fraction, half, sign, zone_hours, zone_minutes = clock.groups("")
    hours = int(hour) % 12 + (12 if half == "p" else 0) if half else int(hour)
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    zone = timezone(-offset if sign == "-" else offset)
    return time(hours, int(minute), int(second or 0), int(fraction[:6].ljust(6, "0")), zone)


def _moment(day: date, clock: time | None) -> Moment:
    """Midnight counts as no time at all, since that is how programs store a bare date."""
    clock = clock or time()
    seconds = datetime.combine(day, clock, clock.tzinfo or UTC).timestamp()
    shown = clock.isoformat()[:8]
    return Moment(seconds, day, "" if shown == "00:00:00" else shown)
