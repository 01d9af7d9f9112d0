"""What the two pipelines share: loading, saving and batching."""

import os
from collections.abc import Iterator
from itertools import islice
from typing import Any

from transformers import Pipeline

from ..core.errors import InputError
from ..hub.remote_code import IS_REMOTE_CODE, SavesCode, declare_pipelines
from ..models.loading import find_backbone, hub_options, load_model
from ..models.processing import AddresseeProcessor


class PipelineLoader:
    """What `pipeline()` loads a name with. No Auto class turns stock BART into our model, or gives it a processor."""

    @staticmethod
    def from_pretrained(name_or_path: str, **options: Any) -> Any:
        """The model, carrying its processor until a pipeline takes it."""
        if options.get("dtype") == "auto":  # pipeline()'s default, where ours is float32
            del options["dtype"]
        model = load_model(name_or_path, **options)
        trust = options.get("trust_remote_code")
        model.loaded_processor = AddresseeProcessor.from_pretrained(
            name_or_path, trust_remote_code=trust, **hub_options(options)
        )
        return model


class AddresseePipeline(SavesCode, Pipeline):
    """What the two pipelines share: a model with its `AddresseeProcessor`, and batches of plain Python inputs."""

    # As remote code there is no PipelineLoader at work, and every checkpoint has its processor.
    _load_processor = IS_REMOTE_CODE
    _load_tokenizer = _load_image_processor = _load_video_processor = _load_feature_extractor = False

    def __init__(self, model: Any, processor: Any = None, **kwargs: Any) -> None:
        loaded = vars(model).pop("loaded_processor", None)
        processor = processor or loaded or model.name_or_path
        if not processor:
            raise InputError("This model came from no checkpoint. Pass its AddresseeProcessor as `processor`.")
        if isinstance(processor, str | os.PathLike):
            if model.name_or_path:
                find_backbone(model.name_or_path, trust_remote_code=model.is_remote_code())  # says what is unsupported
            processor = AddresseeProcessor.from_pretrained(processor)
        processor.backbone.check_model(model)
        kwargs.pop("local_files_only", None)  # pipeline() leaves it among the task's own options
        declare_pipelines(model.config)  # pipeline() turns a remote entry into classes, which could not be saved
        super().__init__(model.eval(), processor=processor, **kwargs)

    def save_pretrained(self, save_directory: str | os.PathLike[str], **kwargs: Any) -> None:
        """Write the model, the processor, both pipelines' code and a card. `kwargs` go to `save_pretrained`."""
        self.model.save_pretrained(save_directory, **kwargs)
        self.processor.save_pretrained(save_directory, **kwargs)

    def _sanitize_parameters(self, **options: Any) -> tuple[dict, dict, dict]:
        return {}, options, {}

    def _run(self, inputs: Any, is_single: bool, batch_size: int | None, options: dict[str, Any]) -> Any:
        size = next(size for size in (batch_size, self._batch_size, 1) if size is not None)
        if size < 1:
            raise InputError(f"batch_size is {size}. Give at least 1.")
        results = self._results(iter([inputs] if is_single else inputs), size, {**self._forward_params, **options})
        if is_single:
            return next(results)
        return list(results) if isinstance(inputs, list | tuple) else results

    def _results(self, inputs: Iterator[Any], batch_size: int, options: dict[str, Any]) -> Iterator[Any]:
        # Pipeline's own loop would pad and stack tensors, and the backbone does that.
        while batch := [self.preprocess(item) for item in islice(inputs, batch_size)]:
            with self.device_placement():
                outputs = self._forward(batch, **options)
            yield from map(self.postprocess, outputs)
