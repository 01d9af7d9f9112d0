import errno
import json
import sys
from pathlib import Path

import pytest
import torch
from tiny import tiny_model, tiny_trainer
from transformers import AutoConfig
from transformers.dynamic_module_utils import get_imports, get_relative_import_files, get_relative_imports

from transformers_mpdrg import AddresseeProcessor, load_model
from transformers_mpdrg.hub.bundle import write_code
from transformers_mpdrg.hub.model_card import GENERATED
from transformers_mpdrg.models.loading import BACKBONES


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def lines_in(paths):
    return sum(Path(path).read_text(encoding="utf-8").count("\n") for path in set(map(str, paths)))


OWN_FILES = {
    "embedding": {"models_backbones_bart", "modeling", "configuration"},
    "focus": {"models_backbones_focus"},
    "prompt": {"models_backbones_causal"},
    "matching": {"models_backbones_encoder", "matcher", "linking_matcher_scorer"},
}


@pytest.mark.parametrize("backbone", list(BACKBONES))
def test_the_code_is_whole_and_small_and_needs_only_what_transformers_brings(tmp_path, backbone):
    names = write_code(tmp_path, backbone)
    modules = {name.removeprefix("mpdrg_").removesuffix(".py") for name in names}
    assert modules & set().union(*OWN_FILES.values()) == OWN_FILES[backbone]
    assert not [module for module in modules if module.startswith(("answers", "chat", "pipelines_answering"))]
    assert lines_in(tmp_path.iterdir()) < 6000
    allowed = {*sys.stdlib_module_names, "numpy", "torch", "jinja2", "safetensors", "huggingface_hub", "transformers"}
    allowed -= {"http", "socket", "sqlite3", "subprocess", "urllib"}
    for name in names:
        assert set(get_imports(tmp_path / name)) <= allowed, name
        assert {f"{module}.py" for module in get_relative_imports(tmp_path / name)} <= set(names), name
        assert "from . import" not in (tmp_path / name).read_text(encoding="utf-8"), name


@pytest.mark.parametrize("kind", ["input", "focus"])
def test_bart_alone_fetches_little_code(tmp_path, kind):
    for part in tiny_model(kind):
        part.save_pretrained(tmp_path)
    entry = tmp_path / "mpdrg_modeling.py"
    assert lines_in([entry, *get_relative_import_files(entry)]) < 800
    assert lines_in(tmp_path.glob("*.py")) < 6000


def test_other_peoples_custom_pipelines_still_need_trust(tmp_path):
    model, processor = tiny_model("gpt2")
    theirs = {"their-task": {"impl": "theirs.Pipeline", "pt": ["AutoModel"]}}
    model.config.custom_pipelines = theirs
    tiny_trainer(tmp_path, model=(model, processor)).save_model()
    assert AutoConfig.from_pretrained(tmp_path).custom_pipelines == theirs
    assert len(json.loads((tmp_path / "config.json").read_text())["custom_pipelines"]) == 3
    assert not hasattr(AutoConfig.for_model("gpt2"), "custom_pipelines")


def test_a_new_model_leaves_nothing_of_the_old_one_and_all_of_the_users(tmp_path):
    model, processor = tiny_model("llama")
    processor.tokenizer.chat_template = "{{ messages[0].content }}"
    folder = tmp_path / "used"
    tiny_trainer(folder, model=(model, processor), use_lora=True).save_model()
    tiny_model("llama")[0].save_pretrained(folder, max_shard_size="50KB")
    (folder / "mpdrg_retired.py").touch()
    users = {Path(name): b"mine" for name in ("modeling.py", "model_backup.safetensors", "README.md")}
    for name, content in users.items():
        (folder / name).write_bytes(content)
    trainer = tiny_trainer(folder)
    trainer.save_model()
    trainer.save_model(tmp_path / "fresh")
    trainer.create_model_card()
    found = {name: content for name, content in contents(folder).items() if name.parts[0] != "lora_base"}
    expected = contents(tmp_path / "fresh") | users
    assert found.keys() == expected.keys() and Path("training_args.bin") not in found
    assert all(found[name] == expected[name] for name in (*users, Path("model.safetensors")))


def test_a_full_disk_leaves_the_earlier_model(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    tiny_trainer(tmp_path, "gpt2").save_model()
    before = contents(tmp_path)
    monkeypatch.setattr(AddresseeProcessor, "to_json_file", full)
    with pytest.raises(OSError, match="disk or quota"):
        tiny_trainer(tmp_path).save_model()
    assert contents(tmp_path) == before and not (tmp_path / "_scratch").exists()


def test_a_crash_while_moving_in_never_loads_as_a_mix_and_loses_nothing(tmp_path, monkeypatch):
    def crash_at_the_weights(path, target):
        if Path(target) == tmp_path / "model.safetensors":
            raise KeyboardInterrupt
        return replace(path, target)

    tiny_trainer(tmp_path, "shared").save_model()
    trainer, replace = tiny_trainer(tmp_path), Path.replace
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", crash_at_the_weights)
        trainer.save_model()
    with pytest.raises(ValueError, match="no config.json"):
        load_model(tmp_path)
    for path in (tmp_path / "_scratch/model").iterdir():
        path.replace(tmp_path / path.name)
    torch.testing.assert_close(load_model(tmp_path).state_dict(), trainer.model.state_dict())


def test_saving_the_processor_neither_copies_its_caches_nor_replaces_a_runs_card(tmp_path):
    trainer = tiny_trainer(tmp_path)
    trainer.save_model()
    card = (tmp_path / "README.md").read_text()
    trainer.processing_class.backbone.cannot_be_copied = (item for item in ())
    trainer.processing_class.save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == card and GENERATED in card and "### Settings" in card
