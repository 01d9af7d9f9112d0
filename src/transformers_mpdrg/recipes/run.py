"""From settings to a trained model in a folder: what `mpdrg train` does."""

import json
import logging
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from datasets import Dataset
from transformers import set_seed

from ..chat.loading import load_chat
from ..chat.table import iter_rows
from ..core.errors import InputError
from ..core.priors import prior_defaults
from ..data.denoising import DenoisingCollator
from ..data.examples import make_examples
from ..data.splitting import split_chat
from ..em.arguments import EMTrainingArguments
from ..em.options import RunOptions
from ..em.trainer import EMTrainer
from ..models.loading import find_backbone, load_model
from ..models.processing import AddresseeProcessor
from ..models.replies import forbid_echo
from ..parsing.network.structure import StructureModel
from ..parsing.parser import DiscourseParser
from ..runs.folder import refuse_occupied
from .estimate import TimeEstimate
from .scratch_model import build_from_scratch

logger = logging.getLogger(__name__)

FEW_EXAMPLES = 1000
PROCESSOR_OPTIONS = ("max_context_length", "max_response_length", "replace_names", "mark_addressee", "show_links")


def load_chats(run: RunOptions, seed: int, reader_options: Mapping[str, Any]) -> tuple[Dataset, Dataset | None]:
    """The chat to train on, and the one to validate on, if any.

    Args:
        run: Names the files, or the share to hold out.
        seed: Decides what is held out.
        reader_options: Keywords for `load_chat`.
    """
    chat = load_chat(run.train_file or [], **reader_options)
    if run.validation_file:
        return chat, load_held_out(run.validation_file, reader_options)
    return split_chat(chat, run.validation_share, seed) if run.validation_share else (chat, None)


def load_held_out(files: list[str], reader_options: Mapping[str, Any]) -> Dataset:
    """A chat to validate or test on.

    Args:
        files: Where it is.
        reader_options: Those of the training chat. Its corrections are not meant for this one.
    """
    return load_chat(files, **{**reader_options, "corrections": None})


def load_model_and_processor(run: RunOptions, chat: Dataset, seed: int) -> tuple[Any, AddresseeProcessor]:
    """The model that a run starts from. `chat` is the text for a scratch model's tokenizer."""
    set_seed(seed)
    text_options = {name: getattr(run, name) for name in PROCESSOR_OPTIONS if getattr(run, name) is not None}
    mode: dict[str, Any] = {"addressee_mode": run.addressee_mode} if run.addressee_mode else {}
    if run.inner_dropout is not None:
        mode |= {"attention_dropout": run.inner_dropout, "activation_dropout": run.inner_dropout}
    if run.scratch_model:
        texts = (message["text"] for message in iter_rows(chat))
        model, processor = build_from_scratch(texts, json.loads(run.scratch_model) | mode, **text_options)
    else:
        name, trust = run.model_name_or_path, {"trust_remote_code": True} if run.trust_remote_code else {}
        if mode and find_backbone(name, **trust).name != "embedding":
            logger.info(f"{name} is not BART, so these settings do not apply: {', '.join(mode)}.")
            mode = {}
        model = load_model(name, **mode, **trust)
        processor = AddresseeProcessor.from_pretrained(name, **text_options, **trust)
    if run.parser:
        processor.structure = StructureModel.from_pretrained(run.parser)
    return model, processor


def examples_for(run: RunOptions, chat: Dataset, processor: AddresseeProcessor, hide_given_links: float) -> Dataset:
    """The examples of a chat.

    Args:
        run: Gives the window and the first labels.
        chat: From `load_chat`.
        processor: Its structural model is the parser for the first labels.
        hide_given_links: The share of given links to treat as unknown.
    """
    method: Any = {"none": None, "parser": DiscourseParser(processor.structure)}.get(run.first_labels, run.first_labels)
    return make_examples(
        chat, run.window, first_labels=method, hide_given_links=hide_given_links, reply_chain_only=run.reply_chain_only
    )


def starting_from(run: RunOptions, folder: Path) -> RunOptions:
    """The same options, with the model that a finished run left in `folder`."""
    if not (folder / "config.json").is_file():
        raise InputError(f"There is no trained model in {folder}. Train that run first, or copy its model there.")
    return replace(run, model_name_or_path=str(folder), scratch_model=None)


def build_trainer(run: RunOptions, args: EMTrainingArguments, reader_options: Mapping[str, Any]) -> EMTrainer:
    """Read the chats and load the model.

    Args:
        run: What to read, and which model to start from.
        args: How to train.
        reader_options: Keywords for `load_chat`.
    """
    if not (args.resume_from_checkpoint or args.overwrite_output_dir):
        refuse_occupied(Path(args.output_dir))  # now, rather than after minutes of reading
    if run.start_from:
        run = starting_from(run, Path(args.output_dir).absolute().parent / run.start_from)
    if run.objective == "denoising" and args.do_e_step:
        raise InputError("The denoising objective has no addressee to infer. Set do_e_step to false.")
    chat, held_out = load_chats(run, args.seed, reader_options)
    model, processor = load_model_and_processor(run, chat, args.seed)
    is_matcher = processor.is_matcher
    if is_matcher and (run.forbid_echo or run.objective == "denoising"):
        raise InputError("A matcher writes nothing, so it takes neither forbid_echo nor the denoising objective.")
    collator = DenoisingCollator(processor, args.seed) if run.objective == "denoising" else None
    train = examples_for(run, chat, processor, run.hide_given_links)
    if len(train) < FEW_EXAMPLES:
        logger.warning(f"There are only {len(train):,} examples, which is too few to learn much from.")
    # Where training sees no links in its contexts, nor may validation.
    validation = None if held_out is None else examples_for(run, held_out, processor, run.hide_given_links)
    trainer = EMTrainer(model, args, collator, train, validation, processor, scorer=run.scorer)
    trainer.add_callback(TimeEstimate(trainer))
    if _forbids_echo(run, args) and not is_matcher:
        forbid_echo(model)
    return trainer


def _forbids_echo(run: RunOptions, args: EMTrainingArguments) -> bool:
    if run.forbid_echo is not None:
        return run.forbid_echo
    # The paper's runs have the uniform prior, and must keep its decoding. A given generation config is kept too.
    return prior_defaults(args.prior).is_informative and args.generation_config is None


def train(run: RunOptions, args: EMTrainingArguments, reader_options: Mapping[str, Any]) -> EMTrainer:
    """Train, and save the model at the top of the run folder.

    Args:
        run: What to read, and which model to start from.
        args: How to train.
        reader_options: Keywords for `load_chat`.
    """
    trainer = build_trainer(run, args, reader_options)
    trainer.train()
    trainer.save_model()
    return trainer
