import json
import logging
import os
import subprocess
import sys
from pathlib import Path

import pytest

from mpdrg.cli import main
from mpdrg.verbs.train import progress_to_stderr

EXAMPLES = Path(__file__).parents[2] / "examples"
TINY = str(EXAMPLES / "recipes" / "tiny.yaml")


def test_the_tiny_recipe_trains_offline_from_any_folder(tmp_path):
    command = [sys.executable, EXAMPLES / "run_em.py", TINY, "--output_dir", "out", "--alpha", "0.25"]
    environment = os.environ | {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "empty")}
    result = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert [line[0] for line in result.stdout.splitlines()] == ["|"] * 4
    ours = (
        "Read 283",
        "211 examples",
        "53 examples",
        "There are only",
        "Round ",
        "Step ",
        "Training took",
        "The model is that of",
        "Saved the model",
    )
    assert [line for line in result.stderr.splitlines() if not line.startswith(ours)] == []
    assert "Round 2 of 2: inferring" in result.stderr
    assert result.stderr.count("the validation loss is") == result.stderr.count("the training loss is") == 2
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


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([TINY, "--alpha", "0"], "alpha is 0.0"),
        ([TINY, "--num_em_round", "2"], "Did you mean num_em_rounds?"),
        ([TINY, "--window", "many"], "--window: invalid int value"),
        ([TINY, "--train_file", "empty.jsonl"], "empty.jsonl"),
        ([TINY, "--train_file", "one.jsonl", "--validation_share", "0"], "no conversation has two messages"),
        ([TINY, "--output_dir", "."], "is not empty"),
        ([TINY, "--do_predict"], "use `mpdrg experiment`"),
        ([TINY, "--eval_strategy", "steps", "--logging_steps", "0"], "These training settings cannot be used"),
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


def test_a_bug_is_not_reported_as_the_users_mistake(tmp_path, monkeypatch):
    monkeypatch.setattr("transformers_mpdrg.recipes.run.load_chats", lambda *_: int("a bug"))
    with pytest.raises(ValueError, match="a bug"):
        main(["train", TINY, "--output_dir", str(tmp_path)])


@pytest.mark.parametrize("folder", ["em", "data", "runs", "recipes"])
def test_progress_from_every_folder_is_shown_on_the_main_rank_alone(folder, capsys):
    for is_main in (True, False):
        with progress_to_stderr(is_main=is_main):
            logging.getLogger(f"transformers_mpdrg.{folder}.module").info(f"main: {is_main}")
    assert capsys.readouterr().err == "main: True\n"


def test_a_log_has_a_bar_if_asked_and_still_no_dicts(tmp_path, capsys):
    short = ["--num_em_rounds=1", "--shard_size=4", "--validation_share=0", "--save_strategy=no"]
    assert main(["train", TINY, "--output_dir", str(tmp_path), *short, "--disable_tqdm=false"]) == 0
    log = capsys.readouterr().err
    assert "100%|" in log and "Step 1 of 1: the training loss is" in log and "{" not in log


@pytest.mark.parametrize(
    ("flags", "is_forbidden"),
    [
        ([], True),
        (["--forbid_echo=false"], False),
        (["--prior=uniform"], False),
        (["--prior=uniform", "--forbid_echo"], True),
    ],
)
def test_echo_is_forbidden_except_with_the_papers_prior(flags, is_forbidden, tmp_path):
    short = ["--num_em_rounds=1", "--shard_size=4", "--validation_share=0", "--save_strategy=no"]
    assert main(["train", TINY, "--output_dir", str(tmp_path), *short, *flags]) == 0
    saved = json.loads((tmp_path / "generation_config.json").read_text())
    found = (saved.get("encoder_no_repeat_ngram_size"), saved["no_repeat_ngram_size"])
    assert found == ((4, 3) if is_forbidden else (None, 5))
