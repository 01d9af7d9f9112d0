import pytest
import torch
from tiny import BART, tiny_chat, tiny_model
from transformers import (
    AutoConfig,
    AutoModelForSeq2SeqLM,
    AutoProcessor,
    BartConfig,
    BartForConditionalGeneration,
    GenerationConfig,
    GPT2Config,
    MarianConfig,
    PegasusConfig,
)

import transformers_mpdrg as mp

EXAMPLE = {"messages": tiny_chat(4), "speaker": "cy", "response": "wifi swap grub"}
both_modes = pytest.mark.parametrize("mode", ["input", "shared"])


@pytest.fixture
def stock(tmp_path):
    _, processor = tiny_model()
    model = BartForConditionalGeneration(BartConfig(vocab_size=len(processor.tokenizer), init_std=0.2, **BART)).eval()
    model.generation_config = GenerationConfig(num_beams=6, no_repeat_ngram_size=3, decoder_start_token_id=2)
    model.save_pretrained(tmp_path)
    processor.tokenizer.save_pretrained(tmp_path)
    return model, tmp_path


@pytest.mark.parametrize("options", [{}, {"addressee_mode": "shared", "addressee_bias_init": 0.0}])
def test_a_zero_table_gives_stock_logits(stock, options):
    bart, folder = stock
    model = mp.AddresseeBartForConditionalGeneration.from_pretrained(folder, **options)
    inputs = mp.AddresseeProcessor.from_pretrained(folder)(
        [EXAMPLE | {"addressee": 1}, EXAMPLE | {"messages": tiny_chat(2)}]
    )
    assert not model.model.encoder.addressee_embeddings.weight.any()
    ours = model(**inputs).logits
    assert inputs.pop("addressee_ids").any()
    torch.testing.assert_close(ours, bart(**inputs).logits)


def test_a_stock_checkpoint_gets_the_papers_decoding_and_the_bias_its_start(stock):
    model = mp.load_model(stock[1], addressee_mode="shared")
    settings = model.generation_config
    assert (settings.num_beams, settings.min_length, settings.max_length, settings.no_repeat_ngram_size) == (
        4,
        5,
        50,
        5,
    )
    assert model.model.encoder.addressee_bias.weight.tolist() == [[0, 0], [2, 2]]
    assert model.model.encoder.embed_tokens.weight is model.lm_head.weight
    assert mp.AddresseeBartConfig().addressee_mode == "input"


@both_modes
@pytest.mark.parametrize("decoding", [{"num_beams": 1}, {"num_beams": 3}, {"num_beams": 1, "do_sample": True}])
def test_the_addressee_reaches_every_mode_of_generate(mode, decoding):
    model, processor = tiny_model(mode)
    logits = []
    for addressee in (0, 2):
        inputs = processor(messages=EXAMPLE["messages"], speaker="cy", addressee=addressee)
        output = model.generate(**inputs, **decoding, max_length=6, output_logits=True, return_dict_in_generate=True)
        # The second step runs from the cache, after the forced first token.
        plain = model(**inputs, decoder_input_ids=output.sequences[:, :2]).logits[0, 1]
        torch.testing.assert_close(output.logits[1][0], plain, atol=1e-4, rtol=0)
        logits.append(plain)
    assert (logits[0] - logits[1]).abs().max() > 1e-2


@both_modes
def test_saving_and_loading_through_the_auto_classes_keeps_everything(mode, tmp_path):
    model, processor = tiny_model(mode, processor_options={"max_context_length": 40})
    model.generation_config.num_beams = 2
    model.save_pretrained(tmp_path)
    processor.save_pretrained(tmp_path)
    assert type(AutoConfig.from_pretrained(tmp_path)) is mp.AddresseeBartConfig
    loaded, loaded_processor = AutoModelForSeq2SeqLM.from_pretrained(tmp_path), AutoProcessor.from_pretrained(tmp_path)
    example = EXAMPLE | {"addressee": 2}
    assert torch.equal(loaded(**loaded_processor(example)).logits, model(**processor(example)).logits)
    assert loaded.generation_config.num_beams == 2


def test_the_loss_is_divided_by_the_tokens_of_the_whole_step():
    model, processor = tiny_model()
    inputs = processor(EXAMPLE)
    tokens = inputs["labels"].numel()
    torch.testing.assert_close(model(**inputs, num_items_in_batch=4 * tokens).loss, model(**inputs).loss / 4)


def test_a_message_position_in_place_of_token_marks_is_refused():
    model, processor = tiny_model()
    with pytest.raises(ValueError, match="marks tokens, not messages"):
        model(**processor(EXAMPLE) | {"addressee_ids": torch.tensor([[1]])})


@pytest.mark.parametrize("config", [MarianConfig(), PegasusConfig()])
def test_other_kinds_of_model_are_refused_by_name(config, tmp_path):
    config.save_pretrained(tmp_path)
    with pytest.raises(ValueError, match=f"{config.model_type} model, which is not supported"):
        mp.load_model(tmp_path)


def test_a_causal_checkpoint_is_not_loaded_as_random_bart(tmp_path):
    GPT2Config().save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="gpt2 model, not BART"):
        mp.AddresseeBartForConditionalGeneration.from_pretrained(tmp_path)
