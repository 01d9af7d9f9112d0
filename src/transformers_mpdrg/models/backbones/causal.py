"""Says the addressee in words after the context, so that any stock causal model can learn it and any server run it."""

import re
from collections.abc import Sequence
from os.path import commonprefix
from typing import Any

import torch
from torch import Tensor
from transformers import AutoModelForCausalLM

from ...core.errors import InputError
from .base import IGNORED, Backbone, Dialogue, Encoding, fair_share, output_layer_only_at, pad, presence

QUOTED_WORDS = 10
QUOTED_CHARACTERS = 80


class PromptBackbone(Backbone):
    """The context, one message a line; then a short quote of the addressee and who answers it."""

    name = "prompt"

    def __init__(self, tokenizer: Any) -> None:
        super().__init__(tokenizer)
        self._padding = tokenizer.eos_token_id if tokenizer.pad_token_id is None else tokenizer.pad_token_id
        controls = {*tokenizer.all_special_tokens, *tokenizer.get_added_vocab()}
        marked_up = sorted(token for token in controls if len(token) > 1 and not token.isspace())
        self._control_token = re.compile("|".join(map(re.escape, marked_up)) or "(?!)")

    @staticmethod
    def load_model(name_or_path: str, **kwargs: Any) -> Any:
        # Most of these are stored in bf16, which loses small updates in training and is slow on most CPUs.
        return AutoModelForCausalLM.from_pretrained(name_or_path, **{"dtype": torch.float32, **kwargs})

    def prompts(self, dialogue: Dialogue, addressees: Sequence[int], max_context: int) -> list[str]:
        """The whole prompt for each addressee. A stock tokenizer reads it as `encode` does."""
        texts = [self._defused(turn.text) for turn in dialogue.turns]
        tokens = [self.tokenize(text, max_context) for text in texts]
        headers = sum(len(self.tokenize(f"{turn.header}:\n", max_context)) for turn in dialogue.turns)
        cap = fair_share([len(message) for message in tokens], max_context - headers)
        texts = [
            text if len(message) <= cap < max_context else self._cut(text, message, cap)
            for text, message in zip(texts, tokens, strict=True)
        ]
        log = "".join(f"{turn.header}: {text}\n" for turn, text in zip(dialogue.turns, texts, strict=True))

        def cue(addressee: int) -> str:
            if addressee < 0:
                return f"{dialogue.speaker} starts a new topic:"
            quote = " ".join(texts[addressee].split()[:QUOTED_WORDS])[:QUOTED_CHARACTERS]
            return f'{dialogue.speaker} replies to {dialogue.turns[addressee].header} "{quote}":'

        return [self._in_template(f"{log}\n{cue(addressee)}") for addressee in addressees]

    def _cut(self, text: str, tokens: list[int], cap: int) -> str:
        return self.tokenizer.decode(tokens[:cap], clean_up_tokenization_spaces=False).rstrip("\ufffd").strip()

    def _defused(self, text: str) -> str:
        # A server tokenizes the prompt as a whole, so a control token typed in the chat must not be spelled as one.
        return self._control_token.sub(lambda match: f"{match[0][0]} {match[0][1:]}", text)

    def _in_template(self, text: str) -> str:
        if not self.tokenizer.chat_template:
            return text
        turn = [{"role": "user", "content": text}]
        return self.tokenizer.apply_chat_template(turn, tokenize=False, add_generation_prompt=True)

    def encode(self, dialogue: Dialogue, addressees: Sequence[int], max_context: int, max_response: int) -> Encoding:
        plain = not self.tokenizer.chat_template
        prompts = self.prompts(dialogue, addressees, max_context)
        # Whole prompts are tokenized, since tokens can merge across the seam between the context and the cue.
        rows = self.tokenizer(prompts, add_special_tokens=plain, split_special_tokens=False, verbose=False)["input_ids"]
        common = len(commonprefix([row[:-1] for row in rows]))
        response = []
        if dialogue.response is not None:
            text = " " * plain + self._defused(dialogue.response)
            response = [*self.tokenize(text, max_response - 1), self.tokenizer.eos_token_id]
        return Encoding(rows[0][:common], [row[common:] for row in rows], response)

    def batch(self, encodings: Sequence[Encoding]) -> dict[str, Tensor]:
        pairs = [(item.context + variant, item.response) for item in encodings for variant in item.variants]
        rows = [prompt + response for prompt, response in pairs]
        generating = not encodings[0].response
        inputs = {
            "input_ids": pad(rows, self._padding, left=generating),
            "attention_mask": presence(rows, left=generating),
        }
        if not generating:
            inputs["labels"] = pad([[IGNORED] * len(prompt) + response for prompt, response in pairs], IGNORED)
        return inputs

    def response_logits(self, model: Any, inputs: dict[str, Tensor]) -> tuple[Tensor, Tensor]:
        prompt = dict(inputs)
        targets = torch.nn.functional.pad(prompt.pop("labels")[:, 1:], (0, 1), value=IGNORED)
        real = targets != IGNORED
        with output_layer_only_at(model, real):
            return model(**prompt, use_cache=False).logits[0], targets[real]

    def log_likelihoods(self, model: Any, encodings: Sequence[Encoding]) -> Tensor:
        device = model.device
        # Contexts are padded on the left and endings on the right, so that no row has a hole in it.
        contexts = [encoding.context for encoding in encodings]
        seen = presence(contexts, left=True).to(device)
        only_first = torch.zeros_like(seen, dtype=torch.bool)
        only_first[0, 0] = True
        with output_layer_only_at(model, only_first):
            output = model(
                input_ids=pad(contexts, self._padding, left=True).to(device),
                attention_mask=seen,
                position_ids=(seen.cumsum(1) - 1).clamp(min=0),
                use_cache=True,
            )
        owners = torch.tensor([index for index, item in enumerate(encodings) for _ in item.variants], device=device)
        output.cache.reorder_cache(owners)

        pairs = [(variant, item.response) for item in encodings for variant in item.variants]
        endings = [variant + response[:-1] for variant, response in pairs]
        targets = pad([[IGNORED] * (len(variant) - 1) + response for variant, response in pairs], IGNORED).to(device)
        present, real = presence(endings).to(device), targets != IGNORED
        with output_layer_only_at(model, real):
            logits = model(
                input_ids=pad(endings, self._padding).to(device),
                attention_mask=torch.cat([seen[owners], present], dim=1),
                position_ids=seen.sum(1)[owners, None] + present.cumsum(1) - 1,
                cache=output.cache,
                use_cache=True,
            ).logits[0]
        log_probs = torch.zeros(real.shape, device=device)
        log_probs[real] = -torch.nn.functional.cross_entropy(logits.float(), targets[real], reduction="none")
        return log_probs.sum(1)

    def scoring_cost(self, model: Any, context: int, variants: int, variant: int, response: int) -> int:
        # Each variant holds its own copy of the context's cache, which takes room though little time.
        return context + variants * (variant + response + context // 8)

    def generate(self, model: Any, inputs: dict[str, Tensor], **options: Any) -> list[str]:
        defaults = {"pad_token_id": self._padding}
        if model.generation_config.max_new_tokens is None and "max_length" not in options:
            defaults["max_new_tokens"] = 50
        tokens = model.generate(**inputs, **defaults | options)[:, inputs["input_ids"].shape[1] :]
        texts = self.tokenizer.batch_decode(tokens, skip_special_tokens=True, clean_up_tokenization_spaces=False)
        # A message is one line: whatever follows would be the model speaking for someone else.
        return [text.strip().partition("\n")[0] for text in texts]

    def check_model(self, model: Any) -> None:
        if model.config.is_encoder_decoder:
            raise InputError("The processor is for a causal model, but the model is not one. Load both from one name.")

    def prepare_for_training(self, model: Any, max_response: int) -> None:
        super().prepare_for_training(model, max_response)
        model.generation_config.update(max_new_tokens=max_response, pad_token_id=self._padding, use_cache=True)
