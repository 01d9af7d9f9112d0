"""Uses a tokenizer's chat template for plain replies: the same prompt on any day, and no reasoning."""

import re
from datetime import date

from transformers import PreTrainedTokenizerBase

from ...core.errors import InputError

# Some templates write today's date into the prompt, which would change scores overnight. This is Llama 3's default.
TEMPLATE_DATE = date(2024, 7, 26)
TODAY_CALL = re.compile(r"""strftime_now\(\s*(?P<format>"[^"]*"|'[^']*')\s*\)""")
START_THINKING, END_THINKING = "<think>", "</think>"
# All up to the last closing tag, or all from an opening tag that is never closed.
REASONING = re.compile(f"^.*{END_THINKING}|{START_THINKING}.*", re.DOTALL)


def chat_prompt(tokenizer: PreTrainedTokenizerBase, turns: list[dict[str, str]]) -> str:
    """The text after which the model writes its reply.

    Args:
        tokenizer: One that has a chat template.
        turns: The conversation so far, each turn with a `role` and its `content`.
    """
    prompt = _render(tokenizer, turns, add_generation_prompt=True)
    if prompt.rstrip().endswith(START_THINKING):  # a template that cannot turn reasoning off
        return f"{prompt}\n{END_THINKING}\n\n"
    return prompt


def end_of_turn_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """The token that ends a reply: the one that the chat template puts after it, else the end-of-text token."""
    if tokenizer.chat_template:
        reply = "This reply ends here."
        turns = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": reply}]
        after_reply = _render(tokenizer, turns, add_generation_prompt=False).partition(reply)[2]
        ending = tokenizer.encode(after_reply.strip(), add_special_tokens=False)
        if ending and ending[0] in tokenizer.added_tokens_decoder:
            return ending[0]
    if tokenizer.eos_token_id is None:
        raise InputError(
            "The tokenizer has no end token, so the model could not learn to finish a reply. "
            "Give it an eos_token, or use another model, such as openai-community/gpt2."
        )
    return tokenizer.eos_token_id


def without_reasoning(text: str) -> str:
    """What a model wrote, less anything in `<think>` tags."""
    return REASONING.sub("", text)


def _render(tokenizer: PreTrainedTokenizerBase, turns: list[dict[str, str]], *, add_generation_prompt: bool) -> str:
    # Templates are given plain data only, so `strftime_now` cannot be swapped for another function.
    template = TODAY_CALL.sub(lambda call: TEMPLATE_DATE.strftime(call["format"]), tokenizer.get_chat_template())
    return tokenizer.apply_chat_template(
        turns,
        chat_template=template,
        tokenize=False,
        add_generation_prompt=add_generation_prompt,
        enable_thinking=False,
    )
