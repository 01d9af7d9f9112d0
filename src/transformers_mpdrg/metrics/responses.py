"""Scores for generated responses, equal to those of pycocoevalcap, which the paper uses."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import pairwise
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.versions import __version__
from .java import meteor_counts, meteor_score, missing_java
from .tokens import tokenize

# Thai and Lao, Burmese, Khmer, kana, and Chinese characters.
_UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|([^\W{_UNSPACED}]+)")
_ROUGE_BETA = 1.2
_BLEU_ORDERS = (1, 2, 3, 4)
# pycocoevalcap's guards against dividing by zero.
_TINY, _SMALL = 1e-15, 1e-9
# Columns of the per-sentence statistics. All of them add up over sentences.
_COUNT, _ROUGE, _LENGTH, _REFERENCE_LENGTH = range(4)
_MATCHED, _OFFERED, _METEOR = slice(4, 8), slice(8, 12), slice(12, None)


def response_metrics(predictions: Iterable[str], references: Iterable[str], *, meteor: bool = True) -> dict[str, Any]:
    """Score each prediction against its one reference. All but `mean_length`, in words, run from 0 to 100.

    ```python
    response_metrics(["try a live cd"], ["boot from a live cd"], meteor=False)["rouge_l"]
    ```

    Args:
        predictions: One string a response.
        references: The true responses, in the same order.
        meteor: Whether to run pycocoevalcap's Java tokenizer and METEOR. Without them a Python tokenizer stands in
            and `meteor` is None. If they are wanted but missing, `meteor_unavailable` says what to install.
    """
    remedy = missing_java() if meteor else None
    java = meteor and not remedy
    (predicted,), true = tokenize_systems([predictions], references, java=java)
    (statistics,) = sentence_statistics([predicted], true, meteor=java)
    scores = {name: float(score) for name, score in corpus_scores(statistics.sum(axis=0)).items()}
    words = [sentence.split() for sentence in predicted]
    return {
        **scores,
        "meteor": scores.get("meteor"),
        "distinct_1": _distinct(words, 1),
        "distinct_2": _distinct(words, 2),
        "mean_length": float(statistics[:, _LENGTH].mean()),
        "num_responses": len(true),
        **({"meteor_unavailable": f"To get METEOR, {remedy}."} if remedy else {}),
        "signature": signature(java),
    }


def is_echo(reply: str, addressed: str) -> bool:
    """Whether at least half of the word pairs in `reply` come from the `addressed` message."""
    pairs, original = list(pairwise(_words(reply))), set(pairwise(_words(addressed)))
    copied = sum(pair in original for pair in pairs)
    return bool(pairs) and 2 * copied >= len(pairs)


def word_overlap(reply: str, addressed: str) -> float:
    """The share of the distinct words of `reply` that the `addressed` message has too."""
    words = set(_words(reply))
    return len(words.intersection(_words(addressed))) / max(len(words), 1)


@lru_cache(maxsize=1024)  # a message is compared with each of its neighbours
def _words(text: str) -> tuple[str, ...]:
    """In a script without spaces, every two neighbouring characters count as a word."""
    words: list[str] = []
    for unspaced, word in _WORD.findall(text.lower()):
        words += [word or unspaced] if len(unspaced) < 2 else map("".join, pairwise(unspaced))
    return tuple(words)


def signature(java: bool) -> str:
    """The settings that a response score depends on. `java` says whether the original tools were used."""
    tools = "tok:ptb-java|meteor:1.5" if java else "tok:ptb-python|meteor:no"
    return f"responses|refs:1|case:lower|{tools}|version:{__version__}"


def tokenize_systems(
    systems: Sequence[Iterable[str]], references: Iterable[str], *, java: bool
) -> tuple[list[list[str]], list[str]]:
    """Check that every system answers every reference, and tokenize them all in one go.

    Args:
        systems: Each system's responses.
        references: The true responses, in the same order.
        java: Whether to use the original tokenizer, which needs Java, in place of its Python copy.
    """
    true = _texts(references, "references")
    texts = list(true)
    for system in systems:
        predicted = _texts(system, "predictions")
        if len(predicted) != len(true):
            raise InputError(
                f"There are {len(predicted)} predictions for {len(true)} references. Give one for each, in order."
            )
        texts += predicted
    if not true:
        raise InputError("There are no responses to score.")
    tokens = tokenize(texts, java=java)
    true, *by_system = (tokens[start : start + len(true)] for start in range(0, len(tokens), len(true)))
    return by_system, true


def sentence_statistics(systems: Sequence[Sequence[str]], references: Sequence[str], *, meteor: bool) -> np.ndarray:
    """Counts of shape `(systems, sentences, columns)`, whose sums `corpus_scores` reads.

    Args:
        systems: Each system's responses, from `tokenize_systems`.
        references: The true responses, tokenized likewise.
        meteor: Whether to add METEOR's columns, which needs Java.
    """
    predictions = [sentence for system in systems for sentence in system]
    repeated = list(references) * len(systems)
    rows = np.array([_sentence_counts(*pair) for pair in zip(predictions, repeated, strict=True)])
    if meteor:
        rows = np.hstack([rows, meteor_counts(predictions, repeated)])
    return rows.reshape(len(systems), len(references), -1)


def corpus_scores(totals: np.ndarray) -> dict[str, np.ndarray]:
    """Scores of shape `(...)`, 0 to 100, from `totals` of `sentence_statistics` of shape `(..., columns)`."""
    precisions = (totals[..., _MATCHED] + _TINY) / (totals[..., _OFFERED] + _SMALL)
    length_ratio = (totals[..., _REFERENCE_LENGTH] + _SMALL) / (totals[..., _LENGTH] + _TINY)
    brevity_penalty = np.exp(np.minimum(0, 1 - length_ratio))
    scores = {}
    for n in _BLEU_ORDERS:
        geometric_mean = precisions[..., :n].prod(axis=-1) ** (1 / n)
        scores[f"bleu_{n}"] = 100 * brevity_penalty * geometric_mean
    if totals[..., _METEOR].size:
        scores["meteor"] = 100 * meteor_score(totals[..., _METEOR])
    return scores | {"rouge_l": 100 * totals[..., _ROUGE] / totals[..., _COUNT]}


def _texts(values: Iterable[str], what: str) -> list[str]:
    if isinstance(values, str):
        raise InputError(f"The {what} are one string. Pass a list with one string a response.")
    texts = list(values)
    for index, text in enumerate(texts):
        if not isinstance(text, str):
            raise InputError(f"Item {index} of the {what} is {text!r:.60}. Pass one string a response.")
    return texts


def _ngrams(words: Sequence[str], n: int) -> Counter[tuple[str, ...]]:
    return Counter(zip(*(words[offset:] for offset in range(n)), strict=False))


def _distinct(sentences: Sequence[Sequence[str]], n: int) -> float:
    counts: Counter[tuple[str, ...]] = Counter()
    for words in sentences:
        counts.update(_ngrams(words, n))
    return 100 * len(counts) / max(1, counts.total())


def _sentence_counts(prediction: str, reference: str) -> list[float]:
    predicted, true = prediction.split(), reference.split()
    matched = [(_ngrams(predicted, n) & _ngrams(true, n)).total() for n in _BLEU_ORDERS]
    offered = [max(0, len(predicted) - n + 1) for n in _BLEU_ORDERS]
    # As in pycocoevalcap, ROUGE-L splits on plain spaces only, so two empty sentences match.
    rouge = _rouge_l(prediction.split(" "), reference.split(" "))
    return [1, rouge, len(predicted), len(true), *matched, *offered]


def _rouge_l(predicted: Sequence[str], true: Sequence[str]) -> float:
    # One row of the usual table for the longest common subsequence.
    longest = [0] * (len(true) + 1)
    for word in predicted:
        above = longest.copy()
        for index, other in enumerate(true):
            longest[index + 1] = above[index] + 1 if word == other else max(above[index + 1], longest[index])
    return (1 + _ROUGE_BETA**2) * longest[-1] / (len(predicted) + _ROUGE_BETA**2 * len(true))
