"""Uses a tokenizer's chat template for plain replies: the same prompt on any day, and no reasoning."""

import re
from datetime import date

from jinja2 import TemplateError
from transformers import PreTrainedTokenizerBase

from ...core.errors import InputError

# Some templates write today's date into the prompt, which would change scores overnight. This is Llama 3's default.
TEMPLATE_DATE = date(2024, 7, 26)
TODAY_CALL = re.compile(r"""strftime_now\(\s*(?P<format>"[^"]*"|'[^']*')\s*\)""")
START_THINKING, END_THINKING = "<think>", "</think>"
# All up to the last closing tag, or all from an opening tag that is never closed.
REASONING = re.compile(f"^.*{END_THINKING}|{START_THINKING}.*", re.DOTALL)
SAMPLE_QUESTION, SAMPLE_REPLY = "Where does a reply go?", "A sample reply stands here."
SAMPLE_TURNS = [{"role": "user", "content": SAMPLE_QUESTION}]


def chat_prompt(tokenizer: PreTrainedTokenizerBase, turns: list[dict[str, str]]) -> str:
    """The text after which the model writes its reply to `turns`, each with a `role` and its `content`."""
    try:
        prompt = _render(tokenizer, turns, add_generation_prompt=True)
    except TemplateError:
        if turns[0]["role"] != "system":
            raise
        # Some templates, such as Gemma 2's, refuse a system turn.
        system, first, *rest = turns
        return chat_prompt(tokenizer, [{**first, "content": f"{system['content']}\n\n{first['content']}"}, *rest])
    before_reply, _ = _around_reply(tokenizer, turns)
    # Some models choose between reasoning and answering with their first tokens, so the prompt makes that choice.
    if before_reply.startswith(prompt) and before_reply.removeprefix(prompt).strip():
        return before_reply
    if prompt.rstrip().endswith(START_THINKING):  # a template that cannot turn reasoning off
        return f"{prompt}\n{END_THINKING}\n\n"
    return prompt


def end_of_turn_id(tokenizer: PreTrainedTokenizerBase) -> int:
    """The token that ends a reply: the one that `tokenizer`'s chat template puts after it, else its end of text."""
    if tokenizer.chat_template:
        _check_template(tokenizer)
        _, after_reply = _around_reply(tokenizer, SAMPLE_TURNS)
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
    """The `text` that a model wrote, less anything in `<think>` tags."""
    return REASONING.sub("", text)


def _check_template(tokenizer: PreTrainedTokenizerBase) -> None:
    """Refuse a chat template that fails on a turn of plain text, or leaves its text out as some for images do."""
    remedy = "Give the tokenizer another chat_template, or None to use plain prompts."
    try:
        prompt = chat_prompt(tokenizer, SAMPLE_TURNS)
    except Exception as error:  # a template can raise any class
        raise InputError(f"The chat template fails on a turn of plain text: {error}. {remedy}") from error
    if SAMPLE_QUESTION not in prompt:
        raise InputError(f"The chat template leaves out a turn of plain text, so the model would see no chat. {remedy}")


def _around_reply(tokenizer: PreTrainedTokenizerBase, turns: list[dict[str, str]]) -> tuple[str, str]:
    """The text that the template puts before a finished reply to `turns`, and after it."""
    answered = [*turns, {"role": "assistant", "content": SAMPLE_REPLY}]
    before, reply, after = _render(tokenizer, answered, add_generation_prompt=False).rpartition(SAMPLE_REPLY)
    return (before, after) if reply else ("", "")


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
