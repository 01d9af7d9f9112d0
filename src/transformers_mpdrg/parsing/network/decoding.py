"""Going through a stream of messages in order, a block at a time."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from .events import LOOKAHEAD
from .features import Features, Stretch
from .history import Links, choose_links, history_features
from .layers import IMPOSSIBLE, calibrated, score_pairs, score_with_history
from .text import WINDOW, Reading

_BLOCK = 768
_STEP = 96
_CONTEXT = 2 * WINDOW


class Ranking(NamedTuple):
    """Where one message may attach.

    `ids` are its candidate parents, oldest first. `log_probs` is float32 [len(ids) + 1]; the last is "new thread".
    """

    ids: list[str]
    log_probs: np.ndarray


class Decoder:
    """Takes readings one by one, and ranks them once a block and its lookahead have arrived."""

    def __init__(self, weights: Mapping[str, np.ndarray], rarity: np.ndarray, calibration: tuple[float, float]) -> None:
        self._weights, self._rarity, self._calibration = weights, rarity, calibration
        self._readings: list[Reading] = []
        self._ranked = Links.empty(0)  # of the first readings, which remain as context
        self._dropped = 0

    def add(self, reading: Reading) -> list[Ranking]:
        """The rankings that this reading completes: usually none."""
        self._readings.append(reading)
        ready = len(self._readings) - LOOKAHEAD
        return self._rank(ready) if ready - len(self._ranked.distance) >= _BLOCK else []

    def finish(self, last_is_unwritten: bool = False) -> list[Ranking]:
        """The remaining rankings. An unwritten message is ranked from its speaker and time alone."""
        return self._rank(len(self._readings), last_is_unwritten) if self._readings else []

    def _rank(self, stop: int, last_is_unwritten: bool = False) -> list[Ranking]:
        start = len(self._ranked.distance)
        rows = np.arange(start, stop)
        stretch = Stretch(self._readings, self._rarity)
        features = stretch.features(rows, blind=(rows == stop - 1) & last_is_unwritten)
        links = Links(
            *map(np.concatenate, zip(self._ranked, Links.empty(len(rows), start + self._dropped), strict=True))
        )
        log_probs = calibrated(np, self._decode(stretch, features, rows, links), *self._calibration)

        ids = [reading.id for reading in self._readings]
        rankings = []
        for reading, candidates, scores in zip(
            self._readings[start:stop], features.candidates.tolist(), log_probs, strict=True
        ):
            padding = candidates.count(-1) - 1
            ranking = Ranking([ids[index] for index in candidates[padding:-1]], scores[padding:].copy())
            if not ranking.ids and reading.last_in_thread is not None:  # a known thread wakes after a long time
                ranking = Ranking([reading.last_in_thread], np.array([0, IMPOSSIBLE], np.float32))
            rankings.append(ranking)

        drop = max(stop - _CONTEXT, 0)
        self._ranked = Links(links.distance[drop:], links.strength[drop:], links.threads()[drop:])
        self._dropped += drop
        del self._readings[:drop]
        return rankings

    def _decode(self, stretch: Stretch, features: Features, rows: np.ndarray, links: Links) -> np.ndarray:
        """Fill in `links` for `rows`, and return their log-probabilities [R, C].

        A message depends only on the links before it. So rather than step through the messages, guess all their links,
        score many at once, and go on from the first wrong guess: the same result in far fewer array operations.
        """
        prior, state = score_pairs(np, self._weights, features)
        shares, log_probs = np.exp(prior), prior.copy()
        given = stretch.given[rows]
        links.distance[rows], links.strength[rows] = choose_links(rows, features.candidates, prior, shares, given)
        done = 0
        while done < len(rows):
            part = slice(done, done + _STEP)
            step, candidates = rows[part], features.candidates[part]
            history = history_features(links, stretch.speaker, stretch.own_last, step, candidates, shares[part])
            log_probs[part] = score_with_history(np, self._weights, prior[part], state[part], history)
            distance, strength = choose_links(step, candidates, log_probs[part], shares[part], given[part])
            wrong = np.flatnonzero(distance != links.distance[step])
            links.distance[step], links.strength[step] = distance, strength
            done += wrong[0] + 1 if len(wrong) else len(step)
        return log_probs
