"""Tells whether an E-step's labels are better than those that a round already has."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ..data.corpus import UNKNOWN, Corpus, Labels, RowIndices
from ..data.sampling import shard_for_round
from ..linking.candidates import Mask, apply_prior
from ..linking.posterior import Scores
from .e_step import EStep
from .priors import StructuralPrior
from .selection import ENOUGH_LINKS, has_choice, most_probable
from .validation import Validation

# A rule that gives this share of some examples' first labels again is taken to be their source.
SAME_SOURCE, EXAMPLES_TO_TELL = 0.85, 256
# Without links: how far beyond chance the E-step must agree with the labels, and the odds that overturn one.
LEAST_AGREEMENT, OVERTURNING_ODDS = 0.4, 10

Rule = Callable[[EStep, Corpus, RowIndices, Mask], Labels]


class FirstLabels(NamedTuple):
    """Labels for the validation examples at `positions`, from the same source as the training examples' first ones."""

    positions: RowIndices
    labels: Labels


def _no_label(e_step: EStep, corpus: Corpus, rows: RowIndices, known: Mask) -> Labels:
    return np.full(len(rows), UNKNOWN, dtype=np.int16)


def _previous_message(e_step: EStep, corpus: Corpus, rows: RowIndices, known: Mask) -> Labels:
    return (corpus.context_sizes[rows] - 1).astype(np.int16)


def _parser(e_step: EStep, corpus: Corpus, rows: RowIndices, known: Mask) -> Labels:
    batch = e_step.candidates(corpus, rows, known)
    batch.mask[:, -1] = True  # a first label may start a thread, whatever the E-step's candidates are
    return most_probable(apply_prior(StructuralPrior(e_step.inference.processor), batch))


def first_labels_on(validation: Validation, e_step: EStep, train: Corpus, known: Mask) -> FirstLabels | None:
    """Stand-ins for the first labels of `train` that validation's links can judge, or None if there are none.

    A validation example whose link is hidden has a first label of its own. One whose link is given has only that link,
    so the rule that labelled the training examples is run on it.
    """
    corpus, rows, _ = validation
    linked = np.flatnonzero(corpus.has_gold[rows])
    hidden = linked[~corpus.is_given[rows[linked]]]
    rule = _rule_behind(e_step, train, np.flatnonzero(~train.is_given), known)
    if len(hidden) >= ENOUGH_LINKS and _rule_behind(e_step, corpus, rows[hidden], validation.known) is rule:
        return FirstLabels(hidden, corpus.first_labels[rows[hidden]])
    return None if rule is None else FirstLabels(linked, rule(e_step, corpus, rows[linked], validation.known))


def _rule_behind(e_step: EStep, corpus: Corpus, rows: RowIndices, known: Mask) -> Rule | None:
    """The rule that made the first labels of `rows`, or None if they came from elsewhere, such as the user."""
    rows = shard_for_round(rows, EXAMPLES_TO_TELL, 1, seed=0)
    agreement: dict[Rule, float] = {
        rule: float(np.mean(rule(e_step, corpus, rows, known) == corpus.first_labels[rows]))
        for rule in (_no_label, _previous_message, _parser)
    }
    closest = max(agreement, key=agreement.__getitem__)
    return closest if agreement[closest] >= SAME_SOURCE else None


def agreement_beyond_chance(posterior: Scores, labels: Labels) -> float | None:
    """How often the most probable candidate is the label: 0 is chance and 1 is always. None if no label can tell."""
    rows = np.flatnonzero((labels != UNKNOWN) & has_choice(posterior))
    rows = rows[np.isfinite(posterior[rows, labels[rows]])]
    if not len(rows):
        return None
    chance = np.mean(1 / np.isfinite(posterior[rows]).sum(axis=1))
    agreement = np.mean(most_probable(posterior[rows]) == labels[rows])
    return float((agreement - chance) / (1 - chance))


def labels_that_stand(posterior: Scores, log_likelihood: Scores, labels: Labels) -> Mask:
    """The `labels` that the posterior would replace, though the response itself is no clear evidence against them."""
    rows, best = np.arange(len(labels)), most_probable(posterior)
    with np.errstate(invalid="ignore"):
        log_odds = log_likelihood[rows, best] - log_likelihood[rows, labels]
    is_overturned = log_odds >= np.log(OVERTURNING_ODDS)
    return (labels != UNKNOWN) & (best != UNKNOWN) & (best != labels) & ~is_overturned
