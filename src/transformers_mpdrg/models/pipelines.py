"""The `multi-party-response` and `reply-parsing` pipelines."""

import os
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice, permutations
from typing import Any

from transformers import Pipeline

from .answering import Plan, plan_replies
from .loading import find_backbone, hub_options, load_model
from .messages import as_row, given_id, given_links, refuse_repeated_ids
from .processing import AddresseeProcessor
from .remote_code import SavesCode, declare_pipelines
from .replies import generate_replies
from .reply_parsing import model_links
from .structure_text import given_parents


class PipelineLoader:
    """What `pipeline()` loads a name with. No Auto class turns stock BART into our model, or gives it a processor."""

    @staticmethod
    def from_pretrained(name_or_path: str, **options: Any) -> Any:
        """The model, carrying its processor until a pipeline takes it."""
        if options.get("dtype") == "auto":  # pipeline()'s default, where ours is float32
            del options["dtype"]
        model = load_model(name_or_path, **options)
        trust = options.get("trust_remote_code")
        model.loaded_processor = AddresseeProcessor.from_pretrained(
            name_or_path, trust_remote_code=trust, **hub_options(options)
        )
        return model


class AddresseePipeline(SavesCode, Pipeline):
    """What the two pipelines share: a model with its `AddresseeProcessor`, and batches of plain Python inputs."""

    # As remote code there is no PipelineLoader at work, and every checkpoint has its processor.
    _load_processor = not __name__.startswith("transformers_mpdrg.")
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: Any, processor: Any = None, **kwargs: Any) -> None:
        loaded = vars(model).pop("loaded_processor", None)
        processor = processor or loaded or model.name_or_path
        if not processor:
            raise ValueError("This model came from no checkpoint. Pass its AddresseeProcessor as `processor`.")
        if isinstance(processor, str | os.PathLike):
            if model.name_or_path:
                find_backbone(model.name_or_path, trust_remote_code=model.is_remote_code())  # says what is unsupported
            processor = AddresseeProcessor.from_pretrained(processor)
        processor.backbone.check_model(model)
        kwargs.pop("local_files_only", None)  # pipeline() leaves it among the task's own options
        declare_pipelines(model.config)  # pipeline() turns a remote entry into classes, which could not be saved
        super().__init__(model.eval(), processor=processor, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        """Write the model, the processor, both pipelines' code and a card. `kwargs` go to `save_pretrained`."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, options, {}

    def _run(self, inputs: Any, is_single: bool, batch_size: int | None, options: dict[str, Any]) -> Any:
        size = next(size for size in (batch_size, self._batch_size, 1) if size is not None)
        if size < 1:
            raise ValueError(f"batch_size is {size}. Give at least 1.")
        results = self._results(iter([inputs] if is_single else inputs), size, {**self._forward_params, **options})
        if is_single:
            return next(results)
        return list(results) if isinstance(inputs, list | tuple) else results

    def _results(self, inputs: Iterator[Any], batch_size: int, options: dict[str, Any]) -> Iterator[Any]:
        # Pipeline's own loop would pad and stack tensors, and the backbone does that.
        while batch := [self.preprocess(item) for item in islice(inputs, batch_size)]:
            with self.device_placement():
                outputs = self._forward(batch, **options)
            yield from map(self.postprocess, outputs)


class MultiPartyResponsePipeline(AddresseePipeline):
    """Writes the next message of a group chat, in answer to a given message or to one that it chooses."""

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **generate_options: Any) -> Any:
        """Answer one input, a list of them, or lazily any other iterable of them.

        An input is a dict with `messages` and `speaker`. `addressee` is the position in `messages` to answer, or
        `"all"` for each message in the model's window; `addressee_id` names it by id. With neither, the structural
        model chooses. `speaker_name` and `time` describe the reply to come. `generate_options` go to `generate`.

        A result is a dict with `addressee`, `addressee_id`, `speaker`, `probability` (that this speaker answers that
        message next) and `response`. With `"all"` or `num_return_sequences` above 1, it is a list of such dicts.
        """
        is_single = isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable)
        return self._run(inputs, is_single, batch_size, generate_options)

    def preprocess(self, request: Any) -> Plan:
        """Choose the addressees and their context."""
        return plan_replies(self.processor, request)

    def _forward(self, plans: list[Plan], **options: Any) -> list[tuple[Plan, list[str]]]:
        options = {**options.pop("generate_kwargs", {}), **options}
        for asked, other in permutations(("max_new_tokens", "max_length")):
            if options.get(asked) and getattr(self.model.generation_config, other):
                options.setdefault(other, None)  # or the checkpoint's own limit would win, or cause a warning
        addressees = [plan.addressees for plan in plans]
        texts = generate_replies(self.model, self.processor, [plan.example for plan in plans], addressees, **options)
        repeats, replies = len(texts) // sum(map(len, addressees)), iter(texts)
        return [(plan, list(islice(replies, repeats * len(plan.addressees)))) for plan in plans]

    def postprocess(self, output: tuple[Plan, list[str]]) -> dict[str, Any] | list[dict[str, Any]]:
        """Put each reply with its addressee."""
        plan, texts = output
        repeats = len(texts) // len(plan.results)
        results = [{**plan.results[index // repeats], "response": text} for index, text in enumerate(texts)]
        return results if plan.is_for_all or repeats > 1 else results[0]


class ReplyParsingPipeline(AddresseePipeline):
    """Links each message of a chat to the one it answers."""

    def __call__(self, inputs: Any, *, batch_size: int | None = None, **options: Any) -> Any:
        """Parse one chat (messages, or a dict with `messages`), a list of chats, or lazily any other iterable of them.

        `options` are `prior`, `likelihood_weight`, `prune_top_k` and `prune_mass`, as for `rank_with_model`.
        `batch_size` chats are scored together.

        A result has a dict for each message, in order: `id`, `reply_to` (a list of ids, empty where a thread starts),
        `reply_source`, `reply_confidence` and `thread`. Given links are kept.
        """
        if isinstance(inputs, Mapping | str) or not isinstance(inputs, Iterable):
            return self._run(inputs, True, batch_size, options)
        rest = iter(inputs)
        first = list(islice(rest, 1))
        is_single = not first or (isinstance(first[0], Mapping) and "messages" not in first[0])
        if not isinstance(inputs, list | tuple):
            inputs = (item for part in (first, rest) for item in part)
        return self._run(inputs, is_single, batch_size, options)

    def preprocess(self, chat: Any) -> tuple[list[Any], list[dict[str, Any]]]:
        """The caller's messages, and the same as rows of the message table."""
        given = chat.get("messages") if isinstance(chat, Mapping) else chat
        if isinstance(given, str) or not isinstance(given, Iterable):
            raise ValueError('A chat is a list of dicts, each with a "speaker" and a "text".')
        messages = list(given)
        rows = [as_row(message, position) for position, message in enumerate(messages)]
        refuse_repeated_ids(rows)
        return messages, rows

    def _forward(self, chats: list[tuple[list[Any], list[dict[str, Any]]]], **options: Any) -> list[tuple[list, list]]:
        together = [
            {**row, "conversation": (number, row.get("conversation"))}
            for number, (_, rows) in enumerate(chats)
            for row in rows
        ]
        linked = model_links(self.model, self.processor, together, **options)
        return [(messages, list(islice(linked, len(messages)))) for messages, _ in chats]

    def postprocess(self, output: tuple[list[Any], list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """Put the caller's own ids back."""
        ids, results = {}, []
        for position, (message, row) in enumerate(zip(*output, strict=True)):
            ids[row["id"]] = given_id(message, position)
            predicted = given_parents(message) is None
            links = [ids[parent] for parent in row["reply_to"]] if predicted else given_links(message)
            told = {name: row[name] for name in ("reply_source", "reply_confidence", "thread")}
            results.append({"id": ids[row["id"]], "reply_to": links, **told})
        return results
