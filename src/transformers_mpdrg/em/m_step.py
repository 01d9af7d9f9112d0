"""The M-step is ordinary training on the selected labels. This is its loss, and its optimizer's groups."""

import torch
from torch import Tensor, nn

from ..models.backbones.base import Backbone

# In the name of every parameter that we add to a stock model.
ADDED_PARAMETERS = "addressee_"


def response_loss(
    backbone: Backbone, model: nn.Module, inputs: dict[str, Tensor], label_smoothing: float, count: Tensor | int | None
) -> tuple[Tensor, Tensor]:
    """Equation 5 of the paper: the negative log-likelihood of each response, given its context and its addressee.

    Args:
        backbone: The model's backbone.
        model: The model, which may be inside DDP's or DeepSpeed's wrapper.
        inputs: A batch of labelled examples.
        label_smoothing: As for `cross_entropy`.
        count: The targets in the whole step, of which this batch may be a part. By default, this batch's.

    Returns:
        The loss, and the logits at the targets.
    """
    logits, targets = backbone.response_logits(model, inputs)
    total = nn.functional.cross_entropy(logits.float(), targets, reduction="sum", label_smoothing=label_smoothing)
    return total / (len(targets) if count is None else count), logits


def group_added_parameters(optimizer: torch.optim.Optimizer, model: nn.Module, learning_rate: float) -> None:
    """Give what we add to a stock model a `learning_rate` of its own. It starts at zero, and has further to go."""
    added = [weight for name, weight in model.named_parameters() if ADDED_PARAMETERS in name and weight.requires_grad]
    if not added:
        return
    added_ids = set(map(id, added))
    for group in optimizer.param_groups:
        group["params"] = [weight for weight in group["params"] if id(weight) not in added_ids]
    optimizer.param_groups[:] = [group for group in optimizer.param_groups if group["params"]]
    optimizer.add_param_group({"params": added, "lr": learning_rate, "weight_decay": 0.0})
