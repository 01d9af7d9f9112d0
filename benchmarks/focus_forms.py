"""What should the encoder read? Trains one form for a fixed processor time on true Ubuntu links, and measures it.

    python benchmarks/focus_forms.py alone --seconds 180

The forms that lost are not in the package, so this drives stock BART itself.
"""

import argparse
import json
import os
import random
import time
from pathlib import Path

import numpy as np
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoTokenizer, BartForConditionalGeneration

from transformers_mpdrg import make_examples

BASE, WINDOW, BATCH = "facebook/bart-base", 6, 8
MESSAGE_TOKENS, REPLY_TOKENS = 36, 28
CONTRAST_WEIGHT = 4.0
FORMS = {
    "alone": "the addressee",
    "chain": "the addressee, after the message that it answers",
    "contrast": "the addressee, trained against one other candidate",
}


def linked_examples(files: list[str], count: int) -> list[dict]:
    examples = make_examples(files, WINDOW, first_labels=None)
    usable = [row for row in examples if len(row["messages"]) == WINDOW and (row["addressee"] or 0) >= 0]
    usable = [row for row in usable if row["addressee"] is not None]
    return random.Random(0).sample(usable, min(count, len(usable)))


class Form:
    def __init__(self, name: str) -> None:
        self.name = name
        self.tokenizer = AutoTokenizer.from_pretrained(BASE)
        stock = BartForConditionalGeneration.from_pretrained(BASE, attention_dropout=0.0, activation_dropout=0.0)
        self.model = get_peft_model(stock, LoraConfig(r=8, lora_alpha=16, target_modules="all-linear"))

    def tokens(self, text: str, limit: int) -> list[int]:
        return self.tokenizer(text, truncation=True, max_length=limit).input_ids

    def read(self, example: dict, position: int) -> list[int]:
        shown = [example["messages"][position]]
        if self.name == "chain":
            shown = [turn for turn in example["messages"] if turn["id"] in (shown[0]["reply_to"] or ())][-1:] + shown
        ids = [self.tokenizer.bos_token_id]
        for turn in shown:
            role = 1 if turn["speaker"] == example["speaker"] else 2
            ids += self.tokens(f"Speaker #{role}: {turn['response'] or turn['text']}", MESSAGE_TOKENS)[1:]
        return ids

    def inputs(self, pairs: list[tuple[dict, int]]) -> dict:
        return self.tokenizer.pad({"input_ids": [self.read(*pair) for pair in pairs]}, return_tensors="pt")

    def log_likelihoods(self, pairs: list[tuple[dict, int]]) -> tuple[torch.Tensor, torch.Tensor]:
        replies = [torch.tensor(self.tokens(example["response"], REPLY_TOKENS)) for example, _ in pairs]
        labels = torch.nn.utils.rnn.pad_sequence(replies, batch_first=True, padding_value=-100)
        previous = self.model.prepare_decoder_input_ids_from_labels(labels)
        logits = self.model(**self.inputs(pairs), decoder_input_ids=previous, use_cache=False).logits
        losses = torch.nn.functional.cross_entropy(logits.flatten(0, 1), labels.flatten(), reduction="none")
        return -losses.view_as(labels).sum(1), (labels != -100).sum(1)

    def loss(self, batch: list[dict]) -> torch.Tensor:
        true, tokens = self.log_likelihoods([(example, example["addressee"]) for example in batch])
        if self.name != "contrast":
            return -true.sum() / tokens.sum()
        others = [[at for at in range(WINDOW) if at not in example["gold_addressees"]] for example in batch]
        wrong, _ = self.log_likelihoods([(row, random.choice(at)) for row, at in zip(batch, others, strict=True)])
        return (CONTRAST_WEIGHT * torch.nn.functional.softplus(wrong - true) - true).sum() / tokens.sum()


def train(form: Form, examples: list[dict], seconds: float) -> int:
    examples = sorted(examples, key=lambda example: len(form.tokens(example["response"], REPLY_TOKENS)))
    batches = [examples[start : start + BATCH] for start in range(0, len(examples), BATCH)]
    random.shuffle(batches)
    optimizer = torch.optim.AdamW([weight for weight in form.model.parameters() if weight.requires_grad])
    form.model.train()
    started = time.process_time()
    for step, batch in enumerate(batches):
        left = 1 - (time.process_time() - started) / seconds
        if left <= 0:
            return step * BATCH
        optimizer.param_groups[0]["lr"] = 1.5e-3 * min((step + 1) / 4, left)
        form.loss(batch).backward()
        torch.nn.utils.clip_grad_norm_(form.model.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
    return len(examples)


@torch.no_grad()
def measure(form: Form, examples: list[dict]) -> dict:
    form.model = form.model.merge_and_unload().eval()
    scored = [form.log_likelihoods([(example, at) for at in range(WINDOW)]) for example in examples]
    scores = np.array([row.numpy() for row, _ in scored])
    is_true = np.array([[at in example["gold_addressees"] for at in range(WINDOW)] for example in examples])
    true = scores[range(len(examples)), [example["addressee"] for example in examples]]
    written = examples[:24]
    ids = form.model.generate(
        **form.inputs([(example, example["addressee"]) for example in written]), num_beams=1, max_new_tokens=24
    )
    replies = form.tokenizer.batch_decode(ids, skip_special_tokens=True)
    addressed = [set(example["messages"][example["addressee"]]["text"].lower().split()) for example in written]
    copied = [
        np.mean([word in words for word in reply.lower().split()])
        for reply, words in zip(replies, addressed, strict=True)
    ]
    return {
        "nats": float(np.mean(true - scores.mean(1, where=~is_true))),
        "perplexity": float(np.exp(-true.sum() / sum(int(tokens[0]) for _, tokens in scored))),
        "accuracy": float(is_true[range(len(examples)), scores.argmax(1)].mean()),
        "previous_message": float(is_true[:, -1].mean()),
        "echo": float(np.mean(np.array(copied) > 0.5)),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("form", choices=FORMS, help="; ".join(f"{name}: {reads}" for name, reads in FORMS.items()))
    parser.add_argument("--seconds", type=float, default=180, help="Processor time to train for.")
    parser.add_argument("--replies", type=int, default=150, help="Dev replies to score.")
    args = parser.parse_args()
    random.seed(0)
    torch.manual_seed(0)
    data = Path(os.environ["MPDRG_DATA"], "ubuntu-irc")
    logs = sorted(map(str, (data / "train").glob("*.raw.txt")))[::12]
    form = Form(args.form)
    seen = train(form, linked_examples(logs, 2400), args.seconds)
    print(json.dumps({"form": args.form, "examples": seen}), flush=True)
    print(json.dumps(measure(form, linked_examples([str(data / "dev")], args.replies))))


if __name__ == "__main__":
    main()
