"""Dates and times as people and programs write them, to seconds since the epoch. A time with no zone counts as UTC."""

import re
import warnings
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import Any

from ..core.times import machine_time
from .clocks import DAY, clock_for, clock_seconds, tidy
from .errors import ChatError
from .reading import Reading

_NUMERIC_DATE = r"(\d{1,4})(?:[./-]|[年년]) ?(\d{1,2})(?:[./-]|[月월]) ?(\d{1,4})(?!\d)[.日일]?"
_NUMERIC_STAMP = re.compile(rf"(?:[^\W\d]{{2,9}}\.?,? )?{_NUMERIC_DATE}(.*)", re.S)
_SERIAL_DATE = re.compile(r"\s*[3-5]\d{4}(?:[.,](\d+))?\s*")
_SERIAL_OF_EPOCH = 25_569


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


class UnreadableTime(ChatError):
    """A value is not a time in any spelling that we know."""


class TimeReader:
    """Reads one file's times.

    `all_stamps` is called only when one value cannot be read without the others. `clock` places a bare time of day.
    """

    def __init__(
        self,
        location: str,
        reading: Reading,
        all_stamps: Callable[[], Iterable[Any]],
        clock: Callable[[float], float] | None = None,
    ) -> None:
        self._location, self._reading, self._all_stamps = location, reading, all_stamps
        self._order = reading.date_order
        self._clock = clock

    def read(self, stamp: Any, place: str) -> float | None:
        """Seconds since the epoch; None for an empty value."""
        if (seconds := machine_time(stamp)) is not None:
            is_serial = isinstance(stamp, str) and _SERIAL_DATE.fullmatch(stamp) and self._has_serial_dates
            return float(round((seconds - _SERIAL_OF_EPOCH) * DAY)) if is_serial else seconds
        text = "" if stamp is None else tidy(str(stamp))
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
            seconds = clock_seconds(text)
        except ValueError:
            return _spelled_out(text)
        self._clock = self._clock or clock_for([tidy(str(stamp)) for stamp in self._all_stamps() if stamp])
        return self._clock(seconds)

    def _find_order(self, example: str, place: str) -> str:
        dates: list[tuple[str, ...]] = []
        for stamp in self._all_stamps():
            match = _NUMERIC_STAMP.fullmatch(tidy(str(stamp)))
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
