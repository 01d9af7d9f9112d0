"""Scores examples under every candidate addressee, spread over the ranks, a resumable part at a time."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list, gather_object
from numpy.typing import NDArray
from safetensors import SafetensorError
from safetensors.numpy import load_file, save
from tqdm.auto import tqdm

from ..core.errors import InputError
from ..core.files import atomic_write
from ..core.windows import NEW_THREAD
from ..data.corpus import Corpus, Rows
from ..models.posterior import Scores, worth_scoring
from ..models.processing import AddresseeProcessor
from ..models.replies import generate_replies
from ..models.scoring import score_candidates
from .arguments import EMTrainingArguments
from .priors import options, structural_prior, uniform_prior

# The structural model reads this many examples in one go: a constant, so that the number of ranks changes nothing.
STRUCTURE_BLOCK = 512


class Evidence(NamedTuple):
    """What is known about some examples' addressees. The tables are [examples, window + 2]; NaN is "not scored"."""

    log_prior: Scores
    log_likelihood: Scores
    tokens: NDArray[np.int32]


class EStep:
    """Every rank calls these methods together, and every rank gets the whole result."""

    def __init__(
        self, model: Any, processor: AddresseeProcessor, args: EMTrainingArguments, accelerator: Accelerator
    ) -> None:
        self.model, self.processor, self.args, self.accelerator = model, processor, args, accelerator

    def score(
        self,
        corpus: Corpus,
        rows: Rows,
        known: NDArray[np.bool_],
        *,
        prune: bool,
        description: str | None,
        parts_folder: Path | None = None,
    ) -> Evidence:
        """The evidence on `rows`. `known` says whose given links the structural model may see.

        With `prune`, options that cannot matter are not scored. Finished parts are kept in `parts_folder`, and taken
        from there if the same step runs again.
        """
        size = self.args.e_step_part_size
        parts = []
        with self._evaluating(), self._progress(len(rows), description) as bar:
            for start in range(0, len(rows), size):
                part = rows[start : start + size]
                path = parts_folder / f"part-{start // size:05}.safetensors" if parts_folder else None
                evidence = self._load_part(path, part)
                if evidence is None:
                    evidence = self._score_part(corpus, part, known, prune, bar)
                    self._save_part(path, part, evidence)
                parts.append(evidence)
                bar.update(start + len(part) - bar.n)
        if not parts:
            nothing = np.zeros((0, corpus.window + 2), dtype=np.float32)
            return Evidence(nothing, nothing, np.zeros(0, dtype=np.int32))
        return Evidence(*map(np.concatenate, zip(*parts, strict=True)))

    def generate(self, corpus: Corpus, rows: Rows, addressees: list[int | None], **settings: Any) -> list[str]:
        """A reply for each of `rows` to its addressee."""
        ranks, size = self.accelerator.num_processes, self.args.per_device_eval_batch_size
        by_length = np.argsort(corpus.lengths[rows], kind="stable")
        # Padded with repeats, so that every rank generates equally often.
        mine = np.resize(by_length, -(-len(rows) // ranks) * ranks)[self.accelerator.process_index :: ranks]
        replies: list[tuple[int, str]] = []
        if self._in_lockstep:
            settings["synced_gpus"] = True
        with self._evaluating(), self._progress(len(mine), "Replies") as bar:
            for start in range(0, len(mine), size):
                batch = mine[start : start + size]
                chosen = [[addressees[position]] for position in batch]
                texts = generate_replies(self.model, self.processor, corpus.take(rows[batch]), chosen, **settings)
                replies += zip(batch.tolist(), texts, strict=True)
                bar.update(len(batch))
        by_position = dict(gather_object(replies))
        return [by_position[position] for position in range(len(rows))]

    def _score_part(self, corpus: Corpus, rows: Rows, known: NDArray[np.bool_], prune: bool, bar: tqdm) -> Evidence:
        rank, ranks = self.accelerator.process_index, self.accelerator.num_processes
        log_prior = self._prior(corpus, rows, known).astype(np.float32)
        wanted = options(corpus, rows, bool(self.args.new_thread_candidate))
        if prune:
            wanted = worth_scoring(log_prior, wanted, self.args.prune_top_k, self.args.prune_mass)
        work = np.flatnonzero(wanted.any(axis=1))
        # Dealt out by size, so that all ranks finish together.
        mine = np.sort(work[np.argsort(corpus.lengths[rows[work]] * wanted[work].sum(1), kind="stable")][rank::ranks])
        candidates = [
            [c if c < corpus.window else NEW_THREAD for c in np.flatnonzero(row).tolist()] for row in wanted[mine]
        ]
        scored = score_candidates(
            self.model,
            self.processor,
            corpus.take(rows[mine]),
            candidates,
            token_budget=self.args.e_step_token_budget,
            agree_on_batches=(lambda count: max(gather_object([count]))) if self._in_lockstep else None,
            on_progress=lambda done: bar.update(min(done * ranks, bar.total - bar.n)),
        )
        evidence = Evidence(log_prior, np.full_like(log_prior, np.nan), np.zeros(len(rows), dtype=np.int32))
        for position, (log_likelihoods, tokens) in gather_object(list(zip(mine.tolist(), scored, strict=True))):
            evidence.log_likelihood[position, wanted[position]] = log_likelihoods
            evidence.tokens[position] = tokens
        return evidence

    def _prior(self, corpus: Corpus, rows: Rows, known: NDArray[np.bool_]) -> Scores:
        new_thread = bool(self.args.new_thread_candidate)
        if self.args.prior == "uniform":
            return uniform_prior(corpus, rows, new_thread)
        starts = range(0, len(rows), STRUCTURE_BLOCK)[self.accelerator.process_index :: self.accelerator.num_processes]
        structure = self.processor.structure
        mine = [
            (at, structural_prior(structure, corpus, rows[at : at + STRUCTURE_BLOCK], known, new_thread))
            for at in starts
        ]
        blocks = dict(gather_object(mine))
        return np.concatenate([blocks[start] for start in sorted(blocks)])

    @property
    def _in_lockstep(self) -> bool:
        plugin = self.accelerator.state.deepspeed_plugin
        return plugin is not None and plugin.zero_stage == 3

    @contextmanager
    def _evaluating(self) -> Iterator[None]:
        if self._in_lockstep and self.accelerator.deepspeed_engine_wrapped is None:
            raise InputError(
                "Under ZeRO-3 the model cannot run before train(). Set eval_on_start, or evaluate without DeepSpeed."
            )
        # A resumed run skips finished steps, so none may move the random state that training draws from.
        device = self.accelerator.device
        others = [device] if device.type not in ("cpu", "mps") else []
        was_training = self.model.training
        with torch.random.fork_rng(others, device_type=device.type if others else "cuda"), self.accelerator.autocast():
            self.model.eval()
            try:
                yield
            finally:
                self.model.train(was_training)

    def _progress(self, total: int, description: str | None) -> tqdm:
        hidden = description is None or self.args.disable_tqdm or not self.accelerator.is_local_main_process
        return tqdm(total=total, desc=description, unit=" examples", leave=False, disable=hidden)

    def _signature(self, rows: Rows) -> NDArray[np.float64]:
        """What a saved part must match: a resumed run may have been given other settings."""
        args = self.args
        return np.array([args.prior == "uniform", args.prune_top_k or 0, args.prune_mass or 0, *rows], dtype=np.float64)

    def _load_part(self, path: Path | None, rows: Rows) -> Evidence | None:
        # Only the main process reads, as the ranks need not share a file system.
        found: list[Evidence | None] = [None]
        if path and self.accelerator.is_main_process and path.exists():
            try:
                saved = load_file(path)
                if np.array_equal(saved.pop("signature"), self._signature(rows)):
                    found = [Evidence(**saved)]
            except SafetensorError:
                os.remove(path)
        return broadcast_object_list(found)[0]

    def _save_part(self, path: Path | None, rows: Rows, evidence: Evidence) -> None:
        if path and self.accelerator.is_main_process:
            with atomic_write(path, "wb") as file:
                file.write(save({"signature": self._signature(rows), **evidence._asdict()}))
