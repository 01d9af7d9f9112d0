"""Tells which of two messages came first, so that a memory never answers from the future."""

import hashlib
from collections.abc import Sequence
from typing import NamedTuple

from ..parsing.network.labels import Row

# A log with clock times and no dates is read as starting in 1970. No real chat is older than this, in 1973.
_EARLIEST_DATE = 1e8
_FINGERPRINT_BYTES = 8


class Moment(NamedTuple):
    """When a message was written: its time in seconds, and its place among all the messages of a memory."""

    time: float | None
    position: int | None

    def is_before(self, now: "Moment") -> bool:
        """Whether this moment of a memory had passed by `now`. Where the times cannot tell, the order decides.

        Args:
            now: Its position is None if the memory has not seen that message.
        """
        if self.time is not None and now.time is not None:
            share_a_clock = (self.time < _EARLIEST_DATE) == (now.time < _EARLIEST_DATE)
            if share_a_clock and (self.time != now.time or now.position is None):
                return self.time < now.time
        if self.position is None or now.position is None:
            return True
        return self.position < now.position


class Timeline:
    """The order of the messages that a memory has seen. It keeps a fingerprint of each, and no text.

    Args:
        fingerprints: Those of a saved timeline, oldest first.
        times: Their messages' times.
    """

    def __init__(self, fingerprints: Sequence[int] = (), times: Sequence[float | None] = ()) -> None:
        self.fingerprints = list(fingerprints)
        self.times = list(times)
        self._positions = {fingerprint: position for position, fingerprint in enumerate(fingerprints)}

    def find(self, message: Row) -> Moment:
        """When a message was written. Its position is None if it has not been seen.

        Args:
            message: A row of the message table.
        """
        time = message.get("time")
        position = self._positions.get(_fingerprint(message))
        if position is None:
            return Moment(time, None)
        known_time = self.times[position]
        if time is None or known_time is None or time == known_time:
            return Moment(known_time, position)
        return Moment(time, None)  # the same words, said again

    def add(self, message: Row) -> Moment:
        """Put a message at the end, unless it has been seen before.

        Args:
            message: A row of the message table.
        """
        time, position = self.find(message)
        if position is None:
            position = len(self.fingerprints)
            self.fingerprints.append(_fingerprint(message))
            self.times.append(time)
            self._positions[self.fingerprints[position]] = position
        return Moment(time, position)


def _fingerprint(message: Row) -> int:
    # Ids alone will not do: in many formats they are line numbers, which every export starts again.
    identity = ascii((message["id"], message["speaker"], message.get("text")))
    return int.from_bytes(hashlib.blake2b(identity.encode(), digest_size=_FINGERPRINT_BYTES).digest())
