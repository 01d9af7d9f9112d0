"""The response scores as an `evaluate` module."""

from typing import Any

import datasets
import evaluate

from transformers_mpdrg.metrics.responses import response_metrics


class MpdrgResponses(evaluate.Metric):
    """BLEU, METEOR and ROUGE-L as pycocoevalcap computes them, with distinct-n and length."""

    def _info(self) -> evaluate.MetricInfo:
        return evaluate.MetricInfo(
            description="BLEU-1 to 4, METEOR and ROUGE-L as pycocoevalcap computes them, with distinct-n and length.",
            citation="Li and Zhao, EM Pre-training for Multi-party Dialogue Response Generation, ACL 2023.",
            inputs_description=response_metrics.__doc__,
            features=datasets.Features(predictions=datasets.Value("string"), references=datasets.Value("string")),
        )

    def _compute(self, predictions: list[str], references: list[str], meteor: bool = True) -> dict[str, Any]:
        return response_metrics(predictions, references, meteor=meteor)
