"""BART's own pre-training objective (Lewis et al. 2020) on dialogues: sentence permutation, then text infilling."""

import zlib
from itertools import chain, pairwise
from typing import Any

import numpy as np
import torch

from ..core.errors import InputError
from ..models.backbones.base import Encoding
from ..models.processing import AddresseeProcessor

MASKED_SHARE = 0.3
MEAN_SPAN = 3


def infill(tokens: list[int], mask: int, rng: np.random.Generator) -> list[int]:
    """Replace spans of Poisson length, 30% of `tokens` in all, by one `mask` each. An empty span inserts one."""
    spans: list[int] = []
    left = round(MASKED_SHARE * len(tokens))
    while left:
        spans.append(min(int(rng.poisson(MEAN_SPAN)), left))
        left -= spans[-1]
    # Shuffling the spans among the surviving tokens places them uniformly, and never on top of each other.
    pieces = rng.permutation([*spans, *[-1] * (len(tokens) - sum(spans))])
    corrupted, position = [], 0
    for span in pieces.tolist():
        corrupted.append(tokens[position] if span < 0 else mask)
        position += abs(span)
    return corrupted


class DenoisingCollator:
    """Makes batches whose input is a corrupted dialogue, response included, and whose labels are the whole one.

    Each message counts as a sentence, and none is marked as the addressee. The noise depends only on `seed` and on
    which examples share the batch, so it changes from round to round and a resumed run repeats it.
    """

    def __init__(self, processor: AddresseeProcessor, seed: int) -> None:
        if processor.backbone_name != "embedding" or processor.tokenizer.mask_token_id is None:
            raise InputError("The denoising objective needs BART's table and its mask token. Use facebook/bart-base.")
        self.processor, self.seed = processor, seed

    def __call__(self, examples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        names = "\n".join(f"{example['conversation']}/{example['id']}" for example in examples)
        rng = np.random.default_rng([self.seed, zlib.crc32(names.encode())])
        return self.processor.backbone.batch([self._corrupted(example, rng) for example in examples])

    def _corrupted(self, example: dict[str, Any], rng: np.random.Generator) -> Encoding:
        tokenizer = self.processor.tokenizer
        separator = tokenizer.eos_token_id
        messages = [*example["messages"], {**example, "text": example["response"]}]
        tokens = self.processor.encode({**example, "messages": messages, "response": None}, [None]).context
        # The last separator closes the next speaker's name, which a whole dialogue has no use for.
        ends = [position + 1 for position, token in enumerate(tokens) if token == separator][:-1]
        sentences = [tokens[start:end] for start, end in pairwise([1, *ends])]
        *body, end = chain.from_iterable(sentences[index] for index in rng.permutation(len(sentences)))
        source = [tokens[0], *infill(body, tokenizer.mask_token_id, rng), end]
        return Encoding(source, [[0] * len(source)], tokens[: ends[-1]])
