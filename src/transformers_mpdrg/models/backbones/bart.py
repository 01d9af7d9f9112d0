"""The paper's way to say the addressee: an embedding on its tokens, in an encoder-decoder model."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from transformers import PreTrainedModel, PreTrainedTokenizerBase

from ...core.errors import InputError
from ..modeling import AddresseeBartForConditionalGeneration
from ..padding import IGNORED, attention_mask, pad
from .base import Backbone, Dialogue, Encoding, fair_share, output_layer_only_at, unwrap


class EmbeddingBackbone(Backbone):
    """`<s>Speaker #1: text</s>Speaker #2: text</s>Speaker #1:</s>`, with `addressee_ids` marking one message.

    Args:
        tokenizer: BART's tokenizer.
    """

    name = "embedding"

    def __init__(self, tokenizer: PreTrainedTokenizerBase) -> None:
        super().__init__(tokenizer)
        self._start, self._end = tokenizer.bos_token_id, tokenizer.eos_token_id

    @staticmethod
    def load_model(name_or_path: str, **kwargs: Any) -> PreTrainedModel:
        return AddresseeBartForConditionalGeneration.from_pretrained(name_or_path, **kwargs)

    def encode(self, dialogue: Dialogue, addressees: Sequence[int], max_context: int, max_response: int) -> Encoding:
        start, end = self._start, self._end
        headers = [self.tokenize(f"{turn.header}:", max_context) for turn in dialogue.turns]
        texts = [self.tokenize(f" {turn.text}", max_context) for turn in dialogue.turns]
        closing = [*self.tokenize(f"{dialogue.speaker}:", max_context), end]
        # The start token, each header with its message's end token, and the next speaker are never cut.
        fixed = 1 + sum(len(header) + 1 for header in headers) + len(closing)
        cap = fair_share([len(text) for text in texts], max_context - fixed)

        context, spans = [start], []
        for header, text in zip(headers, texts, strict=True):
            turn = [*header, *text[:cap], end]
            spans.append(slice(len(context), len(context) + len(turn)))
            context += turn
        context += closing

        variants = list(np.zeros((len(addressees), len(context)), dtype=np.uint8))
        for marks, addressee in zip(variants, addressees, strict=True):
            if addressee >= 0:
                marks[spans[addressee]] = 1
        if dialogue.response is None:
            return Encoding(context, variants, [])
        words = self.tokenize(dialogue.response, max_response - len([start, end]))
        return Encoding(context, variants, [start, *words, end])

    def batch(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        rows = [encoding for encoding in encodings for _ in encoding.variants]
        marks = [variant for encoding in encodings for variant in encoding.variants]
        return {**self._contexts_and_labels(rows), "addressee_ids": pad(marks, 0)}

    def _contexts_and_labels(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        contexts = [encoding.context for encoding in encodings]
        inputs = {"input_ids": pad(contexts, self.tokenizer.pad_token_id), "attention_mask": attention_mask(contexts)}
        if encodings[0].response:
            inputs["labels"] = pad([encoding.response for encoding in encodings], IGNORED)
        return inputs

    def response_logits(self, model: nn.Module, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        context = dict(inputs)
        labels = context.pop("labels")
        previous_tokens = unwrap(model).prepare_decoder_input_ids_from_labels(labels)
        is_response = labels != IGNORED
        with output_layer_only_at(model, is_response):
            logits = model(**context, decoder_input_ids=previous_tokens, use_cache=False).logits[0]
        return logits, labels[is_response]

    def log_likelihoods(self, model: PreTrainedModel, encodings: Sequence[Encoding]) -> Tensor:
        inputs = self._contexts_and_labels(encodings)
        is_candidate = attention_mask([encoding.variants for encoding in encodings]).bool()
        marks = np.zeros((*is_candidate.shape, inputs["input_ids"].shape[1]), dtype=np.int64)
        for row, encoding in zip(marks, encodings, strict=True):
            row[: len(encoding.variants), : len(encoding.context)] = encoding.variants
        inputs |= {"addressee_ids": torch.from_numpy(marks), "is_candidate": is_candidate}
        return model.score_addressees(**{name: tensor.to(model.device) for name, tensor in inputs.items()})

    def scoring_cost(self, model: PreTrainedModel, context: int, variants: int, variant: int, response: int) -> int:
        encoder_passes = 1 if model.config.shares_encoder else variants
        return context * encoder_passes + response * variants

    def generate(self, model: PreTrainedModel, inputs: dict[str, Tensor], **options: Any) -> list[str]:
        return self.tokenizer.batch_decode(model.generate(**inputs, **options), skip_special_tokens=True)

    def check_model(self, model: PreTrainedModel) -> None:
        if not hasattr(model, "score_addressees"):
            raise InputError(
                f"{type(model).__name__} has no addressee table and would ignore every label. "
                "Load the checkpoint with `load_model` or AddresseeBartForConditionalGeneration."
            )
