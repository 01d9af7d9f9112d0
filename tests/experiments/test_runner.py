"""`mpdrg experiment` on recipes that have no published row."""

import json
import shutil
import threading
from datetime import timedelta
from pathlib import Path

import numpy as np
import pytest
import torch
import yaml
from filelock import FileLock
from processes import run_ranks
from safetensors.torch import load_file
from tiny import BART, tiny_chat

from mpdrg.cli import main
from transformers_mpdrg import EMTrainer, EMTrainingArguments
from transformers_mpdrg.chat.saving import save_chat
from transformers_mpdrg.experiments import runner
from transformers_mpdrg.experiments.plan import Recipe
from transformers_mpdrg.runs.distributed import waiting

BASE = {
    "train_file": "../train.jsonl",
    "validation_file": "../train.jsonl",
    "test_file": "../test.jsonl",
    "max_test_examples": 20,
    "hide_given_links": True,
    "first_labels": "previous",
    "window": 4,
    "scratch_model": BART,
    "num_em_rounds": 2,
    "shard_size": 8,
    "max_eval_examples": 8,
    "learning_rate": 0.01,
    "use_cpu": True,
    "disable_tqdm": True,
}
RECIPES = {
    "_base": BASE,
    "em": {"extends": "_base.yaml"},
    "after": {"extends": "_base.yaml", "start_from": "em", "prior": "uniform"},
}


def experiment(*words):
    return main(["experiment", *words, "--output_dir", "runs"])


def read(path):
    text = Path("runs", path).read_text()
    return [json.loads(line) for line in text.splitlines()] if path.endswith("jsonl") else json.loads(text)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("original")
    (folder / "recipes").mkdir()
    for name, settings in RECIPES.items():
        (folder / f"recipes/{name}.yaml").write_text(yaml.safe_dump(settings))
    for seed, split in enumerate(("train", "test")):
        save_chat(tiny_chat(30, seed, given=True), folder / f"{split}.jsonl")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        assert experiment("recipes/after.yaml") == 0
    return folder


@pytest.fixture
def trained(original, tmp_path, monkeypatch):
    """Works in a copy of the finished experiment, and lists the runs that train from now on."""
    shutil.copytree(original, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("transformers_mpdrg.metrics.bootstrap.missing_java", lambda: "install Java")
    names, train = [], EMTrainer.train
    monkeypatch.setattr(EMTrainer, "train", lambda self: (names.append(Path(self.args.output_dir).name), train(self)))
    return names


def test_the_table_comes_from_the_small_files_alone(trained, capsys):
    before = read("results.json")
    for file in [*Path().glob("*.jsonl"), *Path("runs").rglob("*")]:
        if (
            file.is_file()
            and not file.match("runs/*/test_*")
            and file.name not in ("experiment.json", "em_history.json")
        ):
            file.unlink()
    assert experiment("recipes", "--logging_steps", "3") == 0
    table = capsys.readouterr().out
    assert trained == [] and read("results.json") == before
    assert "previous message" in table and "paper" not in table and "BLEU" not in table
    assert Path("runs/curves.png").read_bytes().startswith(b"\x89PNG")


def test_scores_and_paired_differences_are_those_of_the_outcomes(trained):
    assert experiment("recipes", "--baseline", "em") == 0
    results, means = read("results.json")["addressees"], {}
    for name in ("em", "after"):
        rows = read(f"{name}/test_outcomes.jsonl")
        choices = [row for row in rows if row["correct"] is not None]
        confident = sorted(choices, key=lambda row: -row["confidence"])[: round(0.3 * len(choices))]
        means[name] = {
            "accuracy": 100 * np.mean([row["correct"] for row in choices]),
            "top30_accuracy": 100 * np.mean([row["correct"] for row in confident]),
            "addressee_gain": np.mean([row["addressee_gain"] for row in choices]),
            "perplexity": np.exp(-sum(row["log_likelihood"] for row in rows) / sum(row["tokens"] for row in rows)),
        }
    assert len(rows) == 20
    for measure, value in means["after"].items():
        score = results["scores"]["after"][measure]
        assert score["value"] == pytest.approx(value) and score["low"] <= value <= score["high"]
        assert results["differences"]["after"][measure]["value"] == pytest.approx(value - means["em"][measure])
    contexts = [row for row in read("em/test_contexts.jsonl") if len(row["messages"]) > 1]
    previous = [row["addressee"] == len(row["messages"]) - 1 for row in contexts]
    assert results["scores"]["previous message"]["accuracy"]["value"] == pytest.approx(100 * np.mean(previous))


def test_new_test_settings_test_the_saved_model_again(trained):
    before = read("em/test_outcomes.jsonl")
    assert experiment("recipes/em.yaml", "--predict_with_generate", "--generation_max_length=6") == 0
    assert trained == [] and len(read("em/test_predictions.jsonl")) == 20
    assert read("em/test_outcomes.jsonl") == [pytest.approx(row, abs=1e-4) for row in before]
    assert list(read("results.json")["responses"]["differences"]) == ["copy of the addressee", "em"]


def test_other_settings_or_data_are_refused_until_overwritten(trained, capsys):
    assert experiment("recipes", "--learning_rate", "0.02") == 1
    assert "learning_rate at 0.01, which is now at 0.02" in capsys.readouterr().err
    save_chat(tiny_chat(30, 5, given=True), "train.jsonl", overwrite=True)
    assert experiment("recipes") == 1
    assert "another train_file" in capsys.readouterr().err and trained == []


def test_a_released_run_is_not_refused_over_settings_that_came_later(trained, capsys):
    for name in ("em", "after"):
        record = read(f"{name}/experiment.json")
        for later in ("min_selected_examples", "forbid_echo"):
            record["settings"].pop(later, None)
        Path("runs", name, "experiment.json").write_text(json.dumps(record))
    assert experiment("recipes") == 0 and trained == []


def test_other_corrections_under_the_same_name_are_refused(trained, capsys):
    def with_correction(parent):
        Path("fixes.jsonl").write_text(json.dumps({"conversation": "room", "id": "m13", "reply_to": [parent]}))
        return experiment("recipes/em.yaml", "--corrections=fixes.jsonl", "--num_em_rounds=1")

    shutil.rmtree("runs")
    assert [with_correction(parent) for parent in ("m12", "m12", "m9")] == [0, 0, 1]
    assert "another corrections" in capsys.readouterr().err and trained == ["em"]


def test_retraining_a_run_retrains_those_that_start_from_it(trained, capsys):
    shutil.rmtree("runs/em")
    assert experiment("recipes") == 1
    assert "started from a model that has since been removed" in capsys.readouterr().err
    for _ in range(2):
        assert experiment("recipes", "--overwrite_output_dir") == 0
    assert trained == ["em", "after"]


def test_an_interrupted_run_resumes_to_the_same_model(trained, original, monkeypatch):
    shutil.rmtree("runs")
    begun, begin = [], EMTrainer._begin_round

    def interrupted(trainer, number):
        begun.append(number)
        if len(begun) == 2:
            raise KeyboardInterrupt
        begin(trainer, number)

    monkeypatch.setattr(EMTrainer, "_begin_round", interrupted)
    assert [experiment("recipes/em.yaml") for _ in range(2)] == [130, 0]
    assert begun == [1, 2, 2]
    torch.testing.assert_close(*(load_file(folder / "runs/em/model.safetensors") for folder in (Path(), original)))


def test_runs_tested_on_different_examples_are_not_compared(trained, capsys):
    Path("recipes/em.yaml").write_text("extends: _base.yaml\nmax_test_examples: 19")
    assert experiment("recipes") == 1
    assert "not tested on the same examples" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["recipes", "--baseline", "nobody"], "the recipes with a test_file are: em, after"),
        (["recipes", "--test_file", "null"], "No recipe has a test_file"),
        (["recipes", "--start_from", "after"], "starts from itself"),
        (["recipes", "--start_from", "gone"], "no gone.yaml beside it"),
        (["recipes", "--published_as", "XX"], "the paper has no row"),
        (["recipes", "--learning_rat", "1"], "Did you mean learning_rate"),
        (["runs"], "holds no recipe"),
    ],
)
def test_mistakes_are_refused_before_any_training(trained, capsys, words, message):
    assert experiment(*words) == 1
    assert message in capsys.readouterr().err and trained == []


def test_a_folder_that_no_experiment_made_is_left_alone(trained, capsys):
    Path("runs/em/experiment.json").unlink()
    assert experiment("recipes") == 1
    assert "no experiment wrote" in capsys.readouterr().err and Path("runs/em/model.safetensors").exists()


def test_the_returned_round_is_shown_with_a_warning_if_it_had_no_e_step(trained, capsys):
    for name, returned in (("em", 1), ("after", 2)):
        history = read(f"{name}/em_history.json") | {"returned_round": returned}
        Path("runs", name, "em_history.json").write_text(json.dumps(history))
    assert experiment("recipes") == 0
    results, table = read("results.json"), capsys.readouterr().out
    assert {name: run["returned_round"] for name, run in results["runs"].items()} == {"em": 1, "after": 2}
    (warning,) = results["warnings"]
    assert warning.startswith("em returned round 1 of 2") and warning in table
    rows = [[cell.strip() for cell in line.split("|")] for line in table.splitlines() if line.startswith("| ")]
    assert {(row[1], row[-2]) for row in rows if row[1] in ("em", "after")} == {("em", "1 of 2"), ("after", "2 of 2")}


def test_a_released_records_total_batch_comes_from_its_history(trained):
    record = read("em/experiment.json")
    del record["settings"]["total_batch_size"]
    record["settings"]["per_device_train_batch_size"] = 2
    Path("runs/em/experiment.json").write_text(json.dumps(record))
    Path("runs/em/em_history.json").write_text(json.dumps(read("em/em_history.json") | {"world_size": 4}))
    assert [experiment("recipes/em.yaml", f"--per_device_train_batch_size={size}") for size in (8, 2)] == [0, 1]


def on_a_rank(folder):
    return main(
        ["experiment", f"{folder}/recipes", "--output_dir", f"{folder}/runs", "--per_device_train_batch_size=4"]
    )


def behind_a_lock(folder):
    """Rank 0 finds the run's lock taken for longer than the group's timeout."""
    args = EMTrainingArguments(str(folder), use_cpu=True)
    args.distributed_state.wait_for_everyone()
    torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=4))
    waiting.SECONDS_BETWEEN_MEETINGS = 0.1
    other = FileLock(folder / ".em.lock", thread_local=False)
    if args.process_index == 0:
        other.acquire()
        threading.Timer(5, other.release).start()
    with runner._alone_in(Recipe("em", folder / "em", {}, {}), args):
        return other.is_locked


def test_all_ranks_wait_for_a_run_that_another_process_holds(tmp_path):
    assert run_ranks(behind_a_lock, tmp_path) == [False, False]


def test_two_ranks_run_one_experiment(trained, tmp_path, capsys):
    alone = read("results.json")
    shutil.rmtree("runs")
    assert run_ranks(on_a_rank, tmp_path) == [0, 0]
    together = read("results.json")
    assert read("after/em_history.json")["world_size"] == 2 and together["examples"] == 20
    assert together["addressees"]["scores"]["previous message"] == alone["addressees"]["scores"]["previous message"]
    for same_total in ([], ["--per_device_train_batch_size=4", "--gradient_accumulation_steps=2"]):
        assert experiment("recipes", *same_total) == 0 and trained == []
    assert experiment("recipes", "--per_device_train_batch_size=4") == 1
    assert "total_batch_size at 8, which is now at 4" in capsys.readouterr().err
