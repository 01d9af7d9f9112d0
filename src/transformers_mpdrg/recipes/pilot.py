"""A few minutes' version of a run, which foretells the whole run's time and memory: `mpdrg train --pilot`."""

import gc
import logging
import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from accelerate.utils import gather_object
from datasets import Dataset

from ..core.errors import InputError
from ..core.files import atomic_write
from ..data.parsed import ParserPrior
from ..em.arguments import EMTrainingArguments
from ..em.trainer import EMTrainer
from ..linking.parser import DiscourseParser
from ..runs.history import HISTORY_FILE, LABELS_FOLDER
from .forecast import Forecast, Phase, RoundSize, training_phases
from .options import RunOptions
from .pilot_examples import longest_examples, sample_examples, use_typical_examples
from .run import example_options, load_chats, load_model_and_processor, resolved, trainer_for
from .settings import build_options
from .stopwatch import Stopwatch, peak_memory

logger = logging.getLogger(__name__)

FORECAST_FILE = "forecast.md"
WORK_FOLDER = "work"
# What the pilot's rounds may spend, at the speed of the longest examples.
TRAINING_SECONDS, EVALUATION_SECONDS = 180, 60
FEWEST_STEPS, FEWEST_VALIDATED = 4, 16
# A pilot publishes nothing, starts afresh, and evaluates and saves only as a round ends.
PILOT_SETTINGS = {
    "push_to_hub": False,
    "report_to": "none",
    "resume_from_checkpoint": None,
    "max_steps": -1,
    "eval_strategy": "no",
    "eval_on_start": False,
    "eval_delay": 0,
    "save_total_limit": 1,
}


class Pilot(NamedTuple):
    """A pilot's `forecast`, the `history` of its own rounds, and the `folder` that keeps both and its labels."""

    forecast: Forecast
    history: dict[str, Any]
    folder: Path


def run_pilot(settings: Mapping[str, Any], reader_options: Mapping[str, Any], start_up_seconds: float = 0) -> Pilot:
    """Run two short rounds in a folder beside `output_dir`, and scale what they took. Every rank calls this.

    `start_up_seconds` is what the caller spent on imports, as the full run will too.
    """
    run, args = build_options(settings)
    run = resolved(run, args)
    output_dir = Path(args.output_dir).resolve()
    folder = output_dir.with_name(f"{output_dir.name}-pilot")
    with _working_in(folder, args) as work:
        pilot = _Pilot(run, args, {**settings, **PILOT_SETTINGS, "output_dir": str(work)}, reader_options)
        forecast, history = pilot.measure(start_up_seconds)
        if args.should_save:
            for name in (HISTORY_FILE, LABELS_FOLDER):
                (work / name).replace(folder / name)
            with atomic_write(folder / FORECAST_FILE) as file:
                print(forecast, file=file)
    return Pilot(forecast, history, folder)


@contextmanager
def _working_in(folder: Path, args: EMTrainingArguments) -> Iterator[Path]:
    """A folder for the pilot's checkpoints, which goes when the pilot ends. An earlier pilot's results go first."""
    is_foreign = folder.exists() and not (folder / FORECAST_FILE).is_file()
    if any(gather_object([is_foreign])):
        raise InputError(f"The pilot writes to {folder}, which no pilot made. Move it, or choose another output_dir.")
    if args.should_save:
        with atomic_write(folder / FORECAST_FILE) as file:
            print("This pilot has not finished.", file=file)
        (folder / HISTORY_FILE).unlink(missing_ok=True)
        for name in (LABELS_FOLDER, WORK_FOLDER):
            shutil.rmtree(folder / name, ignore_errors=True)
    args.distributed_state.wait_for_everyone()
    try:
        yield folder / WORK_FOLDER
        args.distributed_state.wait_for_everyone()
    finally:
        if args.should_save:
            shutil.rmtree(folder / WORK_FOLDER, ignore_errors=True)


class _Pilot:
    """The full run's options, and a sample of its data."""

    def __init__(
        self, run: RunOptions, args: EMTrainingArguments, settings: dict[str, Any], reader_options: Mapping[str, Any]
    ) -> None:
        self.run, self.args, self.settings = run, args, settings
        self.batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self.rounds = min(args.num_em_rounds, 2)

        watch = Stopwatch()
        self.chat, held_out = load_chats(run, args.seed, reader_options)
        self.messages = len(self.chat) + len(held_out or ())
        reading = watch.lap("reading")
        options = example_options(run, load_model_and_processor(run, self.chat, args.seed)[1])
        watch.lap("a first load of the model, which may download it")
        self.train = sample_examples(self.chat, options)
        self.validation = None if held_out is None else sample_examples(held_out, options)
        self.preparing_seconds = reading + watch.lap("examples") * self.train.scale

    def measure(self, start_up_seconds: float) -> tuple[Forecast, dict[str, Any]]:
        """The forecast, and the history of the rounds that it comes from."""
        logger.info("Pilot: trying the longest examples, for the peak of memory and a first idea of the speed.")
        affordable = self._rehearse()
        gc.collect()  # a trainer refers to itself, and would hold its model's memory

        watch = Stopwatch()
        validation = self.validation and self.validation.examples
        steps = max(affordable.steps, FEWEST_STEPS)
        trainer = self._trainer(self.train.examples, validation, **self._shrunk(steps))
        watch.lap("setup")
        _ask_the_prior(trainer)
        preparing = self.preparing_seconds + watch.lap("parsing") * self.train.scale
        full = self._full_size(trainer)
        use_typical_examples(trainer, full, validated=max(affordable.validation, FEWEST_VALIDATED))
        size = self._size(trainer.rounds.shard_size, trainer.rounds.m_step_size, _validated(trainer))
        logger.info(f"Pilot: {self.rounds} rounds of {size.steps:,} steps, where the full run's have {full.steps:,}.")
        trainer.add_callback(watch)
        trainer.train()
        trainer.save_model()
        watch.lap("model")

        phases = [
            Phase("Starting", "", start_up_seconds + sum(watch.laps["setup"])),
            Phase("Preparing", f"{self.messages:,} messages", preparing),
            *training_phases(watch, size, full, self.args),
        ]
        peaks = gather_object([peak_memory(self.args.device)])
        return Forecast(phases, {kind: max(peak[kind] for peak in peaks) for kind in peaks[0]}), trainer.history

    def _rehearse(self) -> RoundSize:
        """The round that a pilot can afford, from single steps on the longest examples. They also warm the code up."""
        train = longest_examples(self.train.examples, self.batch_size)
        validation = self.validation and longest_examples(self.validation.examples, FEWEST_VALIDATED // 4)
        sizes = {"num_em_rounds": 2, "shard_size": None, "m_step_size": self.batch_size}
        quiet = {"save_strategy": "no", "metric_for_best_model": "loss", "disable_tqdm": True}
        watch = Stopwatch()
        with _errors_only():
            trainer = self._trainer(train, validation, **sizes, **quiet)
            trainer.add_callback(watch)
            trainer.train()

        labelling = watch.laps["labelling"][-1] / len(train)
        both_rounds = 2 * watch.laps["step"][-1] + labelling * self.batch_size
        steps = int(TRAINING_SECONDS / both_rounds)
        validating = watch.laps["evaluation"][-1] / _validated(trainer) if _validated(trainer) else labelling
        size = RoundSize(steps * self.batch_size, steps, int(EVALUATION_SECONDS / (2 * validating)))
        return gather_object([size])[0]  # the ranks' clocks differ

    def _shrunk(self, steps: int) -> dict[str, Any]:
        """The settings of rounds with at most so many steps."""
        args, most = self.args, steps * self.batch_size
        shard_size = min(args.shard_size or len(self.train.examples), most)
        return {
            "num_em_rounds": self.rounds,
            "shard_size": shard_size,
            "m_step_size": args.m_step_size and min(args.m_step_size, most),
            "save_strategy": "no" if args.save_strategy == "no" else "epoch",
        }

    def _trainer(self, train: Dataset, validation: Dataset | None, **changes: object) -> EMTrainer:
        settings = {**self.settings, **changes, "overwrite_output_dir": True}
        del settings["num_train_epochs"]  # which may only repeat the full run's num_em_rounds
        _, args = build_options(settings)
        return trainer_for(self.run, args, *load_model_and_processor(self.run, self.chat, args.seed), train, validation)

    def _full_size(self, trainer: EMTrainer) -> RoundSize:
        args = self.args
        pool = round(len(trainer.rounds.pool) * self.train.scale)
        shard = min(args.shard_size or pool, pool)
        validated = _validated(trainer)
        if self.validation:
            available = round(len(self.validation.examples) * self.validation.scale)
            validated = min(args.max_eval_examples or available, available)
        return self._size(shard, args.m_step_size or shard, validated)

    def _size(self, shard: int, m_step_size: int, validated: int) -> RoundSize:
        return RoundSize(shard, math.ceil(m_step_size / self.batch_size), validated)


def _ask_the_prior(trainer: EMTrainer) -> None:
    """What the parser has yet to read, it reads once for the whole run, so that is no part of a round's rate."""
    if trainer.args.prior != "structure":
        return
    rounds, parser = trainer.rounds, DiscourseParser(trainer.processing_class.structure)
    scored = [(rounds.table, rounds.pool, rounds.known)] if trainer.args.do_e_step else []
    for table, rows, known in (*scored, *trainer.validation_sets.values()):
        ParserPrior.of(table, parser, known).at(rows)


def _validated(trainer: EMTrainer) -> int:
    return len(trainer.validation.rows) if trainer.validation else 0


@contextmanager
def _errors_only() -> Iterator[None]:
    """What a run says about a handful of examples would only mislead."""
    log = logging.getLogger("transformers_mpdrg")
    level = log.level
    log.setLevel(logging.ERROR)
    try:
        yield
    finally:
        log.setLevel(level)
