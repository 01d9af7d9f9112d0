"""Chooses the few examples of a pilot, such that each costs what it would in the full run."""

from collections.abc import Mapping
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from datasets import Dataset
from transformers import TrainerCallback

from ..data.examples import make_examples
from ..data.sampling import shard_for_round, shuffled_runs
from ..data.table import ExampleTable, RowIndices
from ..em.rounds import Rounds
from ..em.selection import can_train_on
from ..em.trainer import EMTrainer
from .forecast import RoundSize

# Of a longer chat, only this many stretches become examples.
STRETCHES, MESSAGES_IN_A_STRETCH = 20, 2500


class Sample(NamedTuple):
    """The examples of part of a chat, which has `scale` times as many."""

    examples: Dataset
    scale: float


def sample_examples(chat: Dataset, options: Mapping[str, Any]) -> Sample:
    """`make_examples` with `options`, on evenly spread stretches of a long chat."""
    part = chat
    if len(chat) > STRETCHES * MESSAGES_IN_A_STRETCH:
        starts = np.linspace(0, len(chat) - MESSAGES_IN_A_STRETCH, STRETCHES, dtype=int)
        part = chat.select((starts[:, None] + np.arange(MESSAGES_IN_A_STRETCH)).ravel(), keep_in_memory=True)
    return Sample(make_examples(part, **options), len(chat) / len(part))


def longest_examples(examples: Dataset, count: int) -> Dataset:
    """The longest examples that a round can train on, and the longest that an E-step would score."""
    table = ExampleTable(examples, "The chat")
    longest_first = np.argsort(-table.lengths, kind="stable")
    kinds = (table.first_labels >= 0, ~table.is_given)
    rows = np.union1d(*(longest_first[is_of_kind[longest_first]][:count] for is_of_kind in kinds))
    return table.examples.select(rows if len(rows) else longest_first[:count], keep_in_memory=True)


def use_typical_examples(trainer: EMTrainer, full: RoundSize, validated: int) -> None:
    """Make round 1 train on some of the full run's batches, and the E-step and validation score runs of neighbours.

    A few random examples would be padded more than the full run's batches are, and would share no work in scoring.
    """
    rounds, seed = trainer.rounds, trainer.args.seed
    trainer.add_callback(_NextPool(rounds, _neighbours(rounds.pool, rounds.shard_size, full.shard, seed)))
    rounds.pool = _whole_batches(rounds, full.shard, seed)
    for name, validation in trainer.validation_sets.items():
        rows = _neighbours(validation.rows, validated, full.validation, seed)
        trainer.validation_sets[name] = validation._replace(rows=rows)


def _neighbours(rows: RowIndices, count: int, full_count: int, seed: int) -> RowIndices:
    """No longer runs than a sample of `full_count` has, and enough of them to be typical."""
    return np.sort(shuffled_runs(rows, min(full_count, 4 * count), np.random.default_rng(seed))[:count])


def _whole_batches(rounds: Rounds, full_shard: int, seed: int) -> RowIndices:
    """The examples of the first batches of a round of full size."""
    labelled = rounds.pool[can_train_on(rounds.table.first_labels[rounds.pool], rounds.new_thread)]
    whole_round = copy(rounds)
    whole_round.state = rounds.first_state()
    whole_round.state.selected = selected = shard_for_round(labelled, full_shard, 1, seed)
    whole_round.m_step_size = len(selected)
    return np.sort(selected[whole_round.training_order()[: rounds.shard_size]])


class _NextPool(TrainerCallback):
    """Gives the next round other examples."""

    def __init__(self, rounds: Rounds, pool: RowIndices) -> None:
        self._rounds, self._pool = rounds, pool

    def on_epoch_end(self, *_: object, **__: object) -> None:
        self._rounds.pool = self._pool
