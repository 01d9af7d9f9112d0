"""Has a server with OpenAI's chat API write a reply."""

import os
import re
from typing import Any
from urllib.parse import urlsplit

from huggingface_hub import InferenceClient
from huggingface_hub.errors import HfHubHTTPError, InferenceTimeoutError

from ..core.errors import InputError
from ..models.backbones.causal import WHOLE_REPLY_TOKENS
from ..models.backbones.chat_templates import without_reasoning
from .prompts import Turns

KEY_VARIABLE = "OPENAI_API_KEY"
TIMEOUT_SECONDS = 60.0
MAX_MESSAGE_CHARACTERS = 2000
_QUOTED_CHARACTERS = 300
# Given no key, the client would send the user's Hugging Face token to the server.
_NO_KEY = "no-key"
# The server's tokenizer is unknown, so this covers the control tokens of the common ones.
_CONTROL_TOKEN = re.compile(r"<(?=[|｜]|/?s>|/?think>|(?:start|end)_of_turn>)|\[(?=/?(?:INST|SYSTEM_PROMPT)\])")
_REMEDIES = {
    401: f"Put a valid key in the variable {KEY_VARIABLE}.",
    403: f"Put a valid key in the variable {KEY_VARIABLE}.",
    404: "Check the URL, which usually ends in /v1, and the model's name.",
    429: "Wait, and try again.",
}


class Endpoint:
    """A server such as vLLM, Ollama or `transformers serve`. Its key is read from `OPENAI_API_KEY`.

    Args:
        url: Its address, which usually ends in `/v1`.
        model: The name of the model there, for a server that needs one.
        timeout: How many seconds to wait for a reply.
    """

    def __init__(self, url: str, model: str | None = None, timeout: float = TIMEOUT_SECONDS) -> None:
        # The client would take anything else for a model's name, and send the chat to Hugging Face.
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

    def reply(self, turns: Turns, **options: Any) -> str:
        """What the server's model says next. Any failure is an `OSError` that names the server and a remedy.

        Args:
            turns: The conversation, each turn with a `role` and its `content`.
            options: `max_new_tokens`, `do_sample`, `temperature`, `top_p` and `seed`.
        """
        parameters = _as_parameters(options)
        key = os.environ.get(KEY_VARIABLE, "").strip() or _NO_KEY
        server = f"The server at {urlsplit(self.url).netloc.rpartition('@')[2]}"

        def quoted(detail: object) -> str:
            return repr(str(detail).replace(key, "[key]")[:_QUOTED_CHARACTERS])

        try:
            with InferenceClient(base_url=self.url, api_key=key, timeout=self.timeout) as client:
                text = client.chat_completion(turns, model=self.model, **parameters).choices[0].message.content
        except InferenceTimeoutError:
            raise TimeoutError(f"{server} gave no reply in {self.timeout:g} seconds. Raise endpoint_timeout.") from None
        except HfHubHTTPError as error:
            status = error.response.status_code
            remedy = _REMEDIES.get(status, "Check the model's name and the server's log.")
            raise OSError(f"{server} answered {status}: {quoted(error.server_message or error)}. {remedy}") from None
        except (ValueError, TypeError, LookupError, AttributeError) as error:
            raise OSError(f"{server} sent no chat completion ({quoted(error)}). {_REMEDIES[404]}") from None
        except Exception as error:  # the classes are those of the client's own HTTP library
            raise ConnectionError(f"{server} cannot be reached ({quoted(error)}). Check that it is running.") from None
        if not isinstance(text, str):
            raise OSError(f"{server} sent a reply with no text. If its model reasons first, raise max_new_tokens.")
        return without_reasoning(text).strip()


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
