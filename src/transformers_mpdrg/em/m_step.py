"""The data of the M-step: a view that Trainer holds for the whole run, and its collator."""

import shutil
import uuid
from pathlib import Path
from typing import Any

import pyarrow as pa
import torch
from datasets import Dataset

from ..data.corpus import Corpus, Rows
from ..models.processing import AddresseeProcessor
from .selection import Labels


class RoundView(torch.utils.data.Dataset):
    """The current round's examples. Trainer fixes its loader and schedule once, so the length never changes."""

    def __init__(self, length: int, scratch: Path) -> None:
        self._length, self._scratch = length, scratch
        self._examples: Dataset | None = None

    def __len__(self) -> int:
        return self._length

    def __getitem__(self, position: int) -> dict[str, Any]:
        if self._examples is None:
            raise RuntimeError("The examples of a round exist only while train() runs.")
        return self._examples[int(self._order[position])]

    def fill(self, corpus: Corpus, rows: Rows, labels: Labels, order: Rows) -> None:
        """Serve the examples at `rows` with `labels` as their addressees, in `order`."""

        def relabel(batch: pa.Table, positions: list[int]) -> pa.Table:
            return batch.set_column(batch.column_names.index("addressee"), "addressee", pa.array(labels[positions]))

        self.clear()
        self._scratch.mkdir(parents=True)
        name = uuid.uuid4().hex  # a name of our own spares `datasets` hashing the labels, and its cache the file
        selected = corpus.examples.select(rows, keep_in_memory=True, new_fingerprint=name).with_format("arrow")
        self._order = order
        self._examples = selected.map(
            relabel,
            batched=True,
            with_indices=True,
            cache_file_name=str(self._scratch / f"{name}.arrow"),
            new_fingerprint=name,
            desc="Labelling",
        ).with_format(None)

    def clear(self) -> None:
        """Drop the round's examples and their file."""
        self._examples = None
        shutil.rmtree(self._scratch, ignore_errors=True)


class ExampleCollator:
    """Tokenizes and pads a batch of labelled examples."""

    def __init__(self, processor: AddresseeProcessor) -> None:
        self.processor = processor

    def __call__(self, examples: list[dict[str, Any]]) -> dict[str, torch.Tensor]:
        return dict(self.processor(examples))
