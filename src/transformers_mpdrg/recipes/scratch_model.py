"""A small random model with a tokenizer learned from the chat itself, for runs that download nothing."""

from collections.abc import Iterable
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import AutoConfig, AutoModelForCausalLM, AutoModelForSeq2SeqLM, PreTrainedTokenizerFast

from ..models.configuration import AddresseeBartConfig
from ..models.processing import AddresseeProcessor
from ..pipelines import registration  # noqa: F401

SPECIAL_TOKENS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
LAYOUT = [f"Speaker #{number}:" for number in range(1, 10)] * 50


def train_tokenizer(texts: Iterable[str], vocab_size: int) -> Any:
    """A byte-level BPE tokenizer of at most `vocab_size` tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=vocab_size,
        special_tokens=list(SPECIAL_TOKENS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator((text for source in (LAYOUT, texts) for text in source), trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, **SPECIAL_TOKENS)


def build_from_scratch(texts: Iterable[str], settings: dict[str, Any], **processor_options: Any) -> tuple[Any, Any]:
    """A random model and its processor. `settings` is its configuration, with `model_type` if it is not our BART."""
    settings = dict(settings)
    tokenizer = train_tokenizer(texts, settings.pop("vocab_size", 4096))
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    model_type = settings.pop("model_type", AddresseeBartConfig.model_type)
    config = AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **ids, **settings)
    if config.is_encoder_decoder:
        return AutoModelForSeq2SeqLM.from_config(config), AddresseeProcessor(
            tokenizer, "embedding", **processor_options
        )
    return AutoModelForCausalLM.from_config(config), AddresseeProcessor(tokenizer, "prompt", **processor_options)
