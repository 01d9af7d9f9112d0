"""Measures where a run spends its time, and the most memory that it takes."""

import sys
import time
from collections import defaultdict

import torch
from transformers import TrainerCallback


class Stopwatch(TrainerCallback):
    """Gives each moment to the phase that ends next, so that none goes uncounted. Add it after all other callbacks."""

    def __init__(self) -> None:
        self.laps: dict[str, list[float]] = defaultdict(list)
        self.steps_by_round: list[list[float]] = []
        self._last = time.perf_counter()

    def lap(self, phase: str) -> float:
        """Record and return the seconds since the last lap."""
        if torch.accelerator.is_available():
            torch.accelerator.synchronize()  # a GPU may still be at work on what was queued
        started, self._last = self._last, time.perf_counter()
        self.laps[phase].append(self._last - started)
        return self._last - started

    def on_train_begin(self, *_: object, **__: object) -> None:
        self.lap("setup")

    def on_epoch_begin(self, *_: object, **__: object) -> None:
        self.lap("labelling")
        self.steps_by_round.append([])

    def on_step_end(self, *_: object, **__: object) -> None:
        self.steps_by_round[-1].append(self.lap("step"))

    def on_evaluate(self, *_: object, **__: object) -> None:
        self.lap("evaluation")

    def on_save(self, *_: object, **__: object) -> None:
        self.lap("checkpoint")


def peak_memory(device: torch.device) -> dict[str, int]:
    """The most bytes that this process has held, by the kind of memory, where the system tells."""
    peaks = {}
    if sys.platform != "win32":
        import resource

        unit = 1 if sys.platform == "darwin" else 1024
        peaks["RAM"] = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit
    if device.type not in ("cpu", "mps"):
        peaks["GPU memory"] = torch.accelerator.max_memory_reserved(device)
    return peaks
