"""Dates and times as people and programs write them, to seconds since the epoch. A time with no zone counts as UTC."""

import re
from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import cached_property, lru_cache
from itertools import pairwise

from ....core.times import machine_time
from ...context import ReadContext
from ...documents import Document
from ...errors import ChatError
from .clocks import DAY, HOUR, clock_for, clock_seconds, tidy

_NUMERIC_DATE = r"(\d{1,4})(?:[./-]|[年년]) ?(\d{1,2})(?:[./-]|[月월]) ?(\d{1,4})(?!\d)[.日일]?"
_NUMERIC_STAMP = re.compile(rf"(?:[^\W\d]{{2,9}}\.?,? )?{_NUMERIC_DATE}(.*)", re.S)
_PLAIN_CLOCK = re.compile(r"([01][0-9]|2[0-3]):([0-5][0-9])(?::([0-5][0-9]))?")
_SERIAL_DATE = re.compile(r"\s*[3-5]\d{4}(?:[.,](\d+))?\s*")
_SERIAL_OF_EPOCH = 25_569
_NO_TIME = ("", "nan", "nat", "null", "none", "na", "n/a", "#n/a", "-", "\\n")
_LONGEST_STAMP = 100
_BUDDHIST_ERA_OFFSET = 543
_STEP_BACK_OVER_MIDNIGHT = 20 * HOUR
_CLOCK_IN_STAMP = re.compile(
    r"(?<![\d:+-])(?P<hour>[01]?\d|2[0-3]):(?P<minute>[0-5]\d)(?::(?P<second>[0-5]\d(?:\.\d+)?))?(?![\d:])"
)
# JavaScript follows the offset with the zone's name, in the user's language.
_ZONE_IN_WORDS = re.compile(r"(?<=[+-]\d{4}) \([^()]*\)$")
# What dateparser does not know: a clock with dots, `p. m.`, and the Nordic words before a day or a time.
_DOTTED_CLOCK = re.compile(r"(?<=\s)(\d\d?)\.(\d\d)\.(\d\d)(?![\d.])")
_SPACED_HALF_DAY = re.compile(r"(?<=\d )([ap])\. m\.")
_NORDIC_FILLER = re.compile(r"\b(?:kl\.?|klo|den) (?=\d)")
# Other abbreviations, such as IST, stand for several zones. These American ones count as American.
_CLEAR_ZONE = re.compile(r"|Z|(UTC|GMT)?(\\?[+-].*)?|[ECMP][SD]T|[CEW]ES?T|AE[SD]T|NZ[SD]T|[JK]ST|MSK|HKT|SGT")


@lru_cache(maxsize=4096)
def day_seconds(parts: tuple[str, ...], order: str) -> float | None:
    """Midnight of a date, in seconds since the epoch, or None if there is no such day.

    Args:
        parts: The date's three numbers, as written.
        order: Which is which, such as `dmy`.
    """
    year, month, day = (parts[order.index(letter)] for letter in "ymd")
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    try:
        return datetime(_full_year(year), int(month), int(day), tzinfo=UTC).timestamp()
    except ValueError:
        return None


def _full_year(digits: str) -> int:
    year = int(digits)
    if len(digits) == 2:
        return year + (2000 if year < 70 else 1900)
    # Thai phones count years from the Buddhist era.
    return year - _BUDDHIST_ERA_OFFSET if 2500 < year < 2650 else year


class UnreadableTime(ChatError):
    """A value is not a time in any spelling that we know."""


class TimeReader:
    """Reads one file's times, in the file's order.

    Args:
        location: The file, for messages.
        context: Gives the date order, and takes the warnings.
        all_stamps: Gives every time in the file. It is called only when one cannot be read without the others.
        clock: Places a bare time of day. By default it is on the day of the last date above it.
    """

    def __init__(
        self,
        location: str,
        context: ReadContext,
        all_stamps: Callable[[], Iterable[object]] = tuple,
        clock: Callable[[float], float] | None = None,
    ) -> None:
        self._location, self._context, self._all_stamps = location, context, all_stamps
        self._order = context.date_order
        self._clock = clock
        self._last_dated: float | None = None

    @classmethod
    def for_field(cls, document: Document, key: str) -> "TimeReader":
        """A reader for the times that a document's records hold under `key`.

        Args:
            document: The file.
            key: The field that holds each record's time.
        """
        return cls(document.location, document.context, lambda: (row.fields.get(key) for row in document.records()))

    def read(self, stamp: object, place: str) -> float | None:
        """Seconds since the epoch; None for an empty value.

        Args:
            stamp: A number, a `datetime`, or a date or time in writing.
            place: Where it stands, for error messages.
        """
        # Most lines of a log have a time of this shape, which needs none of the slower steps.
        if isinstance(stamp, str) and (clock := _PLAIN_CLOCK.fullmatch(stamp)):
            return self._place_clock(int(clock[1]) * HOUR + int(clock[2]) * 60 + float(clock[3] or 0))
        seconds = machine_time(stamp)
        if seconds is None:
            return self._read_written(stamp, place)
        if isinstance(stamp, str) and _SERIAL_DATE.fullmatch(stamp) and self._has_serial_dates:
            seconds = float(round((seconds - _SERIAL_OF_EPOCH) * DAY))
        self._last_dated = seconds
        return seconds

    def read_day(self, date: object, place: str) -> float | None:
        """The time of a row that has a date but no time of day. It keeps its place within the day of the row above.

        Args:
            date: As for `read`.
            place: Where it stands, for error messages.
        """
        above = self._last_dated
        midnight = self.read(date, place)
        if above is not None and midnight is not None and 0 <= above - midnight < DAY:
            self._last_dated = above
            return above
        return midnight

    def _read_written(self, stamp: object, place: str) -> float | None:
        text = "" if stamp is None else tidy(str(stamp))
        if text.lower() in _NO_TIME:
            return None
        try:
            if (time_of_day := _time_of_day(text)) is not None:
                return self._place_clock(time_of_day)
            self._last_dated = self._read_dated(text, place)
            return self._last_dated
        except ChatError:
            raise
        except (ValueError, ArithmeticError):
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
        self._context.warn(f"{self._location}: the times are plain numbers, and were read as {outcome}.")
        return has_long_fraction

    def _read_dated(self, text: str, place: str) -> float:
        if len(text) > _LONGEST_STAMP:
            raise ValueError(text)
        text = _ZONE_IN_WORDS.sub("", text)
        match = _NUMERIC_STAMP.fullmatch(text)
        if not match:
            return self._spelled_dates.read(text)
        parts, rest = match.groups()[:3], match[4]
        is_year_first = len(parts[0]) > 2
        if not is_year_first and self._order is None:
            self._order = self._find_order(text, place)
        day = day_seconds(parts, "ymd" if is_year_first else self._order)
        if day is None:
            raise ValueError(text)
        time_of_day = _time_of_day(rest) if rest.strip(" ,") else 0.0
        if time_of_day is None:
            return self._spelled_dates.read(f"{datetime.fromtimestamp(day, UTC):%d %B %Y} {rest}")
        return day + time_of_day

    def _place_clock(self, time_of_day: float) -> float | None:
        if self._clock:
            return self._clock(time_of_day)
        if self._last_dated is not None:
            seconds = self._last_dated // DAY * DAY + time_of_day
            is_past_midnight = self._last_dated - seconds > _STEP_BACK_OVER_MIDNIGHT
            self._last_dated = seconds + DAY if is_past_midnight else seconds
            return self._last_dated
        # Among dated rows, seconds from an unknown midnight would sort as 1970.
        return self._undated_clock(time_of_day) if self._undated_clock else None

    @cached_property
    def _undated_clock(self) -> Callable[[float], float] | None:
        """A clock for a file in which no time has a date; otherwise None."""
        stamps = []
        for stamp in filter(None, self._all_stamps()):
            if (text := tidy(str(stamp))).lower() not in _NO_TIME:
                if _time_of_day(text) is None:
                    return None
                stamps.append(text)
        return clock_for(stamps)

    @cached_property
    def _spelled_dates(self) -> "_SpelledDates":
        return _SpelledDates()

    def _find_order(self, example: str, place: str) -> str:
        """Let all of the file's dates vote: an order must fit every one, and should keep them in sequence."""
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
            self._context.warn(
                f"{self._location}: in {example!r} the day or the month could come first; read as {guess}. "
                "Pass --date_order to choose."
            )
            return guess
        return best[0]


def _is_monotonic(days: list[float | None]) -> bool:
    known = [day for day in days if day is not None]
    return len({earlier < later for earlier, later in pairwise(known) if earlier != later}) < 2


def _time_of_day(text: str) -> float | None:
    try:
        return clock_seconds(text)
    except ValueError:
        return None


class _SpelledDates:
    """Dates with a month's name, in any language that dateparser knows. It remembers a file's language."""

    def __init__(self) -> None:
        from dateparser.date import DateDataParser

        self._parser = DateDataParser(
            settings={
                "PARSERS": ["absolute-time"],
                "REQUIRE_PARTS": ["day", "month"],
                # A leap year stands in for a missing one, so that the result does not depend on today's date.
                "RELATIVE_BASE": datetime(1972, 1, 1),
            }
        )
        self._parse = lru_cache(maxsize=4096)(self._parse_uncached)

    def read(self, text: str) -> float:
        """Seconds since the epoch. Raises `ValueError`."""
        text = _DOTTED_CLOCK.sub(r"\1:\2:\3", text)
        text = _SPACED_HALF_DAY.sub(r"\1m", text)
        text = _NORDIC_FILLER.sub("", text)
        # dateparser takes milliseconds a call, so it sees only a few clock times a day and the rest is added here.
        offset = 0.0
        if clock := _CLOCK_IN_STAMP.search(text):
            hour = int(clock["hour"])
            # With or without a word for am or pm, 1 to 11 read alike, and so do 13 to 23.
            first_hour = hour if hour in (0, 12) else 1 if hour < 12 else 13
            offset = (hour - first_hour) * HOUR + int(clock["minute"]) * 60 + float(clock["second"] or 0)
            text = f"{text[: clock.start()]}{first_hour:02}:00:00{text[clock.end() :]}"
        seconds = self._parse(text)
        if seconds is None:
            raise ValueError(text)
        return seconds + offset

    def _parse_uncached(self, text: str) -> float | None:
        has_words = re.search(r"[^\W\d]{2}|[月월]", text)
        moment = self._parser.get_date_data(text).date_obj if has_words and re.search(r"\d", text) else None
        if moment is None or not _CLEAR_ZONE.fullmatch(moment.tzname() or ""):
            return None
        return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
