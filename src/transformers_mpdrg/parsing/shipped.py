"""The recipe of the shipped weights: `python -m transformers_mpdrg.parsing.shipped DATA OUTPUT_DIR`."""

import argparse
import random
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from tqdm import tqdm

from ..chat.loading import read_messages
from .network.labels import Row
from .network.structure import StructureModel
from .training.augmentation import Augmentation, as_typed, variants
from .training.calibration import calibrate
from .training.examples import WEIGHT, Lesson, conversations_of, labelled_pieces, make_lessons
from .training.fitting import Schedule, fit, random_weights
from .training.vocabulary import frequent_words, rarity_by_rank


class Ingredient(NamedTuple):
    """So many copies of a corpus, each rewritten afresh unless `rewrite` is None."""

    corpus: str
    rewrite: Augmentation | None
    copies: int


SMALL_GROUP = Augmentation(few_threads=1, no_names=0.85, clauses=0.6, terse=0.3, chorus=0.6, no_times=0.6, plain=0.3)
MIX = {
    "ubuntu": Ingredient("ubuntu", None, 2),
    "molweni": Ingredient("molweni", None, 1),
    "any chat": Ingredient("ubuntu", Augmentation(), 3),
    "small group": Ingredient("ubuntu", SMALL_GROUP, 2),
    "typed dialogue": Ingredient("typed molweni", Augmentation(clauses=0.5, terse=0.3, chorus=0.3), 1),
}
SCHEDULE = Schedule(
    epochs=2.5,
    learning_rate=4e-3,
    batch_size=384,
    dropout=0.12,
    word_dropout=0.25,
    weight_decay=0.08,
    history_renewed_at=(0.1, 0.5),
)
_WORDS = 1200
_PARTS = 8  # of each copy, described in parallel


def training_corpora(data: Path) -> dict[str, list[list[Row]]]:
    """The training conversations, without the Molweni dialogues that share a long utterance with dev or test."""
    logs = conversations_of(read_messages(data / "ubuntu-irc" / "train"))
    ubuntu: list[list[Row]] = [
        [{**row, WEIGHT: 1.0} for row in piece] for log in logs for piece in labelled_pieces(log)
    ]
    held_out = read_messages([data / "molweni" / "dev.json", data / "molweni" / "test.json"])
    reserved = {row["text"] for row in held_out if len(row["text"].split()) >= 6}
    dialogues = conversations_of(read_messages(sorted((data / "molweni").glob("train*.json"))))
    molweni = [dialogue for dialogue in dialogues if not any(row["text"] in reserved for row in dialogue)]
    rng = random.Random(0)
    return {"ubuntu": ubuntu, "molweni": molweni, "typed molweni": [as_typed(dialogue, rng) for dialogue in molweni]}


def untrained(corpora: Mapping[str, list[list[Row]]]) -> StructureModel:
    """A model with a vocabulary and no weights yet."""
    words = frequent_words(corpora["ubuntu"] + corpora["typed molweni"][::2])[:_WORDS]
    return StructureModel({}, words, rarity_by_rank(len(words)))


def jobs(corpora: Mapping[str, list[list[Row]]], mix: Mapping[str, Ingredient]) -> Iterator[tuple]:
    """The arguments of `describe`. Each has its own seed, so the number of cores changes nothing."""
    for name, (corpus, rewrite, copies) in mix.items():
        for copy in range(copies):
            for part in range(_PARTS):
                yield corpora[corpus][part::_PARTS], rewrite, f"{name}/{copy}/{part}"


def describe(
    structure: StructureModel, conversations: Sequence[list[Row]], rewrite: Augmentation | None, seed: str
) -> list[Lesson]:
    """Lessons from one rewrite of some conversations."""
    rng = random.Random(seed)
    if rewrite:
        conversations = [variant for conversation in conversations for variant in variants(conversation, rewrite, rng)]
    return list(make_lessons(structure, conversations, np.random.default_rng(rng.getrandbits(32))))


def train(structure: StructureModel, lessons: Sequence[Lesson], schedule: Schedule, device: str) -> None:
    """Train from random weights."""
    rng = np.random.default_rng(0)
    structure.weights = random_weights(lessons[0].features, len(structure.rarity), rng)
    with tqdm(total=100, desc="Training", unit="%", mininterval=5) as bar:
        fit(structure, lessons, schedule, rng, device, lambda done: bar.update(int(100 * done) - bar.n))


def calibration_messages(data: Path) -> list[Row]:
    """Ubuntu's dev logs, as they are and rewritten."""
    rng = random.Random(0)
    logs = conversations_of(read_messages(data / "ubuntu-irc" / "dev"))
    pieces = [piece for log in logs for piece in labelled_pieces(log)]
    rewritten = [variant for piece in pieces for variant in variants(piece, Augmentation(), rng)]
    return [{**row, "conversation": number} for number, rows in enumerate(pieces + rewritten) for row in rows]


def main(argv: Sequence[str] | None = None) -> None:
    """Rebuild the shipped weights."""
    parser = argparse.ArgumentParser(description=main.__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds ubuntu-irc/ and molweni/")
    parser.add_argument("output_dir", help="where to write parser.safetensors")
    parser.add_argument("--device", default="cpu", help="cpu or cuda")
    args = parser.parse_args(argv)
    corpora = training_corpora(args.data)
    structure = untrained(corpora)
    with ProcessPoolExecutor(torch.get_num_threads()) as pool:
        lessons = list(chain(*pool.map(partial(describe, structure), *zip(*jobs(corpora, MIX), strict=True))))
    train(structure, lessons, SCHEDULE, args.device)
    calibrate(structure, calibration_messages(args.data))
    structure.save_pretrained(args.output_dir)


if __name__ == "__main__":
    main()
