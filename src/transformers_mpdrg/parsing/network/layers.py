"""The scoring network. It is written once: `xp` is numpy to parse, which starts at once, and torch to train."""

from collections.abc import Callable, Mapping
from types import ModuleType
from typing import Any

from .features import Features
from .text import NO_WORD

IMPOSSIBLE = -1e4  # a log-probability of zero that stays safe to multiply


def log_softmax(xp: ModuleType, scores: Any) -> Any:
    """Normalize the last axis."""
    shifted = scores - xp.amax(scores, axis=-1, keepdims=True)
    return shifted - xp.log(xp.exp(shifted).sum(axis=-1, keepdims=True))


def calibrated(xp: ModuleType, log_probs: Any, temperature: float, new_thread_bias: float) -> Any:
    """Log-probabilities [R, C] as reported."""
    biased = xp.concatenate([log_probs[:, :-1], log_probs[:, -1:] + new_thread_bias], axis=1)
    return log_softmax(xp, biased / temperature)


def _relu(xp: ModuleType, values: Any) -> Any:
    return xp.relu(values) if hasattr(xp, "relu") else xp.maximum(values, 0)


def score_pairs(
    xp: ModuleType,
    weights: Mapping[str, Any],
    features: Features,
    take: Callable[[Any, Any], Any] = lambda index, table: table[index],
    drop: Callable[[Any], Any] = lambda values: values,
) -> tuple[Any, Any]:
    """Log-probabilities without history [R, C], and the state [R, C, hidden] that `score_with_history` goes on from.

    Training passes its own `take`, which looks rows up in a table, and `drop`, which is dropout.
    """

    def linear(name: str, values: Any) -> Any:
        # As one matrix product: numpy would otherwise loop over the rows.
        flat = values.reshape(-1, values.shape[-1]) @ weights[name]
        return flat.reshape(*values.shape[:-1], -1)

    def pick(vectors: Any, index: Any) -> Any:
        return take(index + 1, xp.concatenate([xp.zeros_like(vectors[:1]), vectors]))

    present = features.words != NO_WORD
    words = pick(weights["words"][NO_WORD + 1 :], features.words - 1)
    bag = words[:, 3:].sum(axis=1) / (present[:, 3:].sum(axis=1, keepdims=True, dtype=words.dtype) + 1) ** 0.5
    text = xp.concatenate([drop(words[:, :3].reshape(len(words), -1)), drop(bag), features.traits], axis=1)
    messages = _relu(xp, linear("message", text) + weights["message_bias"])

    around = pick(messages, features.around)
    row = xp.concatenate([drop(around.reshape(len(around), -1)), features.situation], axis=1)
    fit = linear("as_reply", around[:, :1]) * pick(linear("as_parent", messages), features.candidates)
    hidden = linear("pair", features.pairs) + linear("fit", drop(fit))
    hidden = hidden + pick(linear("candidate", drop(messages)), features.candidates)
    hidden = _relu(xp, hidden + (linear("row", row) + weights["row_bias"])[:, None])
    hidden = hidden + _relu(xp, linear("deep", drop(hidden)) + weights["deep_bias"])
    prior = log_softmax(xp, xp.where(features.allowed, linear("first_score", hidden)[..., 0], IMPOSSIBLE))

    # Each candidate is compared with the likely ones among its rivals.
    share = xp.exp(prior)
    rivals = linear("rivals", (share[:, None] @ hidden)) + weights["state_bias"]
    return prior, linear("state", hidden) + rivals + share[..., None] * weights["share"]


def score_with_history(xp: ModuleType, weights: Mapping[str, Any], prior: Any, state: Any, history: Any) -> Any:
    """Final log-probabilities [R, C], given `history` [R, C, HISTORY_FEATURES]."""
    evidence = history.reshape(-1, history.shape[-1]) @ weights["history"]
    hidden = _relu(xp, state.reshape(evidence.shape) + evidence)
    return log_softmax(xp, prior + (hidden @ weights["last_score"]).reshape(prior.shape))
