"""Gradient descent on the structural network. Only this file of the parser needs torch."""

import math
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from torch.nn.functional import embedding  # unlike indexing, its gradient is the same on every run

from ..network.features import Features
from ..network.history import HISTORY_FEATURES, Links, choose_links, history_features
from ..network.layers import IMPOSSIBLE, calibrated, score_pairs, score_with_history
from ..network.structure import StructureModel
from ..network.text import NO_WORD, UNKNOWN_WORD
from .examples import Lesson

_NARROW = 10
_PRIOR_LOSS = 0.3  # the share without history decides which rivals a candidate is compared with
_RUN = 8  # neighbours share their candidates, so a batch is made of short runs of messages


@dataclass(frozen=True)
class Schedule:
    """How long and how boldly to train."""

    epochs: float = 4.0
    learning_rate: float = 1e-3
    batch_size: int = 128
    dropout: float = 0.1
    word_dropout: float = 0.15
    weight_decay: float = 0.0
    history_renewed_at: tuple[float, ...] = (0.0, 0.5)  # shares of the steps


def random_weights(
    example: Features, num_words: int, rng: np.random.Generator, word: int = 24, message: int = 64, hidden: int = 128
) -> dict[str, np.ndarray]:
    """An untrained network for features like `example`."""
    fit, state = message // 2, hidden // 2
    matrices = {
        "message": (4 * word + example.traits.shape[1], message),
        "as_reply": (message, fit),
        "as_parent": (message, fit),
        "fit": (fit, hidden),
        "pair": (example.pairs.shape[2], hidden),
        "candidate": (message, hidden),
        "row": (example.around.shape[1] * message + example.situation.shape[1], hidden),
        "deep": (hidden, hidden),
        "first_score": (hidden, 1),
        "rivals": (hidden, state),
        "state": (hidden, state),
        "history": (HISTORY_FEATURES, state),
        "last_score": (state, 1),
    }
    vectors = {"message_bias": message, "row_bias": hidden, "deep_bias": hidden, "state_bias": state, "share": state}
    weights = {name: rng.normal(0, 0.7 / math.sqrt(shape[0]), shape) for name, shape in matrices.items()}
    weights |= {name: np.zeros(size) for name, size in vectors.items()}
    weights["words"] = rng.normal(0, 0.02, (num_words, word))
    return {name: array.astype(np.float32) for name, array in weights.items()}


def fit(
    structure: StructureModel,
    lessons: Sequence[Lesson],
    schedule: Schedule,
    rng: np.random.Generator,
    device: str = "cpu",
    progress: Callable[[float], None] | None = None,
) -> None:
    """Train `structure` in place. `progress` is told the share done. No global random state is touched."""
    data = _Tensors(lessons, device)
    weights = {
        name: torch.tensor(array, device=device, requires_grad=True) for name, array in structure.weights.items()
    }
    labelled = np.flatnonzero(np.concatenate([lesson.weight for lesson in lessons]))
    steps = math.ceil(schedule.epochs * len(labelled) / schedule.batch_size)
    renewals = {int(share * steps) for share in schedule.history_renewed_at}
    generator = torch.Generator(device).manual_seed(int(rng.integers(2**62)))
    calibration = structure.temperature, structure.new_thread_bias
    optimizer = _AdamW(list(weights.values()), schedule.weight_decay)

    def drop(values: torch.Tensor) -> torch.Tensor:
        # One mask for all of a row's candidates, so that dropout does not favour one of them.
        shape = (len(values), *[1] * (values.dim() - 2), values.shape[-1])
        kept = torch.rand(shape, generator=generator, device=device) >= schedule.dropout
        return values * (kept / (1 - schedule.dropout))

    def summed_loss(rows: np.ndarray, slots: int) -> torch.Tensor:
        index = torch.as_tensor(rows, device=device)
        features = data.select(index, slots)
        forgotten = torch.rand(features.words.shape, generator=generator, device=device) < schedule.word_dropout
        words = features.words.masked_fill(forgotten & (features.words != NO_WORD), UNKNOWN_WORD)
        prior, state = score_pairs(torch, weights, features._replace(words=words), embedding, drop)
        final = score_with_history(
            torch, weights, prior, state, data.history.index_select(0, index)[:, -slots:].float()
        )
        final, prior = (calibrated(torch, scores, *calibration) for scores in (final, prior))
        return data.loss(index, final) + _PRIOR_LOSS * data.loss(index, prior)

    with torch.enable_grad():
        for step, batch in zip(range(steps), _batches(labelled, schedule.batch_size, rng), strict=False):
            if step in renewals:
                data.renew_history(weights)
            # Most slots of a short conversation are padding, which a CPU is glad to skip.
            narrow = (data.slots[batch] <= _NARROW) & (device == "cpu")
            for rows in (batch[narrow], batch[~narrow]):
                if len(rows):
                    (summed_loss(rows, int(data.slots[rows].max())) / len(batch)).backward()
            optimizer.step(schedule.learning_rate * min((step + 1) / (0.05 * steps + 1), 1 - step / steps))
            if progress:
                progress((step + 1) / steps)
    structure.weights = {name: tensor.detach().cpu().numpy() for name, tensor in weights.items()}


class _AdamW:
    """torch's AdamW with clipping, and a learning rate given at each step."""

    def __init__(self, parameters: list[torch.Tensor], weight_decay: float) -> None:
        self._parameters = parameters
        self._optimizer = torch.optim.AdamW(parameters, betas=(0.9, 0.98), weight_decay=weight_decay, fused=True)

    def step(self, learning_rate: float) -> None:
        torch.nn.utils.clip_grad_norm_(self._parameters, 1.0)
        self._optimizer.param_groups[0]["lr"] = learning_rate
        self._optimizer.step()
        self._optimizer.zero_grad()


def _batches(labelled: np.ndarray, batch_size: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    while True:
        runs = (np.arange(len(labelled)) + rng.integers(_RUN)) // _RUN
        shuffled = labelled[np.argsort(rng.permutation(runs[-1] + 1)[runs], kind="stable")]
        yield from np.array_split(shuffled, max(len(labelled) // batch_size, 1))


class _Tensors:
    """All the lessons on one device, with the history that the network's latest choices make."""

    def __init__(self, lessons: Sequence[Lesson], device: str) -> None:
        def join(arrays: Sequence[np.ndarray]) -> torch.Tensor:
            return torch.cat([torch.as_tensor(array, device=device) for array in arrays])

        self._lessons = lessons
        self._starts = np.cumsum([0] + [len(lesson.weight) for lesson in lessons]).tolist()
        shifted = [
            lesson.features._replace(
                around=np.where(lesson.features.around >= 0, lesson.features.around + start, -1),
                candidates=np.where(lesson.features.candidates >= 0, lesson.features.candidates + start, -1),
            )
            for lesson, start in zip(lessons, self._starts, strict=False)
        ]
        self._features = Features(*map(join, zip(*shifted, strict=True)))
        self._targets = join([lesson.targets for lesson in lessons])
        self._any_of = join([lesson.any_of for lesson in lessons])
        self._weight = join([lesson.weight for lesson in lessons])
        self.slots = np.concatenate([(lesson.features.candidates >= 0).sum(1) + 1 for lesson in lessons])
        self.history = torch.zeros(*self._targets.shape, HISTORY_FEATURES, dtype=torch.float16, device=device)

    def select(self, rows: torch.Tensor, slots: int) -> Features:
        """The features of `rows`, with only their last `slots` and the messages they refer to."""
        every = self._features
        references = torch.cat([every.around[rows], every.candidates[rows, -slots:]], dim=1)
        messages, places = references.clamp(min=0).unique(return_inverse=True)
        around, candidates = places.masked_fill(references < 0, -1).tensor_split([every.around.shape[1]], dim=1)
        return Features(
            words=every.words[messages],
            traits=every.traits[messages],
            around=around,
            situation=every.situation[rows],
            candidates=candidates,
            pairs=every.pairs.index_select(0, rows)[:, -slots:].float(),
            allowed=every.allowed[rows, -slots:],
        )

    def loss(self, rows: torch.Tensor, log_probs: torch.Tensor) -> torch.Tensor:
        targets, weight = self._targets[rows, -log_probs.shape[1] :], self._weight[rows]
        any_parent = log_probs.masked_fill(targets == 0, IMPOSSIBLE).logsumexp(1)
        return -(torch.where(self._any_of[rows], any_parent, (targets * log_probs).sum(1)) * weight).sum()

    @torch.no_grad()
    def renew_history(self, weights: dict[str, torch.Tensor]) -> None:
        """Train on the network's own links, mistakes included: those are what it will have when it parses."""
        outputs = []
        for start, stop in zip(self._starts, self._starts[1:], strict=False):
            features = self.select(torch.arange(start, stop, device=self.history.device), self._targets.shape[1])
            prior, state = score_pairs(torch, weights, features)
            history = self.history[start:stop].float()
            scores = score_with_history(torch, weights, prior, state, history) if history.any() else prior
            outputs.append((scores.cpu().numpy(), prior.exp().cpu().numpy()))
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            for start, renewed in zip(self._starts, pool.map(_history, self._lessons, outputs), strict=False):
                self.history[start : start + len(renewed)] = torch.from_numpy(renewed).to(self.history.device)


def _history(lesson: Lesson, outputs: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    (scores, prior), candidates = outputs, lesson.features.candidates
    rows = np.arange(len(candidates))
    links = Links(*choose_links(rows, candidates, scores, prior, lesson.given), seed=rows)
    return history_features(links, lesson.speaker, lesson.own_last, rows, candidates, prior)
