"""bf16, recomputed activations and dataloader workers, in one process."""

import numpy as np
import pytest
import torch
from runs import before_call, full_trainer, skip_the_curve
from tiny import GENERATORS, tiny_model, tiny_trainer


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    skip_the_curve(monkeypatch.setattr)


@pytest.mark.parametrize("kind", GENERATORS)
def test_bf16_trains_scores_and_generates_on_a_cpu(tmp_path, kind):
    generating = {"predict_with_generate": True, "generation_num_beams": 1, "max_eval_examples": 4}
    trainer = full_trainer(tmp_path, kind, bf16=True, prior="uniform", num_em_rounds=2, **generating)
    types = set()
    trainer.model.get_output_embeddings().register_forward_hook(lambda _, inputs, output: types.add(output.dtype))
    assert np.isfinite(trainer.train().training_loss)
    assert types == {torch.bfloat16} and trainer.model.dtype == torch.float32
    last = trainer.history["rounds"][-1]
    assert np.isfinite([last[name] for name in ("marginal_log_likelihood", "eval_loss", "eval_bleu_1")]).all()


@pytest.mark.parametrize(
    ("kind", "reentrant"), [("input", False), ("input", True), ("shared", False), ("llama", False)]
)
def test_recomputing_activations_changes_no_weight(tmp_path, kind, reentrant):
    # Step 3 comes after an E-step, and plain SGD does not magnify rounding.
    settings = {"optim": "sgd", "learning_rate": 0.1, "addressee_learning_rate": 0.1, "shard_size": 16}
    recomputing = {"gradient_checkpointing": True, "gradient_checkpointing_kwargs": {"use_reentrant": reentrant}}
    weights, calls = [], []
    for more in ({}, recomputing):
        trainer = tiny_trainer(tmp_path / str(len(more)), kind, save_strategy="no", **settings | more)
        layer = next(module for name, module in trainer.model.named_modules() if name.endswith("self_attn"))
        calls.append(before_call(layer, "forward", 0, None))
        trainer.train()
        weights.append(trainer.model.state_dict())
    assert len(calls[1]) == len(calls[0]) + 4
    torch.testing.assert_close(weights[1], weights[0], rtol=0, atol=1e-5)
    start = tiny_model(kind)[0].state_dict()
    assert not any(torch.equal(start[name], weights[1][name]) for name in start if "addressee_" in name)


def test_the_shared_model_refuses_reentrant_recomputation(tmp_path):
    with pytest.raises(ValueError, match="use_reentrant"):
        tiny_trainer(tmp_path, "shared", gradient_checkpointing_kwargs={"use_reentrant": True})


def addressees_served(folder, settings):
    trainer = tiny_trainer(folder, save_strategy="no", alpha=1.0, **settings)
    steps = before_call(trainer, "training_step", 0, None)
    trainer.train()
    assert trainer.history["rounds"][1]["labels_changed"] > 0.3
    return [inputs["addressee_ids"].tolist() for _, inputs, *_ in steps]


@pytest.mark.filterwarnings("ignore:This DataLoader will create")
def test_workers_serve_each_rounds_own_labels(tmp_path):
    workers = {"dataloader_num_workers": 2, "dataloader_persistent_workers": True}
    assert addressees_served(tmp_path / "workers", workers) == addressees_served(tmp_path / "none", {})
