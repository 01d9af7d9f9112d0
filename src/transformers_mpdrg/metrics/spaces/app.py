"""The page of a metric's Space. `export_metric` copies it beside the module."""

import json
from pathlib import Path
from typing import Any

import evaluate
import gradio

(SCRIPT,) = Path(__file__).parent.glob("mpdrg_*.py")


def score(predictions: str, references: str) -> dict[str, Any]:
    """Score `predictions` against `references`, which are both JSON lists."""
    try:
        return evaluate.load(str(SCRIPT), keep_in_memory=True).compute(
            predictions=json.loads(predictions), references=json.loads(references)
        )
    except (ValueError, TypeError, AttributeError) as error:
        raise gradio.Error("Give two JSON lists of equal length, as in the README.", print_exception=False) from error


demo = gradio.Interface(
    score,
    [gradio.Textbox(label=f"{side}, as a JSON list", lines=8) for side in ("Predictions", "References")],
    gradio.JSON(label="Scores"),
    title=SCRIPT.stem,
    flagging_mode="never",
)

if __name__ == "__main__":
    demo.launch()
