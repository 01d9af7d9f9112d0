"""Pure functions that decide which examples a round sees, and in what order."""

import numpy as np
from numpy.typing import NDArray

from .table import RowIndices

BATCHES_SORTED_TOGETHER = 32
NEIGHBOURS_IN_A_RUN = 16
# In characters. Shorter messages cost about the same.
SHORT_MESSAGE = 32


def shuffled_runs(pool: RowIndices, size: int, rng: np.random.Generator) -> RowIndices:
    """`pool` in a random order that keeps neighbours together, such that `size` rows hold some dozens of runs.

    Neighbours share most of their messages, which a scorer then encodes once.
    """
    run = int(np.clip(size // 64, 1, 512))
    place_of_run = rng.permutation(-(-len(pool) // run))
    return pool[np.argsort(place_of_run[np.arange(len(pool)) // run], kind="stable")]


def shard_for_round(pool: RowIndices, size: int, round_number: int, seed: int) -> RowIndices:
    """The rows of one round, in rising order. No row comes again until all of `pool` has been used."""
    if size >= len(pool):
        return pool
    order = shuffled_runs(pool, size, np.random.default_rng(seed))
    return np.sort(order.take(np.arange(size) + (round_number - 1) * size, mode="wrap"))


def order_in_runs(count: int, total: int, rng: np.random.Generator) -> RowIndices:
    """`total` positions below `count`, each as often as the others, in shuffled runs of neighbours.

    Neighbours share most of their messages, which a matcher then encodes once for all of them.
    """
    passes = []
    for _ in range(-(-total // count)):
        # The runs start at other places in each pass.
        positions = np.roll(np.arange(count), rng.integers(NEIGHBOURS_IN_A_RUN))
        runs = np.split(positions, range(NEIGHBOURS_IN_A_RUN, count, NEIGHBOURS_IN_A_RUN))
        passes += [runs[number] for number in rng.permutation(len(runs))]
    return np.concatenate(passes)[:total]


def pair_sizes(responses: NDArray[np.integer], addressed: NDArray[np.integer]) -> NDArray[np.integer]:
    """A length to sort by that keeps both the responses and their addressees alike within a batch."""
    band = np.log2(addressed.clip(min=SHORT_MESSAGE)).astype(np.int64)
    return band * (responses.max() + 1) + responses


def training_order(lengths: NDArray[np.integer], total: int, batch_size: int, rng: np.random.Generator) -> RowIndices:
    """`total` positions in `lengths`, each as often as the others, in shuffled batches of similar length."""
    passes = -(-total // len(lengths))
    order = np.concatenate([rng.permutation(len(lengths)) for _ in range(passes)])[:total]
    # Sorting across passes would put the copies of one example into one batch.
    span = max(1, min(BATCHES_SORTED_TOGETHER, len(lengths) // batch_size)) * batch_size
    order = order[np.lexsort((lengths[order], np.arange(total) // span))]
    whole = total - total % batch_size
    return np.concatenate([rng.permutation(order[:whole].reshape(-1, batch_size)).ravel(), order[whole:]])
