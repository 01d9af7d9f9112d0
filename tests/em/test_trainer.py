import json

import numpy as np
import pytest
import torch
from tiny import GENERATORS, MODELS, plain_log_likelihood, tiny_chat, tiny_model, tiny_trainer
from transformers import BartConfig, BartForConditionalGeneration, TrainerCallback

import transformers_mpdrg as mp
from transformers_mpdrg.runs.history import read_history


def examples(size=40, first_labels="previous", hide=False, **chat):
    return mp.make_examples(tiny_chat(size, **chat), 4, first_labels=first_labels, hide_given_links=hide)


def labels_of(folder, number):
    return [json.loads(line) for line in (folder / "em_labels" / f"round-{number:03}.jsonl").read_text().splitlines()]


@pytest.mark.parametrize("kind", GENERATORS)
def test_the_e_step_takes_the_papers_posterior(kind, tmp_path):
    data = examples(14)
    frozen = {"learning_rate": 0.0, "addressee_learning_rate": 0.0}
    trainer = tiny_trainer(tmp_path, kind, train=data, alpha=0.5, stratify_selection=False, **frozen)
    trainer.train()
    model, processor = trainer.model.eval(), trainer.processing_class
    rows = labels_of(tmp_path, 2)
    for example, row in zip(data, rows, strict=True):
        scores = [plain_log_likelihood(model, processor, example, z) for z in range(len(example["messages"]))]
        posterior = torch.tensor(scores, dtype=torch.float64).softmax(0).numpy()
        assert row["confidence"] == pytest.approx(posterior.max(), abs=1e-4)
        assert posterior[row["addressee"]] == pytest.approx(posterior.max(), abs=1e-4)
    # The example with one candidate is kept, and takes no place from the top half of the other twelve.
    assert rows[0]["selected"] and sum(row["selected"] for row in rows[1:]) == 6
    ranked = sorted(rows[1:], key=lambda row: -row["confidence"])
    assert [row["selected"] for row in ranked] == [True] * 6 + [False] * 6


def test_round_two_trains_on_round_twos_labels_at_a_rate_above_zero(tmp_path):
    data = examples()
    trainer = tiny_trainer(tmp_path, train=data, alpha=0.5, per_device_train_batch_size=1)
    processor, seen = trainer.processing_class, {1: set(), 2: set()}

    def signature(inputs):
        return tuple(tuple(inputs[name][0].tolist()) for name in ("input_ids", "addressee_ids"))

    def spy(model, args, inputs):
        if model.training:
            assert all(group["lr"] > 0 for group in trainer.optimizer.param_groups)
            seen[len(trainer.history["rounds"])].add(signature(inputs))

    trainer.model.register_forward_pre_hook(spy, with_kwargs=True)
    trainer.train()
    for number in (1, 2):
        pairs = zip(data, labels_of(tmp_path, number), strict=True)
        chosen = [example | {"addressee": row["addressee"]} for example, row in pairs if row["selected"]]
        assert seen[number] == {signature(processor(example)) for example in chosen}
    assert seen[2] - seen[1]


@pytest.mark.parametrize("kind", ["input", "gpt2"])
def test_batch_8_by_1_and_2_by_4_give_one_gradient(kind, tmp_path):
    def gradient(batch, accumulation):
        found = []

        class Catch(TrainerCallback):
            def on_pre_optimizer_step(self, *args, model, **kwargs):
                found.append(torch.cat([parameter.grad.flatten() for parameter in model.parameters()]))

        no_dropout = {"dropout": 0.0} if kind == "input" else {"resid_pdrop": 0.0, "embd_pdrop": 0.0, "attn_pdrop": 0.0}
        sizes = {"per_device_train_batch_size": batch, "gradient_accumulation_steps": accumulation}
        model = tiny_model(kind, **no_dropout)
        tiny_trainer(
            tmp_path / str(batch), model=model, callbacks=[Catch], max_steps=1, max_grad_norm=0, **sizes
        ).train()
        return found[0]

    whole = gradient(8, 1)
    assert whole.norm() > 0.1
    torch.testing.assert_close(gradient(2, 4), whole, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("kind", ["shared", "llama"])
def test_the_m_steps_loss_is_the_models_own(kind, tmp_path):
    trainer = tiny_trainer(tmp_path, kind)
    inputs = trainer.data_collator(list(examples(6)))
    torch.testing.assert_close(trainer.compute_loss(trainer.model, inputs), trainer.model(**inputs).loss)


def test_the_addressee_table_has_its_own_learning_rate(tmp_path):
    model, processor = tiny_model("shared", listens=False)
    before = {name: parameter.clone() for name, parameter in model.named_parameters()}
    tiny_trainer(
        tmp_path, model=(model, processor), max_steps=1, learning_rate=1e-5, addressee_learning_rate=0.1
    ).train()
    moved = {name: (parameter - before[name]).abs().max().item() for name, parameter in model.named_parameters()}
    assert moved.pop("model.encoder.addressee_embeddings.weight") == pytest.approx(0.1, rel=0.01)
    assert moved.pop("model.encoder.addressee_bias.weight") == pytest.approx(0.1, rel=0.01)
    assert 0 < max(moved.values()) < 2e-5


def test_given_links_stay_fixed_and_selected(tmp_path):
    data = examples(given=True, hide=0.5)
    tiny_trainer(tmp_path, train=data, alpha=0.1).train()
    pairs = [pair for pair in zip(data, labels_of(tmp_path, 2), strict=True) if pair[0]["reply_source"] == "given"]
    assert len(pairs) > 10
    assert all(row["selected"] and row["reply_to"] == example["reply_to"] for example, row in pairs)


def test_without_an_e_step_it_fine_tunes_on_each_example_once_a_round(tmp_path, monkeypatch):
    trainer = tiny_trainer(tmp_path, train=examples(33, None, given=True), do_e_step=False)
    monkeypatch.setattr(trainer.e_step, "score", None)
    assert trainer.train().global_step == 8
    assert labels_of(tmp_path, 1) == labels_of(tmp_path, 2)


def test_sampling_gives_other_labels_than_hard_em(tmp_path):
    for hard in (True, False):
        tiny_trainer(tmp_path / str(hard), hard_em=hard, model=tiny_model(listens=False)).train()
    hard, sampled = (labels_of(tmp_path / str(hard), 2) for hard in (True, False))
    assert [row["confidence"] for row in hard] == [row["confidence"] for row in sampled]
    assert sum(a["addressee"] != b["addressee"] for a, b in zip(hard, sampled, strict=True)) > 10


def test_a_round_writes_its_changed_labels_with_their_texts_and_scores(tmp_path):
    texts = {"ana": "wifi drops\nhourly", "bo": "\x1b[2J<b>hi</b>", "cy": "which card?"}
    chat = [{"conversation": "room", "id": name, "speaker": name, "text": text} for name, text in texts.items()]
    scorer = lambda model, processor, batch: np.log([[0.3, 0.1, 1, 1]] * len(batch.mask))  # noqa: E731
    data = mp.make_examples(chat, 2, first_labels="previous")
    data = data.map(lambda row: {"response": row["response"] + "\x1b[2J"}, keep_in_memory=True)
    tiny_trainer(tmp_path, train=data, keywords={"scorer": scorer}, alpha=1.0).train()
    heading, _, block = (tmp_path / "em_labels" / "round-002-changes.txt").read_text().split("\n\n")
    assert "would change 1 of 2 labels, and 1 of those" in heading and "\x1b" not in block
    title, _, new, was, response = (" ".join(line.split()) for line in block.splitlines())
    assert title == "== room, message cy: changed, and is trained on"
    assert new == "new 0.50 -1.20 0.75 ana: wifi drops hourly" and was.startswith("was 0.50 -2.30 0.25 bo: ")
    assert response == r"response cy: which card?\x1b[2J"


def test_each_round_takes_a_fresh_shard(tmp_path):
    tiny_trainer(tmp_path, shard_size=13, num_em_rounds=3).train()
    assert len({row["id"] for number in (1, 2, 3) for row in labels_of(tmp_path, number)}) == 39


def test_the_history_and_the_log_hold_each_round(tmp_path, caplog):
    validation = examples(seed=1, given=True)
    options = {"predict_with_generate": True, "generation_max_length": 6, "generation_num_beams": 1}
    trainer = tiny_trainer(tmp_path, validation=validation, alpha_floor=0.4, **options)
    trainer.train()
    history = read_history(tmp_path)
    assert (history["format_version"], history["world_size"], history["distributed_type"]) == (1, 1, "NO")
    second = history["rounds"][1]
    assert second["alpha"] == 0.4 and "alpha is alpha_floor" in caplog.text
    first_labels, second_labels = ([row["addressee"] for row in labels_of(tmp_path, number)] for number in (1, 2))
    assert second["labels_changed"] == pytest.approx(np.mean(np.array(first_labels) != second_labels))
    assert second["mean_confidence"] == pytest.approx(np.mean([row["confidence"] for row in labels_of(tmp_path, 2)]))
    previous = [row["addressee"] == len(row["messages"]) - 1 for row in validation if len(row["messages"]) > 1]
    assert second["eval_previous_accuracy"] == pytest.approx(100 * np.mean(previous))
    assert {"eval_accuracy", "eval_top30_accuracy", "eval_bleu_4", "eval_echo"} < second.keys() and second[
        "marginal_log_likelihood"
    ] < 0
    assert [entry["em_round"] for entry in trainer.state.log_history if "em_alpha" in entry] == [1, 2]
    assert (tmp_path / "em_history.png").read_bytes().startswith(b"\x89PNG")


def test_training_ends_with_the_best_checkpoint(tmp_path):
    # Taking the highest loss for the best makes round 1 the winner.
    trainer = tiny_trainer(tmp_path, validation=examples(seed=1), num_em_rounds=3, greater_is_better=True)
    trainer.train()
    losses = [record["eval_loss"] for record in trainer.history["rounds"]]
    assert losses[0] > losses[2]
    assert trainer.evaluate()["eval_loss"] == pytest.approx(losses[0])
    assert sorted(path.name for path in tmp_path.glob("checkpoint-*")) == ["checkpoint-15", "checkpoint-5"]


def test_some_given_links_are_held_out_to_fit_the_weight(tmp_path):
    trainer = tiny_trainer(tmp_path, train=examples(220, given=True, hide=0.3), prior="structure", shard_size=32)
    trainer.train()
    rounds = trainer.rounds
    assert len(rounds.held_out) > 20 and not np.isin(rounds.held_out, rounds.pool).any()
    first, second = trainer.history["rounds"]
    # A random model's likelihood is noise, and is all but ignored.
    assert second["likelihood_weight"] == first["eval_likelihood_weight"] < 0.2


def test_the_prior_of_examples_is_the_parsers_on_the_chat_and_respects_known_threads(tmp_path):
    chat = [message | {"thread": "ab"[index % 2]} for index, message in enumerate(tiny_chat(30))]
    rounds = tiny_trainer(tmp_path, train=mp.make_examples(chat, 4), prior="structure").rounds
    structure = mp.DiscourseParser.from_pretrained().structure
    prior = rounds.e_step.score(rounds.table, np.arange(10, 29), rounds.known, prune=False, description=None).log_prior
    assert np.isinf(prior[:, [1, 3]]).all()
    for row, ranking, index in zip(prior, list(structure.rank(chat))[11:], range(11, 30), strict=True):
        assert row[2] == pytest.approx(ranking.log_probs[ranking.ids.index(f"m{index - 2}")], abs=1e-4)


def test_pruning_scores_fewer_candidates(tmp_path):
    trainer = tiny_trainer(tmp_path, prior="structure", prune_top_k=2)
    rounds = trainer.rounds
    full, pruned = (
        trainer.e_step.score(rounds.table, rounds.pool, rounds.known, prune=prune, description=None).log_likelihood
        for prune in (False, True)
    )
    kept = np.isfinite(pruned)
    assert (kept.sum(1) == 2).all()
    np.testing.assert_allclose(pruned[kept], full[kept], atol=1e-4)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"alpha": 0}, "alpha is 0. It is a share"),
        ({"alpha": 1.5}, "above 0 and at most 1"),
        ({"num_train_epochs": 5}, "set num_em_rounds"),
        ({"prune_top_k": 3}, "set prior='structure'"),
        ({"train": tiny_chat()}, "Build it with `make_examples"),
    ],
)
def test_a_bad_setting_names_its_remedy(arguments, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        tiny_trainer(tmp_path, **arguments)


def test_an_addressee_outside_the_context_is_refused(tmp_path):
    with pytest.raises(ValueError, match="Example 0 of train_dataset has addressee 7, but its context has 1"):
        tiny_trainer(tmp_path, train=examples().map(lambda _: {"addressee": 7}, keep_in_memory=True))


def test_stock_bart_is_refused_as_it_would_ignore_the_labels(tmp_path):
    stock = BartForConditionalGeneration(BartConfig(vocab_size=10, **MODELS["input"]))
    with pytest.raises(ValueError, match="no addressee table"):
        tiny_trainer(tmp_path, model=(stock, tiny_model()[1]))


def test_a_folder_with_files_is_not_overwritten_unless_asked(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(ValueError, match="is not empty"):
        tiny_trainer(tmp_path).train()
    tiny_trainer(tmp_path, overwrite_output_dir=True, num_em_rounds=1).train()
    assert (tmp_path / "notes.txt").read_text() == "mine"
