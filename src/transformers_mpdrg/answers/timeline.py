"""Tells which of two messages came first, so that a memory never answers from the future."""

from typing import NamedTuple

from ..parsing.network.labels import Row
from .quotations import digest

# A log with clock times and no dates is read as starting in 1970. No real chat is older than this, in 1973.
_EARLIEST_DATE = 1e8


class Moment(NamedTuple):
    """When a message was written: its time in seconds, and its place among all the messages of a memory."""

    time: float | None
    position: int | None  # None if the memory has not seen the message

    def is_before(self, now: "Moment") -> bool:
        """Whether this moment of a memory had passed by `now`. Where the times cannot tell, the order decides."""
        if self.time is not None and now.time is not None:
            share_a_clock = (self.time < _EARLIEST_DATE) == (now.time < _EARLIEST_DATE)
            if share_a_clock and (self.time != now.time or now.position is None):
                return self.time < now.time
        if self.position is None or now.position is None:
            return True
        return self.position < now.position


def fingerprint(message: Row) -> int:
    """A number that a message has in every export, unless it is edited or its id changes."""
    # Ids alone will not do: in many formats they are line numbers, which every export starts again.
    identity = ascii((message["id"], message["speaker"], message.get("text")))
    return digest(identity)
