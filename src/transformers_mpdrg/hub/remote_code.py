"""Puts the package's code into a checkpoint, so that `trust_remote_code=True` loads it without the package."""

import os
from pathlib import Path
from typing import Any

from transformers import PreTrainedConfig
from transformers.dynamic_module_utils import get_relative_import_files

from .flatten import PACKAGE, PREFIX, fetch_imports, flatten
from .model_card import write_default_card
from .privacy import prepare_repository

IS_REMOTE_CODE = not __name__.startswith(f"{PACKAGE}.")
# Stored configurations name these files, so their names never change.
ENTRIES = {
    "models.configuration": f"{PREFIX}configuration",
    "models.matcher": f"{PREFIX}matcher",
    "models.modeling": f"{PREFIX}modeling",
    "models.processing": f"{PREFIX}processing",
    "pipelines.tasks": f"{PREFIX}pipelines",
    "linking.model_ranking": f"{PREFIX}linking_model_ranking",  # which the parser imports only once it has a model
}
RESPONSE_TASK, PARSING_TASK = "multi-party-response", "reply-parsing"
PIPELINE_CLASSES = {RESPONSE_TASK: "MultiPartyResponsePipeline", PARSING_TASK: "ReplyParsingPipeline"}
MODEL_AUTO_MAP = {
    "AutoConfig": f"{PREFIX}configuration.AddresseeBartConfig",
    "AutoModel": f"{PREFIX}modeling.AddresseeBartModel",
    "AutoModelForSeq2SeqLM": f"{PREFIX}modeling.AddresseeBartForConditionalGeneration",
}
MATCHER_AUTO_MAP = {"AutoConfig": f"{PREFIX}matcher.MatcherConfig", "AutoModel": f"{PREFIX}matcher.Matcher"}
MATCHER_TYPE = "addressee_matcher"
PROCESSOR_AUTO_MAP = {"AutoProcessor": f"{PREFIX}processing.AddresseeProcessor"}


def declare_pipelines(config: PreTrainedConfig) -> None:
    """Name the two pipelines in a model's `config`, which is where `pipeline()` looks for remote ones."""
    auto_class = "AutoModelForSeq2SeqLM" if config.is_encoder_decoder else "AutoModelForCausalLM"
    if config.model_type == MATCHER_TYPE:
        auto_class = "AutoModel"
    ours = {task: {"impl": f"{PREFIX}pipelines.{name}", "pt": [auto_class]} for task, name in PIPELINE_CLASSES.items()}
    config.custom_pipelines = {**vars(config).get("custom_pipelines", {}), **ours}


def write_code(folder: str | os.PathLike[str]) -> list[str]:
    """Write into `folder` every file that the model, the processor and the pipelines need. Returns their names."""
    modules = _flat_modules()
    for module, code in modules.items():
        Path(folder, f"{module}.py").write_text(code, encoding="utf-8")
    return sorted(f"{module}.py" for module in modules)


def _flat_modules() -> dict[str, str]:
    if IS_REMOTE_CODE:  # already flat
        paths = map(Path, [__file__, *get_relative_import_files(__file__)])
        return {path.stem: path.read_text(encoding="utf-8") for path in paths}
    modules = flatten(ENTRIES)
    # Whatever can be saved imports this module, and saving again needs every file.
    this_module = f"{PREFIX}hub_remote_code"
    modules[this_module] += fetch_imports(modules.keys() - {this_module})
    return modules


class SavesCode:
    """For a class with `save_pretrained`: adds the code and a model card to what it saves and uploads."""

    @property
    def is_matcher(self) -> bool:
        """Whether this belongs to a model that only finds links, which its card then says."""
        return False

    def push_to_hub(self, repo_id: str, *args: Any, **kwargs: Any) -> str:
        """Upload to `repo_id` as transformers does, but a new repository is private unless `private=False`.

        `private=True` also refuses a repository that exists and is public.
        """
        prepare_repository(repo_id, kwargs)
        return super().push_to_hub(repo_id, *args, **kwargs)  # type: ignore[misc]

    def _save_extras(self, folder: str | os.PathLike[str], name: str | None = None) -> list[str]:
        """Write what transformers does not, and return the files' names."""
        return [*write_code(folder), *write_default_card(folder, name, is_matcher=self.is_matcher)]

    def _upload_modified_files(
        self, working_dir: str, repo_id: str, files_timestamps: dict[str, float], *args: Any, **kwargs: Any
    ) -> Any:
        # Every kind of push ends here, where transformers skips files older than its own and has put in a blank card.
        extras = self._save_extras(working_dir, repo_id)
        older = {name: time for name, time in files_timestamps.items() if name not in extras}
        return super()._upload_modified_files(working_dir, repo_id, older, *args, **kwargs)  # type: ignore[misc]
