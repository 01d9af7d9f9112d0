"""From a recipe and flags to a run's options and chats."""

import json
from pathlib import Path

import pytest
from tiny import tiny_chat

from mpdrg.verbs.train import read_settings
from transformers_mpdrg.chat.saving import save_chat
from transformers_mpdrg.core.errors import InputError
from transformers_mpdrg.recipes.run import load_chats
from transformers_mpdrg.recipes.settings import build_options

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = EXAMPLES / "recipes" / "tiny.yaml"


@pytest.fixture
def read(tmp_path):
    def read(lines, *flags):
        (tmp_path / "mine.yaml").write_text(f"extends: {TINY}\n{lines}")
        settings, reading = read_settings(tmp_path / "mine.yaml", ["--output_dir", str(tmp_path / "run"), *flags])
        return *build_options(settings), reading

    return read


def test_flags_override_a_recipe_which_overrides_the_one_it_extends(read):
    lines = "num_em_rounds: 5\nlearning_rate: 1e-4\nsave_strategy: no\nalpha: 0.3"
    run, args, _ = read(lines, "--alpha=0.6", "--shard_size", "null", "--resume_from_checkpoint")
    assert (args.num_em_rounds, args.learning_rate, args.alpha, args.shard_size) == (5, 1e-4, 0.6, None)
    assert (args.save_strategy, args.resume_from_checkpoint, run.hide_given_links) == ("no", True, 1.0)
    assert run.train_file == [str(EXAMPLES / "data" / "help-channel.log")]


def test_a_recipe_holds_lists_mappings_and_the_readers_options(read):
    lines = "column: [speaker=who]\npseudonyms: yes\nreport_to: []\nlr_scheduler_kwargs: {a: 1}\nhard_em: true"
    _, args, reading = read(lines, "--column", "text=said", "--no_hard_em")
    assert (args.report_to, args.lr_scheduler_kwargs, args.hard_em) == ([], {"a": 1}, False)
    assert (reading["columns"], reading["pseudonyms"]) == ({"speaker": "who", "text": "said"}, True)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("num_em_round: 2", "Did you mean num_em_rounds"),
        ("window: 2.5", "window cannot be 2.5"),
        ("window: [2, 3]", "Give one value"),
        ("pseudonyms: perhaps", "pseudonyms cannot be 'perhaps'"),
        ("prior: flat", "Choose one of structure, uniform"),
    ],
)
def test_a_mistake_in_a_recipe_names_the_file(read, lines, message):
    with pytest.raises(InputError, match=f"mine.yaml: .*{message}"):
        read(lines)


@pytest.mark.parametrize("recipe", sorted((EXAMPLES / "recipes").glob("*.yaml")), ids=lambda path: path.name)
def test_every_recipe_holds_valid_settings(recipe, tmp_path):
    settings, _ = read_settings(recipe, ["--train_file", "chat.log", "--output_dir", str(tmp_path)])
    assert build_options(settings)[1].num_em_rounds >= 2


def test_corrections_lie_beside_the_recipe_and_apply_to_the_training_chat_alone(read, tmp_path):
    for name in ("train", "dev"):
        save_chat(tiny_chat(4), tmp_path / f"{name}.jsonl")
    (tmp_path / "fixes.jsonl").write_text(json.dumps({"conversation": "room", "id": "m3", "reply_to": ["m0"]}))
    run, args, reading = read("train_file: train.jsonl\nvalidation_file: dev.jsonl\ncorrections: fixes.jsonl")
    train, validation = load_chats(run, args.seed, reading)
    assert (train[3]["reply_to"], validation[3]["reply_to"]) == (["m0"], None)
