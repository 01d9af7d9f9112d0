"""Soft EM's loss is that under every candidate, weighted by its posterior, however a step is divided."""

import shutil

import numpy as np
import pytest
import torch
from processes import run_ranks
from runs import skip_the_curve
from tiny import tiny_chat, tiny_model, tiny_trainer
from transformers import TrainerCallback

import transformers_mpdrg as mp

NO_DROPOUT = {
    "input": {"dropout": 0.0},
    "focus": {"dropout": 0.0},
    "gpt2": {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0},
}


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    skip_the_curve(monkeypatch.setattr)


def examples():
    """Eight, of which one has a given link."""
    chat = tiny_chat(9)
    chat[5]["reply_to"] = ["m2"]
    return mp.make_examples(chat, 4, first_labels="previous")


def flat_gradient(model):
    return torch.cat([weight.grad.flatten() for weight in model.parameters() if weight.grad is not None])


def soft_step(folder, kind, batch, accumulation=1):
    """The gradient of round 2's one step, and its E-step's posteriors. The model never changes."""
    found = {}

    class Catch(TrainerCallback):
        def on_pre_optimizer_step(self, *args, model, **kwargs):
            found["gradient"] = flat_gradient(model)

        def on_e_step_end(self, *args, examples, log_posterior, **kwargs):
            found["posteriors"] = dict(zip(examples["id"], np.exp(log_posterior), strict=True))

    frozen = {"learning_rate": 0.0, "addressee_learning_rate": 0.0, "max_grad_norm": 0, "save_strategy": "no"}
    sizes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
    soft = {"soft_em": True, "alpha": 1.0, "likelihood_weight": 0.3, "new_thread_candidate": True}
    model = tiny_model(kind, **NO_DROPOUT[kind])
    tiny_trainer(folder, model=model, train=examples(), callbacks=[Catch], **frozen | sizes | soft).train()
    return found["gradient"], found["posteriors"]


def soft_step_on_a_rank(*arguments):
    skip_the_curve()
    return soft_step(*arguments)


def gradient_of_the_bound(kind, posteriors):
    """The reference: one unpadded row at a time through the model's own loss."""
    model, processor = tiny_model(kind, **NO_DROPOUT[kind])
    total = all_tokens = 0
    for example in examples():
        weights = {example["addressee"]: 1.0}
        if example["id"] in posteriors:
            weights = {z: posteriors[example["id"]][z] for z in range(-1, len(example["messages"]))}
        for addressee, weight in weights.items():
            inputs = processor(example | {"addressee": addressee})
            tokens = (inputs["labels"] != -100).sum()
            total = total + float(weight) * tokens * model(**inputs).loss
        all_tokens += tokens
    (total / all_tokens).backward()
    return flat_gradient(model)


@pytest.mark.parametrize(("kind", "batch"), [("input", 8), ("input", 2), ("focus", 2), ("gpt2", 2)])
def test_the_gradient_is_that_of_the_papers_bound(kind, batch, tmp_path):
    gradient, posteriors = soft_step(tmp_path, kind, batch, 8 // batch)
    assert len(posteriors) == 7 and min(row.max() for row in posteriors.values()) < 0.6
    torch.testing.assert_close(gradient, gradient_of_the_bound(kind, posteriors), atol=1e-5, rtol=1e-4)


def test_two_ranks_that_accumulate_give_that_gradient_too(tmp_path):
    for gradient, posteriors in run_ranks(soft_step_on_a_rank, tmp_path, "input", 2, 2):
        torch.testing.assert_close(gradient, gradient_of_the_bound("input", posteriors), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["input", "matcher"])
def test_a_run_resumed_within_a_round_goes_on_with_its_weights(kind, tmp_path):
    def train(resume):
        steps = {"per_device_train_batch_size": 4, "save_strategy": "steps", "save_steps": 3}
        trainer = tiny_trainer(tmp_path, kind, train=examples(), soft_em=True, prior="structure", **steps)
        trainer.train(resume)
        weights = trainer.rounds.state.weights
        assert weights.sum(axis=1) == pytest.approx(1) and (weights > 0).sum() > len(weights)
        return trainer.model.state_dict()

    uninterrupted = train(None)
    shutil.rmtree(tmp_path / "checkpoint-4")
    torch.testing.assert_close(train(True), uninterrupted, atol=0, rtol=0)


@pytest.mark.parametrize("name", ["selector", "compute_loss_func"])
def test_what_would_ignore_the_weights_is_refused(name, tmp_path):
    with pytest.raises(ValueError, match=f"soft_em .*{name}"):
        tiny_trainer(tmp_path, soft_em=True, keywords={name: print})
