"""What a checkpoint's configuration says about its code, and the hooks that save that code with it."""

import os
from typing import Any

from transformers import PreTrainedConfig

from .privacy import prepare_repository

IS_REMOTE_CODE = not __name__.startswith("transformers_mpdrg.")
RESPONSE_TASK, PARSING_TASK = "multi-party-response", "reply-parsing"
PIPELINE_CLASSES = {RESPONSE_TASK: "MultiPartyResponsePipeline", PARSING_TASK: "ReplyParsingPipeline"}
MODEL_AUTO_MAP = {
    "AutoConfig": "mpdrg_configuration.AddresseeBartConfig",
    "AutoModel": "mpdrg_modeling.AddresseeBartModel",
    "AutoModelForSeq2SeqLM": "mpdrg_modeling.AddresseeBartForConditionalGeneration",
}
MATCHER_AUTO_MAP = {"AutoConfig": "mpdrg_matcher.MatcherConfig", "AutoModel": "mpdrg_matcher.Matcher"}
MATCHER_TYPE = "addressee_matcher"
PROCESSOR_AUTO_MAP = {"AutoProcessor": "mpdrg_processing.AddresseeProcessor"}


def declare_pipelines(config: PreTrainedConfig) -> None:
    """Name the two pipelines in a model's `config`, which is where `pipeline()` looks for remote ones."""
    auto_class = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    if config.model_type == MATCHER_TYPE:
        auto_class = "AutoModel"
    ours = {task: {"impl": f"mpdrg_pipelines.{name}", "pt": [auto_class]} for task, name in PIPELINE_CLASSES.items()}
    config.custom_pipelines = {**vars(config).get("custom_pipelines", {}), **ours}


class SavesCode:
    """For a class with `save_pretrained`: adds the code and a model card to what it saves and uploads."""

    _model_modules: tuple[str, ...] = ()  # a model's own code, where its backbone does not import it

    @property
    def _code_backbone(self) -> str:
        """The name of the backbone whose code is saved."""
        raise NotImplementedError

    def push_to_hub(self, repo_id: str, *args: Any, **kwargs: Any) -> str:
        """Upload to `repo_id` as transformers does, but a new repository is private unless `private=False`.

        `private=True` also refuses a repository that exists and is public.
        """
        prepare_repository(repo_id, kwargs)
        return super().push_to_hub(repo_id, *args, **kwargs)  # type: ignore[misc]

    def _save_extras(self, folder: str | os.PathLike[str], name: str | None = None) -> list[str]:
        """Write what transformers does not, and return the files' names."""
        if IS_REMOTE_CODE:  # which transformers copies by itself
            return []
        from .bundle import write_extras

        return write_extras(folder, name, self._code_backbone, self._model_modules)

    def _upload_modified_files(
        self, working_dir: str, repo_id: str, files_timestamps: dict[str, float], *args: Any, **kwargs: Any
    ) -> Any:
        # Every kind of push ends here, where transformers skips files older than its own and has put in a blank card.
        extras = self._save_extras(working_dir, repo_id)
        older = {name: time for name, time in files_timestamps.items() if name not in extras}
        return super()._upload_modified_files(working_dir, repo_id, older, *args, **kwargs)  # type: ignore[misc]
