"""Tiny models, chats and trainers that the tests share."""

import random

import torch

from transformers_mpdrg import EMTrainer, EMTrainingArguments, make_examples
from transformers_mpdrg.recipes.scratch_model import build_from_scratch

TOPICS = "wifi grub sound kernel printer python firefox swap mouse driver backup screen".split()  # noqa: SIM905
NAMES = ["ana", "bo", "cy", "dee", "eli"]
BART = {
    "d_model": 32,
    "encoder_layers": 1,
    "decoder_layers": 2,
    "encoder_attention_heads": 2,
    "decoder_attention_heads": 2,
    "encoder_ffn_dim": 64,
    "decoder_ffn_dim": 64,
    "max_position_embeddings": 512,
}
MODELS = {
    "input": BART,
    "shared": BART | {"addressee_mode": "shared"},
    "focus": BART | {"addressee_mode": "focus"},
    "gpt2": {"model_type": "gpt2", "n_embd": 32, "n_layer": 2, "n_head": 2},
    "llama": {
        "model_type": "llama",
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
    },
    "matcher": {
        "model_type": "bert",
        "hidden_size": 32,
        "intermediate_size": 64,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
    },
}
GENERATORS = [kind for kind in MODELS if kind != "matcher"]


def tiny_chat(size=40, seed=0, given=False, conversation="room"):
    """Messages of uneven length. With `given`, each answers one of the three before it."""
    rng = random.Random(seed)
    return [
        {
            "conversation": conversation,
            "id": f"m{index}",
            "speaker": rng.choice(NAMES),
            "text": " ".join(rng.choices(TOPICS, k=rng.randint(1, 9))),
            "reply_to": [f"m{rng.randint(max(0, index - 3), index - 1)}"] if given and index else None,
        }
        for index in range(size)
    ]


def tiny_model(kind="input", seed=0, listens=True, processor_options=None, **settings):
    """A random model in eval mode and its processor. If it `listens`, its scores depend clearly on the addressee."""
    torch.manual_seed(seed)
    spread = {"init_std" if kind in ("input", "shared", "focus") else "initializer_range": 0.2} if listens else {}
    texts = [" ".join(TOPICS), " " + " ".join(TOPICS), *TOPICS] * 20
    model, processor = build_from_scratch(texts, MODELS[kind] | spread | settings, **(processor_options or {}))
    for name, parameter in model.named_parameters():
        if listens and "addressee_" in name:
            torch.nn.init.normal_(parameter)
    return model.eval(), processor


def tiny_trainer(
    folder, kind="input", *, train=None, validation=None, model=None, callbacks=None, keywords=None, **arguments
):
    """An `EMTrainer` on the CPU with the paper's prior, unless `arguments` say otherwise. `keywords` are its own."""
    model, processor = model or tiny_model(kind)
    defaults = {"num_em_rounds": 2, "prior": "uniform", "learning_rate": 1e-3, "use_cpu": True, "disable_tqdm": True}
    defaults["keep_better_labels"] = False  # a tiny random model's labels are never better, and most tests need them
    return EMTrainer(
        model=model,
        args=EMTrainingArguments(str(folder), **defaults | arguments),
        train_dataset=make_examples(tiny_chat(), 4, first_labels="previous") if train is None else train,
        eval_dataset=validation,
        processing_class=processor,
        callbacks=callbacks,
        **keywords or {},
    )


@torch.no_grad()
def plain_log_likelihood(model, processor, example, addressee):
    """The reference: one unpadded row through the model's ordinary forward pass."""
    inputs = processor(example | {"addressee": addressee}).to(model.device)
    logits, labels = model(**inputs).logits[0], inputs["labels"][0]
    if not model.config.is_encoder_decoder:
        logits, labels = logits[:-1], labels[1:]
    return -torch.nn.functional.cross_entropy(logits.double(), labels, reduction="sum").item()
