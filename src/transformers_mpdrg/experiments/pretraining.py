"""The paper's pre-training corpus: filtered dialogues, each with one response and the parser's addressee for it."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import groupby, tee
from operator import itemgetter

import numpy as np

from ..core.errors import InputError
from ..core.schema import SYSTEM, Message
from ..linking.parser import DiscourseParser
from .overlap import OverlapIndex

CONFIDENCE_DECIMALS = 4


def pretraining_messages(
    corpus: Iterable[Message],
    benchmark: Iterable[Message],
    parser: DiscourseParser,
    counts: Counter[str],
    *,
    min_turns: int,
    window: int,
) -> Iterator[Message]:
    """Stream the dialogues that are long enough and overlap none of `benchmark`, each cut to its response's window.

    The response is a dialogue's last target. `counts` tallies the dialogues as they pass: `read`, `too_short`,
    `overlapping` and `kept`, and `previous` for those whose addressee is the message before the response.
    """
    if min_turns < 2 or window < 1:
        raise InputError("A response needs a message to answer. Give --min_turns of at least 2 and --window of 1.")
    index = OverlapIndex([message["text"] for message in dialogue] for dialogue in _dialogues(benchmark))

    def kept() -> Iterator[Message]:
        for dialogue in _dialogues(corpus):
            counts["read"] += 1
            while dialogue and not dialogue[-1]["is_target"]:
                dialogue.pop()
            if len(dialogue) < min_turns:
                counts["too_short"] += 1
            elif index.overlaps(_texts(dialogue)):
                counts["overlapping"] += 1
            else:
                counts["kept"] += 1
                for message in dialogue[-window - 1 :]:
                    message.update({"is_target": message is dialogue[-1], "reply_to": None, "reply_source": None})
                    yield message

    return _with_addressees(kept(), parser, counts)


def _dialogues(messages: Iterable[Message]) -> Iterator[list[Message]]:
    spoken = (message for message in messages if message["kind"] != SYSTEM)
    return (list(dialogue) for _, dialogue in groupby(spoken, itemgetter("conversation")))


def _texts(dialogue: list[Message]) -> set[str]:
    """Each message, and each speaker's run of messages, which the benchmark may have joined."""
    runs = [[message["text"] for message in run] for _, run in groupby(dialogue, itemgetter("speaker"))]
    return {text for run in runs for text in (*run, " ".join(run))}


def _with_addressees(messages: Iterable[Message], parser: DiscourseParser, counts: Counter[str]) -> Iterator[Message]:
    """Like the paper's parser, give every response a parent: starting a thread is not an option here."""
    originals, copies = tee(messages)
    for message, ranking in zip(originals, parser.rank(copies), strict=True):
        if message["is_target"] and ranking.ids:
            log_probs = ranking.log_probs[:-1]  # the last option is to start a thread
            best = int(log_probs.argmax())
            confidence = 1 / float(np.exp(log_probs - log_probs[best]).sum())
            counts["previous"] += best == len(ranking.ids) - 1
            message["reply_to"] = [ranking.ids[best]]
            message["reply_source"] = parser.rule or "parser"
            message["reply_confidence"] = round(confidence, CONFIDENCE_DECIMALS)
        yield message
