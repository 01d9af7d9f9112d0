"""The link and thread scores as an `evaluate` module."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

import datasets
import evaluate

from transformers_mpdrg.metrics.links import LINK_COLUMNS, link_metrics

_Row = Mapping[str, Any]


def _encode(rows: Iterable[_Row]) -> list[str]:
    # evaluate refuses missing keys and null strings in a nested feature, and message rows have both.
    return [json.dumps({name: row.get(name) for name in LINK_COLUMNS}) for row in rows]


class MpdrgLinks(evaluate.Metric):
    """Link F1, accuracy by confidence and thread scores, from one message row an example."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="Reply-link precision, recall and F1, accuracy by confidence, and thread scores.",
            citation="Kummerfeld et al., A Large-Scale Corpus for Conversation Disentanglement, ACL 2019.",
            inputs_description=link_metrics.__doc__,
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
        )

    def add_batch(self, *, predictions: Iterable[_Row], references: Iterable[_Row]) -> None:
        """Add equally many messages as `predictions` and as `references`."""
        super().add_batch(predictions=_encode(predictions), references=_encode(references))

    def add(self, *, prediction: _Row, reference: _Row) -> None:
        """Add one message as `prediction` and one as `reference`."""
        self.add_batch(predictions=[prediction], references=[reference])

    def _compute(self, predictions: list[str], references: list[str]) -> dict[str, Any]:
        return link_metrics(map(json.loads, predictions), map(json.loads, references))
