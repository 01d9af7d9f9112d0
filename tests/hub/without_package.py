"""Loads what with_package.py pushed, where neither this package nor peft can be imported. Writes found.json."""

import json
import sys
from pathlib import Path

sys.modules.update(dict.fromkeys(["transformers_mpdrg", "mpdrg", "peft"]))

from transformers import AutoModelForCausalLM, AutoModelForSeq2SeqLM, AutoProcessor, AutoTokenizer, pipeline  # noqa: E402

given = json.loads(Path("expected.json").read_text())
found = {}

# First what needs no flag, while no remote code has run.
found["stock_model"] = type(AutoModelForCausalLM.from_pretrained("me/causal")).__name__
generator = pipeline("text-generation", model="me/causal", tokenizer=AutoTokenizer.from_pretrained("me/causal"))
found["stock_text"] = generator(
    given["prompt"], max_new_tokens=8, min_new_tokens=8, do_sample=False, return_full_text=False
)
found["tokens"] = AutoTokenizer.from_pretrained("me/bart", trust_remote_code=False).tokenize("wifi grub")
found["ran_remote_code"] = any(name.startswith("transformers_modules") for name in sys.modules)


def outputs(name):
    respond = pipeline("multi-party-response", model=name, trust_remote_code=True)
    parse = pipeline("reply-parsing", model=name, trust_remote_code=True)
    replies = respond(given["request"], max_new_tokens=8, min_new_tokens=8)
    return respond, {"replies": replies, "links": parse(given["request"]["messages"], prior="structure")}


model = AutoModelForSeq2SeqLM.from_pretrained("me/bart", trust_remote_code=True)
fetched = Path(sys.modules[type(model).__module__].__file__).parent.glob("*.py")
found["lines_for_the_model"] = sum(path.read_text().count("\n") for path in fetched)
processor = AutoProcessor.from_pretrained("me/bart", trust_remote_code=True)
example = given["request"] | {"response": "wifi"}
found["losses"] = [model(**processor(example | {"addressee": addressee})).loss.item() for addressee in (0, 1)]
found["modules"] = [type(part).__module__ for part in (model, processor)]
model.save_pretrained("model-saved-again")

found["loaded"] = {}
for name in ("me/bart", "me/pipeline", "me/parts", "me/focus", "me/causal"):
    respond, found["loaded"][name] = outputs(name)
respond.save_pretrained("saved-again")
_, found["saved_again"] = outputs("saved-again")
_, found["run_folder"] = outputs("private-folder")
Path("found.json").write_text(json.dumps(found))
