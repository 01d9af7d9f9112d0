"""What a memory holds, and the one file that it is saved in."""

import json
import os
from collections.abc import Iterable
from dataclasses import dataclass, field, fields
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save_file

from ..core.errors import InputError
from ..core.versions import FORMAT_VERSION, check_format_version
from .opt_out import names_of
from .past_answers import PastAnswer
from .timeline import Moment, Timeline

MEMORY_FILE = "memory.safetensors"
_MOMENTS = ("written", "confirmed", "rejected")


@dataclass
class MemoryContents:
    """All that a memory knows.

    Attributes:
        encoder: The name or the folder of its sentence encoder.
        probe: The encoder's vector for a fixed text, which tells it from any other.
        vectors: A row for each question.
        pseudonyms: Whether names are replaced.
        questions: The text of each question, once.
        answers: Those of each question, by its text.
        timeline: The order of all the messages that were added.
        recent: The last messages of each conversation.
        excluded: The names of the people who opted out.
    """

    encoder: str
    probe: np.ndarray
    vectors: np.ndarray
    pseudonyms: bool
    questions: list[str] = field(default_factory=list)
    answers: dict[str, list[PastAnswer]] = field(default_factory=dict)
    timeline: Timeline = field(default_factory=Timeline)
    recent: dict[str | None, list[dict[str, Any]]] = field(default_factory=dict)
    excluded: set[str] = field(default_factory=set)

    def add(self, questions: list[str], vectors: np.ndarray, answers: Iterable[PastAnswer]) -> None:
        """Take in new questions with their vectors, and answers to those or to older ones."""
        if questions:
            self.vectors = np.concatenate([self.vectors, vectors])
            self.questions += questions
        for answer in answers:
            known = self.answers.setdefault(answer.question, [])
            same = next((other for other in known if _is_same(other, answer)), None)
            if same is None:
                known.append(answer)
            else:
                same.confirmed = same.confirmed or answer.confirmed
                same.rejected = same.rejected or answer.rejected

    def forget(self, names: set[str]) -> None:
        """Remove all that these people asked and answered, and note that they opted out."""
        self.excluded |= names
        if self.pseudonyms:
            return  # their messages were marked while they still had their names
        for question in self.questions:
            self.answers[question] = [answer for answer in self.answers[question] if names.isdisjoint(answer.people)]
        self.vectors = self.vectors[[row for row, question in enumerate(self.questions) if self.answers[question]]]
        self.answers = {question: self.answers[question] for question in self.questions if self.answers[question]}
        self.questions = list(self.answers)
        for messages in self.recent.values():
            for message in messages:
                if names & names_of(message):
                    message.update(text="", excluded=True)


def _is_same(first: PastAnswer, second: PastAnswer) -> bool:
    return (first.conversation, first.id, first.text) == (second.conversation, second.id, second.text)


def is_saved_memory(path: str | os.PathLike[str]) -> bool:
    """Whether `path` is the folder of a saved memory."""
    return Path(path, MEMORY_FILE).is_file()


def write_memory(contents: MemoryContents, folder: str | os.PathLike[str]) -> None:
    """Save a memory as one file, so that it is replaced whole or not at all.

    Args:
        contents: What to save.
        folder: Where `MEMORY_FILE` goes.
    """
    records = {
        "encoder": contents.encoder,
        "pseudonyms": contents.pseudonyms,
        "excluded": sorted(contents.excluded),
        "questions": [
            {"text": question, "answers": [_as_record(answer) for answer in contents.answers[question]]}
            for question in contents.questions
        ],
        "recent": list(contents.recent.values()),
    }
    tensors = {
        "probe": contents.probe,
        "vectors": contents.vectors,
        "fingerprints": np.array(contents.timeline.fingerprints, np.uint64),
        "times": np.array(contents.timeline.times, np.float64),  # None becomes NaN
        # The file's header, where text would normally go, holds at most 100 MB.
        "records": np.frombuffer(json.dumps(records, default=str).encode(), np.uint8),
    }
    Path(folder).mkdir(parents=True, exist_ok=True)
    try:
        save_file(tensors, Path(folder, MEMORY_FILE), {"format_version": str(FORMAT_VERSION)})
    except SafetensorError as error:
        raise OSError(f"Cannot write {Path(folder, MEMORY_FILE)}: {error}") from error


def read_memory(folder: str | os.PathLike[str]) -> MemoryContents:
    """Read what `write_memory` saved.

    Args:
        folder: The folder that holds `MEMORY_FILE`.
    """
    path = Path(folder, MEMORY_FILE)
    if not path.is_file():
        raise FileNotFoundError(f"There is no {path}. Name a folder written by `mpdrg index`.")
    try:
        with safe_open(path, "numpy") as file:
            check_format_version(json.loads(file.metadata()["format_version"]), str(path))
            tensors = {name: file.get_tensor(name) for name in sorted(file.keys())}
        return _contents(tensors, json.loads(tensors["records"].tobytes()))
    except (SafetensorError, KeyError, TypeError, UnicodeDecodeError, json.JSONDecodeError) as error:
        raise InputError(
            f"{path} is damaged or is not a memory ({error}). Copy it again, or run `mpdrg index` with --overwrite."
        ) from error


def _contents(tensors: dict[str, np.ndarray], records: dict[str, Any]) -> MemoryContents:
    answers = {
        question["text"]: [_from_record(record, question["text"]) for record in question["answers"]]
        for question in records["questions"]
    }
    times = np.where(np.isnan(tensors["times"]), None, tensors["times"])  # type: ignore[call-overload]
    return MemoryContents(
        encoder=records["encoder"],
        probe=tensors["probe"],
        vectors=tensors["vectors"],
        pseudonyms=records["pseudonyms"],
        questions=list(answers),
        answers=answers,
        timeline=Timeline(tensors["fingerprints"].tolist(), times.tolist()),
        recent={messages[0]["conversation"]: messages for messages in records["recent"]},
        excluded=set(records["excluded"]),
    )


def _as_record(answer: PastAnswer) -> dict[str, Any]:
    return {column.name: getattr(answer, column.name) for column in fields(answer) if column.name != "question"}


def _from_record(record: dict[str, Any], question: str) -> PastAnswer:
    moments = {name: Moment(*record[name]) for name in _MOMENTS if record[name]}
    return PastAnswer(**{**record, **moments}, question=question)
