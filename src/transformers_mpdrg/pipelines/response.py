"""The `multi-party-response` pipeline."""

from collections.abc import Iterable, Mapping
from itertools import islice, permutations
from typing import Any

from ..models.replies import generate_replies
from .base import AddresseePipeline
from .planning import Plan, plan_replies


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
