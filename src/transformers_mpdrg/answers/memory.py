"""A chat's past questions with the answers that they got, to look up by meaning."""

import importlib
import os
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby
from typing import Any, TypedDict, cast

import numpy as np
import torch

from ..core.errors import InputError
from ..core.messages import as_row
from ..hub.flatten import PACKAGE
from ..linking.parser import DiscourseParser
from ..models.sentence_encoder import DEFAULT_ENCODER, SentenceEncoder
from ..parsing.network.labels import Row, is_system
from .memory_file import MemoryContents, is_saved_memory, read_memory, write_memory
from .opt_out import OptOuts, comparable_names
from .past_answers import PastAnswer, past_answers
from .questions import find_questions
from .threads import find_threads
from .timeline import Moment

Chat = str | os.PathLike[str] | Iterable[Row]
Encoder = SentenceEncoder | str | os.PathLike[str]

# Chosen on the dev logs of the Ubuntu IRC corpus, for the default encoder.
MIN_SIMILARITY = 0.6
NUM_SOURCES = 3
# The end of each conversation is kept, so that a message that is added later can answer it.
RECENT_MESSAGES = 200
# An encoder is known by the vector that it gives this text. Rounding on other hardware moves it a little.
_PROBE, _SAME_VECTOR = "Is this the same encoder?", 0.999
_KEPT_COLUMNS = ("conversation", "id", "speaker", "speaker_name", "text", "time", "is_target", "position", "excluded")
_LINK_COLUMNS = ("reply_to", "reply_source", "reply_confidence", "thread")


class Source(TypedDict):
    """A past answer. `similarity` is the cosine between the `question` that it answered and the new one."""

    conversation: str | None
    id: str
    text: str
    similarity: float
    question: str
    confirmed: bool


class AnswerMemory:
    """Finds the answers that a chat gave to questions like a new one.

    Example:
        >>> memory = AnswerMemory()
        >>> memory.add("export.zip")
        >>> memory.search("my wifi drops every hour")[0]["text"]
        >>> memory.save_pretrained("my-memory")

    Args:
        encoder: The sentence encoder: a model on the Hub or a folder, trained for mean pooling.
        pseudonyms: Whether the chats that are added have their names replaced with `user1`, `user2` and so on.
    """

    def __init__(self, encoder: Encoder = DEFAULT_ENCODER, *, pseudonyms: bool = False) -> None:
        self.encoder = encoder if isinstance(encoder, SentenceEncoder) else SentenceEncoder.from_pretrained(encoder)
        (probe,) = self.encoder.encode([_PROBE])
        no_vectors = np.empty((0, self.encoder.width), np.float32)
        self._contents = MemoryContents(self.encoder.name, probe, no_vectors, pseudonyms)

    @classmethod
    def from_pretrained(cls, folder: str | os.PathLike[str], encoder: Encoder | None = None) -> "AnswerMemory":
        """Open a saved memory.

        Args:
            folder: What `save_pretrained` or `mpdrg index` wrote.
            encoder: Where the encoder that made it is now, if it has moved.
        """
        contents = read_memory(folder)
        memory = cls(encoder or contents.encoder)
        probe = memory._contents.probe
        if probe.shape != contents.probe.shape or probe @ contents.probe < _SAME_VECTOR:
            raise InputError(
                f"{folder} was made with the encoder {contents.encoder}, and {memory.encoder.name} gives other "
                "vectors. Use that encoder, or index the chat again with --overwrite."
            )
        memory._contents = replace(contents, encoder=memory.encoder.name)
        return memory

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write `memory.safetensors`. A failure leaves any earlier one whole.

        Args:
            folder: It is made if it is missing.
        """
        write_memory(self._contents, folder)

    def __len__(self) -> int:
        return len(self._contents.questions)

    @property
    def pseudonyms(self) -> bool:
        """Whether the names in this memory are pseudonyms."""
        return self._contents.pseudonyms

    def add(
        self, chat: Chat, *, min_confidence: float = 0.0, exclude_speakers: str | Iterable[str] = (), **options: Any
    ) -> int:
        """Take in a chat, the same chat with more messages, or only its new messages. Missing links are predicted.

        Args:
            chat: A path that `load_chat` reads, or the messages themselves.
            min_confidence: A predicted link that is less sure than this is cut.
            exclude_speakers: People to leave out, as for `exclude`.
            options: How to read a path, as for `load_chat`.

        Returns:
            How many questions are new. Only those are encoded.
        """
        contents = self._contents
        messages = _read(chat, options)
        newly_excluded = OptOuts(comparable_names(exclude_speakers) - contents.excluded)
        self.exclude(newly_excluded.names)
        opt_outs = OptOuts(contents.excluded)
        messages = opt_outs.mark(newly_excluded.mark(messages))
        if self.pseudonyms:
            messages = _from_package("chat.pseudonyms").with_pseudonyms(messages)

        linked = self._keeping_the_end(DiscourseParser().stream(self._after_recent(messages), keep_predicted=True))
        questions = chain.from_iterable(map(find_questions, find_threads(linked, min_confidence)))
        answers = list(chain.from_iterable(map(past_answers, questions)))
        newly_excluded.check_names()
        texts = dict.fromkeys(answer.question for answer in answers)
        new_questions = [text for text in texts if text not in contents.answers]
        contents.add(new_questions, self.encoder.encode(new_questions), answers)

        if keys := opt_outs.names - contents.excluded:  # of people who were excluded by their display names
            contents.forget(keys)
        return len(new_questions)

    def exclude(self, speakers: str | Iterable[str]) -> None:
        """Forget what some people asked and answered, and leave them out of all that is added later.

        Args:
            speakers: Their keys or display names.
        """
        names = comparable_names(speakers) - self._contents.excluded
        if names and self.pseudonyms and self._contents.timeline.fingerprints:
            raise InputError(
                "This memory holds pseudonyms, so it cannot tell who wrote what. "
                "To exclude somebody, index the whole chat again with --overwrite."
            )
        if names:
            self._contents.forget(names)

    def search(
        self,
        text: str,
        *,
        before: Row | None = None,
        min_similarity: float = MIN_SIMILARITY,
        num_sources: int = NUM_SOURCES,
    ) -> list[Source]:
        """The past answers to questions like `text`, the best first. With nothing close, there are none.

        Args:
            text: The new question.
            before: The message that asks it. Nothing written after that message is used.
            min_similarity: How like `text` a past question must be, if its answer is a confirmed command. The more
                doubt there is about an answer, the nearer to 1 its question must come.
            num_sources: The most answers to return.
        """
        if not -1 <= min_similarity <= 1:
            raise InputError(f"min_similarity is {min_similarity}. Give a cosine from -1 to 1, such as 0.7.")
        if num_sources < 1:
            raise InputError(f"num_sources is {num_sources}. Give at least 1.")
        if not text.strip():
            return []
        now = Moment(None, None) if before is None else self._contents.timeline.find(as_row(before, 0))

        best: dict[str, tuple[float, Source]] = {}  # by text, since helpers and bots repeat themselves
        score_to_beat = -np.inf

        def is_good_enough(similarity: float, doubt: float) -> bool:
            return similarity >= min_similarity + doubt * (1 - min_similarity) and similarity - doubt > score_to_beat

        for similarity, answer in self._closest_first(text, min_similarity):
            if similarity <= score_to_beat:
                break  # no answer scores above its similarity
            # Reading an answer's wording is the slow part, and most answers fail without it.
            if not is_good_enough(similarity, answer.least_doubt(now)) or not answer.is_available(now):
                continue
            doubt = answer.doubt(text, now)
            score = similarity - doubt
            if is_good_enough(similarity, doubt) and (answer.text not in best or score > best[answer.text][0]):
                best[answer.text] = (score, _source(answer, similarity, now))
                best = dict(sorted(best.items(), key=lambda entry: -entry[1][0])[:num_sources])
                if len(best) == num_sources:
                    score_to_beat = min(score for score, _ in best.values())
        return [source for _, source in best.values()]

    def _closest_first(self, text: str, min_similarity: float) -> Iterator[tuple[float, PastAnswer]]:
        contents = self._contents
        (vector,) = self.encoder.encode([text])
        # NumPy has threads of its own, which would fight the encoder's for the cores.
        similarities = (torch.from_numpy(contents.vectors) @ torch.from_numpy(vector)).numpy()
        close = np.flatnonzero(similarities >= min_similarity)
        for row in close[np.argsort(-similarities[close], kind="stable")]:
            for answer in contents.answers[contents.questions[row]]:
                yield min(float(similarities[row]), 1.0), answer

    def _after_recent(self, messages: Iterable[Row]) -> Iterator[Row]:
        """The messages with their place in the timeline, each conversation after the end that was kept of it."""
        timeline = self._contents.timeline
        placed = ({**row, "position": timeline.add(row).position} for row in messages if not is_system(row))
        for conversation, group in groupby(placed, lambda row: row.get("conversation")):
            rows = iter(group)
            first = next(rows)
            recent = self._contents.recent.get(conversation, [])
            earlier = [row for row in recent if row["position"] < first["position"]]
            # Where ids or pseudonyms start again, the old ones mean something else.
            if not self.pseudonyms and all(row["id"] != first["id"] for row in earlier):
                yield from earlier
            yield first
            yield from rows

    def _keeping_the_end(self, messages: Iterable[Row]) -> Iterator[Row]:
        for conversation, rows in groupby(messages, lambda row: row.get("conversation")):
            end: deque[Row] = deque(maxlen=RECENT_MESSAGES)
            for row in rows:
                end.append(row)
                yield row
            kept = self._contents.recent.get(conversation)
            if not kept or kept[-1]["position"] <= end[-1]["position"]:
                self._contents.recent[conversation] = [_to_keep(row) for row in end]


def open_memory(
    memory: AnswerMemory | Chat, exclude_speakers: str | Iterable[str] = (), *, pseudonyms: bool = False, **options: Any
) -> AnswerMemory:
    """What the pipeline's `memory` argument stands for.

    Args:
        memory: A memory, the folder of a saved one, or a chat to make one from.
        exclude_speakers: People to leave out. A saved memory's file is not changed.
        pseudonyms: Whether the memory must hold pseudonyms in place of names.
        options: How to read a chat's path, as for `load_chat`.
    """
    if isinstance(memory, str | os.PathLike) and is_saved_memory(memory):
        memory = AnswerMemory.from_pretrained(memory)
    # By name, since a checkpoint's own copy of this code has a class of its own.
    if type(memory).__name__ != AnswerMemory.__name__:
        made = AnswerMemory(pseudonyms=pseudonyms)
        made.add(cast(Chat, memory), exclude_speakers=exclude_speakers, **options)
        return made
    opened = cast(AnswerMemory, memory)
    if pseudonyms and not opened.pseudonyms:
        raise InputError("The memory holds real names. Make one with `mpdrg index --pseudonyms`.")
    opened.exclude(exclude_speakers)
    return opened


def _read(chat: Chat, options: dict[str, Any]) -> Iterator[Row]:
    if "pseudonyms" in options:
        raise InputError("Pseudonyms are a setting of the whole memory. Use AnswerMemory(pseudonyms=True).")
    paths = chat if isinstance(chat, list | tuple) and chat else [chat]
    if options or all(isinstance(path, str | os.PathLike) for path in paths):
        return _from_package("chat.loading").read_messages(chat, **options)
    if not isinstance(chat, Iterable):
        raise InputError(f"Cannot read a chat from {type(chat).__name__}. Pass a path, a data set or a list of dicts.")
    unknown = {"conversation": None, "speaker_name": None, "kind": None, "text": ""}
    rows = ({**unknown, **as_row(message, position)} for position, message in enumerate(cast(Iterable[Row], chat)))
    if not isinstance(chat, list | tuple):
        return rows
    by_conversation: dict[str | None, list[Row]] = {}  # a bot's list has its channels mixed
    for row in rows:
        by_conversation.setdefault(row["conversation"], []).append(row)
    return chain.from_iterable(by_conversation.values())


def _from_package(module: str) -> Any:
    """The readers do not travel with a checkpoint, as they would if an import statement named them."""
    try:
        return importlib.import_module(f"{PACKAGE}.{module}")
    except ModuleNotFoundError as error:
        raise ImportError(
            "To read a chat file, install transformers-mpdrg. A saved memory opens without it."
        ) from error


def _to_keep(message: Row) -> dict[str, Any]:
    row = {name: message.get(name) for name in (*_KEPT_COLUMNS, *_LINK_COLUMNS)}
    return {**row, "text": ""} if row["excluded"] else row


def _source(answer: PastAnswer, similarity: float, now: Moment) -> Source:
    return {
        "conversation": answer.conversation,
        "id": answer.id,
        "text": answer.text,
        "similarity": similarity,
        "question": answer.question,
        "confirmed": answer.is_confirmed(now),
    }
