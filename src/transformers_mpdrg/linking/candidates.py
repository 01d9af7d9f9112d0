"""What a prior, a scorer and a selector are given, and the checks on what a prior returns."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..core.errors import InputError
from ..core.schema import known_thread
from ..core.windows import NEW_THREAD, OUTSIDE_WINDOW, ranking_columns
from ..parsing.network.structure import Ranking

Example = Mapping[str, Any]  # a row of `make_examples`
Mask = NDArray[np.bool_]


class SurroundingChat(NamedTuple):
    """The messages that lead up to some examples, and the position of each example among them."""

    messages: Sequence[Mapping[str, Any]]
    positions: Sequence[int]


def _ignore_progress(finished: int) -> None:
    """Stands in where no progress bar is shown."""


@dataclass(frozen=True)
class Candidates:
    """A batch of examples, and the addressees that each may have.

    Examples:
        A prior under which each step back makes a message half as likely:

        >>> def recency(batch):
        ...     sizes = np.array([len(example["messages"]) for example in batch.examples])
        ...     steps_back = sizes[:, None] - np.arange(batch.mask.shape[1])
        ...     return np.log(0.5) * steps_back.clip(min=1)

    Args:
        examples: Rows of `make_examples`. `messages` is the window, and `response` the text to explain.
        mask: `[examples, window + 2]`, true at each candidate. The columns are the window's messages from the oldest,
            then "a message before the window", then "no message: a new thread".
        surrounding_chat: Returns more of the chat than the windows hold, for a plug-in that reads further back.
        report_progress: Takes a number of finished examples. A slow scorer may call it to move the progress bar.
    """

    examples: Sequence[Example]
    mask: Mask
    surrounding_chat: Callable[[], SurroundingChat] | None = None
    report_progress: Callable[[int], object] = _ignore_progress


Prior = Callable[[Candidates], ArrayLike]


def candidate_mask(examples: Sequence[Example], window: int, *, new_thread: bool) -> Mask:
    """`[examples, window + 2]`, true at each message that an example may answer, and at "new thread" if it may be one.

    A message in a known thread can answer only that thread, and one outside all known threads only another such.
    """
    mask = np.zeros((len(examples), window + 2), dtype=bool)
    for row, example in zip(mask, examples, strict=True):
        thread = known_thread(example)
        possible = [known_thread(message) == thread for message in example["messages"]]
        row[: len(possible)] = possible
        continues_thread = thread is not None and any(possible)
        row[NEW_THREAD] = new_thread and not continues_thread
    return mask


def by_column(context: Sequence[Mapping[str, Any]], ranking: Ranking) -> np.ndarray:
    """The log-probabilities of a window's messages, of all those before it together, and of a new thread."""
    log_probs = np.full(len(context) + 2, -np.inf, dtype=np.float32)
    np.logaddexp.at(log_probs, ranking_columns(context, ranking.ids), ranking.log_probs)
    return log_probs


def as_scores(values: ArrayLike, batch: Candidates, role: str) -> NDArray[np.float64]:
    """A plug-in's result as a new array, refused unless it has a number for each place in `batch.mask`."""
    scores = np.asarray(values).astype(np.float64)
    if scores.shape != batch.mask.shape:
        raise InputError(f"The {role} returned shape {scores.shape}. Return that of batch.mask, {batch.mask.shape}.")
    return scores


def apply_prior(prior: Prior, batch: Candidates) -> NDArray[np.float64]:
    """log p(addressee | context) for a batch: what `prior` returns, limited to the candidates and normalised.

    A prior returns log-probabilities up to a constant a row. If it has `ranks_outside_window = True`, its value for
    "a message before the window" counts too.
    """
    allowed = batch.mask.copy()
    allowed[:, OUTSIDE_WINDOW] = getattr(prior, "ranks_outside_window", False)
    scores = np.where(allowed, as_scores(prior(batch), batch, "prior"), -np.inf)
    broken = np.flatnonzero((np.isnan(scores) | np.isposinf(scores)).any(axis=1))
    if len(broken):
        raise InputError(
            f"The prior returned NaN or infinity for message {batch.examples[broken[0]]['id']!r}. "
            "Return log-probabilities, with minus infinity for a candidate that is ruled out."
        )
    # Where every candidate is ruled out, the parent must lie further back.
    scores[np.isneginf(scores).all(axis=1), OUTSIDE_WINDOW] = 0.0
    return scores - np.logaddexp.reduce(scores, axis=1, keepdims=True)
