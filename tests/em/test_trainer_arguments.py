"""Each argument of transformers' Trainer is honoured or refused."""

import numpy as np
import pytest
import torch
from runs import skip_the_curve
from tiny import tiny_chat, tiny_model, tiny_trainer
from transformers import EarlyStoppingCallback, TrainerCallback

import transformers_mpdrg as mp


@pytest.fixture(autouse=True)
def no_curve(monkeypatch):
    skip_the_curve(monkeypatch.setattr)


def examples(size=9, **chat):
    return mp.make_examples(tiny_chat(size, **chat), 4, first_labels="previous")


def trainer_for(folder, **arguments):
    """One step a round."""
    return tiny_trainer(folder, **{"train": examples(), "save_strategy": "no"} | arguments)


def test_a_name_and_examples_are_enough(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for part in tiny_model():
        part.save_pretrained("start")
    trainer = mp.EMTrainer("start", train_dataset=examples())
    assert trainer.train().global_step == trainer.args.num_em_rounds == 6
    assert isinstance(mp.EMTrainer(mp.load_model("start")).processing_class, mp.AddresseeProcessor)


def test_peft_config_chooses_the_adapter(tmp_path):
    peft = pytest.importorskip("peft")
    trainer = trainer_for(tmp_path, keywords={"peft_config": peft.LoraConfig(r=2, target_modules=["q_proj"])})
    adapted = {name.split(".lora_")[0].rpartition(".")[2] for name in trainer.model.state_dict() if ".lora_" in name}
    assert adapted == {"q_proj"} and trainer.model.active_peft_config.r == 2


@pytest.mark.parametrize("kind", ["input", "gpt2"])
def test_compute_loss_func_is_the_loss(kind, tmp_path):
    def constant(outputs, labels, num_items_in_batch):
        assert outputs.logits.shape[:2] == labels.shape and num_items_in_batch == (labels != -100).sum()
        return 0 * outputs.logits.sum() + 7

    assert trainer_for(tmp_path, kind=kind, keywords={"compute_loss_func": constant}).train().training_loss == 7


def test_compute_metrics_gets_logits_unless_replies_are_generated(tmp_path):
    validation, seen = examples(12, given=True), []

    def compute_metrics(prediction):
        seen.append(prediction)
        return {"mine": 1.0}

    def evaluate(preprocess=None, **arguments):
        keywords = {"compute_metrics": compute_metrics, "preprocess_logits_for_metrics": preprocess}
        metrics = trainer_for(tmp_path, validation=validation, keywords=keywords, **arguments).evaluate()
        assert metrics["eval_mine"] == 1 and "eval_accuracy" in metrics
        return seen.pop()

    logits = evaluate()
    assert logits.predictions.shape[:2] == logits.label_ids.shape and len(logits.label_ids) == 11
    tokens = evaluate(lambda logits, labels: logits.argmax(-1), include_for_metrics=["inputs"])
    is_response = tokens.label_ids != -100
    assert (tokens.predictions == logits.predictions.argmax(-1))[is_response].all() and len(tokens.inputs) == 11
    replies = evaluate(predict_with_generate=True, generation_max_length=6, generation_num_beams=1)
    assert replies.label_ids == list(validation["response"])


def test_model_init_gives_each_training_a_fresh_model(tmp_path):
    processor = tiny_model()[1]
    args = mp.EMTrainingArguments(
        tmp_path, num_em_rounds=2, prior="uniform", save_strategy="no", overwrite_output_dir=True
    )
    trainer = mp.EMTrainer(
        args=args, train_dataset=examples(), processing_class=processor, model_init=lambda: tiny_model()[0]
    )
    assert trainer.train().training_loss == trainer.train().training_loss
    assert trainer.inference.model is trainer.model


def test_several_evaluation_sets_are_each_reported(tmp_path):
    sets = {"irc": examples(12, seed=1, given=True), "slack": examples(7, seed=2)}
    trainer = trainer_for(tmp_path, validation=sets, metric_for_best_model="slack_loss", save_strategy="epoch")
    trainer.train()
    record = trainer.history["rounds"][-1]
    assert record["eval_loss"] == record["eval_irc_loss"] != record["eval_slack_loss"]
    assert "eval_irc_accuracy" in record and "eval_slack_accuracy" not in record
    assert trainer.evaluate("slack")["eval_loss"] == pytest.approx(trainer.state.best_metric)


def test_predict_labels_every_example_in_the_order_given_and_tells_the_callbacks(tmp_path):
    events = []

    class Watch(TrainerCallback):
        def on_prediction_step(self, *args, **kwargs):
            events.append("step")

        def on_predict(self, *args, metrics, **kwargs):
            events.append(metrics)

    chat = tiny_chat(14)
    chat[5]["reply_to"] = ["m3"]
    data, order = mp.make_examples(chat, 4), np.random.default_rng(0).permutation(13)
    trainer = trainer_for(tmp_path, callbacks=[Watch])
    straight, shuffled = trainer.predict(data), trainer.predict(data.select(order))
    assert straight.posteriors.shape == (13, 6) and len(set(straight.addressees)) > 2
    np.testing.assert_allclose(straight.posteriors.sum(1), 1, atol=1e-5)
    np.testing.assert_array_equal(straight.addressees, straight.posteriors.argmax(1))
    np.testing.assert_array_equal(shuffled.addressees, straight.addressees[order])
    np.testing.assert_allclose(shuffled.posteriors, straight.posteriors[order], atol=1e-5)

    _, _, metrics, _, outcomes = shuffled
    assert events[0] == "step" and events[-1] == metrics and len(outcomes["correct"]) == 1


def test_early_stopping_works_with_default_settings(tmp_path):
    settings = {"num_em_rounds": 6, "greater_is_better": True, "save_strategy": "epoch"}  # the loss falls
    trainer = trainer_for(tmp_path, validation=examples(), callbacks=[EarlyStoppingCallback()], **settings)
    trainer.train()
    assert (len(trainer.history["rounds"]), trainer.history["returned_round"]) == (2, 1)


def test_eval_delay_skips_the_first_rounds(tmp_path):
    trainer = trainer_for(tmp_path, validation=examples(), eval_delay=2)
    trainer.train()
    assert ["eval_loss" in record for record in trainer.history["rounds"]] == [False, True]


def test_the_order_follows_data_seed_and_the_sampling_strategy(tmp_path):
    def order(**arguments):
        rounds = trainer_for(tmp_path, train=examples(40), **arguments).rounds
        rounds.begin(1, None)
        return rounds.training_order().tolist()

    assert order(seed=1, data_seed=5) == order(seed=2, data_seed=5) != order(seed=1)
    assert order(train_sampling_strategy="sequential") == list(range(39))


def test_full_eval_casts_the_model(tmp_path):
    trainer = trainer_for(tmp_path, validation=examples(), bf16_full_eval=True)
    assert np.isfinite(trainer.evaluate()["eval_loss"]) and trainer.model.dtype == torch.bfloat16


def unused(*args, **kwargs):
    raise AssertionError


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"label_names": ["targets"]}, "label_names is"),
        ({"length_column_name": "size"}, "length_column_name is"),
        ({"train_sampling_strategy": "batch_rebalance"}, "orders its own examples"),
        ({"keywords": {"model_init": unused}}, "and not both"),
        ({"keywords": {"preprocess_logits_for_metrics": unused}}, "Pass that too"),
        ({"keywords": {"compute_loss_func": unused}, "label_smoothing_factor": 0.1}, "cannot apply"),
        ({"keywords": {"compute_metrics": unused}, "prediction_loss_only": True}, "would skip compute_metrics"),
        ({"keywords": {"optimizers": (object(), None)}, "addressee_learning_rate": 1.0}, "parameter group"),
        ({"callbacks": [EarlyStoppingCallback()]}, "needs validation data"),
    ],
)
def test_what_cannot_be_honoured_is_refused(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        trainer_for(tmp_path, **arguments).train()
