"""Keeps the finished parts of an E-step on disk, so that a resumed run does not score them again."""

import zlib
from pathlib import Path

import numpy as np
from accelerate import Accelerator
from accelerate.utils import broadcast_object_list
from safetensors import SafetensorError
from safetensors.numpy import load_file, save

from ...core.files import atomic_write
from ...data.table import RowIndices

Arrays = dict[str, np.ndarray]


class PartStore:
    """The parts of one E-step. Only the main process touches the files, as the ranks need not share a file system.

    With no `folder`, nothing is kept. A part that was saved under other `settings` is not used.
    """

    def __init__(self, folder: Path | None, settings: str, accelerator: Accelerator) -> None:
        self._folder = folder if accelerator.is_main_process else None
        self._settings = zlib.crc32(settings.encode())

    def load(self, number: int, rows: RowIndices) -> Arrays | None:
        """Part `number` on every rank, if it was saved whole and for these `rows`."""
        return broadcast_object_list([self._read(number, rows)])[0]

    def save(self, number: int, rows: RowIndices, arrays: Arrays) -> None:
        """Keep `arrays` as part `number`, which covers `rows`."""
        if self._folder:
            with atomic_write(self._folder / _file_name(number), "wb") as file:
                file.write(save({"signature": self._signature(rows), **arrays}))

    def _read(self, number: int, rows: RowIndices) -> Arrays | None:
        if not self._folder:
            return None
        try:
            arrays = load_file(self._folder / _file_name(number))
        except (FileNotFoundError, SafetensorError):
            return None
        return arrays if np.array_equal(arrays.pop("signature"), self._signature(rows)) else None

    def _signature(self, rows: RowIndices) -> np.ndarray:
        return np.array([self._settings, *rows], dtype=np.int64)


def _file_name(number: int) -> str:
    return f"part-{number:05}.safetensors"
