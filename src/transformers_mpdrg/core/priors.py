"""The priors that a setting can name, and the defaults that come with each."""

from typing import NamedTuple, Protocol

from .errors import InputError


class PriorDefaults(NamedTuple):
    """What choosing a prior implies."""

    likelihood_weight: float  # until one is given or fitted
    # Only a prior that prefers some candidates can prune them, tell a new thread, or be weighed on validation links.
    is_informative: bool


PRIOR_DEFAULTS = {
    "structure": PriorDefaults(0.2, is_informative=True),
    "uniform": PriorDefaults(1.0, is_informative=False),  # equation 4 of the paper
}


class StoredWeight(Protocol):
    """A processor: it stores the weight that training set, and the prior that it was set for."""

    prior: str
    likelihood_weight: float


def prior_defaults(name: str) -> PriorDefaults:
    """The defaults of the prior called `name`."""
    if name not in PRIOR_DEFAULTS:
        raise InputError(f"prior is {name!r}. Choose {' or '.join(map(repr, PRIOR_DEFAULTS))}.")
    return PRIOR_DEFAULTS[name]


def check_pruning(top_k: int | None, mass: float | None, *, can_prune: bool) -> None:
    """Refuse a `prune_top_k` or a `prune_mass` that cannot be honoured."""
    if top_k is not None and top_k < 2:
        raise InputError(f"prune_top_k is {top_k}, which leaves nothing to choose from. Give at least 2.")
    if mass is not None and not 0 < mass <= 1:
        raise InputError(f"prune_mass is {mass}. It is a share: give a value above 0 and at most 1.")
    if not can_prune and (top_k or mass):
        raise InputError("Pruning ranks candidates by the parser. Drop it, or set prior='structure'.")


def resolve_likelihood_weight(prior: str, requested: float | None, processor: StoredWeight) -> float:
    """The one rule for the likelihood's weight: the caller's, else the processor's for this prior, else its default."""
    if requested is not None:
        return requested
    return processor.likelihood_weight if processor.prior == prior else prior_defaults(prior).likelihood_weight
