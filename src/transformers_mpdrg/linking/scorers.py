"""The evidence that a model has on the candidate links of a stream of messages.

Both classes take the stream's next messages, each with the prior's ranking, and return a log-likelihood for every
option of every ranking. NaN means that the option was not scored, and infinity that scoring failed.
"""

from collections import OrderedDict
from collections.abc import Sequence
from typing import NamedTuple, cast

import numpy as np
import torch
from transformers import PreTrainedModel

from ..core.candidates import Example
from ..core.windows import NEW_THREAD, ranking_columns
from ..models.backbones.encoder import MatchingBackbone
from ..models.kernels import fast_kernels
from ..models.posterior import Scores, worth_scoring
from ..models.processing import AddresseeProcessor, plain_line
from ..models.scoring import score_candidates
from ..parsing.network.labels import given_parents
from ..parsing.network.structure import Ranking

# For a matcher, a candidate from further back keeps its prior probability.
REMEMBERED_MESSAGES = 10_000


class Pruning(NamedTuple):
    """Score at most `top_k` of the prior's best candidates, and no more than hold `mass` of it. None is no limit."""

    top_k: int | None
    mass: float | None


class GeneratorScores:
    """Runs a generator once for each candidate in a message's window."""

    def __init__(self, model: PreTrainedModel, processor: AddresseeProcessor, pruning: Pruning) -> None:
        self.model, self.processor, self.pruning = model, processor, pruning

    def __call__(self, chunk: Sequence[tuple[Example, Ranking]]) -> list[Scores]:
        table = [np.full(len(ranking.log_probs), np.nan) for _, ranking in chunk]
        examples, candidates, cells = [], [], []
        for row, (example, ranking) in zip(table, chunk, strict=True):
            if not _needs_scoring(example):
                continue
            columns = np.array(ranking_columns(example["messages"], ranking.ids))
            scorable = (columns >= 0) | ((columns == NEW_THREAD) & self.processor.new_thread_candidate)
            wanted = worth_scoring(ranking.log_probs, scorable, *self.pruning)
            if wanted.any():
                examples.append(example)
                candidates.append(columns[wanted].tolist())
                cells.append((row, wanted))

        scores = score_candidates(self.model, self.processor, examples, candidates)
        for (row, wanted), scored in zip(cells, scores, strict=True):
            row[wanted] = scored.log_likelihoods
        return table


class MatcherScores:
    """Encodes each message once and remembers its vector, so that a candidate need not be in the window."""

    def __init__(self, model: PreTrainedModel, processor: AddresseeProcessor, pruning: Pruning) -> None:
        self.model, self.processor, self.pruning = model, processor, pruning
        self._parents: OrderedDict[tuple[object, str], Scores] = OrderedDict()

    def __call__(self, chunk: Sequence[tuple[Example, Ranking]]) -> list[Scores]:
        table = []
        vectors = self._encode([example["response"] for example, _ in chunk])
        for (example, ranking), as_reply, as_parent, new_thread in zip(chunk, *vectors, strict=True):
            conversation = example.get("conversation")
            parents = [self._parents.get((conversation, parent)) for parent in ranking.ids]
            scores = [0.0 if parent is None else parent @ as_reply for parent in parents] + [new_thread]
            scorable = [parent is not None for parent in parents] + [self.processor.new_thread_candidate]
            wanted = worth_scoring(ranking.log_probs, np.array(scorable) & _needs_scoring(example), *self.pruning)
            table.append(np.where(wanted, np.where(np.isfinite(scores), scores, -np.inf), np.nan))

            self._parents[conversation, example["id"]] = as_parent
            if len(self._parents) > REMEMBERED_MESSAGES:
                self._parents.popitem(last=False)
        return table

    @torch.no_grad()
    def _encode(self, texts: Sequence[str]) -> list[Scores]:
        backbone = cast(MatchingBackbone, self.processor.backbone)
        messages = [backbone.message_tokens(plain_line(text), self.processor.max_response_length) for text in texts]
        with fast_kernels(self.model):
            return [vectors.cpu().numpy() for vectors in backbone.embed(self.model, messages)]


def _needs_scoring(example: Example) -> bool:
    return bool(example["messages"] and example["response"].strip()) and given_parents(example) is None
