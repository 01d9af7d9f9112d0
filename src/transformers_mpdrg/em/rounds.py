"""The EM loop's own logic: what a round trains on, and what validation teaches the next round."""

import logging
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ..core.errors import InputError
from ..data.corpus import Corpus, Rows
from ..data.sampling import shard_for_round, shuffled_runs, training_order
from ..models.posterior import Scores, log_posterior, marginal_log_likelihood
from ..runs.state import EMState
from .e_step import EStep, Evidence
from .priors import update_structure
from .selection import can_train_on, choose_labels, fit_likelihood_weight, most_confident
from .validation import Gold, accurate_share

logger = logging.getLogger(__name__)

ALPHA_WITHOUT_LINKS = 0.5
# Fewer given links than this say too little to set alpha or the weight by.
ENOUGH_LINKS = 20
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 500
MOST_EXAMPLES_FOR_STRUCTURE = 10_000


class Rounds:
    """Labels and selects the examples of each round. Every rank holds the same state."""

    def __init__(self, corpus: Corpus, e_step: EStep, has_validation: bool) -> None:
        self.corpus, self.e_step, self.args = corpus, e_step, e_step.args
        self.new_thread = bool(self.args.new_thread_candidate)
        self.held_out = np.zeros(0, dtype=np.int64) if has_validation else self._hold_out_links()
        self.known = corpus.is_given.copy()
        self.known[self.held_out] = False

        labelled = can_train_on(corpus.first_labels, self.new_thread)
        if not labelled.any():
            raise InputError(
                "No example has an addressee in its window to start from. "
                "Give `make_examples` first_labels='previous', or a larger window."
            )
        in_pool = labelled | (~corpus.is_given & self.args.do_e_step)
        in_pool[self.held_out] = False
        self.pool = np.flatnonzero(in_pool)
        self.shard_size = min(self.args.shard_size or len(self.pool), len(self.pool))
        self.m_step_size = self.args.m_step_size or self.shard_size
        self.batch_size = self.args.train_batch_size * self.args.gradient_accumulation_steps * self.args.world_size
        self.state = self.first_state()

    def first_state(self) -> EMState:
        """The state before round 1."""
        alpha = self.args.alpha or ALPHA_WITHOUT_LINKS
        return EMState(self.corpus.first_labels.copy(), self.pool[:0], alpha, self.e_step.processor.likelihood_weight)

    def _hold_out_links(self) -> Rows:
        given = np.flatnonzero(self.corpus.is_given)
        count = min(int(HELD_OUT_SHARE * len(given)), MOST_HELD_OUT)
        fits_weight = self.args.prior == "structure" and self.args.likelihood_weight is None
        relabels = self.args.do_e_step and len(given) < len(self.corpus)
        if count < ENOUGH_LINKS or not relabels or not (fits_weight or self.args.alpha is None):
            return given[:0]
        logger.info(f"There is no validation set, so {count} of the {len(given):,} given links are held out as one.")
        return np.sort(shuffled_runs(given, count, np.random.default_rng(self.args.seed))[:count])

    def begin(self, number: int, parts_folder: Path | None) -> tuple[Rows, Scores]:
        """Label and select for round `number`, and add its record. Returns its shard, and each label's confidence."""
        corpus, state = self.corpus, self.state
        shard = shard_for_round(self.pool, self.shard_size, number, self.args.seed)
        free = ~corpus.is_given[shard]
        confidence = np.where(free, corpus.first_confidence[shard], 1.0)
        record: dict[str, Any] = {"round": number, "alpha": 1.0, "labels_changed": 0.0, "marginal_log_likelihood": None}
        if number > 1 and self.args.do_e_step and free.any():
            chosen = ~free
            chosen[free], confidence[free] = self._relabel(number, shard[free], parts_folder, record)
        else:
            chosen = can_train_on(state.labels[shard], self.new_thread)
        state.selected = shard[chosen]
        if not chosen.any():
            logger.warning(f"Round {number} selected nothing, so it trains on the first labels. Raise the window.")
            state.selected = self.pool[can_train_on(corpus.first_labels[self.pool], self.new_thread)]
            state.labels[state.selected] = corpus.first_labels[state.selected]
        record |= {"examples": len(shard), "selected": len(state.selected), "mean_confidence": _mean(confidence[free])}
        state.rounds.append(record | self._accuracy_of_labels(shard[free & chosen]))
        return shard, confidence

    def _relabel(
        self, number: int, rows: Rows, parts_folder: Path | None, record: dict[str, Any]
    ) -> tuple[NDArray[np.bool_], Scores]:
        args, state = self.args, self.state
        evidence = self.e_step.score(
            self.corpus, rows, self.known, prune=True, description=f"E-step {number}", parts_folder=parts_folder
        )
        posterior = log_posterior(evidence.log_prior, evidence.log_likelihood, state.likelihood_weight)
        labels, confidence = choose_labels(posterior, None if args.hard_em else self._rng(number, "labels"))
        failed = np.isnan(confidence)
        if failed.any() and failed.sum() == (evidence.tokens > 0).sum():
            raise InputError(f"The model diverged: no score in E-step {number} is finite. Lower learning_rate.")
        if failed.any():
            logger.warning(
                f"{failed.sum()} examples had a score that is not finite, and are left out of round {number}."
            )

        # An example with a single option is certain, and would push out those that the model really is sure of.
        usable = can_train_on(labels, self.new_thread)
        ranked = usable & (np.isfinite(evidence.log_prior).sum(axis=1) > 1)
        chosen = usable & ~ranked
        chosen[most_confident(np.where(ranked, confidence, np.nan), state.alpha)] = True
        record |= {
            "alpha": state.alpha,
            "likelihood_weight": state.likelihood_weight,
            "labels_changed": _mean((labels != state.labels[rows])[~failed]),
            "marginal_log_likelihood": _mean(marginal_log_likelihood(evidence.log_prior, evidence.log_likelihood)),
        }
        state.labels[rows[~failed]] = labels[~failed]
        if args.prior == "structure" and args.update_structure:
            self._update_structure(number, rows, evidence.log_likelihood, chosen & ranked)
        return chosen, confidence

    def _update_structure(self, number: int, rows: Rows, log_likelihood: Scores, chosen: NDArray[np.bool_]) -> None:
        some = shard_for_round(np.arange(len(rows)), MOST_EXAMPLES_FOR_STRUCTURE, number, self.args.seed)
        update_structure(
            self.e_step.processor.structure,
            self.corpus,
            rows[some],
            self.known,
            log_likelihood[some],
            chosen[some],
            self.state.likelihood_weight,
            self.args.seed + number,
        )

    def _accuracy_of_labels(self, rows: Rows) -> dict[str, float]:
        """How many of the predicted labels being trained on are right, where hidden links can tell."""
        rows = rows[self.corpus.has_gold[rows]]
        if not len(rows):
            return {}
        correct = self.corpus.gold(rows)[np.arange(len(rows)), self.state.labels[rows]]
        return {"selected_accuracy": 100 * float(correct.mean())}

    def training_order(self) -> Rows:
        """The order in which the current round serves its selected examples."""
        lengths = self.corpus.lengths[self.state.selected]
        return training_order(lengths, self.m_step_size, self.batch_size, self._rng(len(self.state.rounds), "order"))

    def learn_from_validation(self, evidence: Evidence, gold: Gold) -> None:
        """Set the weight and alpha for the next E-step, unless the arguments fix them."""
        args, state = self.args, self.state
        if gold.any(axis=1).sum() < ENOUGH_LINKS:
            return
        if args.prior == "structure" and args.likelihood_weight is None:
            state.likelihood_weight = fit_likelihood_weight(evidence.log_prior, evidence.log_likelihood, gold)
        if args.alpha is not None or not args.do_e_step:
            return
        posterior = log_posterior(evidence.log_prior, evidence.log_likelihood, state.likelihood_weight)
        share = accurate_share(posterior, gold, self.new_thread, args.alpha_target)
        if share is not None:
            if share < args.alpha_floor:
                logger.warning(
                    f"No share of at least {args.alpha_floor} of the validation links is over {args.alpha_target:.0%} "
                    f"right, so alpha is alpha_floor. Train longer in each round, or lower alpha_target."
                )
            state.alpha = max(share, args.alpha_floor)

    def _rng(self, number: int, purpose: str) -> np.random.Generator:
        return np.random.default_rng([self.args.seed, number, *purpose.encode()])


def _mean(values: NDArray[Any]) -> float | None:
    finite = values[np.isfinite(values)]
    return float(finite.mean()) if len(finite) else None
