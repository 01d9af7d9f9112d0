"""The structural model: who replies to what, from distance, time, speakers, mentions and shared words."""

import json
import os
import re
import uuid
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from ...core.errors import InputError
from ...core.versions import FORMAT_VERSION, check_format_version
from .decoding import Decoder, Ranking
from .labels import is_system
from .text import UNKNOWN_WORD, WINDOW, ConversationReader, Reading

__all__ = ["CHOOSE_CONTEXT", "PARSER_FILE", "Ranking", "StructureModel"]

PARSER_FILE = "parser.safetensors"
CHOOSE_CONTEXT = WINDOW  # how many of the latest messages `choose` looks at


class StructureModel:
    """Ranks the earlier messages that a message may answer. It runs on numpy; only training needs torch.

    Messages are mappings with at least `id`, `speaker` and `text`. `weights` are the network's float32 arrays.
    `vocabulary` lists the words that have a row, from the third on, in `weights["words"]` and in `rarity`.
    `temperature` and `new_thread_bias` calibrate it. `rounds_adapted` counts the rounds of EM on the current chat.
    """

    def __init__(
        self,
        weights: Mapping[str, np.ndarray],
        vocabulary: Sequence[str],
        rarity: np.ndarray,
        temperature: float = 1.0,
        new_thread_bias: float = 0.0,
        rounds_adapted: int = 0,
    ) -> None:
        self.weights = dict(weights)
        self.vocabulary = list(vocabulary)
        self.rarity = rarity
        self.temperature = temperature
        self.new_thread_bias = new_thread_bias
        self.rounds_adapted = rounds_adapted

    @classmethod
    def from_pretrained(
        cls, folder_or_hub_id: str | os.PathLike[str] | None = None, **hub_kwargs: Any
    ) -> "StructureModel":
        """Load a folder's or a Hub repository's parser, or the shipped one. `hub_kwargs` go to `hf_hub_download`."""
        path = _locate(folder_or_hub_id, hub_kwargs)
        try:
            with safe_open(path, "numpy") as file:
                metadata = file.metadata() or {}
                check_format_version(json.loads(metadata["format_version"]), str(path))
                config = json.loads(metadata["config"])
                weights = {name: file.get_tensor(name) for name in sorted(file.keys())}
            rarity = weights.pop("rarity")
            return cls(weights, rarity=rarity, **config)
        except (SafetensorError, KeyError, TypeError, json.JSONDecodeError) as error:
            raise InputError(
                f"{path} is damaged or is not a parser ({error}). Copy it again, or make one with `mpdrg train-parser`."
            ) from error

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Write PARSER_FILE into `folder`. A failure leaves any earlier one whole."""
        config = {
            name: getattr(self, name) for name in ("vocabulary", "temperature", "new_thread_bias", "rounds_adapted")
        }
        metadata = {"format_version": str(FORMAT_VERSION), "config": json.dumps(config)}
        arrays = {name: np.ascontiguousarray(array) for name, array in self.weights.items()}
        os.makedirs(folder, exist_ok=True)
        draft = Path(folder, f".{PARSER_FILE}.{uuid.uuid4().hex[:8]}.tmp")
        try:
            draft.write_bytes(save({**arrays, "rarity": self.rarity}, metadata))
            draft.replace(Path(folder, PARSER_FILE))
        finally:
            draft.unlink(missing_ok=True)

    def read(self, messages: Iterable[Mapping[str, Any]]) -> Iterator[Reading | None]:
        """Each message as the network sees it, or None for a system line."""
        numbers = {word: number for number, word in enumerate(self.vocabulary, UNKNOWN_WORD + 1)}
        reader, conversation = ConversationReader(numbers), None
        for message in messages:
            if message.get("conversation") != conversation:
                reader, conversation = ConversationReader(numbers), message.get("conversation")
            yield None if is_system(message) else reader.read(message)

    def rank(self, messages: Iterable[Mapping[str, Any]]) -> Iterator[Ranking]:
        """One ranking a message, in order, reading up to 800 messages ahead.

        Given links of earlier messages replace the model's own choices as history; predicted links are ignored.
        Candidates share the message's known thread, or like it have none. System lines change nothing: they have no
        candidates and are nobody's.
        """
        decoder = Decoder(self.weights, self.rarity, (self.temperature, self.new_thread_bias))
        waiting: deque[bool] = deque()  # whether each is a system line
        ranked: deque[Ranking] = deque()

        def ready() -> Iterator[Ranking]:
            while waiting and (waiting[0] or ranked):
                yield Ranking([], np.zeros(1, np.float32)) if waiting.popleft() else ranked.popleft()

        for reading in self.read(messages):
            waiting.append(reading is None)
            if reading is not None:
                ranked.extend(decoder.add(reading))
            yield from ready()
        ranked.extend(decoder.finish())
        yield from ready()

    def choose(
        self,
        messages: Sequence[Mapping[str, Any]],
        speaker: str,
        speaker_name: str | None = None,
        time: float | None = None,
    ) -> Ranking:
        """Rank what `speaker` will answer next in the last conversation, from its last CHOOSE_CONTEXT messages.

        Without a `time`, the answer is taken to come at once.
        """
        latest = [messages[index] for index in range(max(len(messages) - CHOOSE_CONTEXT, 0), len(messages))]
        last = latest[-1] if latest else {}
        context = [{**message, "thread": None} for message in latest]
        if time is None:
            time = next((message["time"] for message in reversed(latest) if message.get("time") is not None), None)
        unwritten = {"id": "", "speaker": speaker, "speaker_name": speaker_name, "text": "", "time": time}
        decoder = Decoder(self.weights, self.rarity, (self.temperature, self.new_thread_bias))
        for reading in filter(None, self.read([*context, {**unwritten, "conversation": last.get("conversation")}])):
            decoder.add(reading)
        return decoder.finish(last_is_unwritten=True)[-1]


def _locate(source: str | os.PathLike[str] | None, hub_kwargs: Mapping[str, Any]) -> Path:
    if source is None:
        return Path(__file__).with_name(PARSER_FILE)
    if os.path.isfile(source):
        return Path(source)
    path = Path(source, hub_kwargs.get("subfolder") or "", PARSER_FILE)
    if path.is_file():
        return path
    missing = f"There is no {path}. Name a folder written by `mpdrg train-parser` or `mpdrg train`"
    if os.path.exists(source) or not isinstance(source, str) or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", source):
        raise FileNotFoundError(f"{missing}.")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import EntryNotFoundError

    try:
        return Path(hf_hub_download(source, PARSER_FILE, **hub_kwargs))
    except (OSError, EntryNotFoundError) as error:
        raise FileNotFoundError(f"{missing}, or a Hub repository that has one ({type(error).__name__}).") from error
