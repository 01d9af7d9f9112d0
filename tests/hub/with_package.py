"""Trains tiny models, pushes them to $HF_ENDPOINT in every way, and writes what they say to expected.json."""

import json
import os
from pathlib import Path

from huggingface_hub import constants
from tiny import tiny_chat, tiny_model, tiny_trainer
from transformers import AutoModelForSeq2SeqLM, AutoProcessor, AutoTokenizer, pipeline

from transformers_mpdrg import AddresseeProcessor, load_model, make_examples

assert os.environ["HF_ENDPOINT"] == constants.ENDPOINT and constants.ENDPOINT.startswith("http://127.0.0.1:")

MESSAGES = [{"speaker": message["speaker"], "text": message["text"]} for message in tiny_chat(6)]
REQUEST = {"messages": MESSAGES, "speaker": "cy", "addressee": "all"}


def outputs(model, **options):
    replies = pipeline("multi-party-response", model=model, **options)(REQUEST, max_new_tokens=8, min_new_tokens=8)
    links = pipeline("reply-parsing", model=model, **options)(MESSAGES, prior="structure")
    return {"replies": replies, "links": links}


validation = make_examples(tiny_chat(12, seed=1, given=True), 4)
bart = tiny_trainer("private-folder", "shared", validation=validation, push_to_hub=True, hub_model_id="me/bart")
bart.train()
Path("private-folder/export.jsonl").write_text("a file of the user's")
bart.processing_class.structure.temperature = 3.0  # so that the shipped parser would give other answers
bart.save_model()

model, processor = tiny_model("llama")
model.push_to_hub("me/stock")
processor.tokenizer.push_to_hub("me/stock")
stock = load_model("me/stock"), AddresseeProcessor.from_pretrained("me/stock")
causal = tiny_trainer("causal", model=stock, num_em_rounds=1, use_lora=True)
causal.train()
causal.push_to_hub(license="mit")
causal.model.push_to_hub("me/adapter")
causal.processing_class.push_to_hub("me/adapter")

local = tiny_trainer("local-base", num_em_rounds=1, use_lora=True, push_to_hub=True, hub_strategy="checkpoint")
local.train()
local.push_to_hub()

pipeline("reply-parsing", model="private-folder").push_to_hub("me/pipeline")
for part in (bart.model, bart.processing_class):
    part.save_pretrained("parts", push_to_hub=True, repo_id="me/parts")

expected = {
    f"me/{name}": outputs(trainer.model, processor=trainer.processing_class)
    for name, trainer in (("bart", bart), ("causal", causal))
}
model, processor = tiny_model("focus")
expected["me/focus"] = outputs(model, processor=processor)
pipeline("reply-parsing", model=model, processor=processor).push_to_hub("me/focus")
example = REQUEST | {"messages": MESSAGES[-4:], "addressee": 0}
Path("expected.json").write_text(
    json.dumps(
        {
            "request": REQUEST,
            "prompt": causal.processing_class.prompt(example),
            "trained": expected,
            "loaded": {
                name: outputs(name) for name in ("me/bart", "me/causal", "me/adapter", "me/pipeline", "me/parts")
            },
            "subfolder": outputs(
                load_model("me/causal", subfolder="adapter"),
                processor=AddresseeProcessor.from_pretrained("me/causal", subfolder="adapter"),
            ),
            "modules": [
                type(auto.from_pretrained(name)).__module__
                for auto, name in (
                    (AutoModelForSeq2SeqLM, "me/bart"),
                    (AutoProcessor, "me/bart"),
                    (AutoProcessor, "me/causal"),
                    (AutoTokenizer, "me/bart"),
                )
            ],
        }
    )
)
