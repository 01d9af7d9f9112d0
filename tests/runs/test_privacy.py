"""No token reaches a file, no model reaches a public repository against the user's wish, and no file is replaced."""

import pytest
from hub_stand_in import running_hub
from huggingface_hub import constants
from runs import skip_the_curve
from tiny import tiny_model, tiny_trainer

TOKEN = "hf_madeUpForThisTest"


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    skip_the_curve(monkeypatch.setattr)


@pytest.fixture
def hub(monkeypatch):
    with running_hub() as hub:
        monkeypatch.setattr(constants, "ENDPOINT", hub.url)
        monkeypatch.setattr("transformers.utils.hub._hf_api", None)  # its shared client remembers its first endpoint
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", True)
        yield hub


def test_the_token_is_in_no_file_here_or_on_the_hub(tmp_path, hub):
    pushing = {"push_to_hub": True, "hub_model_id": "me/bot", "hub_strategy": "checkpoint", "hub_token": TOKEN}
    trainer = tiny_trainer(tmp_path, num_em_rounds=1, **pushing)
    trainer.train()
    trainer.save_model()
    uploaded = hub.commits["me/bot"][-1]
    assert "last-checkpoint/training_args.bin" in uploaded and trainer.args.hub_token == TOKEN
    written = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(TOKEN.encode() in content for content in (*written, *uploaded.values()))


def test_the_sample_of_changed_labels_stays_here(tmp_path, hub):
    pushing = {"push_to_hub": True, "hub_model_id": "me/bot", "hub_strategy": "all_checkpoints", "hub_token": TOKEN}
    trainer = tiny_trainer(tmp_path, shard_size=8, **pushing)
    trainer.train()
    trainer.push_to_hub()
    sample = (tmp_path / "em_labels" / "round-002-changes.txt").read_bytes()
    uploaded = [content for commit in hub.commits["me/bot"] for content in commit.values()]
    assert b"response  " in sample and uploaded and sample not in uploaded


def test_a_private_push_is_refused_by_a_repository_that_is_public(tmp_path, hub):
    pushing = {"push_to_hub": True, "hub_model_id": "me/bot", "hub_token": TOKEN}
    trainer = tiny_trainer(tmp_path / "run", hub_private_repo=False, **pushing)
    model, processor = tiny_model()
    on_save = {"push_to_hub": True, "repo_id": "me/bot", "private": True, "token": TOKEN}
    for push in (
        lambda: trainer.push_to_hub(private=True),
        trainer.save_model,  # which must remember the wish
        lambda: tiny_trainer(tmp_path / "other", hub_private_repo=True, **pushing),
        lambda: model.push_to_hub("me/bot", private=True, token=TOKEN),
        lambda: processor.push_to_hub("me/bot", private=True, token=TOKEN),
        lambda: model.save_pretrained(tmp_path / "model", **on_save),
        lambda: processor.save_pretrained(tmp_path / "model", **on_save),
    ):
        with pytest.raises(ValueError, match="me/bot exists and is public"):
            push()
    assert hub.commits["me/bot"] == [{}]


def test_a_new_repository_is_private_unless_a_public_one_is_asked_for(tmp_path, hub):
    model, _ = tiny_model()
    model.push_to_hub("me/pushed", token=TOKEN)
    model.save_pretrained(tmp_path / "model", push_to_hub=True, repo_id="me/saved", token=TOKEN)
    model.push_to_hub("me/open", private=False, token=TOKEN)
    assert hub.is_private == {"me/pushed": True, "me/saved": True, "me/open": False}
    tiny_trainer(tmp_path / "run", hub_model_id="me/secret", hub_token=TOKEN).push_to_hub()
    assert hub.is_private["me/secret"] and "model.safetensors" in hub.commits["me/secret"][-1]


@pytest.mark.parametrize("name", ["tokenizer.json", "tokenizer_config.json", "model.safetensors", "em_history.png"])
def test_resuming_into_a_folder_with_no_run_replaces_nothing(name, tmp_path):
    (tmp_path / name).write_text("mine")
    with pytest.raises(ValueError, match="is not empty"):
        tiny_trainer(tmp_path).train(True)
    assert (tmp_path / name).read_text() == "mine"
