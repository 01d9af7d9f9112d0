"""Checkpoints of tiny models on disk."""

from tiny import tiny_model
from transformers import BartConfig, BartForConditionalGeneration


def saved_checkpoint(folder, kind="input", **processor_options):
    """One of ours, with a window of 4."""
    for part in tiny_model(kind, processor_options={"window": 4, **processor_options}):
        part.save_pretrained(folder)
    return str(folder)


def stock_checkpoint(folder, kind):
    """One that knows nothing of this package, like bart-base or GPT-2."""
    model, processor = tiny_model(kind)
    if model.config.is_encoder_decoder:
        names = BartConfig().to_dict().keys() - {"model_type"}
        model = BartForConditionalGeneration(BartConfig(**{name: model.config.to_dict()[name] for name in names}))
    model.save_pretrained(folder)
    processor.tokenizer.save_pretrained(folder)
    return str(folder)
