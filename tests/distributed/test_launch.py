"""`mpdrg train` under launchers: what works, and what is refused."""

import os
import socket
import sys

import pytest
import torch
from processes import run_alone, run_ranks
from runs import EXAMPLES, deepspeed_config
from tiny import BART, tiny_model, tiny_trainer
from transformers import BartConfig, BartForConditionalGeneration

from mpdrg.cli import main
from transformers_mpdrg import EMTrainingArguments, load_model
from transformers_mpdrg.runs.history import read_history

RECIPE = str(EXAMPLES / "recipes" / "tiny.yaml")
SHORT = ["--use_cpu", "--shard_size=31", "--per_device_train_batch_size=4", "--max_eval_examples=5"]


@pytest.fixture
def stock_bart(tmp_path):
    """A folder with plain BART, which has no addressee table."""
    tokenizer = tiny_model()[1].tokenizer
    BartForConditionalGeneration(BartConfig(vocab_size=len(tokenizer), **BART)).save_pretrained(tmp_path / "stock")
    tokenizer.save_pretrained(tmp_path / "stock")
    return tmp_path / "stock"


def train_command(*flags):
    return main(["train", RECIPE, *SHORT, *flags])


def accelerate_launch(*words):
    from accelerate.commands.launch import main as launch

    os.chdir(EXAMPLES.parent)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    sys.argv = ["accelerate-launch", *words]
    launch()


def test_accelerate_launches_zero3_from_stock_bart(tmp_path, stock_bart):
    pytest.importorskip("deepspeed")
    with socket.create_server(("127.0.0.1", 0)) as free:
        launcher = [
            "--config_file=examples/accelerate/deepspeed_zero3.yaml",
            f"--main_process_port={free.getsockname()[1]}",
        ]
    model = ["--scratch_model=null", f"--model_name_or_path={stock_bart}", "--addressee_mode=shared"]
    # Nothing moves, so the saved model shows what ZeRO-3 loaded.
    frozen = ["--learning_rate=0", "--addressee_learning_rate=0", f"--output_dir={tmp_path / 'run'}"]
    outcome = run_alone(accelerate_launch, *launcher, "examples/run_em.py", RECIPE, *SHORT, *model, *frozen)
    assert outcome.code == 0, outcome.output
    assert outcome.output.count("Saved the model") == 1
    assert "is deprecated. Please use `torch.distributed" not in outcome.output

    history = read_history(tmp_path / "run")
    assert (history["world_size"], history["distributed_type"], len(history["rounds"])) == (2, "DEEPSPEED", 2)
    assert len(list(tmp_path.glob("run/checkpoint-8/global_step8/zero_pp_rank_*_model_states.pt"))) == 2
    weights = load_model(str(tmp_path / "run")).state_dict()
    assert not weights.pop("model.encoder.addressee_embeddings.weight").any()
    assert weights.pop("model.encoder.addressee_bias.weight").tolist() == [[0, 0], [2, 2]]
    torch.testing.assert_close(weights, BartForConditionalGeneration.from_pretrained(stock_bart).state_dict())


@pytest.mark.parametrize("stage", [0, 3])
def test_the_command_trains_in_bf16_with_recomputed_activations(tmp_path, stage):
    flags = ["--bf16", "--gradient_checkpointing", "--addressee_mode=shared", f"--output_dir={tmp_path}"]
    if stage:
        pytest.importorskip("deepspeed")
        flags.append(f"--deepspeed={deepspeed_config(stage)}")
    assert run_ranks(train_command, *flags) == [0, 0]
    first, second = read_history(tmp_path)["rounds"]
    assert second["eval_loss"] < first["eval_loss"] and second["marginal_log_likelihood"] < 0
    assert load_model(str(tmp_path)).model.encoder.addressee_embeddings.weight.all()


def refusals_under_deepspeed(folder):
    for section in ("optimizer", "scheduler"):
        with pytest.raises(ValueError, match="would ignore addressee_learning_rate"):
            EMTrainingArguments(
                str(folder), use_cpu=True, deepspeed={section: {"type": "any"}, "zero_optimization": {}}
            )
    trainer = tiny_trainer(folder / "run", deepspeed=deepspeed_config(3))
    with pytest.raises(ValueError, match="cannot run before train"):
        trainer.evaluate(trainer.rounds.table.examples)
    with pytest.raises(ValueError, match="use of deepspeed was None, and is now ZeRO-3 on 2 processes"):
        tiny_trainer(folder / "plain", deepspeed=deepspeed_config(3), per_device_train_batch_size=4).train(True)


def test_deepspeed_refuses_what_it_would_get_wrong(tmp_path):
    pytest.importorskip("deepspeed")
    tiny_trainer(tmp_path / "plain", max_steps=1).train()
    run_ranks(refusals_under_deepspeed, tmp_path)
    assert [path.name for path in (tmp_path / "plain").glob("checkpoint-*")] == ["checkpoint-1"]


def refusal_without_use_cpu(folder):
    with pytest.raises(ValueError) as refusal:
        EMTrainingArguments(str(folder))
    return str(refusal.value)


def test_unconnected_ranks_are_refused(tmp_path):
    for message in run_ranks(refusal_without_use_cpu, tmp_path):
        assert "2 processes were launched, but they are not connected" in message and "--use_cpu" in message


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"])
def test_copies_without_a_launcher_are_refused(tmp_path, monkeypatch, variable):
    monkeypatch.setenv(variable, "2")
    assert "on each node" in refusal_without_use_cpu(tmp_path)


def test_copies_may_be_declared_separate(tmp_path, monkeypatch):
    monkeypatch.setenv("SLURM_STEP_NUM_TASKS", "2")
    monkeypatch.setenv("WORLD_SIZE", "1")
    assert EMTrainingArguments(str(tmp_path)).world_size == 1


@pytest.mark.parametrize(
    ("environment", "flags", "reason"),
    [
        ({"ACCELERATE_USE_CPU": "true"}, [f"--deepspeed={deepspeed_config(2)}"], "DeepSpeed would be dropped"),
        ({"ACCELERATE_USE_CPU": "true", "ACCELERATE_USE_DEEPSPEED": "true"}, [], "DeepSpeed would be dropped"),
        ({}, [f"--deepspeed={deepspeed_config(2)}"], "needs a launcher"),
    ],
)
def test_deepspeed_is_never_dropped_in_silence(tmp_path, monkeypatch, capsys, environment, flags, reason):
    pytest.importorskip("deepspeed")
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    assert train_command(f"--output_dir={tmp_path}", *flags) == 1
    assert reason in capsys.readouterr().err
