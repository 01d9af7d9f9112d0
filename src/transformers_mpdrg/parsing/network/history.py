"""What the links chosen so far say about each candidate."""

from typing import NamedTuple

import numpy as np

from .events import Events, amount, nearness, stack
from .text import FAR, WINDOW

HISTORY_FEATURES = 21


class Links(NamedTuple):
    """The links of a stretch of M messages."""

    distance: np.ndarray  # [M] back to the parent: 0 for a new thread, FAR for a parent out of reach
    strength: np.ndarray  # [M] 1 for a given link, else its probability before history is consulted
    seed: np.ndarray  # [M] a number for the thread of a message whose parent is not in the stretch

    @classmethod
    def empty(cls, size: int, first_seed: int = 0) -> "Links":
        """Messages that each start a thread."""
        return cls(np.zeros(size, np.int64), np.zeros(size, np.float32), first_seed + np.arange(size))

    def parents(self) -> np.ndarray:
        """Each parent's index [M], or -1."""
        parents = np.arange(len(self.distance)) - self.distance
        return np.where((self.distance > 0) & (self.distance < FAR) & (parents >= 0), parents, -1)

    def threads(self) -> np.ndarray:
        """Each message's thread [M], named by the `seed` of its first message here."""
        parents = self.parents()
        roots = np.where(parents >= 0, parents, np.arange(len(parents)))
        while not np.array_equal(higher := roots[roots], roots):
            roots = higher
        return self.seed[roots]


def choose_links(
    rows: np.ndarray, candidates: np.ndarray, scores: np.ndarray, prior: np.ndarray, given: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Distance and strength [R] of each row's link: the `given` distance unless that is -1, else the best of [R, C]."""
    best = np.arange(len(rows)), scores.argmax(1)
    distance = np.where(candidates[best] >= 0, rows - candidates[best], 0)
    return np.where(given >= 0, given, distance), np.where(given >= 0, 1, prior[best])


def history_features(
    links: Links, speaker: np.ndarray, own_last: np.ndarray, rows: np.ndarray, candidates: np.ndarray, prior: np.ndarray
) -> np.ndarray:
    """Features [R, C, HISTORY_FEATURES] of the messages `rows` [R], from the links of earlier messages only.

    `speaker` and `own_last` [M] are a stretch's; `prior` [R, C] is each candidate's probability without history.
    """
    size, people = rows[-1] + 1, speaker.max() + 1
    links, speaker = Links(*(column[:size] for column in links)), speaker[:size]
    index, parent, thread = np.arange(size), links.parents(), links.threads()
    answered = np.where(parent >= 0, speaker[parent], -1)
    here, there, real = rows[:, None], np.maximum(candidates, 0), candidates >= 0
    me, them, its_thread = speaker[here], speaker[there], thread[there]
    mine, spoke_before = np.maximum(own_last[here], 0), own_last[here] >= 0
    previous = np.maximum(here - 1, 0)

    in_thread = Events(thread, index, size)
    thread_idle = in_thread.since(its_thread, here)
    replies = Events(parent, index, size).count(there, there, here)
    my_replies = Events(np.where(parent >= 0, parent * people + speaker, -1), index, size)
    exchanges = Events(np.where(parent >= 0, speaker * people + answered, -1), index, size)
    in_my_thread = spoke_before & (its_thread == thread[mine])
    same_thread = (its_thread[:, :, None] == its_thread[:, None, :]).astype(np.float32)
    columns = [
        links.distance[there] == 0,
        links.strength[there],
        replies == 0,
        amount(replies),
        my_replies.since(there * people + me, here) < FAR,
        answered[there] == me,
        (answered[there] == me) * links.strength[there],
        answered[there] == them,
        spoke_before & (parent[there] == mine),
        spoke_before & (answered[mine] == them),
        parent[previous] == there,
        (parent[previous] == there) * links.strength[previous],
        in_my_thread,
        in_my_thread * links.strength[mine],
        nearness(Events(thread * people + speaker, index, size).since(its_thread * people + me, here)),
        nearness(exchanges.since(me * people + them, here)),
        nearness(exchanges.since(them * people + me, here)),
        thread_idle == here - there,
        nearness(thread_idle),
        amount(in_thread.count(its_thread, here - WINDOW, here)),
        (same_thread @ (prior * real)[..., None])[..., 0],
    ]
    return stack(columns, candidates.shape) * real[..., None]
