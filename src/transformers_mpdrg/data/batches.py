"""Serves a round's labelled examples to Trainer's data loader."""

import shutil
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import torch
from datasets import Dataset, disable_progress_bars, enable_progress_bars, is_progress_bar_enabled

from ..core.windows import NEW_THREAD
from ..linking.candidates import Example
from ..linking.posterior import Scores
from ..models.processing import AddresseeProcessor
from .table import ExampleTable, Labels, RowIndices

# In soft EM, the key of an example's weight for each candidate, and of a batch's weight for each row.
ADDRESSEE_WEIGHTS = "addressee_weights"


class RoundView(torch.utils.data.Dataset):
    """The current round's examples. Trainer fixes its loader and schedule once, so the length never changes.

    The round's files go in `scratch`, a folder of this process's own.
    """

    def __init__(self, length: int, scratch: Path) -> None:
        self._length, self._scratch = length, scratch
        # A loader's workers may outlive a round. They see this count change, and open the new round's files.
        self._fills = torch.zeros((), dtype=torch.int64).share_memory_()
        self._opened: tuple[int, Dataset, dict[str, np.ndarray]] | None = None

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> Example:
        fills = int(self._fills)
        if self._opened is None or self._opened[0] != fills:
            if not self._scratch.exists():
                raise RuntimeError("The examples of a round exist only while train() runs.")
            self._opened = fills, Dataset.from_file(self._file(".arrow")), dict(np.load(self._file(".npz")))
        _, examples, arrays = self._opened
        row = int(arrays["order"][position])
        soft_label = {ADDRESSEE_WEIGHTS: arrays["weights"][row]} if "weights" in arrays else {}
        return examples[row] | soft_label

    def fill(
        self, table: ExampleTable, rows: RowIndices, labels: Labels, order: RowIndices, weights: Scores | None = None
    ) -> None:
        """Serve `rows` with their `labels`, and any `weights` [rows, window + 2]. `order` holds positions in `rows`."""
        self.clear()
        self._scratch.mkdir(parents=True)
        self._fills += 1
        labelled_examples(table, rows, labels, self._file(".arrow"))
        arrays = {"order": order} if weights is None else {"order": order, "weights": weights}
        np.savez(self._file(".npz"), **arrays)

    def clear(self) -> None:
        """Drop the round's examples and their files."""
        self._opened = None
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _file(self, suffix: str) -> str:
        return str(self._scratch / f"round-{int(self._fills)}{suffix}")


def labelled_examples(table: ExampleTable, rows: RowIndices, labels: Labels, file: str | None = None) -> Dataset:
    """The examples at `rows`, with `labels` as their addressees. They are written to `file`, or else kept in memory."""

    def relabel(batch: pa.Table, positions: list[int]) -> pa.Table:
        return batch.set_column(batch.column_names.index("addressee"), "addressee", pa.array(labels[positions]))

    name = uuid.uuid4().hex  # a name of our own spares `datasets` hashing the labels
    selected = table.examples.select(rows, keep_in_memory=True, new_fingerprint=name).with_format("arrow")
    with _without_progress_bar():
        relabelled = selected.map(
            relabel,
            batched=True,
            with_indices=True,
            cache_file_name=file,
            keep_in_memory=file is None,
            load_from_cache_file=False,
            new_fingerprint=name,
        )
    return relabelled.with_format(None)


@contextmanager
def _without_progress_bar() -> Iterator[None]:
    """`map` would leave a bar behind for every round and process, and has no argument against it."""
    if not is_progress_bar_enabled():
        yield
        return
    disable_progress_bars()
    try:
        yield
    finally:
        enable_progress_bars()


class ExampleCollator:
    """Tokenizes and pads a batch of labelled examples."""

    def __init__(self, processor: AddresseeProcessor) -> None:
        self.processor = processor

    def __call__(self, examples: Sequence[Example]) -> dict[str, torch.Tensor]:
        return dict(self.processor(examples))


class SoftCollator:
    """For soft EM: gives `collator` an example once for every candidate that has weight, and adds the weights."""

    def __init__(self, collator: Callable[[list[Example]], Mapping[str, torch.Tensor]]) -> None:
        self.collator = collator

    def __call__(self, examples: list[Example]) -> Mapping[str, torch.Tensor]:
        if ADDRESSEE_WEIGHTS not in examples[0]:  # as in round 1, and in evaluation
            return self.collator(examples)
        rows: list[Example] = []
        weights = []
        for example in examples:
            of_candidates = example[ADDRESSEE_WEIGHTS]
            for column in np.flatnonzero(of_candidates).tolist():
                rows.append({**example, "addressee": column if column < len(example["messages"]) else NEW_THREAD})
                weights.append(of_candidates[column])
        return {**self.collator(rows), ADDRESSEE_WEIGHTS: torch.tensor(weights)}
