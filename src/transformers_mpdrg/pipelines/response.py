"""The `multi-party-response` pipeline."""

from collections.abc import Iterable, Mapping
from functools import partial
from itertools import islice, permutations
from typing import Any, cast

from transformers import PreTrainedModel

from ..answers.cues import is_question
from ..answers.endpoint import TIMEOUT_SECONDS, Endpoint
from ..answers.memory import AnswerMemory, Chat, Source, open_memory
from ..answers.prompts import SYSTEM_PROMPT, chat_turns, unquoted
from ..answers.questions import own_run
from ..answers.threads import Post
from ..core.errors import InputError
from ..core.windows import DEFAULT_WINDOW
from ..models.backbones.causal import PromptBackbone
from ..models.backbones.encoder import CANNOT_GENERATE
from ..models.replies import generate_replies, generate_texts
from .base import AddresseePipeline
from .planning import Plan, plan_replies

Result = dict[str, Any]
Options = dict[str, Any]

SEARCH_OPTIONS = ("min_similarity", "num_sources")
# A trained model's settings forbid it to copy from its prompt, which is the very thing to do with a past answer.
FREE_TO_QUOTE = {"no_repeat_ngram_size": 0}


class MultiPartyResponsePipeline(AddresseePipeline):
    """Writes the next message of a group chat, in answer to a given message or to one that it chooses.

    Example:
        >>> respond = pipeline("multi-party-response", memory="export.zip")
        >>> messages = [{"speaker": "ana", "text": "how do I unpack a tar.xz file?"}]
        >>> respond({"messages": messages, "speaker": "bot", "addressee": "open"})["response"]
        'tar xf file.tar.xz'

    Args:
        model: The model that writes. It may be left out if there is a memory or an endpoint.
        processor: The model's processor, or its folder. By default, the one saved with the model.
        memory: An `AnswerMemory`, the folder of a saved one, or a chat to make one from. An instruct model or an
            endpoint is shown the past answers. Otherwise, where there is one, the best is the reply.
        exclude_speakers: People whose questions and answers the memory must forget.
        endpoint: The URL of a server with OpenAI's chat API, to write in place of `model`. Chat text is sent to it.
        endpoint_model: The name of the model on that server.
        endpoint_timeout: How many seconds to wait for it. By default, 60.
        kwargs: As for `Pipeline`, and defaults for the options of a call.
    """

    def __init__(
        self,
        model: PreTrainedModel,
        processor: Any = None,
        *,
        memory: AnswerMemory | Chat | None = None,
        exclude_speakers: str | Iterable[str] = (),
        endpoint: str | None = None,
        endpoint_model: str | None = None,
        endpoint_timeout: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(model, processor, **kwargs)
        if self.is_matcher:
            raise InputError(CANNOT_GENERATE)
        if endpoint is not None and self.has_model:
            raise InputError("Give `model` or `endpoint`, not both. The server's model is named by `endpoint_model`.")
        if endpoint is None and (endpoint_model is not None or endpoint_timeout is not None):
            raise InputError("endpoint_model and endpoint_timeout are for a server. Give its URL as `endpoint`.")
        if memory is None and exclude_speakers:
            raise InputError("exclude_speakers is for a memory. Give one as `memory`.")
        if memory is None and endpoint is None and not self.has_model:
            raise InputError("There is nothing to write replies with. Give a `model`, a `memory` or an `endpoint`.")
        timeout = TIMEOUT_SECONDS if endpoint_timeout is None else endpoint_timeout
        self.endpoint = None if endpoint is None else Endpoint(endpoint, endpoint_model, timeout)
        self.memory = None if memory is None else open_memory(memory, exclude_speakers)

    @property
    def window(self) -> int:
        """How many of the latest messages `addressee="all"` answers, and a trained model reads."""
        return self.processor.window if self.has_model else DEFAULT_WINDOW

    @property
    def follows_instructions(self) -> bool:
        """Whether the replies are written by an endpoint, or by a causal model that has a chat template."""
        if not self.has_model:
            return self.endpoint is not None
        return self._is_causal and bool(self.processor.tokenizer.chat_template)

    @property
    def _is_causal(self) -> bool:
        return hasattr(self.processor.backbone, "prompts")  # not its name, as it may be a subclass

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **generate_options: Any) -> Any:
        """Answer one input, a list of them, or lazily any other iterable of them.

        Args:
            inputs: An input is a dict with `messages` and `speaker`. `addressee` is the position in `messages` to
                answer, `"all"` for each message in the model's window, or `"open"` for the latest unanswered question.
                `addressee_id` names it by id. With neither, the structural model chooses. `speaker_name` and `time`
                describe the reply to come.
            batch_size: How many inputs are answered together.
            generate_options: `system_prompt` instructs an instruct model or an endpoint. `multiline` keeps a reply's
                lines after the first, which is the default wherever there is a system prompt, a memory or an endpoint.
                `min_similarity` and `num_sources` are as for `AnswerMemory.search`. The rest go to `generate`.

        Returns:
            A dict with `addressee`, `addressee_id`, `speaker`, `probability` (that this speaker answers that message
            next), `response` and `sources`. With `"all"` or `num_return_sequences` above 1, a list of such dicts. With
            `"open"`, None if no question is open.
        """
        is_single = isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable)
        return self._run(inputs, is_single, batch_size, generate_options)

    def preprocess(self, request: Any) -> Plan:
        """Choose the addressees and their context."""
        return plan_replies(self.processor, request)

    def _forward(self, plans: list[Plan], **options: Any) -> list[tuple[Plan, list[str]]]:
        options = {**options.pop("generate_kwargs", {}), **options}
        search = {name: options.pop(name) for name in SEARCH_OPTIONS if name in options}
        system_prompt = options.pop("system_prompt", None)
        if search and self.memory is None:
            raise InputError(f"{', '.join(search)} only applies to a memory. Give one as `memory`.")
        if system_prompt is not None and not self.follows_instructions:
            raise InputError("system_prompt needs an endpoint, or a model with a chat template. Use one, or drop it.")

        active = [plan for plan in plans if plan.results]
        for plan in active:
            self._find_sources(plan, search)
        if not active:
            texts = []
        elif self.follows_instructions and (system_prompt is not None or self.memory is not None or self.endpoint):
            texts = self._write_from_threads(active, SYSTEM_PROMPT if system_prompt is None else system_prompt, options)
        elif self.has_model:
            texts = self._write_from_windows(active, options)
        else:
            texts = self._repeat_past_answers(active, options)

        repeats = len(texts) // max(sum(len(plan.results) for plan in plans), 1)
        remaining = iter(texts)
        return [(plan, list(islice(remaining, repeats * len(plan.results)))) for plan in plans]

    def postprocess(self, output: tuple[Plan, list[str]]) -> Result | list[Result] | None:
        """Put each reply with its addressee."""
        plan, texts = output
        if not plan.results:
            return None
        repeats = len(texts) // len(plan.results)
        results = [{**plan.results[index // repeats], "response": text} for index, text in enumerate(texts)]
        return results if plan.is_for_all or repeats > 1 else results[0]

    def _find_sources(self, plan: Plan, search: Options) -> None:
        for result in plan.results:
            result["sources"] = []
        if self.memory is not None:
            for result, post in zip(plan.results, plan.posts(), strict=True):
                if result["addressee"] is not None:
                    result["sources"] = self.memory.search(_question_in(post), before=post.message, **search)

    def _write_from_threads(self, plans: list[Plan], system_prompt: str, options: Options) -> list[str]:
        """An instruct model reads the addressee's own thread and the past answers."""
        multiline = options.pop("multiline", True)
        if self.endpoint:
            fit = self.endpoint.fit_texts
        else:
            backbone = cast(PromptBackbone, self.processor.backbone)
            fit = partial(backbone.fit_texts, room=self.processor.max_context_length)
        chats = [
            chat_turns(post, plan.example["speaker"], result["sources"], system_prompt, fit)
            for plan in plans
            for result, post in zip(plan.results, plan.posts(), strict=True)
        ]
        if self.endpoint:
            texts = [self.endpoint.reply(turns, **options) for turns in chats]
        else:
            encodings = [backbone.encode_chat(turns) for turns in chats]
            options = self._with_one_limit(options if self.memory is None else FREE_TO_QUOTE | options)
            texts = generate_texts(self.model, backbone, encodings, multiline=True, **options)
        if self.memory is not None:
            texts = list(map(unquoted, texts))
        return [_lines_kept(text, multiline) for text in texts]

    def _write_from_windows(self, plans: list[Plan], options: Options) -> list[str]:
        """A model reads the window, as in training. It cannot read past answers, so the best one replaces its reply."""
        multiline = options.get("multiline", True)
        if not self._is_causal:
            options.pop("multiline", None)  # BART's replies are never cut
        examples, addressees = [plan.example for plan in plans], [plan.addressees for plan in plans]
        texts = generate_replies(self.model, self.processor, examples, addressees, **self._with_one_limit(options))
        sources = [result["sources"] for plan in plans for result in plan.results]
        repeats = len(texts) // len(sources)
        return [_best_answer(sources[index // repeats], multiline) or text for index, text in enumerate(texts)]

    def _repeat_past_answers(self, plans: list[Plan], options: Options) -> list[str]:
        multiline = options.pop("multiline", True)
        if options:
            raise InputError(f"{', '.join(options)} only applies to a model, and there is none. Give one, or drop it.")
        return [_best_answer(result["sources"], multiline) for plan in plans for result in plan.results]

    def _with_one_limit(self, options: Options) -> Options:
        """Left set, the checkpoint's own limit on length would win over the caller's, or cause a warning."""
        for asked, other in permutations(("max_new_tokens", "max_length")):
            if options.get(asked) and getattr(self.model.generation_config, other):
                return {other: None, **options}
        return options


def _question_in(post: Post) -> str:
    """What to look up. A message that is no question in itself may end one that was asked in pieces."""
    return post.text if is_question(post.text) else "\n".join(piece.text for piece in own_run(post))


def _best_answer(sources: list[Source], multiline: bool) -> str:
    return _lines_kept(sources[0]["text"], multiline) if sources else ""


def _lines_kept(text: str, multiline: bool) -> str:
    return text if multiline else text.partition("\n")[0]
