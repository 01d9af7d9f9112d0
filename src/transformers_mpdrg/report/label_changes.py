"""A sample of the labels that an E-step changed, for a person to read. It is plain text, so that chat stays text."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ..chat.errors import printable
from ..core.windows import NEW_THREAD, OUTSIDE_WINDOW
from ..linking.candidates import Example
from ..linking.posterior import Scores

LONGEST_TEXT = 200
LEGEND = (
    "Each block is a window of messages and its response. `was` marks the earlier label, and `new` the E-step's.\n"
    "The prior and the posterior are probabilities. The likelihood is log p(response | that addressee).\n"
    "This file holds chat text. Keep it as private as the chat."
)
COLUMNS = f"{'':4}{'prior':>6}{'likelihood':>12}{'posterior':>11}"


class LabelChange(NamedTuple):
    """An example with its two labels, what became of the new one, and its scores [window + 2] as logarithms."""

    example: Example
    earlier: int
    proposed: int
    outcome: str
    log_prior: Scores
    log_likelihood: Scores
    log_posterior: Scores


def changes_text(heading: str, changes: Sequence[LabelChange]) -> str:
    """The whole file: a heading, how to read it, and a block for each change."""
    blocks = ["\n".join(_block(change)) for change in changes]
    return "\n\n".join([heading, LEGEND, *blocks] if blocks else [heading]) + "\n"


def _block(change: LabelChange) -> Iterator[str]:
    example = change.example
    yield f"== {_one_line(example['conversation'])}, message {_one_line(example['id'])}: {change.outcome}"
    yield COLUMNS
    options = {position: _said(message, message["text"]) for position, message in enumerate(example["messages"])}
    for label, text in ((OUTSIDE_WINDOW, "(a message before the window)"), (NEW_THREAD, "(a new thread)")):
        if label == change.earlier or math.isfinite(change.log_prior[label]):
            options[label] = text
    for label, text in options.items():
        mark = {change.earlier: "was", change.proposed: "new"}.get(label, "")
        prior, posterior = math.exp(change.log_prior[label]), math.exp(change.log_posterior[label])
        likelihood = "-" if math.isnan(change.log_likelihood[label]) else f"{change.log_likelihood[label]:.2f}"
        yield f"{mark:4}{prior:6.2f}{likelihood:>12}{posterior:11.2f}  {text}"
    yield f"{'response':>{len(COLUMNS)}}  {_said(example, example['response'])}"


def _said(message: Example, text: str) -> str:
    return _one_line(f"{message.get('speaker_name') or message['speaker']}: {text}")


def _one_line(text: str) -> str:
    line = " ".join(text.split())
    return printable(line[:LONGEST_TEXT]) + ("..." if len(line) > LONGEST_TEXT else "")
