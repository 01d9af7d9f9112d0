import json
import os
import shutil
import sys
from pathlib import Path

import huggingface_hub
import pytest
import torch
from peft import (
    AutoPeftModelForCausalLM,
    AutoPeftModelForSeq2SeqLM,
    LoraConfig,
    PeftModel,
    PromptTuningConfig,
    get_peft_model,
)
from tiny import plain_log_likelihood, tiny_chat, tiny_model, tiny_trainer
from tiny_checkpoints import stock_checkpoint
from transformers import (
    AutoModelForCausalLM,
    AutoModelForSeq2SeqLM,
    AutoTokenizer,
    BartForConditionalGeneration,
    pipeline,
)

from transformers_mpdrg import AddresseeBartForConditionalGeneration, AddresseeProcessor, load_model, make_examples
from transformers_mpdrg.core.errors import InputError
from transformers_mpdrg.runs.lora import with_lora

EXAMPLE = {"messages": tiny_chat(4), "speaker": "cy", "response": "wifi driver swap"}
LORA = {"use_lora": True, "lora_rank": 4, "learning_rate": 1e-2}


def opened(name, kind):
    mode = {"addressee_mode": kind} if kind in ("shared", "focus") else {}
    return load_model(name, **mode), AddresseeProcessor.from_pretrained(name)


def scores(model, processor):
    return [plain_log_likelihood(model.eval(), processor, EXAMPLE, addressee) for addressee in range(4)]


@pytest.fixture(scope="module", params=["input", "shared", "gpt2"])
def run(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp(request.param)
    base = stock_checkpoint(folder / "stock", request.param)
    trainer = tiny_trainer(folder / "run", model=opened(base, request.param), **LORA)
    trainer.train()
    trainer.save_model()
    return request.param, base, folder / "run", trainer


def test_only_the_adapter_and_the_tables_train(run):
    kind, base, folder, trainer = run
    before, after = opened(base, kind)[0].state_dict(), load_model(folder).state_dict()
    assert before.keys() == after.keys()
    changed = {name for name in before if not torch.equal(before[name], after[name])}
    tables = {name for name in before if "addressee_" in name}
    assert len(tables) == {"input": 1, "shared": 2}.get(kind, 0)
    assert tables < changed
    assert not [name for name in changed - tables if any(part in name for part in ("norm", "ln_", "embed", "head"))]


def test_the_merged_model_the_adapter_and_the_checkpoint_are_the_trained_model(run):
    _, _, folder, trainer = run
    expected = scores(trainer.model, trainer.processing_class)
    assert len(set(expected)) == 4
    assert not list(folder.glob("adapter_*")) and not list(folder.glob("*/model.safetensors"))
    for source in (folder, folder / "adapter", folder / f"checkpoint-{trainer.state.global_step}"):
        model = load_model(source)
        assert not isinstance(model, PeftModel) and all(weight.requires_grad for weight in model.parameters())
        assert scores(model, AddresseeProcessor.from_pretrained(source)) == pytest.approx(expected, abs=1e-3)
        assert model.generation_config.max_new_tokens == trainer.model.generation_config.max_new_tokens


def test_a_pipeline_opens_the_adapter_with_its_own_processor(run):
    _, _, folder, _ = run
    merged, adapted = (pipeline("multi-party-response", model=str(source)) for source in (folder, folder / "adapter"))
    assert adapted.processor.window == 4
    assert adapted(EXAMPLE | {"addressee": "all"}) == merged(EXAMPLE | {"addressee": "all"})


@pytest.mark.filterwarnings("ignore:Found unexpected adapter keys")
def test_no_loader_silently_drops_the_addressee_table(run):
    kind, base, folder, trainer = run
    processor, expected = trainer.processing_class, scores(trainer.model, trainer.processing_class)
    trainer.model.save_pretrained(folder / "by-hand")
    for source in (str(folder / name) for name in ("adapter", "by-hand", f"checkpoint-{trainer.state.global_step}")):
        right = [PeftModel.from_pretrained(opened(base, kind)[0], source)]
        if kind in ("input", "shared"):
            for load in (AutoPeftModelForSeq2SeqLM, AutoModelForSeq2SeqLM, BartForConditionalGeneration):
                with pytest.raises(ValueError, match="addressee_"):
                    load.from_pretrained(source)
        else:
            right += [load.from_pretrained(source) for load in (AutoPeftModelForCausalLM, AutoModelForCausalLM)]
        if kind == "input":
            right.append(AddresseeBartForConditionalGeneration.from_pretrained(source))
        if kind == "shared":
            with pytest.raises(ValueError, match="addressee_bias"):
                AddresseeBartForConditionalGeneration.from_pretrained(source)
        for model in right:
            assert scores(model, processor) == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("template", [None, "<s>{{ messages[0].content }}\nreply:"])
def test_a_merged_causal_model_says_the_same_in_stock_transformers(tmp_path, template):
    model, processor = tiny_model("llama")
    processor.tokenizer.chat_template = template
    trainer = tiny_trainer(tmp_path, model=(model, processor), num_em_rounds=1, **LORA)
    trainer.train()
    trainer.save_model()
    stock, tokenizer = AutoModelForCausalLM.from_pretrained(tmp_path), AutoTokenizer.from_pretrained(tmp_path)
    ours = pipeline("multi-party-response", model=trainer.model, processor=processor)
    said = []
    for reply in ours(EXAMPLE | {"addressee": "all"}):
        example = EXAMPLE | {"addressee": reply["addressee"]}
        inputs = tokenizer(processor.prompt(example), add_special_tokens=not template, return_tensors="pt")
        text = tokenizer.decode(stock.generate(**inputs)[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
        said.append(processor.restore_names(example, text.strip().partition("\n")[0]))
        assert said[-1] == reply["response"]
    assert any(said)


@pytest.mark.parametrize("kind", ["shared", "llama"])
def test_resuming_and_gradient_checkpointing_change_nothing(tmp_path, kind):
    def trained(name, resume=None, **arguments):
        trainer = tiny_trainer(tmp_path / name, kind, **LORA, **arguments)
        trainer.train(resume)
        return {name: weight for name, weight in trainer.model.named_parameters() if weight.requires_grad}

    whole = trained("whole")
    shutil.copytree(tmp_path / "whole", tmp_path / "cut", ignore=shutil.ignore_patterns("checkpoint-10"))
    torch.testing.assert_close(trained("cut", resume=True), whole, rtol=0, atol=0)
    torch.testing.assert_close(trained("checkpointed", gradient_checkpointing=True), whole, rtol=0, atol=1e-4)


def test_the_best_checkpoint_is_the_one_saved(tmp_path):
    validation = make_examples(tiny_chat(12, seed=1, given=True), 4)
    trainer = tiny_trainer(tmp_path, "shared", validation=validation, greater_is_better=True, **LORA)
    trainer.train()
    trainer.save_model()
    saved, first, last = (
        scores(load_model(tmp_path / name), trainer.processing_class) for name in ("", "checkpoint-5", "checkpoint-10")
    )
    assert saved == pytest.approx(first, abs=1e-3) and saved != pytest.approx(last, abs=1e-3)


def test_a_base_that_the_run_would_replace_is_kept_and_moves_with_it(tmp_path):
    base = stock_checkpoint(tmp_path / "run", "input")
    trainer = tiny_trainer(base, model=opened(base, "input"), num_em_rounds=1, overwrite_output_dir=True, **LORA)
    trainer.train()
    trainer.save_model()
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    expected = scores(trainer.model, trainer.processing_class)
    assert scores(load_model(moved / "adapter"), trainer.processing_class) == pytest.approx(expected, abs=1e-3)
    shutil.rmtree(moved / "lora_base")
    with pytest.raises(ValueError, match="merged model at the top"):
        load_model(moved / "adapter")


def test_a_users_own_peft_model(tmp_path):
    def wrapped(**settings):
        model, processor = opened(base, "shared")
        return get_peft_model(model, LoraConfig(r=2, target_modules=["q_proj"], **settings)), processor

    base = stock_checkpoint(tmp_path / "stock", "shared")
    for frozen, kept in (("addressee_embeddings", None), ("addressee_bias", ["addressee_embeddings"])):
        with pytest.raises(ValueError, match=f"{frozen} is frozen.*modules_to_save"):
            tiny_trainer(tmp_path / "run", model=wrapped(modules_to_save=kept))
    model, processor = wrapped(modules_to_save=["addressee_embeddings", "addressee_bias"])
    trainer = tiny_trainer(tmp_path / "run", model=(model, processor))
    trainer.train()
    trainer.save_model()
    assert json.loads((tmp_path / "run/adapter/adapter_config.json").read_text())["r"] == 2
    PeftModel.save_pretrained(model, tmp_path / "bare")
    for name in ("run", "run/adapter", "bare"):
        assert scores(load_model(tmp_path / name), processor) == pytest.approx(scores(model, processor), abs=1e-3)

    again = PeftModel.from_pretrained(opened(base, "shared")[0], tmp_path / "run/adapter", is_trainable=True)
    tiny_trainer(tmp_path / "again", model=(again, processor), num_em_rounds=1).train()
    assert scores(load_model(tmp_path / "again/checkpoint-5"), processor) == pytest.approx(
        scores(again, processor), abs=1e-3
    )


def adapter_on(base, folder, **options):
    """Train an adapter on `base` for one round. Returns the trained model's scores, and its processor."""
    model, processor = load_model(base, **options), tiny_model("gpt2")[1]
    trainer = tiny_trainer(folder, model=(model, processor), num_em_rounds=1, save_strategy="no", **LORA)
    trainer.train()
    trainer.save_model()
    return scores(trainer.model, processor), processor


def test_an_adapter_remembers_the_subfolder_of_its_base(tmp_path):
    tiny_model("gpt2", seed=1)[0].save_pretrained(tmp_path / "base")
    tiny_model("gpt2", seed=2)[0].save_pretrained(tmp_path / "base/better")
    expected, processor = adapter_on(tmp_path / "base", tmp_path / "run", subfolder="better")
    assert scores(load_model(tmp_path / "run/adapter"), processor) == pytest.approx(expected, abs=1e-3)
    assert not (tmp_path / "run/lora_base").exists()


@pytest.mark.parametrize("chosen", [{}, {"revision": "old"}, {"subfolder": "better"}])
def test_an_adapter_finds_its_base_on_the_hub_after_the_branch_has_moved(tmp_path, monkeypatch, chosen):
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    repository, commits = tmp_path / "cache/models--me--base", {"main": "a" * 40, "old": "b" * 40, "next": "c" * 40}
    (repository / "refs").mkdir(parents=True)
    for seed, (branch, commit) in enumerate(commits.items()):
        tiny_model("gpt2", seed=seed)[0].save_pretrained(repository / "snapshots" / commit)
        (repository / "refs" / branch).write_text(commit)
    tiny_model("gpt2", seed=9)[0].save_pretrained(repository / "snapshots" / commits["main"] / "better")
    cached = {"cache_dir": tmp_path / "cache", "local_files_only": True}

    expected, processor = adapter_on("me/base", tmp_path / "run", **cached, **chosen)
    (repository / "refs/main").write_text(commits["next"])
    assert scores(load_model(tmp_path / "run/adapter", **cached), processor) == pytest.approx(expected, abs=1e-3)
    # peft has no setting for a subfolder, so only that base is copied.
    assert (tmp_path / "run/lora_base").exists() == ("subfolder" in chosen)


@pytest.mark.skipif(sys.platform != "linux", reason="reads the process's memory map")
def test_no_file_is_replaced_while_it_is_mapped(tmp_path, monkeypatch):
    replace, was_mapped = os.rename, {}

    def watched(draft, target):
        was_mapped[Path(target).name] = str(target) in Path("/proc/self/maps").read_text()
        return replace(draft, target)

    monkeypatch.setattr(os, "rename", watched)
    with_lora(tiny_model()[0], use_lora=True, rank=2).save_pretrained(tmp_path)
    assert was_mapped["adapter_model.safetensors"] is False


def test_a_users_peft_config_is_used_and_keeps_the_addressee_table_trainable():
    config = LoraConfig(r=2, target_modules=["q_proj"])
    model = with_lora(tiny_model("shared")[0], use_lora=False, rank=8, peft_config=config)
    trained = [name for name, weight in model.named_parameters() if weight.requires_grad]
    assert sum("addressee_" in name for name in trained) == 2
    assert all("addressee_" in name or "q_proj.lora_" in name for name in trained)
    assert model.active_peft_config.r == 2 and config.modules_to_save is None
    with pytest.raises(InputError, match="already has an adapter"):
        with_lora(model, use_lora=False, rank=8, peft_config=config)


@pytest.mark.parametrize(
    ("config", "message"),
    [
        (PromptTuningConfig(num_virtual_tokens=2), "cannot be merged"),
        (LoraConfig(target_modules=["x"]), "does not fit"),
    ],
)
def test_a_peft_config_that_cannot_work_is_refused(config, message):
    with pytest.raises(InputError, match=message):
        with_lora(tiny_model("llama")[0], use_lora=False, rank=8, peft_config=config)
