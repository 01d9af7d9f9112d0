"""Gathers the evidence on who each example answers, spread over the ranks, a resumable part at a time."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from accelerate.utils import gather_object

from ..data.table import ExampleTable, RowIndices
from ..linking.candidates import Candidates, Mask
from ..linking.evidence import Pruning, Scorer, apply_scorer, prior_and_choices
from ..linking.posterior import Scores
from ..runs.checkpoints.parts import PartStore
from ..runs.distributed.inference import Inference
from .arguments import EMTrainingArguments
from .plugins import Plugins

# The prior is given this many examples in one go: a constant, so that the number of ranks changes nothing.
PRIOR_BLOCK = 512


class Evidence(NamedTuple):
    """What is known about some examples' addressees, as tables [examples, window + 2]."""

    log_prior: Scores  # log p(addressee | context)
    log_likelihood: Scores  # log p(response | context, addressee). NaN is "not scored", and infinity "scoring failed"


class EStep:
    """Runs the prior and the scorer. Every rank calls these methods together, and every rank gets the whole result."""

    def __init__(self, inference: Inference, plugins: Plugins, args: EMTrainingArguments) -> None:
        self.inference, self.plugins, self.args = inference, plugins, args
        self._rank, self._world_size = inference.accelerator.process_index, inference.accelerator.num_processes

    def score(
        self,
        table: ExampleTable,
        rows: RowIndices,
        known: Mask,
        *,
        prune: bool,
        description: str | None,
        parts_folder: Path | None = None,
        scorer: Scorer | None = None,
        on_batch: Callable[[], None] = lambda: None,
    ) -> Evidence:
        """The evidence on the rising `rows`. `known` says of every example whether the prior may see its given link.

        A `description` titles the progress bar, and without one there is none. `parts_folder` keeps the finished parts
        for a resumed run. `scorer` replaces the run's own.
        """
        args, part_size = self.args, self.args.e_step_part_size
        settings = f"{args.prior}, top {args.prune_top_k}, mass {args.prune_mass}"
        store = PartStore(parts_folder, settings, self.inference.accelerator)
        nothing = np.zeros((0, table.window + 2), dtype=np.float32)
        if not len(rows):
            return Evidence(nothing, nothing)
        parts = []

        with self.inference.evaluating(), self.inference.progress(len(rows), description) as bar:

            def report_progress(finished: int) -> None:
                bar.update(min(finished * self._world_size, bar.total - bar.n))
                on_batch()

            # Before the rows are cut into parts, whose size must not change what a prior sees.
            pruning = Pruning(args.prune_top_k, args.prune_mass) if prune else None
            log_prior, wanted = self._prior(table, rows, known, pruning)
            for number, start in enumerate(range(0, len(rows), part_size)):
                cut = slice(start, start + part_size)
                part = rows[cut]
                if saved := store.load(number, part):
                    evidence = Evidence(**saved)
                else:
                    scores = self._score_part(table, part, known, wanted[cut], scorer, report_progress)
                    evidence = Evidence(log_prior[cut], scores)
                    store.save(number, part, evidence._asdict())
                parts.append(evidence)
                bar.update(start + len(part) - bar.n)
                on_batch()
        return Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    def candidates(self, table: ExampleTable, rows: RowIndices, known: Mask) -> Candidates:
        """The examples at `rows` as a prior is given them. The arguments are as for `score`."""
        return table.candidates(rows, known, new_thread=bool(self.args.new_thread_candidate))

    def _score_part(
        self,
        table: ExampleTable,
        rows: RowIndices,
        known: Mask,
        wanted: Mask,
        scorer: Scorer | None,
        report_progress: Callable[[int], None],
    ) -> Scores:
        if scorer is None:
            scorer = self.plugins.scorer

        work = np.flatnonzero(wanted.any(axis=1))
        keeps_step = getattr(scorer, "keeps_ranks_in_step", False)
        if self.inference.is_zero3 and not keeps_step:
            local = work  # every rank must run the model equally often, which it does on the same examples
        else:
            # Each rank gets a stretch of equal cost: all finish together, and neighbours can share their work.
            cost = table.lengths[rows[work]] * wanted[work].sum(axis=1)
            share_before = (np.cumsum(cost) - cost / 2) / max(cost.sum(), 1)
            local = work[(share_before * self._world_size).astype(int) == self._rank]

        scores: Scores = np.zeros((0, table.window + 2))
        if len(local) or keeps_step:
            chat = partial(table.surrounding_chat, rows[local], known)
            batch = Candidates(table.take(rows[local]), wanted[local], chat, report_progress)
            scores = apply_scorer(scorer, self.inference.model, self.inference.processor, batch)

        log_likelihood = np.full(wanted.shape, np.nan, dtype=np.float32)
        for positions, values in gather_object([(local, scores)]):
            log_likelihood[positions] = values
        return log_likelihood

    def _prior(
        self, table: ExampleTable, rows: RowIndices, known: Mask, pruning: Pruning | None
    ) -> tuple[Scores, Mask]:
        """The log-prior of `rows`, and the candidates to score."""
        local = []
        for start in range(0, len(rows), PRIOR_BLOCK)[self._rank :: self._world_size]:
            batch = self.candidates(table, rows[start : start + PRIOR_BLOCK], known)
            local.append((start, *prior_and_choices(self.plugins.prior, batch, pruning)))
        _, priors, masks = zip(*sorted(gather_object(local), key=lambda block: block[0]), strict=True)
        return np.concatenate(priors), np.concatenate(masks)
