"""Makes our classes known to transformers' Auto classes and to `pipeline()`."""

from typing import Any

from transformers import AutoConfig, AutoModelForSeq2SeqLM, AutoProcessor, PreTrainedConfig
from transformers.pipelines import PIPELINE_REGISTRY

from ..hub.remote_code import PARSING_TASK, PIPELINE_CLASSES, RESPONSE_TASK
from ..models.configuration import AddresseeBartConfig
from ..models.modeling import AddresseeBartForConditionalGeneration
from ..models.processing import AddresseeProcessor
from .base import PipelineLoader
from .tasks import MultiPartyResponsePipeline, ReplyParsingPipeline


class _PipelinesNotInstalled:
    """`config.custom_pipelines` without our two tasks. What is stored and saved stays whole.

    The Auto classes prefer installed code to a checkpoint's, but `pipeline()` demands `trust_remote_code` for any task
    that a configuration names. A causal checkpoint has a stock configuration, so this has to sit on the base class.
    """

    def __get__(self, config: Any, owner: type | None = None) -> dict[str, Any]:
        if config is None or "custom_pipelines" not in vars(config):
            raise AttributeError("custom_pipelines")
        stored = vars(config)["custom_pipelines"]
        if not stored or stored.keys().isdisjoint(PIPELINE_CLASSES):
            return stored
        return {task: entry for task, entry in stored.items() if task not in PIPELINE_CLASSES}

    def __set__(self, config: Any, pipelines: dict[str, Any]) -> None:
        vars(config)["custom_pipelines"] = pipelines

    def __delete__(self, config: Any) -> None:
        del vars(config)["custom_pipelines"]


AutoConfig.register(AddresseeBartConfig.model_type, AddresseeBartConfig, exist_ok=True)
AutoModelForSeq2SeqLM.register(AddresseeBartConfig, AddresseeBartForConditionalGeneration, exist_ok=True)
AutoProcessor.register(AddresseeBartConfig, AddresseeProcessor, exist_ok=True)
PIPELINE_REGISTRY.register_pipeline(RESPONSE_TASK, MultiPartyResponsePipeline, PipelineLoader, type="text")
PIPELINE_REGISTRY.register_pipeline(PARSING_TASK, ReplyParsingPipeline, PipelineLoader, type="text")
PreTrainedConfig.custom_pipelines = _PipelinesNotInstalled()
