"""The model card of a training run."""

import re
from collections.abc import Mapping, Sequence
from enum import Enum
from typing import Any

from ...core.markdown import markdown_table
from ...core.speakers import SpeakerLabels
from ...core.versions import __version__
from ...hub.model_card import GENERATOR, MATCHER, render_card
from ...models.backbones.encoder import MatchingBackbone
from ...report.rounds import rounds_table, verdict

METRICS_NOTE = """\
Measured on the validation data, which also set alpha, the likelihood's weight and the best round. Accuracies and BLEU
run from 0 to 100."""
LIMITS = """\
## Limits

The model imitates the chat that it was trained on, and may repeat parts of it. Nothing checks its replies for truth or
harm. Links that were not given were predicted, and some are wrong."""
MATCHER_LIMITS = """\
## Limits

The model knows the chat that it was trained on, and may do worse on another. Some of its links are wrong."""


def training_card(
    history: Mapping[str, Any],
    data: Mapping[str, int],
    settings: Mapping[str, Any],
    metrics: Mapping[str, float],
    examples: Sequence[Mapping[str, Any]] = (),
    *,
    model_name: str | None = None,
    finetuned_from: str | None = None,
    language: str | Sequence[str] | None = None,
    license: str | None = None,
    tags: str | Sequence[str] = (),
    dataset: str | Sequence[str] = (),
    dataset_tags: str | Sequence[str] = (),
) -> str:
    """The text of `README.md`. Only `examples` put chat text in it.

    `data`, `settings` and `metrics` each make a table, without the values that are None. `model_name`, `finetuned_from`
    and `dataset_tags` are names on the Hub.
    """
    origin = f" from {finetuned_from}" if finetuned_from else ""
    source = f" on {', '.join(_listed(dataset))}" if dataset else ""
    sections = [f"## Training\n\nTrained{origin}{source} with transformers-mpdrg {__version__}."]
    if data:
        sections.append(f"### Data\n\n{_table('Data', 'Count', data)}")
    if history["rounds"]:
        sections.append(f"### EM history\n\n{rounds_table(history)}\n\n{verdict(history)}".strip())
    sections.append(f"### Settings\n\n{_table('Setting', 'Value', settings)}")
    if metrics:
        sections.append(f"## Metrics\n\n{METRICS_NOTE}\n\n{_table('Metric', 'Value', metrics)}")
    if examples:
        sections += [
            "## Training examples\n\n`>` marks the message that the last one answers.",
            *map(_example, examples),
        ]
    metadata = {"base_model": finetuned_from, "language": language, "license": license, "tags": _listed(tags)}
    metadata["datasets"] = _listed(dataset_tags) or None
    if settings.get("backbone_name") == MatchingBackbone.name:
        return render_card(model_name, [*sections, MATCHER_LIMITS], metadata, MATCHER)
    return render_card(model_name, [*sections, LIMITS], metadata, GENERATOR)


def _listed(names: str | Sequence[str]) -> list[str]:
    return [names] if isinstance(names, str) else list(names)


def _table(name: str, value: str, rows: Mapping[str, object]) -> str:
    return markdown_table([name, value], [[key, _cell(cell)] for key, cell in rows.items() if cell is not None])


def _cell(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    return str(value.value if isinstance(value, Enum) else value)


def _example(example: Mapping[str, Any]) -> str:
    turns = [*example["messages"], {**example, "text": example["response"]}]
    labels = SpeakerLabels(turns)
    lines = []
    for position, turn in enumerate(turns):
        text = "".join(filter(str.isprintable, " ".join(labels.hide_names(turn["text"]).split())))
        lines.append(f"{'>' if position == example['addressee'] else ' '} {labels[turn['speaker']]}: {text}")
    # Longer than any run of backticks inside, so that the chat cannot close it.
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", "".join(lines)))])
    return "\n".join([f"{fence}text", *lines, fence])
