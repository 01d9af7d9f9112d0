"""Has a server with OpenAI's chat API write a reply."""

import os
import re
import warnings
from typing import Any, NamedTuple
from urllib.parse import parse_qsl, urlsplit

import anyio
from anyio.from_thread import start_blocking_portal

from ..core.errors import InputError
from ..models.backbones.causal import WHOLE_REPLY_TOKENS
from ..models.backbones.chat_templates import without_reasoning
from .prompts import Turns

KEY_VARIABLE = "OPENAI_API_KEY"
TIMEOUT_SECONDS = 60.0
RETRIES = 2
MAX_MESSAGE_CHARACTERS = 2000
_QUOTED_CHARACTERS = 300
_NO_KEY = "no-key"  # the client insists on one, though a local server does not
# The server's tokenizer is unknown, so this covers the control tokens of the common ones.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|/?think>|(?:start|end)_of_turn>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])")
_REMEDIES = {
    401: f"Put a valid key in the variable {KEY_VARIABLE}.",
    403: f"Put a valid key in the variable {KEY_VARIABLE}.",
    404: "Check the URL, which usually ends in /v1, and the model's name.",
    429: "It stayed busy. Wait, and try again.",
}
# By the `finish_reason` of a reply that the model did not end itself.
_CUTS = {"length": "at the limit on its length. Raise max_new_tokens", "content_filter": "by the server's filter"}


class Completion(NamedTuple):
    """A server's reply, and whether it stops short."""

    text: str
    is_cut: bool


class Endpoint:
    """A server such as vLLM, Ollama or `transformers serve`. Its key is read from `OPENAI_API_KEY`.

    `timeout` is the seconds that a reply may take in all, with its retries and the waits between them.
    """

    def __init__(self, url: str, model: str | None = None, timeout: float = TIMEOUT_SECONDS) -> None:
        if not url.startswith(("http://", "https://")):
            raise InputError(f"endpoint is {url!r}. Give a URL, such as http://localhost:8000/v1.")
        if not timeout > 0:
            raise InputError(f"endpoint_timeout is {timeout}. Give a number of seconds above 0.")
        self.url, self.model, self.timeout = url, model, timeout

    @staticmethod
    def fit_texts(texts: list[str]) -> list[str]:
        """Chat texts of a bounded length, in which no control token is spelled as one."""
        cut = (text[:MAX_MESSAGE_CHARACTERS].encode(errors="replace").decode() for text in texts)
        return [_CONTROL_TOKEN.sub(r"\g<0> ", text) for text in cut]

    def reply(self, turns: Turns, **options: Any) -> Completion:
        """What the server's model says next. Any failure is an `OSError` that names the server and a remedy."""
        import openai  # takes a second, which only an endpoint's users should pay

        request = {"messages": turns, "model": self.model or openai.omit, **_as_parameters(options)}
        key = os.environ.get(KEY_VARIABLE, "").strip() or _NO_KEY
        server = f"The server at {urlsplit(self.url).netloc.rpartition('@')[2]}"
        base_url, query = _api_address(self.url)

        def quoted(detail: object) -> str:
            return repr(str(detail).replace(key, "[key]")[:_QUOTED_CHARACTERS])

        async def complete() -> tuple[object, str]:
            # The client's own timeout starts again with every byte, so only cancelling it makes a deadline.
            async with openai.AsyncOpenAI(
                base_url=base_url, default_query=query, api_key=key, max_retries=RETRIES, timeout=None
            ) as client:
                with anyio.fail_after(self.timeout):
                    choice = (await client.chat.completions.create(**request)).choices[0]
            return choice.message.content, str(choice.finish_reason)

        try:
            with start_blocking_portal() as portal:  # a thread of its own, as the caller's may run a loop already
                text, finish_reason = portal.call(complete)
        except TimeoutError:
            raise TimeoutError(f"{server} gave no reply in {self.timeout:g} seconds. Raise endpoint_timeout.") from None
        except openai.APIStatusError as error:
            remedy = _REMEDIES.get(error.status_code, "Check the model's name and the server's log.")
            raise OSError(f"{server} answered {error.status_code}: {quoted(error.body)}. {remedy}") from None
        except openai.APIConnectionError as error:
            detail = quoted(error.__cause__ or error)
            raise ConnectionError(f"{server} cannot be reached ({detail}). Check that it is running.") from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise OSError(f"{server} sent no chat completion ({quoted(error)}). {_REMEDIES[404]}") from None
        text = without_reasoning(text).strip() if isinstance(text, str) else ""
        if not text:
            raise OSError(f"{server} sent a reply with no text. If its model reasons first, raise max_new_tokens.")
        if finish_reason in _CUTS:
            warnings.warn(f"{server} sent a reply that was cut {_CUTS[finish_reason]}.", stacklevel=2)
        return Completion(text, is_cut=finish_reason in _CUTS)


def _api_address(url: str) -> tuple[str, dict[str, str]]:
    """The API's root and its query, from a server's address, the root itself, or the address of its completions."""
    parts = urlsplit(url)
    path = parts.path.rstrip("/")
    root = path.removesuffix("/chat/completions")
    if root == path and "/v1" not in path:
        root += "/v1"
    return f"{parts.scheme}://{parts.netloc}{root}", dict(parse_qsl(parts.query))


def _as_parameters(options: dict[str, Any]) -> dict[str, Any]:
    """The options of `generate`, as the chat API names them."""
    remaining = dict(options)
    parameters = {"max_tokens": remaining.pop("max_new_tokens", WHOLE_REPLY_TOKENS)}
    parameters |= {name: remaining.pop(name) for name in ("temperature", "top_p", "seed") if name in remaining}
    if remaining.pop("do_sample", None) is False:
        parameters["temperature"] = 0.0
    if remaining.get("num_beams") == 1:
        del remaining["num_beams"]
    if remaining:
        raise InputError(
            f"An endpoint does not take {', '.join(remaining)}. It takes max_new_tokens, temperature, top_p and seed."
        )
    return parameters
