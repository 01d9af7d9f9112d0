"""What a chat says about its own links, beyond what the parser already believes. No labels are used."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import sparse

from ...core.mentions import Roster, without_address
from ..network.labels import Row
from ..network.structure import Ranking
from ..network.text import tokenize

_WORDS = 500
_SMOOTHING = 30  # a word's replies look like anyone's until it has about this many reply words
_FOLDS, _FOLD_RUN = 4, 50
_LEXICAL_WEIGHT = 1.5
_CONTINUATION_BONUS = 1.5
_BURSTY = 0.3  # the share of such messages that earns the whole bonus


class _Options(NamedTuple):
    """Every option of every message, flat."""

    child: np.ndarray
    parent: np.ndarray  # -1 for a new thread
    own: np.ndarray  # the parent is by the same speaker
    belief: np.ndarray


def weigh_evidence(conversations: Sequence[Sequence[Row]], beliefs: Sequence[Ranking]) -> list[np.ndarray]:
    """A log-likelihood ratio for each option of each message's ranking. `beliefs` follow the messages in order."""
    tokens: list[list[str]] = []
    addressed, speakers, parents = [], [], []
    for conversation in conversations:
        roster, start = Roster(), len(tokens)
        places = {row["id"]: start + offset for offset, row in enumerate(conversation)}
        for row, belief in zip(conversation, beliefs[start : start + len(conversation)], strict=True):
            text = (row["text"] or "")[:2000]
            mentions = roster.mentioned(text)
            roster.add(row["speaker"], row.get("speaker_name"))
            tokens.append(tokenize(without_address(text, mentions)))
            addressed.append(bool(mentions))
            speakers.append(row["speaker"])
            parents.extend([*(places.get(parent, -1) for parent in belief.ids), -1])
    sizes = [len(belief.log_probs) for belief in beliefs]
    child, parent = np.repeat(np.arange(len(sizes)), sizes), np.array(parents)
    speaker = np.unique(speakers, return_inverse=True)[1]
    own = (parent >= 0) & (speaker[parent] == speaker[child])
    options = _Options(child, parent, own, np.exp(np.concatenate([belief.log_probs for belief in beliefs])))
    evidence = _LEXICAL_WEIGHT * _word_likelihood(tokens, options) + _continuation(np.array(addressed), options)
    return np.split(evidence.astype(np.float32), np.cumsum(sizes)[:-1])


def _continuation(addressed: np.ndarray, options: _Options) -> np.ndarray:
    """Someone who writes twice running and names nobody is going on: the more so, the more the chat comes in bursts.

    A chat where the parser believes otherwise is left alone.
    """
    goes_on = options.own & (options.parent == options.child - 1) & ~addressed[options.child]
    is_the_rule = bool(goes_on.any() and options.belief[goes_on].mean() > 0.5)
    burstiness = min(goes_on.sum() / len(addressed) / _BURSTY, 1) ** 2
    return goes_on * _CONTINUATION_BONUS * burstiness * is_the_rule


def _word_likelihood(tokens: list[list[str]], options: _Options) -> np.ndarray:
    """log p(reply's words | parent's words) / p(reply's words), from a table of which words answer which.

    The table is counted from the believed links between different people. A message is scored by a table counted
    without it, or it would only confirm the belief.
    """
    replies = _bags([[*words, f"^{words[0]}"] if words else [] for words in tokens], power=0.5)
    parents = _bags([[*words, "<any>"] for words in tokens], power=1)
    background = (replies.sum(0) + 1e-3) / (replies.sum() + 1e-3 * _WORDS)
    fold = np.arange(len(tokens)) // _FOLD_RUN % _FOLDS
    evidence = np.zeros(len(options.child))
    to_another = ~options.own & (options.parent >= 0)
    links = (options.belief[to_another], (options.child[to_another], options.parent[to_another]))
    expected = sparse.csr_array(links, shape=(len(tokens), len(tokens))) @ parents
    for held_out in range(_FOLDS):
        counts = (expected[fold != held_out].T @ replies[fold != held_out]).toarray()
        usual = (counts.sum(0) + 100 * background) / (counts.sum() + 100)
        table = (counts + _SMOOTHING * usual) / (counts.sum(1, keepdims=True) + _SMOOTHING) / usual
        scored = np.flatnonzero(to_another & (fold[options.child] == held_out))
        distinct, places = np.unique(options.parent[scored], return_inverse=True)
        ratios, words = parents[distinct] @ table, replies[options.child[scored]].tocoo()
        terms = words.data * np.log(ratios[places[words.row], words.col])
        evidence[scored] = np.bincount(words.row, terms, len(scored))
    return evidence


def _bags(tokens: list[list[str]], power: float) -> sparse.csr_array:
    """Which frequent words each message has [messages, _WORDS], divided by their number to a `power`."""
    distinct = [list(dict.fromkeys(words)) for words in tokens]
    frequent = Counter(word for words in distinct for word in words).most_common(_WORDS)
    numbers = {word: number for number, (word, _) in enumerate(frequent)}
    kept = [[numbers[word] for word in words if word in numbers] for words in distinct]
    sizes = np.array([len(words) for words in kept])
    columns = np.array([word for words in kept for word in words], np.int64)
    values = np.repeat(np.maximum(sizes, 1.0) ** -power, sizes)
    return sparse.csr_array((values, columns, np.append(0, np.cumsum(sizes))), shape=(len(tokens), _WORDS))
