"""The one scoring function: the E-step, the parser and the pipelines all get their likelihoods here."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from .backbones.base import Encoding
from .kernels import fast_kernels
from .posterior import Scores
from .processing import AddresseeProcessor, Example

# A CPU is fastest while a batch stays near its caches; a GPU needs far more to be busy.
TOKEN_BUDGETS = {"cpu": 2048, "mps": 8192}
ACCELERATOR_TOKEN_BUDGET = 65536


class Scored(NamedTuple):
    """The response's log-likelihood under each candidate [candidates], and its length in tokens."""

    log_likelihoods: Scores
    tokens: int


@torch.no_grad()
def score_candidates(
    model: Any,
    processor: AddresseeProcessor,
    examples: Sequence[Example],
    candidates: Sequence[Sequence[int]],
    *,
    token_budget: int | None = None,
    agree_on_batches: Callable[[int], int] | None = None,
    on_progress: Callable[[int], object] | None = None,
) -> list[Scored]:
    """log p(response | context, addressee) for the listed candidates of each example. `model` must be in eval mode.

    A candidate is a position in the example's context, or `NEW_THREAD`. A score that is not finite comes back as minus
    infinity. Examples are sorted by size and batched up to `token_budget`, which halves if memory runs out.

    Under ZeRO-3 every rank must run the model equally often: `agree_on_batches` takes this rank's number of batches and
    returns the largest among the ranks. A batch then cannot be split, so running out of memory is an error.
    """
    backbone = processor.backbone
    encodings = [processor.encode(example, options) for example, options in zip(examples, candidates, strict=True)]
    sizes = [_size(encoding) for encoding in encodings]
    budget = token_budget or TOKEN_BUDGETS.get(model.device.type, ACCELERATOR_TOKEN_BUDGET)

    def plan(indices: Sequence[int]) -> list[list[int]]:
        return plan_batches(indices, sizes, lambda size: backbone.scoring_cost(model, *size), budget)

    pending = plan(range(len(encodings)))
    spare = agree_on_batches(len(pending)) - len(pending) if agree_on_batches else 0
    results: dict[int, Scored] = {}
    with fast_kernels(model):
        while pending:
            batch = pending.pop()  # the largest first, so that a lack of memory shows at once
            try:
                flat = backbone.log_likelihoods(model, [encodings[index] for index in batch]).cpu().numpy()
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                if agree_on_batches or len(batch) == 1:
                    raise RuntimeError(
                        f"Out of memory while scoring {len(batch)} example(s). "
                        "Lower e_step_token_budget, the window or max_context_length."
                    ) from error
                budget = min(budget, len(batch) * max(backbone.scoring_cost(model, *sizes[i]) for i in batch)) // 2
                pending = plan([index for waiting in (*pending, batch) for index in waiting])
                continue
            ends = np.cumsum([len(candidates[index]) for index in batch])
            for index, scores in zip(batch, np.split(flat, ends[:-1]), strict=True):
                results[index] = Scored(np.where(np.isfinite(scores), scores, -np.inf), len(encodings[index].response))
            if on_progress:
                on_progress(len(batch))
        for _ in range(spare):
            filler = {"messages": [{"speaker": "", "text": "."}], "speaker": "", "response": "."}
            backbone.log_likelihoods(model, [processor.encode(filler, [0])])
    return [results[index] for index in range(len(encodings))]


def plan_batches(
    indices: Sequence[int], sizes: Sequence[tuple[int, ...]], cost: Callable[[tuple[int, ...]], int], budget: int
) -> list[list[int]]:
    """Group `indices`, cheapest first, so that a batch costs at most `budget` once padded, or holds one example."""
    batches: list[list[int]] = []
    padded: tuple[int, ...] = ()
    for index in sorted(indices, key=lambda index: (cost(sizes[index]), index)):
        grown = tuple(map(max, padded, sizes[index]))
        if batches and cost(grown) * (len(batches[-1]) + 1) <= budget:
            batches[-1].append(index)
            padded = grown
        else:
            batches.append([index])
            padded = sizes[index]
    return batches


def _size(encoding: Encoding) -> tuple[int, ...]:
    return len(encoding.context), len(encoding.variants), max(map(len, encoding.variants)), len(encoding.response)


def _is_out_of_memory(error: RuntimeError) -> bool:
    # Only CUDA raises a class of its own.
    return isinstance(error, torch.OutOfMemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )
