"""A small random model with a tokenizer learned from the chat itself, for runs that download nothing."""

from collections.abc import Iterable, Mapping
from typing import Any

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoConfig,
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    PreTrainedModel,
    PreTrainedTokenizerFast,
)

from ..models.backbones.focus import focus_stock_model
from ..models.backbones.seq2seq import is_focused
from ..models.configuration import AddresseeBartConfig
from ..models.loading import is_encoder
from ..models.matcher import Matcher, MatcherConfig
from ..models.processing import AddresseeProcessor
from ..pipelines import registration  # noqa: F401

SPECIAL_TOKENS = {"bos_token": "<s>", "pad_token": "<pad>", "eos_token": "</s>", "mask_token": "<mask>"}
LAYOUT = [f"Speaker #{number}:" for number in range(1, 10)] * 50


def train_tokenizer(texts: Iterable[str], vocab_size: int) -> PreTrainedTokenizerFast:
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


def build_from_scratch(
    texts: Iterable[str], settings: Mapping[str, Any], **processor_options: Any
) -> tuple[PreTrainedModel, AddresseeProcessor]:
    """A random model with `settings`, which have `model_type` if it is not our BART, and its processor."""
    settings = dict(settings)
    tokenizer = train_tokenizer(texts, settings.pop("vocab_size", 4096))
    ids = {f"{name}_token_id": getattr(tokenizer, f"{name}_token_id") for name in ("bos", "eos", "pad")}
    model_type = settings.pop("model_type", AddresseeBartConfig.model_type)
    config = AutoConfig.for_model(model_type, vocab_size=len(tokenizer), **ids, **settings)
    if is_encoder(config):
        tokenizer.cls_token, tokenizer.sep_token = tokenizer.bos_token, tokenizer.eos_token
        matcher = Matcher(MatcherConfig(text_config=config))
        return matcher, AddresseeProcessor(tokenizer, "matching", **processor_options)
    if config.is_encoder_decoder:
        if getattr(config, "decoder_start_token_id", None) is None:  # T5 leaves it to its checkpoints
            config.decoder_start_token_id = tokenizer.pad_token_id
        model = AutoModelForSeq2SeqLM.from_config(config)
        if not isinstance(config, AddresseeBartConfig):
            focus_stock_model(model)
        return model, AddresseeProcessor(tokenizer, "focus" if is_focused(model) else "embedding", **processor_options)
    return AutoModelForCausalLM.from_config(config), AddresseeProcessor(tokenizer, "prompt", **processor_options)
