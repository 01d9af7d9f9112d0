"""The response scores as an `evaluate` module."""

from typing import Any

import datasets
import evaluate

from transformers_mpdrg.metrics.responses import References, response_metrics


class MpdrgResponses(evaluate.Metric):
    """BLEU, METEOR and ROUGE-L as pycocoevalcap computes them, with distinct-n and length."""

    def _info(self) -> evaluate.MetricInfo:
        text = datasets.Value("string")
        return evaluate.MetricInfo(
            description="BLEU-1 to 4, METEOR and ROUGE-L as pycocoevalcap computes them, with distinct-n and length.",
            citation="Li and Zhao, EM Pre-training for Multi-party Dialogue Response Generation, ACL 2023.",
            inputs_description=response_metrics.__doc__,
            features=[
                datasets.Features(predictions=text, references=datasets.List(text)),
                datasets.Features(predictions=text, references=text),
            ],
        )

    def _compute(self, predictions: list[str], references: References, meteor: bool = True) -> dict[str, Any]:
        return response_metrics(predictions, references, meteor=meteor)
