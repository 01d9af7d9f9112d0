"""A custom prior, scorer and selector each change the labels: on one rank, on two, and across a resume."""

import json
import shutil
from functools import partial

import numpy as np
import pytest
from processes import run_ranks
from runs import skip_the_curve
from tiny import tiny_chat, tiny_model, tiny_trainer
from transformers import TrainerCallback

import transformers_mpdrg as mp
from transformers_mpdrg.em.selection import apply_selector


def favour(batch, column):
    return np.where(np.arange(batch.mask.shape[1]) == column, 0.0, -1e4) * np.ones(batch.mask.shape)


def oldest_prior(batch):
    return favour(batch, 0)


def oldest_scorer(model, processor, batch):
    return favour(batch, 0)


def oldest_selector(log_posterior, alpha, rng):
    return np.zeros(len(log_posterior), dtype=int), np.arange(len(log_posterior)) % 2 == 0


PLUGINS = {"prior": oldest_prior, "scorer": oldest_scorer, "selector": oldest_selector}


class MovingPrior:
    """Favours the next column after each update."""

    def __init__(self, column=0):
        self.column = column

    def __call__(self, batch):
        return favour(batch, self.column)

    def update(self, batch, log_posterior, keep, rng):
        assert log_posterior.shape == batch.mask.shape and len(keep) == len(batch.examples)
        self.column += 1

    def save_pretrained(self, folder):
        (folder / "column.txt").write_text(str(self.column))

    @classmethod
    def from_pretrained(cls, folder):
        return cls(int((folder / "column.txt").read_text()))


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    skip_the_curve(monkeypatch.setattr)


def small_trainer(folder, plugins, **arguments):
    examples = mp.make_examples(tiny_chat(17), 4, first_labels="previous")
    return tiny_trainer(folder, train=examples, keywords=plugins, **arguments)


def labels_of(folder, number):
    lines = (folder / "em_labels" / f"round-{number:03}.jsonl").read_text().splitlines()
    return [json.loads(line)["addressee"] for line in lines]


def test_the_built_in_ones_do_not_choose_the_oldest(tmp_path):
    small_trainer(tmp_path, {}).train()
    assert len(set(labels_of(tmp_path, 2))) > 2


@pytest.mark.parametrize("role", PLUGINS)
def test_each_sets_the_labels_in_training_in_validation_and_after_a_resume(role, tmp_path, caplog):
    validation = mp.make_examples(tiny_chat(20, seed=1, given=True), 4)
    plugins, settings = {role: PLUGINS[role]}, {"validation": validation, "save_total_limit": None}
    small_trainer(tmp_path, plugins, num_em_rounds=1, **settings).train()
    for other in ({}, {role: partial(PLUGINS[role])}):
        with pytest.raises(ValueError, match=f"its custom {role} was oldest_{role}"):
            small_trainer(tmp_path, other, **settings).train(True)

    trainer = small_trainer(tmp_path, plugins, **settings)
    trainer.train(True)
    assert labels_of(tmp_path, 2) == [0] * 16
    oldest = [row["gold_addressees"] == [0] for row in validation if len(row["messages"]) > 1]
    last = trainer.history["rounds"][-1]
    assert last["eval_accuracy"] == pytest.approx(100 * np.mean(oldest))
    assert 1 < last["eval_loss"] < 10  # the model's own, whatever scores the addressees

    trainer.save_model()
    assert f"The {role} oldest_{role} does not travel" in caplog.text


def closure(column, key="hf_madeUpForThisTest"):
    def prior(batch):
        return favour(batch, column) + 0 * len(key)

    return prior


class FixedPrior:
    def __init__(self, column):
        self.column = column

    def __call__(self, batch):
        return favour(batch, self.column)


@pytest.mark.parametrize("make", [closure, FixedPrior, lambda column: lambda batch, at=column: favour(batch, at)])
def test_resuming_refuses_a_plug_in_that_holds_other_values(make, tmp_path):
    small_trainer(tmp_path, {"prior": make(0)}, num_em_rounds=1).train()
    with pytest.raises(ValueError, match="digest of the values in the prior was"):
        small_trainer(tmp_path, {"prior": make(1)}).train(True)
    small_trainer(tmp_path, {"prior": make(0)}, num_em_rounds=1).train(True)

    state_file = tmp_path / "checkpoint-2" / "em_state.json"
    state = json.loads(state_file.read_text())
    assert "madeUp" not in state_file.read_text()
    del state["run"]["digest_of_the_values_in_the_prior"]  # as in a checkpoint of version 1.0
    state_file.write_text(json.dumps(state))
    assert small_trainer(tmp_path, {"prior": make(0)}).train(True).global_step == 4


def train_each_on_ranks(folder, deepspeed):
    skip_the_curve()
    found = {}
    for role, plugin in PLUGINS.items():
        trainer = small_trainer(folder / role, {role: plugin}, save_strategy="no", deepspeed=deepspeed)
        trainer.train()
        found[role] = trainer.args.world_size, trainer.rounds.state.labels.tolist()
    return found


def test_each_sets_the_labels_on_two_ranks(tmp_path):
    assert run_ranks(train_each_on_ranks, tmp_path, None) == [dict.fromkeys(PLUGINS, (2, [0] * 16))] * 2


def test_a_prior_that_learns_goes_on_from_its_checkpoint(tmp_path):
    settings = {"num_em_rounds": 3, "save_total_limit": None}
    small_trainer(tmp_path, {"prior": MovingPrior()}, **settings).train()
    uninterrupted = labels_of(tmp_path, 3)
    assert uninterrupted == [0] + [1] * 15

    shutil.rmtree(tmp_path / "checkpoint-6")
    trainer = small_trainer(tmp_path, {"prior": MovingPrior()}, **settings)
    trainer.train(True)
    trainer.save_model()
    assert labels_of(tmp_path, 3) == uninterrupted
    assert (tmp_path / "prior" / "column.txt").read_text() == "2"


def test_another_model_can_be_the_scorer(tmp_path):
    for part in tiny_model("gpt2"):
        part.save_pretrained(tmp_path / "judge")
    trainer = small_trainer(tmp_path / "run", {"scorer": tmp_path / "judge"})
    trainer.train()
    judge = small_trainer(tmp_path / "alone", {}, model=tiny_model("gpt2"))
    assert labels_of(tmp_path / "run", 2) == judge.predict(trainer.rounds.table.examples).addressees.tolist()


def test_a_scorer_may_rule_a_candidate_out(tmp_path):
    def only_the_oldest(model, processor, batch):
        return np.where(favour(batch, 0) == 0, 0.0, -np.inf)

    small_trainer(tmp_path, {"scorer": only_the_oldest}).train()
    assert labels_of(tmp_path, 2) == [0] * 16


def test_a_known_thread_limits_the_candidates_of_any_prior(tmp_path):
    chat = [message | {"thread": "ab"[index % 2]} for index, message in enumerate(tiny_chat(17))]
    tiny_trainer(tmp_path, train=mp.make_examples(chat, 4, first_labels="previous")).train()
    assert set(labels_of(tmp_path, 2)[3:]) == {0, 2}


def test_a_callback_sees_each_e_step_and_may_stop_the_run(tmp_path):
    seen = []

    class Watch(TrainerCallback):
        def on_e_step_end(self, args, state, control, *, round_number, examples, labels, log_posterior, **kwargs):
            seen.append((round_number, len(examples), labels.tolist(), log_posterior.shape))
            control.should_training_stop = round_number == 3

    trainer = small_trainer(tmp_path, {}, callbacks=[Watch], num_em_rounds=5)
    assert trainer.train().global_step == 4
    assert seen == [(number, 16, labels_of(tmp_path, number), (16, 6)) for number in (2, 3)]
    assert trainer.history["returned_round"] == 2


@pytest.mark.parametrize(
    ("plugins", "message"),
    [
        ({"prior": lambda batch: np.zeros(3)}, r"The prior returned shape \(3,\)"),
        ({"prior": lambda batch: batch.mask * np.nan}, "The prior returned NaN"),
        ({"scorer": lambda model, processor, batch: [0.0]}, "The scorer returned shape"),
        ({"selector": lambda posterior, alpha, rng: (posterior.max(1), posterior.max(1) > 0)}, "integer labels"),
        ({"selector": lambda posterior, *_: (posterior.argmin(1), np.ones(16, bool))}, "no candidate"),
        ({"selector": "top"}, "Pass a function"),
        ({"prior": "structure"}, "args.prior is 'uniform'"),
    ],
)
def test_a_faulty_plug_in_is_named(plugins, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        small_trainer(tmp_path, plugins, save_strategy="no").train()


def test_a_selector_may_count_columns_from_either_end():
    posterior = np.log([[0.1, 0.1, 0.1, 0.7], [0.1, 0.1, 0.7, 0.1], [0.1, 0.7, 0.1, 0.1], [np.nan] * 4])
    labels, keep = apply_selector(lambda table, *_: (table.argmax(1), np.ones(3, bool)), posterior, 1.0, None)
    assert (labels.tolist(), keep.tolist()) == ([-1, -2, 1, -3], [True, True, True, False])
