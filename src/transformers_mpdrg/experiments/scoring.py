"""Runs a trained model over the test file, and keeps all that the table needs in a few small files."""

import hashlib
import json
import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from datasets import Dataset

from ..chat.loading import load_chat
from ..chat.saving import save_chat
from ..chat.table import iter_rows
from ..core.errors import InputError
from ..em.options import RunOptions
from ..em.trainer import EMTrainer, Prediction
from ..recipes.run import examples_for
from .records import CONTEXTS_FILE, OUTCOMES_FILE, PREDICTIONS_FILE

_CHOICES = ("correct", "confidence", "likelihood_correct", "likelihood_confidence")
_OUTCOMES = (*_CHOICES, "prior_correct", "previous_correct", "addressee_gain", "log_likelihood", "tokens")


def load_test_examples(run: RunOptions, trainer: EMTrainer, reader_options: Mapping[str, Any]) -> Dataset:
    """The test file's examples. Only those to be tested, which answer a message in their window, keep given links.

    The others stay in the set because the structural model reads the chat around each example.
    """
    chat = load_chat(run.test_file, **reader_options)
    examples = examples_for(run, chat, trainer.processing_class, run.hide_given_links)
    gold = [row["gold_addressees"] for row in iter_rows(examples.select_columns("gold_addressees"))]
    answerable = [row for row, parents in enumerate(gold) if parents and parents[-1] >= 0]
    if not answerable:
        raise InputError(
            f"No message of {' '.join(run.test_file or [])} has a given parent within {run.window} messages. "
            "A test_file needs reply links."
        )
    chosen = set(np.random.default_rng(0).permutation(answerable)[: run.max_test_examples].tolist())
    kept = [parents if row in chosen else None for row, parents in enumerate(gold)]
    return examples.remove_columns("gold_addressees").add_column("gold_addressees", kept)


def save_test(folder: Path, run: RunOptions, trainer: EMTrainer, examples: Dataset, result: Prediction) -> dict:
    """Write the contexts, the outcomes and any replies, a line an example in each. Returns what the record keeps."""
    tested = [example for example in iter_rows(examples) if example["gold_addressees"]]
    names = [{"conversation": example["conversation"], "id": example["id"]} for example in tested]
    contexts = [name | _context(example) for name, example in zip(names, tested, strict=True)]
    columns = {key: result.outcomes[key].tolist() for key in _meaningful_outcomes(run, trainer)}
    outcomes = [
        name | {key: column[row] if math.isfinite(column[row]) else None for key, column in columns.items()}
        for row, name in enumerate(names)
    ]
    save_chat(contexts, folder / CONTEXTS_FILE, overwrite=True)
    save_chat(outcomes, folder / OUTCOMES_FILE, overwrite=True)
    (folder / PREDICTIONS_FILE).unlink(missing_ok=True)
    if result.predictions:
        replies = (name | {"response": text} for name, text in zip(names, result.predictions, strict=True))
        save_chat(replies, folder / PREDICTIONS_FILE)
    pairs = [(row["id"], row["messages"][row["addressee"]]["text"], row["response"]) for row in contexts]
    return {
        "examples": len(tested),
        "examples_sha256": hashlib.sha256(json.dumps(pairs).encode()).hexdigest(),
        "replies": bool(result.predictions),
        "likelihood_weight": result.metrics["test_likelihood_weight"],
    }


def _context(example: Mapping[str, Any]) -> dict[str, Any]:
    def speaker(message: Mapping[str, Any]) -> str:
        return message["speaker_name"] or message["speaker"]

    return {
        "messages": [{"speaker": speaker(message), "text": message["text"]} for message in example["messages"]],
        "addressee": example["gold_addressees"][-1],
        "speaker": speaker(example),
        "response": example["response"],
    }


def _meaningful_outcomes(run: RunOptions, trainer: EMTrainer) -> list[str]:
    if run.reply_chain_only:  # whose last message is always the addressee
        return ["log_likelihood", "tokens"]
    ties = set() if trainer.args.prior == "structure" else {"prior_correct"}
    if not trainer.processing_class.mark_addressee:
        ties |= set(_CHOICES if ties else _CHOICES[2:])
    return [key for key in _OUTCOMES if key not in ties]
