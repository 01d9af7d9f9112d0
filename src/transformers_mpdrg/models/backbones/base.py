"""The interface between a kind of language model and everything else. Training and scoring see only this."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from ...core.errors import InputError

IGNORED = -100
CACHED_TEXTS = 2**15
# No tokenizer packs more characters into a token on average, so longer text need not be read.
CHARACTERS_PER_TOKEN = 32


class Turn(NamedTuple):
    """One context message as the model reads it: `header: text`."""

    header: str
    text: str


class Dialogue(NamedTuple):
    """A context, the label of who speaks next, and what they say, if that is known."""

    turns: list[Turn]
    speaker: str
    response: str | None


class Encoding(NamedTuple):
    """A dialogue in tokens: what all addressees share, what differs for each, and the response (empty if unknown)."""

    context: list[int]
    variants: Sequence[Any]  # a row of integers for each addressee
    response: list[int]


class Backbone(ABC):
    """Says the addressee to one kind of model, and reads that model's output."""

    name: str

    def __init__(self, tokenizer: Any) -> None:
        self.tokenizer = tokenizer
        self._tokens: dict[tuple[str, int], list[int]] = {}

    @staticmethod
    @abstractmethod
    def load_model(name_or_path: str, **kwargs: Any) -> Any:
        """Load a checkpoint of this kind."""

    @abstractmethod
    def encode(self, dialogue: Dialogue, addressees: Sequence[int], max_context: int, max_response: int) -> Encoding:
        """Tokenize a dialogue for each of `addressees`; a negative one means that no message is addressed."""

    @abstractmethod
    def batch(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        """The model's inputs, one row a variant, with `labels` if the responses are known."""

    @abstractmethod
    def response_logits(self, model: Any, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        """Logits [tokens, vocabulary] and targets [tokens] at the response tokens of a `batch`, for training."""

    @abstractmethod
    def log_likelihoods(self, model: Any, encodings: Sequence[Encoding]) -> Tensor:
        """The response's summed fp32 log-probability under every variant, in order."""

    @abstractmethod
    def scoring_cost(self, model: Any, context: int, variants: int, variant: int, response: int) -> int:
        """How many tokens go through the model to score one encoding with parts of these sizes."""

    @abstractmethod
    def generate(self, model: Any, inputs: dict[str, Tensor], **options: Any) -> list[str]:
        """The reply for each row of a `batch`."""

    @abstractmethod
    def check_model(self, model: Any) -> None:
        """Refuse a model that is not of this kind."""

    def prepare_for_training(self, model: Any, max_response: int) -> None:
        """Check that `model` is of this kind, and give it the settings that its checkpoints should carry."""
        self.check_model(model)

    def tokenize(self, text: str, limit: int) -> list[int]:
        """Up to `limit` tokens of plain text. Cached, as a message stands in many windows."""
        tokens = self._tokens.get((text, limit))
        if tokens is None:
            if len(self._tokens) >= CACHED_TEXTS:
                self._tokens.clear()
            tokens = self._tokens[text, limit] = self._plain_tokens(text[: limit * CHARACTERS_PER_TOKEN])[:limit]
        return tokens

    def _plain_tokens(self, text: str) -> list[int]:
        backend = getattr(self.tokenizer, "backend_tokenizer", None)
        if backend is None or backend.truncation or backend.padding:
            return self.tokenizer(text, add_special_tokens=False, split_special_tokens=True, verbose=False)["input_ids"]
        # On one short message, transformers' wrapper takes longer than the tokenizing.
        before, backend.encode_special_tokens = backend.encode_special_tokens, True
        try:
            return backend.encode(text, add_special_tokens=False).ids
        finally:
            backend.encode_special_tokens = before


def fair_share(lengths: Sequence[int], room: int) -> int:
    """The largest cap on each text under which all fit in `room` tokens: long ones are cut, and none is dropped."""
    if room < len(lengths):
        raise InputError(
            f"A context of {len(lengths)} messages does not fit in max_context_length. "
            "Raise max_context_length, or use a smaller window."
        )
    for done, length in enumerate(sorted(lengths)):
        if length * (len(lengths) - done) > room:
            return room // (len(lengths) - done)
        room -= length
    return max(lengths, default=0)


def pad(rows: Sequence[Sequence[int]], value: int, *, left: bool = False) -> Tensor:
    """Stack rows of unequal length into [rows, longest]."""
    table = np.full((len(rows), max(map(len, rows))), value, dtype=np.int64)
    for padded, row in zip(table, rows, strict=True):
        start = len(padded) - len(row) if left else 0
        padded[start : start + len(row)] = row
    return torch.from_numpy(table)


def presence(rows: Sequence[Sequence[Any]], *, left: bool = False) -> Tensor:
    """The attention mask of `pad(rows)`."""
    lengths = torch.tensor([len(row) for row in rows])
    mask = (torch.arange(int(lengths.max())) < lengths[:, None]).long()
    return mask.flip(1) if left else mask


def unwrap(model: Any) -> Any:
    """The model inside DDP's or DeepSpeed's wrapper."""
    return getattr(model, "module", model)


@contextmanager
def output_layer_only_at(model: Any, positions: Tensor) -> Iterator[None]:
    """Make the model's logits [1, chosen positions, vocabulary], skipping the rest of `positions` [batch, length].

    A hook leaves the model's own forward pass in charge, with whatever it does to its logits.
    """
    head = unwrap(model).get_output_embeddings()
    handle = head.register_forward_pre_hook(lambda _, inputs: inputs[0][positions.to(inputs[0].device)][None])
    try:
        yield
    finally:
        handle.remove()
