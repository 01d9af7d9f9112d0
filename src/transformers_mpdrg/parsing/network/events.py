"""When did something last happen, for many messages at once."""

import numpy as np

from .text import FAR

LOOKAHEAD = 30
_NEARNESS = (1 - np.log(np.maximum(np.arange(FAR + 1), 1)) / np.log(FAR)).astype(np.float32)


class Events:
    """Events, each a key at one of `size` positions. A negative key is no event. Queries broadcast."""

    def __init__(self, keys: np.ndarray, positions: np.ndarray, size: int) -> None:
        # Keys lie so far apart on one sorted line that a neighbour with another key is always too far to count.
        self._stride = size + 2 * FAR
        codes = np.sort((keys * self._stride + positions)[keys >= 0])
        self._codes = np.concatenate([[-(2**62)], codes, [2**62]])

    def since(self, keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """How far back each key last occurred, or FAR."""
        codes = keys * self._stride + positions
        return np.minimum(codes - self._codes[self._codes.searchsorted(codes) - 1], FAR)

    def until(self, keys: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """How far ahead each key next occurs, or FAR when that is beyond the lookahead."""
        codes = keys * self._stride + positions
        distances = self._codes[self._codes.searchsorted(codes, "right")] - codes
        return np.where(distances <= LOOKAHEAD, distances, FAR)

    def count(self, keys: np.ndarray, start: np.ndarray, stop: np.ndarray) -> np.ndarray:
        """How often each key occurs from `start` up to but not including `stop`."""
        base = keys * self._stride
        return self._codes.searchsorted(base + stop) - self._codes.searchsorted(base + start)


def nearness(distances: np.ndarray) -> np.ndarray:
    """1 for the next message, falling with the logarithm to 0 for FAR."""
    return _NEARNESS[np.clip(distances, 0, FAR)]


def amount(counts: np.ndarray) -> np.ndarray:
    """A count on a scale of about 0 to 2."""
    return np.log1p(np.maximum(counts, 0).astype(np.float32)) / 2


def stack(columns: list[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """Columns that broadcast to `shape`, as float32 [*shape, len(columns)]."""
    stacked = np.empty((len(columns), *shape), np.float32)
    for index, column in enumerate(columns):
        stacked[index] = column
    return np.ascontiguousarray(np.moveaxis(stacked, 0, -1))
