"""A model may repeat what it was trained on, so private conversations give no examples unless they are asked for."""

import pytest
from runs import EXAMPLES
from tiny import tiny_chat

import transformers_mpdrg as mp
from mpdrg.verbs.train import read_settings
from transformers_mpdrg.data.cache import cache_folder
from transformers_mpdrg.recipes.run import build_trainer
from transformers_mpdrg.recipes.settings import build_options

PRIVATE = [message | {"text": "hushword", "is_private": True} for message in tiny_chat(10, conversation="ana, bo")]


@pytest.fixture
def export(tmp_path):
    mp.save_chat(mp.load_chat(tiny_chat(10) + PRIVATE), tmp_path / "export.jsonl")
    return tmp_path / "export.jsonl"


def test_make_examples_leaves_them_out_and_counts_them(export, capsys):
    assert set(mp.make_examples(export)["conversation"]) == {"room"}
    assert "private conversations left out (see --include_private): 1" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="Private conversations left out: 1"):
        assert set(mp.make_examples(mp.load_chat(export))["conversation"]) == {"room"}


@pytest.mark.parametrize("form", [list, mp.load_chat])
def test_they_are_used_when_asked_for_or_given_alone(form):
    assert len(mp.make_examples(form(tiny_chat(10) + PRIVATE), include_private=True)) == 18
    assert len(mp.make_examples(form(PRIVATE))) == 9


@pytest.mark.parametrize("is_asked_for", [False, True])
def test_a_recipe_keeps_them_from_the_examples_the_tokenizer_and_the_cache(is_asked_for, export, tmp_path, monkeypatch):
    monkeypatch.setenv("MPDRG_CACHE", str(tmp_path / "cache"))
    flags = [f"--train_file={export}", f"--validation_file={export}", f"--output_dir={tmp_path / 'run'}"]
    settings, reading = read_settings(EXAMPLES / "recipes/tiny.yaml", flags + ["--include_private"] * is_asked_for)
    assert reading["include_private"] is is_asked_for
    trainer = build_trainer(*build_options(settings), reading if is_asked_for else {})
    assert len(trainer.rounds.table) == len(trainer.validation.table) == (18 if is_asked_for else 9)
    assert ("hushword" in trainer.processing_class.tokenizer.get_vocab()) is is_asked_for
    assert any(b"hushword" in path.read_bytes() for path in cache_folder().iterdir()) is is_asked_for
