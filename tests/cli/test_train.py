import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpdrg.cli import main
from transformers_mpdrg.recipes.files import as_flags, parse_flags, read_recipe

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = str(EXAMPLES / "recipes" / "tiny.yaml")


def test_the_tiny_recipe_trains_offline_from_any_folder(tmp_path):
    command = [sys.executable, EXAMPLES / "run_em.py", TINY, "--output_dir", "out", "--alpha", "0.25"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "This run should take about" in result.stderr
    assert [line[0] for line in result.stdout.splitlines()] == ["|"] * 4
    rounds = json.loads((tmp_path / "out" / "em_history.json").read_text())["rounds"]
    assert [record["alpha"] for record in rounds] == [1.0, 0.25]
    assert {"model.safetensors", "processor_config.json"} < {path.name for path in (tmp_path / "out").iterdir()}


def test_help_imports_nothing_heavy():
    code = (
        "import sys; from mpdrg.cli import VERBS, main\n"
        "for verb in VERBS:\n"
        "    try: main([verb, '--help'])\n"
        "    except SystemExit as stop: assert not stop.code\n"
        "assert not {'torch', 'transformers', 'datasets'} & set(sys.modules)"
    )
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=60)
    assert result.returncode == 0, result.stderr
    assert "--num_em_rounds" in result.stdout


def test_flags_override_a_recipe_which_overrides_the_one_it_extends(tmp_path):
    recipe = tmp_path / "mine.yaml"
    recipe.write_text(f"extends: {TINY}\nnum_em_rounds: 5\nlearning_rate: 1e-4\nsave_strategy: no\nalpha: 0.3")
    flags = ["--output_dir", str(tmp_path), "--alpha=0.6", "--shard_size", "null", "--resume_from_checkpoint"]
    run, args = parse_flags([*as_flags(read_recipe(recipe)), *flags])
    assert (args.num_em_rounds, args.learning_rate, args.alpha, args.shard_size) == (5, 1e-4, 0.6, None)
    assert (args.save_strategy, args.resume_from_checkpoint, run.hide_given_links) == ("no", True, 1.0)
    assert run.train_file == [str(EXAMPLES / "data" / "help-channel.log")]


@pytest.mark.parametrize("recipe", sorted((EXAMPLES / "recipes").glob("*.yaml")), ids=lambda path: path.name)
def test_every_recipe_holds_valid_settings(recipe, tmp_path):
    _, args = parse_flags([*as_flags(read_recipe(recipe)), "--train_file", "chat.log", "--output_dir", str(tmp_path)])
    assert args.num_em_rounds >= 2


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([TINY, "--alpha", "0"], "alpha is 0.0"),
        ([TINY, "--num_em_round", "2"], "Did you mean num_em_rounds?"),
        ([TINY, "--window", "many"], "--window: invalid int value"),
        ([TINY, "--train_file", "empty.jsonl"], "empty.jsonl"),
        ([TINY, "--train_file", "one.jsonl", "--validation_share", "0"], "no conversation has two messages"),
        ([TINY, "--output_dir", "."], "is not empty"),
        (["one.jsonl"], "--train_file"),
        (["missing.yaml"], "There is no recipe missing.yaml"),
        ([], "Give --train_file"),
    ],
)
def test_a_mistake_gets_one_message(flags, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("empty.jsonl").touch()
    Path("one.jsonl").write_text('{"speaker": "ana", "text": "hello"}\n')
    assert main(["train", *flags, *(["--output_dir", "out"] if "--output_dir" not in flags else [])]) == 1
    assert message in capsys.readouterr().err.splitlines()[-1]
