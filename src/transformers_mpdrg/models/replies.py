"""Generates replies to chosen addressees."""

from collections.abc import Sequence
from typing import Any

import torch
from transformers import PreTrainedModel

from .kernels import fast_kernels
from .processing import AddresseeProcessor, Example


@torch.no_grad()
def generate_replies(
    model: PreTrainedModel,
    processor: AddresseeProcessor,
    examples: Sequence[Example],
    addressees: Sequence[Sequence[int | None]],
    **options: Any,
) -> list[str]:
    """One reply for each listed addressee of each example, in order and in one batch, with real names restored.

    ```python
    example = {"messages": messages, "speaker": "cy"}
    to_first, to_second = generate_replies(model.eval(), processor, [example], [[0, 1]])
    ```

    Args:
        model: In evaluation mode.
        processor: The model's processor.
        examples: Any `response` in them is not read.
        addressees: For each example, positions in its context. None addresses no message.
        options: For `generate`. With `num_return_sequences`, each addressee has that many replies in a row.
    """
    pairs = list(zip(examples, addressees, strict=True))
    encodings = [processor.encode({**example, "response": None}, chosen) for example, chosen in pairs]
    inputs = {name: tensor.to(model.device) for name, tensor in processor.backbone.batch(encodings).items()}
    with fast_kernels(model):
        texts = processor.backbone.generate(model, inputs, **options)
    owners = [example for example, chosen in pairs for _ in chosen]
    repeats = len(texts) // len(owners)
    return [processor.restore_names(owners[row // repeats], text) for row, text in enumerate(texts)]
