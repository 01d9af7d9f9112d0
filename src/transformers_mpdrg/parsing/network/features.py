"""Each message's likeliest parents, and the numbers that describe them, for a stretch of chat at once."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .events import LOOKAHEAD, Events, amount, nearness, stack
from .text import FAR, MENTION_SLOTS, WINDOW, Reading, Traits

CANDIDATES = 19
_ALWAYS_CANDIDATES = 8  # the latest messages, whatever else is known
_RECENT = 30
_REPEATS = 6  # a word is matched with this many of its earlier uses
_TRAIT = {name: index for index, name in enumerate(Traits._fields)}
_HABITS = ("mentions", "length", "few_words", "asks", "unknown_words", "capitalized", "tokenized", "spaced_mark")
_STYLE = [_TRAIT[name] for name in _HABITS]


class Features(NamedTuple):
    """The network's input for R of a stretch's M messages, as arrays or tensors. Index -1 is no message.

    A row has C = CANDIDATES + 1 slots: padding, then its candidates, oldest first, then "new thread".
    """

    words: Any  # [M, WORD_SLOTS]
    traits: Any  # [M, traits]
    around: Any  # [R, 4] the message, the one before, the one after, and the speaker's last
    situation: Any  # [R, features]
    candidates: Any  # [R, C]
    pairs: Any  # [R, C, features]
    allowed: Any  # [R, C]


class Stretch:
    """Consecutive messages, from any number of conversations, as columns.

    A row's features depend only on the 2 x WINDOW messages before it and the LOOKAHEAD after it.
    """

    def __init__(self, readings: Sequence[Reading], rarity: np.ndarray) -> None:
        self.size = size = len(readings)
        self.index = index = np.arange(size)
        self.position = np.minimum(np.array([reading.position for reading in readings]), FAR)
        conversations = np.cumsum(self.position == 0)
        self.remaining = np.minimum(conversations.searchsorted(conversations, "right") - 1 - index, LOOKAHEAD)
        self.depth = np.minimum(self.position, index)

        numbers: dict[tuple[int, str | None], int] = {}
        stem_numbers: dict[str, int] = {}
        stem_words: list[int] = []
        speakers, threads, mentioned, stems = [], [], [], []
        for conversation, reading in zip(conversations.tolist(), readings, strict=True):
            speakers.append(numbers.setdefault((conversation, reading.speaker), len(numbers)))
            threads.append(reading.thread)
            named = [numbers.setdefault((conversation, name), len(numbers)) for name in reading.mentioned]
            mentioned.append(named + [-1] * (MENTION_SLOTS - len(named)))
            stems.extend([stem_numbers.setdefault(stem, len(stem_numbers)) for stem in reading.stems])
            stem_words.extend(reading.stems.values())
        self._people = len(numbers)
        self.speaker, self.mentioned = np.array(speakers), np.array(mentioned)
        thread_numbers = {thread: number for number, thread in enumerate(dict.fromkeys(threads))}
        self.thread = np.array([thread_numbers[thread] for thread in threads])
        self.continues_thread = np.array([reading.last_in_thread is not None for reading in readings])
        self.time = np.array([reading.time for reading in readings], np.float64)
        self.words = np.array([reading.words for reading in readings])
        self.traits = np.array([reading.traits for reading in readings], np.float32)
        self.given = np.array([-1 if reading.given is None else reading.given for reading in readings])

        self.spoke = Events(self.speaker, index, size)
        self.named = Events(self.mentioned, index[:, None], size)
        self.told = Events(self._pair(self.speaker[:, None], self.mentioned), index[:, None], size)
        self.addressed_anyone = Events(np.where(self.mentioned[:, 0] >= 0, self.speaker, -1), index, size)
        self.silent_for = self.spoke.since(self.speaker, index)
        self.own_last = np.where(self.silent_for < FAR, index - self.silent_for, -1)
        self.own_next = np.full(size, size + FAR)
        self.own_next[self.own_last[self.own_last >= 0]] = index[self.own_last >= 0]
        # Whom the speaker named last, this message included.
        back = self.addressed_anyone.since(self.speaker, index + 1)
        self.partner = np.where(back < FAR, self.mentioned[np.maximum(index + 1 - back, 0), 0], -1)
        self.pause = self._minutes(index, np.maximum(index - 1, 0)) * (self.position > 0)

        owners = np.repeat(index, [len(reading.stems) for reading in readings])
        keys = np.array(stems, np.int64) * (conversations[-1] + 1) + conversations[owners]
        order = np.argsort(keys, kind="stable")
        self._stems = keys[order], owners[order], rarity[np.array(stem_words, np.int64)][order]

    def features(self, rows: np.ndarray, blind: np.ndarray) -> Features:
        """Describe the consecutive messages `rows` [R]. Where `blind` [R], the text and all that follows are hidden."""
        seen = ~blind[:, None]
        here = rows[:, None]
        distances = np.arange(1, WINDOW + 1)
        earlier = np.maximum(here - distances, 0)
        exists = distances <= self.depth[here]
        named = np.where(seen, self.mentioned[rows], -1)
        overlap = self._overlap(rows) * seen

        priority = self._priority(rows, earlier, named, overlap[0])
        priority[~exists | (self.thread[earlier] != self.thread[here])] = -np.inf
        picked = np.argsort(-priority, axis=1, kind="stable")[:, :CANDIDATES]
        picked = -np.sort(-np.where(np.take_along_axis(priority, picked, 1) > -np.inf, picked, WINDOW), axis=1)
        real = picked < WINDOW
        picked *= real
        candidates = np.take_along_axis(earlier, picked, 1)

        longest_pause = np.maximum.accumulate(self.pause[np.maximum(here + 1 - distances, 0)], axis=1)
        shared = [np.take_along_axis(channel, picked, 1) * real for channel in overlap]
        columns = [
            *self._distance_columns(here, candidates, np.take_along_axis(longest_pause, picked, 1)),
            *self._speaker_columns(here, candidates),
            *self._mention_columns(here, candidates, named),
            *self._overlap_columns(candidates, shared),
            *(column * seen for column in self._future_columns(here, candidates)),
        ]
        pairs = np.zeros((len(rows), CANDIDATES + 1, len(columns) + 1), np.float32)
        pairs[:, :-1, :-1] = stack(columns, candidates.shape) * real[..., None]
        pairs[:, -1, -1] = 1
        around = [
            np.where(blind, -1, rows),
            np.where(self.depth[rows] > 0, rows - 1, -1),
            np.where((self.remaining[rows] > 0) & ~blind, rows + 1, -1),
            self.own_last[rows],
        ]
        return Features(
            words=self.words,
            traits=self.traits,
            around=np.stack(around, 1),
            situation=self._situation(rows, blind, earlier, exists, named[:, 0]),
            candidates=np.pad(np.where(real, candidates, -1), ((0, 0), (0, 1)), constant_values=-1),
            pairs=pairs,
            allowed=np.column_stack([real, ~(self.continues_thread[rows] & real.any(1))]),
        )

    def _pair(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return np.where((first >= 0) & (second >= 0), first * self._people + second, -1)

    def _minutes(self, later: np.ndarray, earlier: np.ndarray) -> np.ndarray:
        gaps = np.nan_to_num(self.time[later] - self.time[earlier], posinf=0)
        return np.log1p(np.clip(gaps / 60, 0, 3000).astype(np.float32)) / 3

    def _overlap(self, rows: np.ndarray) -> np.ndarray:
        """Words shared with each of the WINDOW messages before [3, R, WINDOW]: by rarity, the very rare, and all."""
        keys, owners, rarity = self._stems
        uses = np.flatnonzero((owners >= rows[0]) & (owners <= rows[-1]))[:, None]
        before = uses - np.arange(1, _REPEATS + 1)
        distances = owners[uses] - owners[np.maximum(before, 0)]
        matched = (before >= 0) & (keys[np.maximum(before, 0)] == keys[uses]) & (distances <= WINDOW)
        cells = ((owners[uses] - rows[0]) * WINDOW + distances - 1)[matched]
        repeats = matched.sum(1, keepdims=True)
        weights = rarity[uses] ** 2 / np.sqrt(np.maximum(repeats, 1)), (rarity[uses] > 0.8) & (repeats <= 3), 1.0
        sums = [np.bincount(cells, np.broadcast_to(w, matched.shape)[matched], len(rows) * WINDOW) for w in weights]
        return np.array(sums, np.float32).reshape(3, len(rows), WINDOW)

    def _priority(self, rows: np.ndarray, earlier: np.ndarray, named: np.ndarray, overlap: np.ndarray) -> np.ndarray:
        """A rough rule [R, WINDOW] that only has to keep the true parent among the CANDIDATES."""
        here = rows[:, None]
        speakers, me = self.speaker[earlier], self.speaker[here]
        partner = np.where(self.own_last[here] >= 0, self.partner[self.own_last[here]], -1)
        priority = (
            3.0 * ((speakers == named[:, :1]) | (speakers == named[:, 1:2]))
            + 2.0 * (speakers == me)
            + 2.0 * (self.mentioned[earlier, 0] == me)
            + 0.7 * (speakers == partner)
            + 1.0 * (self.own_next[earlier] >= here)
            + 0.5 * self.traits[earlier, _TRAIT["asks"]]
            - 0.7 * self.traits[earlier, _TRAIT["mentions"]]
            + 1.2 * np.minimum(overlap, 2)
            - 1.3 * np.log(np.arange(1, WINDOW + 1))
        )
        priority[:, :_ALWAYS_CANDIDATES] += 100
        return priority

    def _distance_columns(self, here: np.ndarray, there: np.ndarray, longest_pause: np.ndarray) -> list[np.ndarray]:
        distance, minutes = here - there, self._minutes(here, there)
        return [
            nearness(distance),
            distance == 1,
            distance == 2,
            distance == 3,
            distance / 50,
            self.position[there] == 0,
            minutes,
            np.minimum(minutes * 3, 1.5),
            longest_pause,
            self.pause[there],
        ]

    def _speaker_columns(self, here: np.ndarray, there: np.ndarray) -> list[np.ndarray]:
        me, them = self.speaker[here], self.speaker[there]
        theirs_since, mine_since = self.spoke.count(them, there + 1, here), self.spoke.count(me, there + 1, here)
        their_last = self.spoke.since(them, here)
        return [
            them == me,
            theirs_since == 0,
            theirs_since == 1,
            amount(theirs_since),
            mine_since == 0,
            amount(mine_since),
            nearness(their_last),
            nearness(self.silent_for[there]),
            self.silent_for[there] == FAR,
            (self.own_next[there] == there + 1) & (there + 1 < here),
            (self.position[there] > 0) & (self.speaker[np.maximum(there - 1, 0)] == me),
            (there + 1 < here) & (self.speaker[np.minimum(there + 1, here)] == me),
            amount(self.spoke.count(them, here - WINDOW, here)),
            theirs_since + mine_since * (them != me) == here - there - 1,
        ]

    def _mention_columns(self, here: np.ndarray, there: np.ndarray, named: np.ndarray) -> list[np.ndarray]:
        me, them = self.speaker[here], self.speaker[there]
        my_addressee, their_addressee = named[:, :1], self.mentioned[there, 0]
        my_partner = np.where(self.own_last[here] >= 0, self.partner[self.own_last[here]], -1)
        to_them, to_me = self._pair(me, them), self._pair(them, me)
        return [
            my_addressee == them,
            (named[:, None, 1:] == them[..., None]).any(2),
            their_addressee == me,
            (self.mentioned[there, 1:] == me[..., None]).any(2),
            (their_addressee >= 0) & (their_addressee == my_addressee),
            (their_addressee >= 0) & (their_addressee == my_partner),
            my_partner == them,
            self.partner[there] == me,
            (my_addressee >= 0) & (self.partner[there] == my_addressee),
            nearness(self.told.since(to_them, here)),
            nearness(self.told.since(to_me, here)),
            amount(self.told.count(to_them, here - WINDOW, here)),
            amount(self.told.count(to_me, here - WINDOW, here)),
            self.told.count(to_them, there + 1, here) > 0,
            self.told.count(to_me, there + 1, here) > 0,
            amount(self.named.count(them, there + 1, here)),
            amount(self.named.count(me, there + 1, here)),
        ]

    def _overlap_columns(self, there: np.ndarray, shared: list[np.ndarray]) -> list[np.ndarray]:
        weighted, rare, every = shared
        them = self.speaker[there]
        with_speaker = ((them[:, :, None] == them[:, None, :]) * weighted[:, None, :]).sum(2)
        return [
            np.log1p(weighted),
            np.log1p(rare),
            amount(every),
            weighted / (weighted.max(1, keepdims=True) + 0.2),
            np.log1p(with_speaker),
            np.minimum(every / np.exp(3 * self.traits[there, _TRAIT["length"]]), 1),
        ]

    def _future_columns(self, here: np.ndarray, there: np.ndarray) -> list[np.ndarray]:
        """What comes next shows who was talking to whom."""
        me, them = self.speaker[here], self.speaker[there]
        their_next, they_tell_me = self.spoke.until(them, here), self.told.until(self._pair(them, me), here)
        return [
            nearness(their_next),
            their_next == 1,
            nearness(they_tell_me),
            (they_tell_me == their_next) & (their_next < FAR),
            nearness(self.told.until(self._pair(me, them), here)),
            nearness(self.named.until(them, here)),
        ]

    def _situation(
        self, rows: np.ndarray, blind: np.ndarray, earlier: np.ndarray, exists: np.ndarray, addressee: np.ndarray
    ) -> np.ndarray:
        """The speaker's standing and the habits of the chat, which tell a busy channel from a quiet one."""
        me, seen, known = self.speaker[rows], ~blind, exists.sum(1)
        last_words = exists & (self.own_next[earlier] >= rows[:, None])
        own_last = np.where(self.own_last[rows] >= 0, self.own_last[rows], rows)
        mine = self.spoke.count(me, rows - WINDOW, rows)

        totals = np.cumsum(np.pad(self.traits[:, _STYLE], ((1, 0), (0, 0))), axis=0, dtype=np.float64)
        ahead = (self.remaining[rows] + 1) * seen
        style = (totals[rows + ahead] - totals[rows - known]) / (known + ahead + 1)[:, None]

        def rate(values: np.ndarray) -> np.ndarray:
            return (values[earlier] * exists).sum(1) / (known + 1)

        columns = [
            blind,
            nearness(known + 1),
            known == 1,
            self.remaining[rows] / LOOKAHEAD * seen,
            amount(last_words[:, :_ALWAYS_CANDIDATES].sum(1)),
            amount(last_words[:, :_RECENT].sum(1)),
            amount(last_words.sum(1)),
            rate(self.silent_for == 1),
            rate(self.silent_for > _RECENT),
            *style.T,
            np.isfinite(self.time[rows]),
            rate(self.pause) * 2,
            self.pause[rows],
            self._minutes(rows, own_last),
            nearness(self.silent_for[rows]),
            self.silent_for[rows] == FAR,
            amount(mine),
            self.addressed_anyone.count(me, rows - WINDOW, rows) / (mine + 1),
            nearness(self.named.since(me, rows)),
            nearness(self.spoke.since(addressee, rows)),
            nearness(self.spoke.until(me, rows)) * seen,
            nearness(self.named.until(me, rows)) * seen,
        ]
        return stack(columns, rows.shape)
