"""The settings that we add to transformers' own. Free of heavy imports, so that `mpdrg train --help` is instant."""

from dataclasses import dataclass, field
from typing import TypeVar

from ..core.errors import InputError
from ..core.priors import check_pruning, prior_defaults

Value = TypeVar("Value")


def option(default: Value, description: str, **more: object) -> Value:
    """A dataclass field that `HfArgumentParser` turns into a documented flag. `more` is for `add_argument`."""
    return field(default=default, metadata={"help": description, **more})


@dataclass
class EMOptions:
    """How EM labels and selects. Part of `EMTrainingArguments`."""

    num_em_rounds: int = option(
        6, "Rounds. The first trains on the first labels; each later one begins with an E-step."
    )
    do_e_step: bool = option(True, "False never relabels: the run is ordinary training on the labels it was given.")
    hard_em: bool = option(True, "Take the most probable addressee. False draws one from the posterior.")
    alpha: float | None = option(
        None, "The most confident share to train on. By default it is set each round from validation links, else 0.5."
    )
    alpha_target: float = option(0.8, "Alpha is the largest share whose validation accuracy is over this.")
    alpha_floor: float = option(0.1, "The least that validation may set alpha to.")
    prior: str = option("structure", "The parser, or the paper's uniform prior.", choices=["structure", "uniform"])
    new_thread_candidate: bool | None = option(
        None, "Whether a message may answer nothing. By default it may with the parser as the prior only."
    )
    likelihood_weight: float | None = option(
        None, "The log-likelihood's weight. By default 1 with the uniform prior, else fitted on validation links."
    )
    shard_size: int | None = option(None, "Examples a round, fresh each time while they last. By default, all.")
    m_step_size: int | None = option(
        None, "Examples trained on in a round, the selected ones repeated as needed. By default, the shard's size."
    )
    prune_top_k: int | None = option(None, "Score only this many of the parser's best candidates.")
    prune_mass: float | None = option(
        None, "Score only the candidates that hold this much of the prior, and skip an example if one does."
    )
    e_step_token_budget: int | None = option(None, "Tokens in a scoring batch. By default it suits the device.")
    e_step_part_size: int = option(4096, "Examples between the points from which an E-step can resume.")
    addressee_learning_rate: float = option(2e-3, "The learning rate of the addressee table or a matcher's heads.")
    max_eval_examples: int | None = option(None, "Validate on a fixed sample of this size. By default, on all.")
    use_lora: bool = option(False, "Train LoRA adapters and the addressee table, and freeze the rest.")
    lora_rank: int = option(16, "The rank of those adapters.")
    card_examples: int = option(0, "Training examples to quote in the model card, which otherwise has no chat text.")
    overwrite_output_dir: bool = option(False, "Replace an earlier run in output_dir.")
    min_selected_examples: int | None = option(
        None,
        "Raise an automatic alpha, up to 0.5, to select this many examples. By default 1,000 or a third of them, "
        "whichever is more, and 0 if alpha_floor is set.",
    )
    keep_better_labels: bool | None = option(
        None,
        "Keep a round's labels unless the E-step's prove as good; false only warns. On unless alpha is set.",
        nargs="?",
        const=True,
    )
    stratify_selection: bool = option(
        True, "Keep the share alpha of each context length and level of copying. False is the paper's single ranking."
    )
    forbid_echo: bool | None = option(
        None,
        "Keep replies from copying and looping. By default on, except for the paper's model and prior.",
        nargs="?",
        const=True,
    )
    soft_em: bool = option(False, "Train under every candidate, weighted by its posterior, in place of one label.")

    def _check_em_options(self) -> None:
        for name in ("alpha", "alpha_floor"):
            value = getattr(self, name)
            if value is not None and not 0 < value <= 1:
                raise InputError(f"{name} is {value}. It is a share: give a value above 0 and at most 1.")
        if not 0 <= self.alpha_target < 1:
            raise InputError(f"alpha_target is {self.alpha_target}. Give an accuracy from 0 to below 1, such as 0.8.")
        counts = ("num_em_rounds", "shard_size", "m_step_size", "e_step_token_budget", "e_step_part_size")
        for name in (*counts, "max_eval_examples", "lora_rank"):
            value = getattr(self, name)
            if value is not None and value < 1:
                raise InputError(f"{name} is {value}. Give at least 1.")
        for name in ("card_examples", "min_selected_examples", "likelihood_weight"):
            value = getattr(self, name)
            if value is not None and value < 0:
                raise InputError(f"{name} is {value}. Give 0 or more.")
        check_pruning(self.prune_top_k, self.prune_mass, can_prune=prior_defaults(self.prior).is_informative)
