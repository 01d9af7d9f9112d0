"""The mode in which the encoder reads only the addressee, on every kind of encoder-decoder that has it."""

import json

import numpy as np
import pytest
import torch
from tiny import BART, TOPICS, plain_log_likelihood, tiny_chat, tiny_model
from tiny_checkpoints import saved_checkpoint, stock_checkpoint
from transformers import (
    AutoModel,
    BartConfig,
    BartForConditionalGeneration,
    BertTokenizer,
    GenerationConfig,
    MBartConfig,
    MBartForConditionalGeneration,
    MBartTokenizer,
    T5Config,
    T5ForConditionalGeneration,
    T5Tokenizer,
    pipeline,
)

import transformers_mpdrg as mp
from mpdrg.cli import main
from transformers_mpdrg.models.backbones.focus import CONTRAST
from transformers_mpdrg.models.replies import generate_replies
from transformers_mpdrg.models.scoring import score_candidates

MESSAGES = [{"speaker": "ana", "text": "wifi driver"}, {"speaker": "bo", "text": "printer sound swap"}]
EXAMPLE = {"messages": MESSAGES, "speaker": "cy", "response": "kernel backup"}
PIECES = [(piece, -1.0) for piece in ("▁", "▁Speaker", "#", "1", "2", ":", *(f"▁{topic}" for topic in TOPICS))]
QUICK = {"num_em_rounds": 2, "use_cpu": True, "disable_tqdm": True, "save_strategy": "no"}


def save_stock(folder, kind):
    torch.manual_seed(0)
    if kind == "bart":
        return stock_checkpoint(folder, "input")
    if kind == "chinese-bart":
        words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "speaker", "#", "1", "2", ":", "你", "好", *TOPICS]
        tokenizer = BertTokenizer({word: number for number, word in enumerate(words)})
        ids = {"pad_token_id": 0, "bos_token_id": 2, "eos_token_id": 3, "decoder_start_token_id": 3}
        model = BartForConditionalGeneration(BartConfig(vocab_size=len(tokenizer), init_std=0.2, **ids, **BART))
    elif kind == "mbart":
        tokenizer = MBartTokenizer([(token, 0.0) for token in ("<s>", "<pad>", "</s>", "<unk>")] + PIECES)
        model = MBartForConditionalGeneration(MBartConfig(vocab_size=len(tokenizer), init_std=0.2, **BART))
    else:
        tokenizer = T5Tokenizer([(token, 0.0) for token in ("<pad>", "</s>", "<unk>")] + PIECES, extra_ids=0)
        shape = {"d_model": 32, "d_kv": 16, "d_ff": 64, "num_layers": 1, "num_heads": 2}
        model = T5ForConditionalGeneration(T5Config(vocab_size=len(tokenizer), decoder_start_token_id=0, **shape))
    model.save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


def train(model, folder, processor=None, **settings):
    examples = mp.make_examples(tiny_chat(17), 3, first_labels="previous")
    args = mp.EMTrainingArguments(str(folder), **QUICK | settings)
    trainer = mp.EMTrainer(model, args, train_dataset=examples, processing_class=processor)
    trainer.train()
    trainer.save_model()
    return trainer


@pytest.mark.parametrize(
    ("kind", "use_lora"), [("bart", True), ("chinese-bart", False), ("mbart", False), ("t5", False), ("t5", True)]
)
def test_a_stock_model_trains_reloads_and_heeds_its_addressee(tmp_path, kind, use_lora):
    trainer = train(save_stock(tmp_path / "stock", kind), tmp_path / "run", use_lora=use_lora, learning_rate=1e-3)
    expected = [plain_log_likelihood(trainer.model.eval(), trainer.processing_class, EXAMPLE, at) for at in (0, 1, -1)]
    assert min(abs(expected[0] - other) for other in expected[1:]) > 1e-3

    for folder in [tmp_path / "run", *([tmp_path / "run" / "adapter"] if use_lora else [])]:
        model, processor = mp.load_model(folder), mp.AddresseeProcessor.from_pretrained(folder)
        assert (model.config.addressee_mode, processor.backbone_name) == ("focus", "focus")
        (scored,) = score_candidates(model, processor, [EXAMPLE], [[0, 1, -1]])
        assert scored.log_likelihoods == pytest.approx(expected, abs=1e-3)

    request = {"messages": MESSAGES, "speaker": "cy", "addressee": 0}
    (written,) = model.generate(**processor(request), max_length=8, num_beams=1)
    learned = processor(EXAMPLE)["labels"]
    assert written[0] == model.prepare_decoder_input_ids_from_labels(learned)[0, 0]
    assert written[-1] == processor.backbone.closing[0]
    reply = pipeline("multi-party-response", model=str(tmp_path / "run"))(request, max_length=8, num_beams=1)[
        "response"
    ]
    text = processor.tokenizer.decode(written, skip_special_tokens=True)
    assert reply.replace(" ", "") == processor.restore_names(request, text).replace(" ", "")


def test_the_chinese_bart_has_the_papers_mode_too_and_writes_without_spaces(tmp_path):
    stock = save_stock(tmp_path / "stock", "chinese-bart")
    trainer = train(mp.load_model(stock), tmp_path / "run")
    model, processor = trainer.model.eval(), trainer.processing_class
    assert processor(EXAMPLE | {"addressee": 0})["addressee_ids"].any()
    only_chinese = {"prefix_allowed_tokens_fn": lambda _, ids: [10 + len(ids) % 2], "no_repeat_ngram_size": 0}
    options = {"max_length": 5, "forced_bos_token_id": None, "forced_eos_token_id": None, "num_beams": 1}
    inputs = dict(processor({"messages": MESSAGES, "speaker": "cy"}))
    assert processor.backbone.generate(model, inputs, **options, **only_chinese) == ["好你好你"]


def test_mbart_takes_the_chats_language(tmp_path):
    chat = tmp_path / "chat.jsonl"
    chat.write_text("".join(json.dumps(row) + "\n" for row in tiny_chat(9)))
    stock = save_stock(tmp_path / "stock", "mbart")
    flags = ["train", f"--train_file={chat}", f"--model_name_or_path={stock}", "--num_em_rounds=1"]
    assert main([*flags, "--src_lang=ru_RU", f"--output_dir={tmp_path / 'run'}"]) == 0
    processor = mp.AddresseeProcessor.from_pretrained(tmp_path / "run")
    russian = processor.tokenizer.convert_tokens_to_ids("ru_RU")
    assert processor(EXAMPLE)["labels"][0, -1] == russian
    assert GenerationConfig.from_pretrained(tmp_path / "run").decoder_start_token_id == russian
    assert main([*flags, "--src_lang=russian", f"--output_dir={tmp_path / 'other'}"]) != 0


def test_the_encoder_reads_the_addressee_alone_and_names_come_back_as_its_writer():
    _, processor = tiny_model("focus")
    messages = [*MESSAGES, {"speaker": "cy", "text": "@ana or @bo or @cy"}]
    example = {"messages": messages, "speaker": "cy"}
    inputs = processor([example | {"addressee": at} for at in (0, 2, None)])
    assert processor.tokenizer.batch_decode(inputs["input_ids"], skip_special_tokens=True) == [
        "Speaker #2: wifi driver",
        "Speaker #1: Speaker #2 or Speaker #2 or Speaker #1",
        "",
    ]
    assert [processor.restore_names(example | {"addressee": at}, "hi Speaker #2") for at in (0, 1)] == [
        "hi ana",
        "hi bo",
    ]


def test_with_its_links_shown_an_addressee_comes_after_its_parent():
    _, processor = tiny_model("focus", processor_options={"show_links": True})
    messages = [{"id": "a", "speaker": "cy", "text": "wifi"}, {"id": "b", "speaker": "bo", "text": "swap"}]
    messages.append({"id": "c", "speaker": "ana", "text": "driver", "reply_to": ["a"]})
    inputs = processor([{"messages": messages, "speaker": "cy", "addressee": at} for at in (2, 1)])
    read = [processor.tokenizer.decode(row).replace("<pad>", "") for row in inputs["input_ids"]]
    assert read == ["<s>Speaker #1: wifi</s>Speaker #2: driver</s>", "<s>Speaker #2: swap</s>"]


def test_a_message_is_encoded_once_for_all_its_replies_and_never_from_old_weights():
    model, processor = tiny_model("focus")
    chat = [row | {"speaker": f"person{number}"} for number, row in enumerate(tiny_chat(40))]
    examples = list(mp.make_examples(chat, 4, first_labels=None))
    candidates = [range(len(example["messages"])) for example in examples]
    encoded = []
    model.get_encoder().register_forward_hook(lambda _, inputs, output: encoded.append(len(output[0])))
    before = score_candidates(model, processor, examples, candidates, token_budget=64)
    assert sum(encoded) == len({row["text"] for row in chat[:-1]})

    torch.nn.init.normal_(model.get_encoder().layers[0].fc1.weight)
    after = score_candidates(model, processor, examples, candidates)
    assert after[9].log_likelihoods[2] == pytest.approx(
        plain_log_likelihood(model, processor, examples[9], 2), abs=1e-3
    )
    assert after[9].log_likelihoods[2] != pytest.approx(before[9].log_likelihoods[2], abs=1e-3)


def test_the_beam_that_its_addressee_explains_best_is_the_reply():
    model, processor = tiny_model("focus")
    example, options = {"messages": MESSAGES, "speaker": "cy"}, {"num_beams": 4, "max_length": 7}
    words = [ids[0] for topic in TOPICS if len(ids := processor.backbone.tokenize(topic, 9)) == 1][-4:]
    options["prefix_allowed_tokens_fn"] = lambda _, ids: [0] if len(ids) == 1 else words + [2] * (len(ids) > 4)
    for addressee in (0, 1):
        beams = generate_replies(model, processor, [example], [[addressee]], num_return_sequences=4, **options)
        merits = [
            plain_log_likelihood(model, processor, example | {"response": beam}, addressee)
            - CONTRAST * plain_log_likelihood(model, processor, example | {"response": beam}, None)
            for beam in beams
        ]
        assert len(set(beams)) == 4
        assert generate_replies(model, processor, [example], [[addressee]], **options) == [beams[np.argmax(merits)]]


def test_a_trained_model_keeps_its_mode_and_settings_of_the_window_keep_the_papers(tmp_path):
    stock = stock_checkpoint(tmp_path / "stock", "input")
    args = mp.EMTrainingArguments(str(tmp_path / "run"), **QUICK)

    def mode(model, processor=None):
        trainer = mp.EMTrainer(model, args, processing_class=processor)
        return trainer.model.config.addressee_mode, trainer.processing_class.backbone_name

    assert mode(stock) == mode(stock, mp.AddresseeProcessor.from_pretrained(stock)) == ("focus", "focus")
    assert mode(mp.load_model(stock, addressee_mode="focus")) == ("focus", "focus")
    assert mode(saved_checkpoint(tmp_path / "saved", "shared")) == ("shared", "embedding")
    assert mode(stock, mp.AddresseeProcessor.from_pretrained(stock, mark_addressee=False)) == ("input", "embedding")
    with pytest.raises(ValueError, match="whole window"):
        mp.AddresseeProcessor.from_pretrained(stock, backbone_name="focus", mark_addressee=False)
    with pytest.raises(ValueError, match="takes no addressee_ids"):
        mp.load_model(stock, addressee_mode="focus")(**mp.AddresseeProcessor.from_pretrained(stock)(EXAMPLE))
    with pytest.raises(ValueError, match="only BART"):
        mp.load_model(save_stock(tmp_path / "t5", "t5"), addressee_mode="input")


def test_python_and_a_recipe_save_the_same_decoding(tmp_path):
    stock, chat = stock_checkpoint(tmp_path / "stock", "input"), tmp_path / "chat.jsonl"
    chat.write_text("".join(json.dumps(row) + "\n" for row in tiny_chat(9)))
    train(stock, tmp_path / "python", num_em_rounds=1)
    flags = [f"--train_file={chat}", f"--model_name_or_path={stock}", "--num_em_rounds=1"]
    assert main(["train", *flags, f"--output_dir={tmp_path / 'recipe'}"]) == 0
    python, recipe = (GenerationConfig.from_pretrained(tmp_path / name) for name in ("python", "recipe"))
    assert python == recipe
    assert python.encoder_no_repeat_ngram_size


@pytest.mark.parametrize("kind", ["input", "shared", "focus"])
def test_auto_model_loads_the_trained_weights(tmp_path, kind):
    model, processor = tiny_model(kind)
    model.save_pretrained(tmp_path)
    inputs = processor(EXAMPLE | {"addressee": 1})
    hidden = AutoModel.from_pretrained(tmp_path)(**inputs).last_hidden_state
    torch.testing.assert_close(model.lm_head(hidden) + model.final_logits_bias, model(**inputs).logits)
