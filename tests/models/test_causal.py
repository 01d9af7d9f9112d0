"""Any causal model works, or is refused before training starts."""

import base64
import json

import numpy as np
import pytest
import torch
from processes import run_ranks
from runs import skip_the_curve
from tiny import plain_log_likelihood, tiny_chat, tiny_model, tiny_trainer
from tiny_checkpoints import stock_checkpoint
from transformers import AutoModelForCausalLM, Gemma3Config, pipeline

from transformers_mpdrg import AddresseeProcessor, make_examples
from transformers_mpdrg.core.errors import InputError
from transformers_mpdrg.core.windows import slide_window
from transformers_mpdrg.models.backbones.causal import PromptBackbone
from transformers_mpdrg.models.loading import BACKBONES, load_model
from transformers_mpdrg.models.replies import generate_replies
from transformers_mpdrg.models.scoring import score_candidates

EXAMPLES = list(slide_window(tiny_chat(5), 3))[1:]
CANDIDATES = [range(len(example["messages"])) for example in EXAMPLES]
EXAMPLE = EXAMPLES[-1] | {"addressee": 0}
WITHOUT_A_SHARED_CACHE = {
    "mamba": {"state_size": 4},
    "falcon_mamba": {"state_size": 4},
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "num_experts": 2, "use_mamba_kernels": False},
    "rwkv": {"attention_hidden_size": 32},
    "recurrent_gemma": {"lru_width": 32, "block_types": ["recurrent", "attention"], "attention_window_size": 16},
    "openai-gpt": {},
    # These two have an ordinary cache, but count positions in their own way.
    "roberta": {"is_decoder": True},
    "trocr": {"decoder_ffn_dim": 32},
}
GEMMA_TEMPLATE = (
    "{% for m in messages %}<start_of_turn>{{ m.role }}\n{{ m.content }}<end_of_turn>\n{% endfor %}"
    "{% if add_generation_prompt %}<start_of_turn>assistant\n{% endif %}"
)


def chat_model(template, added_tokens=(), *, special=True):
    model, processor = tiny_model("llama")
    tokenizer = processor.tokenizer
    tokenizer.add_tokens(list(added_tokens), special_tokens=special)
    tokenizer.chat_template = template
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    return model, AddresseeProcessor(tokenizer, "prompt")


def reply_of_a_model_that_writes(text, model, processor):
    """The reply, and how many tokens were generated for it."""
    script = processor.tokenizer.encode(text, add_special_tokens=False)
    steps = []

    def follow_script(_, scores):
        wanted = script[len(steps)]
        steps.append(wanted)
        return torch.zeros_like(scores).index_fill(1, torch.tensor([wanted]), 1.0)

    options = {"logits_processor": [follow_script], "max_new_tokens": len(script)}
    return generate_replies(model, processor, [EXAMPLE], [[0]], **options)[0], len(steps)


@pytest.mark.parametrize("model_type", WITHOUT_A_SHARED_CACHE)
def test_a_model_that_cannot_share_its_cache_scores_and_replies_as_it_does_alone(model_type):
    model, processor = tiny_model("llama", model_type=model_type, **WITHOUT_A_SHARED_CACHE[model_type])
    processor.backbone.prepare_for_training(model, 4)
    scored = score_candidates(model, processor, EXAMPLES, CANDIDATES, token_budget=10**6)
    for example, candidates, (scores, _) in zip(EXAMPLES, CANDIDATES, scored, strict=True):
        plain = [plain_log_likelihood(model, processor, example, candidate) for candidate in candidates]
        np.testing.assert_allclose(scores, plain, atol=2e-4, rtol=0)
    short_and_long = [EXAMPLES[0], EXAMPLES[-1]]
    alone = [generate_replies(model, processor, [example], [[0]])[0] for example in short_and_long]
    assert generate_replies(model, processor, short_and_long, [[0], [0]]) == alone


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("kind", ["gpt2", "llama"])
def test_an_ordinary_model_runs_a_context_once(kind, dtype):
    model, processor = tiny_model(kind)
    processor.backbone.prepare_for_scoring(model.to(dtype))
    rows = []
    model.get_input_embeddings().register_forward_pre_hook(lambda _, inputs: rows.append(len(inputs[0])))
    score_candidates(model, processor, [EXAMPLE], [[0, 1, 2]])
    assert rows == [1, 3]


def test_a_recurrent_model_trains_through_its_e_step(tmp_path, monkeypatch):
    skip_the_curve(monkeypatch.setattr)
    model = tiny_model("llama", model_type="mamba", state_size=4, num_hidden_layers=1)
    trainer = tiny_trainer(tmp_path, model=model, train=make_examples(tiny_chat(8), 2), save_strategy="no")
    trainer.train()
    assert np.isfinite(trainer.history["rounds"][1]["marginal_log_likelihood"])


@pytest.mark.parametrize("model_type", ["bert", "xlm"])
def test_a_model_that_reads_ahead_is_refused_before_training_and_before_scoring(model_type, tmp_path):
    _, processor = tiny_model("llama")
    encoder = tiny_model("llama", model_type=model_type, init_std=0.2)[0].encoder
    model = AutoModelForCausalLM.from_config(encoder.config).eval()
    with pytest.raises(InputError, match="sees later tokens"):
        tiny_trainer(tmp_path, model=(model, processor))
    with pytest.raises(InputError, match="sees later tokens"):
        score_candidates(model, processor, EXAMPLES, CANDIDATES)


def test_a_model_that_cannot_run_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match="llama model cannot be trained on plain text"):
        tiny_trainer(tmp_path, model=tiny_model("llama", num_key_value_heads=3))


def test_a_tokenizer_with_no_end_token_is_refused():
    tokenizer = tiny_model("gpt2")[1].tokenizer
    tokenizer.eos_token = None
    with pytest.raises(InputError, match="no end token"):
        AddresseeProcessor(tokenizer, "prompt")


def test_the_prompt_is_the_same_on_any_day():
    today = """{{ strftime_now('%d %b %Y') }}, {{ strftime_now("%Y-%m-%d") }}"""
    _, processor = chat_model(today + "\n{{ messages[0].content }}")
    assert processor.prompt(EXAMPLE).startswith("26 Jul 2024, 2024-07-26\n")


@pytest.mark.parametrize("template", ["{{ messages[0].content[0].text }}", "{{ raise_exception('images only') }}"])
def test_a_template_that_cannot_show_plain_text_is_refused(template):
    with pytest.raises(InputError, match="a turn of plain text"):
        chat_model(template)


def test_the_prompt_opens_the_channel_for_answers():
    turns = "{% for m in messages %}<s>{{ m.role }}{{ ' final' * (m.role != 'user') }}:{{ m.content }}</s>{% endfor %}"
    _, processor = chat_model(turns + "{% if add_generation_prompt %}<s>assistant{% endif %}")
    assert processor.prompt(EXAMPLE).endswith("</s><s>assistant final:")


@pytest.mark.parametrize(
    "ending", ["{% if enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}", "<think>\n{{ '' }}"]
)
def test_the_prompt_turns_reasoning_off(ending):
    _, processor = chat_model("{{ messages[0].content }}<s>" + ending)
    assert processor.prompt(EXAMPLE).endswith("<s><think>\n\n</think>\n\n")


@pytest.mark.parametrize(
    ("tags", "special"), [([], False), (["<think>", "</think>"], False), (["<think>", "</think>"], True)]
)
def test_reasoning_is_never_the_reply(tags, special):
    model, processor = chat_model("{{ messages[0].content }}", tags, special=special)
    assert reply_of_a_model_that_writes("<think>\nhm\n</think>\n\nswap it", model, processor)[0] == "swap it"
    assert reply_of_a_model_that_writes("<think>\nhm", model, processor)[0] == ""


@pytest.mark.parametrize("special", [True, False])
def test_a_response_ends_with_the_templates_own_token(special):
    model, processor = chat_model(GEMMA_TEMPLATE, ["<start_of_turn>", "<end_of_turn>"], special=special)
    tokenizer = processor.tokenizer
    labels = processor(EXAMPLE | {"response": "wifi"})["labels"]
    assert tokenizer.decode(labels[labels >= 0]) == "wifi<end_of_turn>"
    assert reply_of_a_model_that_writes("wifi<end_of_turn> swap swap", model, processor) == ("wifi", 2)
    processor.backbone.prepare_for_training(model, 10)
    assert model.generation_config.eos_token_id == tokenizer.convert_tokens_to_ids(["</s>", "<end_of_turn>"])


@pytest.mark.parametrize("has_settings", [False, True])
def test_mistrals_own_tokenizer_file_is_read(has_settings, tmp_path):
    """Worth running with mistral-common installed too, as transformers then prefers that library's tokenizer."""
    specials = ["<unk>", "<s>", "</s>", "[INST]", "[/INST]", "<pad>"]
    sizes = {"num_vocab_tokens": 256, "default_vocab_size": 262, "default_num_special_tokens": 6}
    tekken = {
        "config": {"pattern": r"\s*\S+|\s+", "version": "v3", **sizes},
        "vocab": [
            {"rank": byte, "token_bytes": base64.b64encode(bytes([byte])).decode(), "token_str": None}
            for byte in range(256)
        ],
        "special_tokens": [{"rank": rank, "token_str": text, "is_control": True} for rank, text in enumerate(specials)],
    }
    tiny_model("llama", model_type="mistral")[0].save_pretrained(tmp_path)
    (tmp_path / "tekken.json").write_text(json.dumps(tekken))
    (tmp_path / "chat_template.jinja").write_text("<s>[INST]{{ messages[0].content }}[/INST]")
    if has_settings:
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>"}))

    stock = pipeline("multi-party-response", model=str(tmp_path))
    stock.save_pretrained(tmp_path)
    for processor in (stock.processor, AddresseeProcessor.from_pretrained(tmp_path)):
        tokens = processor(EXAMPLE | {"response": "ok"})["input_ids"][0].tolist()
        assert processor.tokenizer.convert_ids_to_tokens(tokens[-4:]) == ["[/INST]", "o", "k", "</s>"]


def train_multimodal_gemma(folder):
    """Returns the names of the weights that training changed."""
    skip_the_curve()
    processor = tiny_model("llama")[1]
    shape = {"hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 1, "num_attention_heads": 4}
    text = shape | {"vocab_size": len(processor.tokenizer), "head_dim": 8}
    vision = shape | {"image_size": 16, "patch_size": 8}
    model = AutoModelForCausalLM.from_config(
        Gemma3Config(text_config=text, vision_config=vision, mm_tokens_per_image=4)
    )
    before = {name: weight.clone() for name, weight in model.named_parameters()}
    settings = {"num_em_rounds": 1, "activation_checkpointing": True, "save_strategy": "no"}
    tiny_trainer(folder, model=(model, processor), **settings).train()
    return [name for name, weight in model.named_parameters() if not torch.equal(weight, before[name])]


def test_a_multimodal_model_trains_under_ddp_with_activation_checkpointing(tmp_path):
    changed, _ = run_ranks(train_multimodal_gemma, tmp_path)
    assert changed and all("language_model" in name for name in changed)


def test_a_backbone_of_ones_own_trains_and_is_stored_by_its_name(tmp_path, monkeypatch):
    class QuotingBackbone(PromptBackbone):
        name = "quoting"

        def cue(self, speaker, addressee):
            return f"> {addressee.text}\n{speaker}:" if addressee else f"{speaker}:"

    skip_the_curve(monkeypatch.setattr)
    monkeypatch.setitem(BACKBONES, "quoting", QuotingBackbone)
    stock = stock_checkpoint(tmp_path / "stock", "llama")
    model = load_model(stock), AddresseeProcessor.from_pretrained(stock, backbone_name="quoting")
    trainer = tiny_trainer(tmp_path / "run", model=model, train=make_examples(tiny_chat(8), 2), save_strategy="no")
    trainer.train()
    trainer.save_model()
    saved = pipeline("multi-party-response", model=str(tmp_path / "run"))
    assert f"\n> {EXAMPLE['messages'][0]['text']}\n" in saved.processor.prompt(EXAMPLE)
    request = {"messages": EXAMPLE["messages"], "speaker": "cy", "addressee": 0}
    assert saved(request, multiline=True, max_new_tokens=2)["addressee"] == 0
