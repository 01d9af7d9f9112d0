"""Scales the times that a pilot measured to the size of the full run."""

import math
from statistics import fmean
from typing import NamedTuple

from tqdm import tqdm

from ..core.markdown import markdown_table
from ..em.arguments import EMTrainingArguments
from .stopwatch import Stopwatch


class RoundSize(NamedTuple):
    """The examples that a round labels, the steps that it trains for, and the examples that it validates on."""

    shard: int
    steps: int
    validation: int


class Phase(NamedTuple):
    """One kind of work in the full run: what it is, how much of it there is, and how long that takes."""

    name: str
    amount: str
    seconds: float


class Forecast(NamedTuple):
    """What a full run will spend. `peak_memory` is the largest process's, in bytes, by the kind of memory."""

    phases: list[Phase]
    peak_memory: dict[str, int]

    @property
    def seconds(self) -> float:
        """The time of the whole run."""
        return sum(phase.seconds for phase in self.phases)

    def __str__(self) -> str:
        rows = [[phase.name, phase.amount, tqdm.format_interval(phase.seconds)] for phase in self.phases]
        hours, minutes = divmod(round(self.seconds / 60), 60)
        duration = f"{hours:,} h {minutes} min" if hours else f"{minutes} min"
        if minutes < 2 and not hours:
            duration = f"{self.seconds:.0f} s"
        memory = " and ".join(f"{size / 1e9:.1f} GB of {kind}" for kind, size in self.peak_memory.items())
        verdict = f"The full run should take about {duration}" + (f", with {memory} a process." if memory else ".")
        return f"{markdown_table(['Phase', 'In the full run', 'Time'], rows)}\n\n{verdict}"


def training_phases(watch: Stopwatch, pilot: RoundSize, full: RoundSize, args: EMTrainingArguments) -> list[Phase]:
    """The phases of a run with `args`, from a pilot whose last E-step stands for all of them."""
    steps = args.max_steps if args.max_steps > 0 else args.num_em_rounds * full.steps
    rounds, laps = math.ceil(steps / full.steps), watch.laps
    # Round 1 has the full run's own batches. Its very first step also sets the optimizer up.
    first_step = fmean(watch.steps_by_round[0][1:] or watch.steps_by_round[0])
    later_step = fmean(watch.steps_by_round[-1]) if args.soft_em else first_step  # a row for every candidate
    training = min(steps, full.steps) * first_step + max(steps - full.steps, 0) * later_step
    labelling = (laps["labelling"][0] + (rounds - 1) * laps["labelling"][-1]) * full.shard / pilot.shard
    evaluations, checkpoints = _evaluations_and_checkpoints(args, full, steps)
    evaluation = evaluations * laps["evaluation"][-1] * full.validation / pilot.validation if evaluations else 0
    saving = checkpoints * fmean(laps["checkpoint"] or [0]) + sum(laps["model"])
    e_steps = rounds - 1 if args.do_e_step else 0
    return [
        Phase("Training", f"{steps:,} steps", training),
        Phase("E-steps", f"{e_steps} of {full.shard:,} examples", labelling),
        Phase("Evaluation", f"{evaluations:,} of {full.validation:,} examples", evaluation),
        Phase("Saving", f"{checkpoints:,} checkpoints and the model", saving),
    ]


def _evaluations_and_checkpoints(args: EMTrainingArguments, size: RoundSize, total: int) -> tuple[int, int]:
    """How many `total` steps make: one of each as a round ends, and those that Trainer's own settings add."""

    def every(interval: float) -> set[int]:
        steps = math.ceil(interval * total) if interval < 1 else int(interval)
        return set(range(steps, total + 1, steps))

    evaluated = every(size.steps) | {total} | (every(args.eval_steps) if args.eval_strategy == "steps" else set())
    saved = evaluated | (every(args.save_steps) if args.save_strategy == "steps" else set())
    evaluations = len(evaluated) + args.eval_on_start if size.validation else 0
    return evaluations, 0 if args.save_strategy == "no" else len(saved)
