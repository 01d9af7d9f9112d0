"""Times of day: reading them in any locale, and keeping their gaps right where there is no date."""

import re
import unicodedata
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import pairwise

HOUR = 3600
DAY = 24 * HOUR
_LONGEST_LAG = 300
# Words for the half of the day, in lower case and without their dots and spaces.
_MORNING = (
    "am vorm fm ap dop de πμ öö sa pg ص قظ 上午 凌晨 清晨 早上 午前 오전 "
    "morgens vormittags damanhã damadrugada delamañana पूर्वाह्न सुबह"
)
_AFTERNOON = (
    "pm nachm em ip odp du μμ ös ch ptg م بظ 下午 中午 傍晚 晚上 午後 오후 "
    "mittags nachmittags abends datarde delatarde अपराह्न दोपहर शाम"
)
_HALF_DAYS = dict.fromkeys(_MORNING.split(), 0) | dict.fromkeys(_AFTERNOON.split(), 12)
_NIGHT = ("nachts", "danoite", "delanoche", "रात")
_FILLERS = re.compile(r"\b(klo|kl|um|uhr|at|à|às|alle|a las|om|г|ч|น|h|t)\b|[\s.,،-]")

_CLOCK = re.compile(
    r"(\D*)(\d{1,2})(?:[:.h]| h )(\d\d)(?:[:.](\d\d(?:[.,]\d+)?))?(\D*?)"
    r"(?:(?:z|utc|gmt)|(?:utc|gmt)?([+-])(\d\d?):?(\d\d)?)?"
)
# Japanese, Chinese and Korean may name the weekday and each unit, and put the zone first.
_EAST_ASIAN_WEEKDAY = re.compile(r"\(?(?:.曜日|星期.|[周週].|.요일)\)?|utc(?= ?\D{0,3}\d+[:时時])")
_EAST_ASIAN_CLOCK = re.compile(r"(\d\d?)[時时点시] ?(\d\d?)[分분](?: ?(\d\d?)[秒초])?")
_DIRECTION_MARKS = dict.fromkeys([0x200E, 0x200F, 0x061C, 0xFEFF, *range(0x202A, 0x202F), *range(0x2066, 0x206A)])
_TWELVE_HOUR = re.compile(r"(?:[^:]*\s)?(0?\d|1[0-2])(?:[:.]\d\d){1,2}")


def without_marks(text: str) -> str:
    """Text without the invisible marks that set writing direction."""
    return text if text.isascii() else text.translate(_DIRECTION_MARKS)


def tidy(stamp: str) -> str:
    """A date or time with plain digits and single spaces."""
    return " ".join(unicodedata.normalize("NFKC", without_marks(stamp)).replace("\u2212", "-").split())


@lru_cache(maxsize=4096)
def clock_seconds(text: str) -> float:
    """Seconds after midnight UTC of a time such as `9:05 p. m.` or `21:05:07+02:00`. Raises `ValueError`."""
    match = _CLOCK.fullmatch(_with_colons(tidy(text).lower()))
    if not match:
        raise ValueError(text)
    before, hours, minutes, seconds, after, sign, zone_hours, zone_minutes = match.groups()
    hour, minute = int(hours), int(minutes)
    second = float((seconds or "0").replace(",", "."))
    if word := _FILLERS.sub("", f"{before} {after}"):
        hour = _hour_of_day(hour, word)
    if hour > 24 or minute > 59 or second >= 61:
        raise ValueError(text)
    offset = int(zone_hours or 0) * HOUR + int(zone_minutes or 0) * 60
    return hour * HOUR + minute * 60 + second - (-offset if sign == "-" else offset)


def _hour_of_day(hour: int, word: str) -> int:
    """The hour on a 24-hour clock, given the word for the part of the day."""
    if word not in _HALF_DAYS and word not in _NIGHT:
        raise ValueError(word)
    # The Chinese midday starts at eleven.
    if hour > 12 or (word == "中午" and hour == 11):
        return hour
    if word in _NIGHT:
        return hour + 12 if 6 <= hour < 12 else hour % 12
    return hour % 12 + _HALF_DAYS[word]


def _with_colons(text: str) -> str:
    if text.isascii():
        return text
    text = _EAST_ASIAN_WEEKDAY.sub("", text)
    return _EAST_ASIAN_CLOCK.sub(lambda clock: "{}:{:0>2}:{:0>2}".format(*clock.groups("0")), text)


class Clock:
    """Turns times of day into rising seconds, across midnight and on a 12-hour clock with no am or pm.

    Args:
        midnight: The start of the first day, in seconds since the epoch.
        period: The seconds after which the clock starts again, from `clock_period`.
    """

    def __init__(self, midnight: float = 0.0, period: int = DAY) -> None:
        self._base, self._period = midnight, period
        self._last: float | None = None

    def at(self, seconds: float) -> float:
        """The next time, given as seconds after midnight."""
        if self._last is not None:
            step = seconds - self._last
            # A step back of up to an hour is lag or the end of summer time, not a new day.
            if step < -HOUR:
                self._base += step % self._period - step
            elif self._period < DAY and step > self._period - _LONGEST_LAG:
                # A late line from just before the clock started again.
                self._base -= self._period
        self._last = seconds
        return self._base + seconds


def clock_period(stamps: Iterable[str]) -> int:
    """Half a day if the hours, with no am or pm, all lie from 1 to 12 or from 0 to 11; otherwise a day."""
    hours = set()
    for stamp in stamps:
        if not (match := _TWELVE_HOUR.fullmatch(stamp)):
            return DAY
        hours.add(int(match[1]))
    return DAY if {0, 12} <= hours else DAY // 2


def clock_for(stamps: list[str]) -> Callable[[float], float]:
    """`Clock.at` for a table's times of day, running backwards if they are newest first."""
    period, times = clock_period(stamps), []
    for stamp in stamps:
        with suppress(ValueError):
            times.append(clock_seconds(stamp))
    steps = [later - earlier for earlier, later in pairwise(times)]
    clock = Clock(period=period)
    mostly_falls = sum(step < 0 for step in steps) >= sum(step > 0 for step in steps)
    span_forwards = sum(step % period for step in steps)
    span_backwards = sum(-step % period for step in steps)
    if mostly_falls and span_backwards < span_forwards:
        return lambda seconds: -clock.at(-seconds)
    return clock.at
