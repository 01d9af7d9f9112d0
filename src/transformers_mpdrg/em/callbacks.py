"""Ties the rounds to Trainer's epochs."""

from collections.abc import Callable
from typing import Any

from transformers import TrainerCallback


class RoundCallback(TrainerCallback):
    """Starts a round with each epoch, and ends it with one evaluation and then one checkpoint."""

    def __init__(self, begin_round: Callable[[int], None], write_history: Callable[[], None], validates: bool) -> None:
        self._begin_round, self._write_history, self._validates = begin_round, write_history, validates

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        self._begin_round(int(state.epoch or 0) + 1)

    def on_step_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        if float(state.epoch).is_integer() or control.should_training_stop:
            # A checkpoint made now would lack what the round's evaluation sets.
            control.should_evaluate = control.should_save = False
        elif control.should_evaluate and args.save_strategy != "no":
            control.should_save = True  # in case it is the best

    def on_epoch_end(self, args: Any, state: Any, control: Any, **kwargs: Any) -> None:
        control.should_log = args.logging_strategy != "no"
        control.should_evaluate = self._validates
        control.should_save = args.save_strategy != "no"
        self._write_history()
