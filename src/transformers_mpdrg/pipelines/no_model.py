"""What a pipeline holds when it was given no model. `pipeline()` insists on loading one, so this is the default."""

import torch
from transformers import PreTrainedConfig, PreTrainedModel


class NoModelConfig(PreTrainedConfig):
    """The configuration in `default_model/`."""

    model_type = "mpdrg_no_model"


class NoModel(PreTrainedModel):
    """A model that computes nothing."""

    config_class = NoModelConfig

    def __init__(self, config: NoModelConfig) -> None:
        super().__init__(config)
        self.placeholder = torch.nn.Parameter(torch.empty(0))  # a model's device and type are those of its weights
