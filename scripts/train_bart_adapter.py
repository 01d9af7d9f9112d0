"""Trains `mpdrg-bart-base`, the adapter that ships with the package. MPDRG_DATA names the folder of the corpora.

    python scripts/train_bart_adapter.py runs/adapter

Run it again to resume. With `--install` it then replaces the shipped weights.
"""

import argparse
import json
import os
from pathlib import Path

import numpy as np
import safetensors.torch
from datasets import Dataset, concatenate_datasets

import transformers_mpdrg as mp
from transformers_mpdrg.hub.files import PRETRAINED_BASE, PRETRAINED_FOLDER

SHIPPED = Path(PRETRAINED_FOLDER)
WINDOW, ROUNDS = 6, 3
# Ubuntu's logs are linked only in their second part. This share of an excerpt lies before that, and is left to EM.
UNLINKED_SHARE = 0.15
DISCORD_RUN = 128


def ubuntu_examples(data: Path, count: int) -> Dataset:
    """One excerpt from every log."""
    examples = mp.make_examples(data / "ubuntu-irc" / "train", WINDOW)
    logs = np.array(examples["conversation"])
    is_linked = np.array(examples["reply_source"]) == "given"
    first_links = [int(np.argmax(is_linked & (logs == log))) for log in dict.fromkeys(logs[is_linked])]
    length = count // len(first_links)
    starts = [max(first - int(UNLINKED_SHARE * length), 0) for first in first_links]
    return examples.select(np.unique([np.arange(start, start + length) for start in starts]))


def discord_examples(data: Path, split: str) -> Dataset:
    """With the native links, and the model-labelled ones for most other messages."""
    folder = data / "discord-meshcore-en"
    chat = mp.load_chat(folder / f"{split}.jsonl", corrections=folder / f"{split}.model-links.jsonl")
    return mp.make_examples(chat, WINDOW)


def spread_runs(examples: Dataset, count: int) -> Dataset:
    """About `count` examples, in runs of neighbours from all parts of the chat."""
    starts = np.linspace(0, len(examples) - DISCORD_RUN, max(count // DISCORD_RUN, 1), dtype=int)
    return examples.select(np.unique([np.arange(start, start + DISCORD_RUN) for start in starts]))


def train(folder: Path, count: int) -> None:
    data = Path(os.environ["MPDRG_DATA"])
    discord = spread_runs(discord_examples(data, "train"), int(0.4 * count))
    examples = concatenate_datasets([ubuntu_examples(data, count - len(discord)), discord])
    args = mp.EMTrainingArguments(
        str(folder),
        num_em_rounds=ROUNDS,
        shard_size=len(examples) // ROUNDS,
        prune_top_k=3,
        prune_mass=0.9,
        use_lora=True,
        lora_rank=8,
        learning_rate=1e-3,
        warmup_steps=10,
        per_device_train_batch_size=16,
        max_eval_examples=60,
        # So few validation examples can set alpha and the likelihood's weight, but cannot choose a round.
        load_best_model_at_end=False,
        save_strategy="steps",
        save_steps=100,
        logging_steps=25,
    )
    # An example is seen about once, so dropout would only cost time.
    model = mp.load_model(
        PRETRAINED_BASE, addressee_mode="focus", dropout=0.0, attention_dropout=0.0, activation_dropout=0.0
    )
    processor = mp.AddresseeProcessor.from_pretrained(PRETRAINED_BASE, max_context_length=64, max_response_length=32)
    validation = discord_examples(data, "dev")
    trainer = mp.EMTrainer(model, args, train_dataset=examples, eval_dataset=validation, processing_class=processor)
    trainer.train(resume_from_checkpoint=True)
    trainer.save_model()


def install(adapter: Path) -> None:
    """Copy the adapter into the package, in half precision. The tokenizer and the parser are not part of it."""
    weights = safetensors.torch.load_file(adapter / "adapter_model.safetensors")
    halved = {name: weight.half() for name, weight in weights.items()}
    (SHIPPED / "adapter_model.safetensors").write_bytes(safetensors.torch.save(halved, metadata={"format": "pt"}))
    for name in ("adapter_config.json", "generation_config.json", "processor_config.json"):
        settings = json.loads((adapter / name).read_text())
        settings.pop("auto_map", None)
        if "revision" in settings:
            settings["revision"] = None  # bart-base no longer changes, and a copy in the cache then serves
        (SHIPPED / name).write_text(json.dumps(settings, indent=2, sort_keys=True) + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("output_dir", type=Path)
    parser.add_argument("--examples", type=int, default=16000, help="How many to train on, in all rounds together.")
    parser.add_argument("--install", action="store_true", help="Replace the weights in the package.")
    args = parser.parse_args()
    if not (args.output_dir / "adapter").is_dir():
        train(args.output_dir, args.examples)
    if args.install:
        install(args.output_dir / "adapter")


if __name__ == "__main__":
    main()
