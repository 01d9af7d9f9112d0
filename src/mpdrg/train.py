"""`mpdrg train`: EM or supervised training, from a recipe and flags."""

import argparse
import logging
import sys
from contextlib import redirect_stdout
from dataclasses import fields
from typing import Any

from mpdrg.options import add_reader_arguments, reader_options

DESCRIPTION = """Train a model that answers a chosen message, and that learns by EM who replies to what.
A recipe is a YAML file with the names below as its keys. Flags override it, and the value null restores a default.
Every flag of transformers' Seq2SeqTrainingArguments works too, such as --learning_rate, --bf16, --deepspeed,
--per_device_train_batch_size, --predict_with_generate and --push_to_hub."""


class _HelpOnlyParser(argparse.ArgumentParser):
    """Shows the flags at once. Reading them takes transformers, so that is left to `run`."""

    def parse_args(self, args: Any = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        if not words or {"-h", "--help"} & set(words):
            return super().parse_args(["--help"])
        recipes = [word for word in words if word.endswith((".yaml", ".yml")) and not word.startswith("-")]
        recipe = words[0] if not words[0].startswith("-") else next(iter(recipes), None)
        if recipe:
            words.remove(recipe)
        return argparse.Namespace(recipe=recipe, flags=words)


def build_parser() -> argparse.ArgumentParser:
    from transformers_mpdrg.em.options import EMOptions, RunOptions

    parser = _HelpOnlyParser(
        prog="mpdrg train",
        usage="mpdrg train [RECIPE.yaml] [--train_file INPUT] --output_dir DIR [options]",
        description=DESCRIPTION,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("--output_dir", metavar="DIR", help="The run folder.")
    parser.add_argument(
        "--resume_from_checkpoint",
        nargs="?",
        metavar="DIR",
        help="Go on from DIR, or from the latest whole checkpoint.",
    )
    for title, options in (("data and model", RunOptions), ("EM", EMOptions)):
        group = parser.add_argument_group(title)
        for field in fields(options):
            default = "" if field.default is None else f" (default: {field.default})"
            choices = field.metadata.get("choices")
            metavar = "|".join(choices) if choices else "[BOOL]" if "bool" in str(field.type) else "VALUE"
            group.add_argument(f"--{field.name}", metavar=metavar, help=field.metadata["help"] + default)
    add_reader_arguments(parser)
    return parser


def run(args: argparse.Namespace) -> None:
    from transformers_mpdrg.recipes.files import as_flags, parse_flags, read_recipe
    from transformers_mpdrg.recipes.run import train
    from transformers_mpdrg.report.rounds import rounds_table

    recipe = read_recipe(args.recipe) if args.recipe else {}
    if recipe.pop("pseudonyms", False):
        args.flags.append("--pseudonyms")
    readers = argparse.ArgumentParser(prog="mpdrg train", add_help=False, allow_abbrev=False)
    add_reader_arguments(readers)
    reading, flags = readers.parse_known_args([*as_flags(recipe), *args.flags])
    options, training = parse_flags(flags)

    log, handler = logging.getLogger("transformers_mpdrg.em"), logging.StreamHandler()
    log.setLevel(logging.INFO if training.process_index == 0 else logging.ERROR)
    log.addHandler(handler)
    try:
        with redirect_stdout(sys.stderr):  # where Trainer prints its progress
            trainer = train(options, training, reader_options(reading))
    finally:
        log.removeHandler(handler)
    if trainer.is_world_process_zero():
        print(rounds_table(trainer.history))
        print(f"Saved the model in {training.output_dir}", file=sys.stderr)
    trainer.accelerator.end_training()
