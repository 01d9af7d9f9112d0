"""Dates and times as people and programs write them, to seconds since the epoch. A time with no zone counts as UTC."""

import math
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterable
from datetime import UTC, date, datetime, time
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from .errors import ChatError
from .reading import Reading

DAY = 86_400
_MORNING = (
    "am",
    "vorm",
    "fm",
    "ap",
    "dop",
    "de",
    "πμ",
    "öö",
    "sa",
    "pg",
    "ص",
    "قظ",
    "上午",
    "凌晨",
    "清晨",
    "早上",
    "午前",
    "오전",
)
_AFTERNOON = (
    "pm",
    "nachm",
    "em",
    "ip",
    "odp",
    "du",
    "μμ",
    "ös",
    "ch",
    "ptg",
    "م",
    "بظ",
    "下午",
    "中午",
    "傍晚",
    "晚上",
    "午後",
    "오후",
)
_HALF_DAYS = dict.fromkeys(
    (*_MORNING, "morgens", "vormittags", "damanhã", "damadrugada", "delamañana", "पूर्वाह्न", "सुबह"), 0
) | dict.fromkeys(
    (*_AFTERNOON, "mittags", "nachmittags", "abends", "datarde", "delatarde", "अपराह्न", "दोपहर", "शाम"), 12
)
_NIGHT = ("nachts", "danoite", "delanoche", "रात")
_FILLERS = re.compile(r"\b(klo|kl|um|uhr|at|à|às|alle|a las|om|г|ч|น|h|t)\b|[\s.,،-]")

NUMERIC_DATE = r"(\d{1,4})(?:[./-]|[年년]) ?(\d{1,2})(?:[./-]|[月월]) ?(\d{1,4})(?!\d)[.日일]?"
_NUMERIC_STAMP = re.compile(rf"(?:[^\W\d]{{2,9}}\.?,? )?{NUMERIC_DATE}(.*)", re.S)
_CLOCK = re.compile(
    r"(\D*)(\d{1,2})(?:[:.h]| h )(\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?(\D*?)"
    r"(?:(?:z|utc|gmt)|(?:utc|gmt)?([+-])(\d\d?):?(\d\d)?)?"
)
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, 0x061C, 0xFEFF, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])
_SERIAL_DATE = re.compile(r"\s*[3-5]\d{4}(?:[.,](\d+))?\s*")
_SERIAL_OF_EPOCH = 25_569
_COMPACT_DATE = re.compile(r"((?:19|20)\d\d[01]\d[0-3]\d)([0-2]\d[0-5]\d[0-5]\d)?")
_NUMBER = re.compile(r"[+-]?\d+([.,]\d*)?(e[+-]?\d+)?", re.I)


def without_marks(text: str) -> str:
    """Text without the invisible marks that set writing direction."""
    return text if text.isascii() else text.translate(_DIRECTION_MARKS)


def _tidy(stamp: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", without_marks(stamp)).split())


@lru_cache(maxsize=4096)
def clock_seconds(text: str) -> float:
    """Seconds after midnight UTC of a time such as `9:05 p. m.` or `21:05:07+02:00`. Raises `ValueError`."""
    match = _CLOCK.fullmatch(_tidy(text).lower())
    if not match:
        raise ValueError(text)
    before, hours, minutes, seconds, after, sign, zone_hours, zone_minutes = match.groups()
    hour, second = int(hours), float((seconds or "0").replace(",", "."))
    if word := _FILLERS.sub("", f"{before} {after}"):
        if word not in _HALF_DAYS and word not in _NIGHT:
            raise ValueError(text)
        half = _HALF_DAYS.get(word, 12 if 6 <= hour < 12 else 0)
        hour = hour if hour > 12 or (word == "中午" and hour == 11) else hour % 12 + half
    if hour > 24 or int(minutes) > 59 or second >= 61:
        raise ValueError(text)
    offset = int(f"{sign}1") * (int(zone_hours) * 3600 + int(zone_minutes or 0) * 60) if sign else 0
    return hour * 3600 + int(minutes) * 60 + second - offset


@lru_cache(maxsize=4096)
def day_seconds(parts: tuple[str, ...], order: str) -> float | None:
    """Midnight of a date's three numbers in an order such as `dmy`, or None if there is no such day."""
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    number = int(year) + (0 if len(year) == 4 else 2000 if int(year) < 70 else 1900)
    try:
        # Thai phones count years from the Buddhist era.
        return datetime(number - 543 if 2500 < number < 2650 else number, int(month), int(day), tzinfo=UTC).timestamp()
    except ValueError:
        return None


def machine_time(value: Any) -> float | None:
    """An ISO 8601 time, a `datetime`, or seconds, milli-, micro- or nanoseconds since the epoch; otherwise None."""
    try:
        if isinstance(value, str):
            value = value.strip()
            if compact := _COMPACT_DATE.fullmatch(value):
                value = f"{compact[1]}T{compact[2] or '00'}"
            is_number = _NUMBER.fullmatch(value)
            value = float(value.replace(",", ".")) if is_number else datetime.fromisoformat(value)
        if isinstance(value, date):
            moment = value if isinstance(value, datetime) else datetime.combine(value, time())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        seconds = float(value)
    except (ValueError, TypeError, OverflowError):
        return None
    for unit in (1, 1e3, 1e6, 1e9):
        if math.isfinite(seconds) and abs(seconds) / unit < 3e11:
            return seconds / unit
    return None


class UnreadableTime(ChatError):
    """A value is not a time in any spelling that we know."""


class Clock:
    """Turns times of day into rising seconds, across midnight and on a 12-hour clock with no am or pm."""

    def __init__(self, midnight: float = 0.0, period: int = DAY) -> None:
        self._base, self._period = midnight, period
        self._last: float | None = None

    def at(self, seconds: float) -> float:
        """The next time, given as seconds after midnight."""
        if self._last is not None:
            step = seconds - self._last
            # A step back of up to an hour is lag or the end of summer time, not a new day.
            if step < -3600:
                self._base += step % self._period - step
            elif self._period < DAY and step > self._period - 300:
                self._base -= self._period
        self._last = seconds
        return self._base + seconds


class TimeReader:
    """Reads one file's times. `all_stamps` is called only if day and month have to be told apart."""

    def __init__(self, location: str, reading: Reading, all_stamps: Callable[[], Iterable[Any]]) -> None:
        self._location, self._reading, self._all_stamps = location, reading, all_stamps
        self._order = reading.date_order
        self.clock = Clock()

    def read(self, stamp: Any, place: str) -> float | None:
        """Seconds since the epoch; None for an empty value."""
        if (seconds := machine_time(stamp)) is not None:
            is_serial = isinstance(stamp, str) and _SERIAL_DATE.fullmatch(stamp) and self._has_serial_dates
            return float(round((seconds - _SERIAL_OF_EPOCH) * DAY)) if is_serial else seconds
        text = "" if stamp is None else _tidy(str(stamp))
        if text.lower() in ("", "nan", "nat", "null", "none", "na", "n/a", "#n/a", "-", "\\n"):
            return None
        try:
            return self._read_text(text, place)
        except ChatError:
            raise
        except (ValueError, OverflowError, ArithmeticError, Warning):
            raise UnreadableTime(
                f"{self._location}, {place}: cannot read the time {text[:60]!r}. Write it like 2024-01-31 17:45, "
                "check --date_order, or ignore a table's times with --column time=."
            ) from None

    @cached_property
    def _has_serial_dates(self) -> bool:
        """Spreadsheets count days. Seconds after midnight can be as large, but are whole or have few decimals."""
        has_long_fraction = False
        for stamp in filter(None, self._all_stamps()):
            if not (match := _SERIAL_DATE.fullmatch(str(stamp))):
                return False
            has_long_fraction |= len(match[1] or "") > 3
        outcome = "days, as a spreadsheet counts them" if has_long_fraction else "seconds; write dates as 2024-01-31"
        self._reading.warn(f"{self._location}: the times are plain numbers, and were read as {outcome}.")
        return has_long_fraction

    def _read_text(self, text: str, place: str) -> float:
        if len(text) > 80:
            raise ValueError(text)
        if match := _NUMERIC_STAMP.fullmatch(text):
            parts, rest = match.groups()[:3], match[4]
            if len(parts[0]) <= 2 and self._order is None:
                self._order = self._find_order(text, place)
            day = day_seconds(parts, "ymd" if len(parts[0]) > 2 else self._order)
            if day is None:
                raise ValueError(text)
            try:
                return day + (clock_seconds(rest) if rest.strip(" ,") else 0)
            except ValueError:
                return _spelled_out(f"{datetime.fromtimestamp(day, UTC):%Y-%m-%d} {rest}")
        try:
            return self.clock.at(clock_seconds(text))
        except ValueError:
            return _spelled_out(text)

    def _find_order(self, example: str, place: str) -> str:
        dates: list[tuple[str, ...]] = []
        for stamp in self._all_stamps():
            match = _NUMERIC_STAMP.fullmatch(_tidy(str(stamp)))
            if match and len(match[1]) <= 2 and dates[-1:] != [match.groups()[:3]]:
                dates.append(match.groups()[:3])
        # No country writes the month first with dots.
        is_dotted = re.search(r"\d\. ?\d+\. ?\d", example[:16]) and "/" not in example
        orders = ("dmy", "ymd") if is_dotted else ("dmy", "mdy", "ymd")
        days = {order: [day_seconds(parts, order) for parts in dates] for order in orders}
        possible = [order for order in orders if None not in days[order]]
        if not possible:
            # Reading on in the closest order stops at the very line that does not fit.
            return min(orders, key=lambda order: days[order].count(None))
        in_sequence = [order for order in possible if _is_monotonic(days[order])] or possible
        best = [order for order in in_sequence if order != "ymd"] or in_sequence
        if len(best) > 1 and days["dmy"] != days["mdy"] and len(dates) > 1:
            raise ChatError(
                f"{self._location}, {place}: in {example!r} the day or the month could come first, and no other date "
                "settles it. Pass --date_order dmy or --date_order mdy."
            )
        if any(days[order] != days[best[0]] for order in possible if order != "ymd"):
            guess = "mdy" if len(best) > 1 and re.search("[AP]M", example) else best[0]
            self._reading.warn(
                f"{self._location}: in {example!r} the day or the month could come first; read as {guess}. "
                "Pass --date_order to choose."
            )
            return guess
        return best[0]


def _is_monotonic(days: list[Any]) -> bool:
    return len({earlier < later for earlier, later in pairwise(days) if earlier != later}) < 2


def _spelled_out(text: str) -> float:
    from dateutil import parser

    if not re.search(r"[^\W\d]{3}", text):
        raise ValueError(text)
    with warnings.catch_warnings(action="error"):
        # A leap year stands in for a missing one, so that the result does not depend on today's date.
        moment = parser.parse(text, default=datetime(1972, 1, 1), tzinfos=_zone_offset)
    return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()


def _zone_offset(name: str | None, offset: int | None) -> int:
    hours = {
        "EST": -5,
        "EDT": -4,
        "CST": -6,
        "CDT": -5,
        "MST": -7,
        "MDT": -6,
        "PST": -8,
        "PDT": -7,
        "CET": 1,
        "CEST": 2,
    }
    if offset is None and name and name not in hours:
        raise ValueError(name)
    return offset if offset is not None else hours.get(name or "", 0) * 3600
