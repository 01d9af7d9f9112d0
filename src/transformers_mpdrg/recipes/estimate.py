"""Tells the user, a few steps into a run, how long it will take."""

import logging
import time

from tqdm import tqdm
from transformers import TrainerCallback, TrainerControl, TrainerState

from ..em.arguments import EMTrainingArguments
from ..em.scorers import PretrainedScorer
from ..em.trainer import EMTrainer

logger = logging.getLogger(__name__)

WARM_UP_STEPS, TIMED_STEPS = 2, 3
# How many examples are scored for the estimate. A generator on a CPU is the slow case.
SLOW_PROBE, FAST_PROBE = 8, 512


class TimeEstimate(TrainerCallback):
    """Times some training steps and the scoring of a few examples, and scales both to what remains.

    Args:
        trainer: The trainer that it is added to.
    """

    def __init__(self, trainer: EMTrainer) -> None:
        self._trainer, self._steps, self._started = trainer, 0, 0.0

    def on_step_end(self, args: EMTrainingArguments, state: TrainerState, control: TrainerControl, **_: object) -> None:
        self._steps += 1
        if self._steps == WARM_UP_STEPS:
            self._started = time.perf_counter()
        if self._steps != WARM_UP_STEPS + TIMED_STEPS:
            return
        training = (time.perf_counter() - self._started) / TIMED_STEPS * (state.max_steps - state.global_step)
        rounds, validation = self._trainer.rounds, self._trainer.validation
        later_rounds = state.num_train_epochs - len(rounds.state.rounds)
        unlabelled = 1 - rounds.corpus.is_given[rounds.pool].mean() if args.do_e_step else 0
        scoring = self._time_to_score(later_rounds * rounds.shard_size * unlabelled, prune=True)
        scoring += self._time_to_score((later_rounds + 1) * len(validation.rows) if validation else 0, prune=False)
        duration = tqdm.format_interval
        logger.info(
            f"This run should take about {duration(training + scoring)} more: {duration(training)} to train and "
            f"{duration(scoring)} to score, plus saving and any generation. For a shorter one, lower --shard_size "
            "or --num_em_rounds."
        )

    def _time_to_score(self, examples: float, prune: bool) -> float:
        if not examples:
            return 0.0
        trainer, rounds = self._trainer, self._trainer.rounds
        scorer = trainer.plugins.scorer
        scoring_processor = scorer.processor if isinstance(scorer, PretrainedScorer) else rounds.processor
        is_slow = trainer.args.device.type == "cpu" and not scoring_processor.is_matcher
        size = (SLOW_PROBE if is_slow else FAST_PROBE) * trainer.args.world_size
        rows = rounds.pool[len(rounds.pool) // 2 :][:size]
        started = time.perf_counter()
        trainer.e_step.score(rounds.corpus, rows, rounds.known, prune=prune, description=None)
        return (time.perf_counter() - started) / len(rows) * examples
