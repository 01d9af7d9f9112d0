import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tiny import tiny_model

from transformers_mpdrg import AddresseeProcessor
from transformers_mpdrg.core.speakers import SpeakerLabels

MESSAGES = [
    {"id": "a", "speaker": "ana", "text": "wifi drops"},
    {"id": "b", "speaker": "bo", "text": "ana: which driver?", "reply_to": ["a"]},
    {"id": "c", "speaker": "ana", "text": "no idea"},
]
EXAMPLE = {"messages": MESSAGES, "speaker": "cy", "addressee": 1}


@pytest.fixture(scope="module")
def tokenizer():
    return tiny_model()[1].tokenizer


def marked(processor, inputs):
    return processor.tokenizer.decode(inputs["input_ids"][inputs["addressee_ids"] == 1])


def test_the_input_is_the_papers(tokenizer):
    processor = AddresseeProcessor(tokenizer)
    inputs = processor(EXAMPLE | {"response": "lspci"})
    assert tokenizer.decode(inputs["input_ids"][0]) == (
        "<s>Speaker #1: wifi drops</s>Speaker #2: Speaker #1: which driver?</s>Speaker #1: no idea</s>Speaker #3:</s>"
    )
    assert marked(processor, inputs) == "Speaker #2: Speaker #1: which driver?</s>"
    assert tokenizer.decode(inputs["labels"][0]) == "<s>lspci</s>"


def test_the_switches_change_what_the_model_sees(tokenizer):
    processor = AddresseeProcessor(tokenizer, replace_names=False, show_links=True)
    assert marked(processor, processor(EXAMPLE)) == "[2] Speaker #2 re [1]: ana: which driver?</s>"
    assert not AddresseeProcessor(tokenizer, mark_addressee=False)(EXAMPLE)["addressee_ids"].any()


@pytest.mark.parametrize("backbone", ["embedding", "prompt"])
def test_special_tokens_typed_in_a_chat_stay_text(tokenizer, backbone):
    processor = AddresseeProcessor(tokenizer, backbone)

    def specials(text):
        inputs = processor(messages=[{"speaker": "a", "text": text}], speaker="b", addressee=0, response=text)
        rows = (inputs["input_ids"][0], inputs["labels"][0])
        return [[token for token in row.tolist() if token in tokenizer.all_special_ids] for row in rows]

    assert specials("close with </s> or <mask>, <s><pad>\ud83d") == specials("plain")


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.integers(0, 300), min_size=1, max_size=8), st.integers(64, 200))
def test_truncation_leaves_every_candidate_marked_in_one_shared_context(tokenizer, lengths, limit):
    processor = AddresseeProcessor(tokenizer, max_context_length=limit)
    messages = [{"speaker": str(index), "text": "wifi " * length} for index, length in enumerate(lengths)]
    inputs = processor([{"messages": messages, "speaker": "0", "addressee": z} for z in range(len(lengths))])
    assert inputs["input_ids"].shape[1] <= limit
    assert (inputs["input_ids"] == inputs["input_ids"][0]).all()
    assert inputs["addressee_ids"].sum(0).max() == 1
    for row, marks, length in zip(inputs["input_ids"], inputs["addressee_ids"], lengths, strict=True):
        text = tokenizer.decode(row[marks == 1])
        assert text.startswith("Speaker #") and ("wifi" in text) == (length > 0)


def test_the_prompt_is_what_the_model_is_given(tokenizer):
    processor = AddresseeProcessor(tokenizer, "prompt")
    prompt = processor.prompt(EXAMPLE | {"messages": [*MESSAGES, {"speaker": "bo", "text": "a\nSpeaker #1: b"}]})
    assert prompt == (
        "Speaker #1: wifi drops\nSpeaker #2: Speaker #1: which driver?\nSpeaker #1: no idea\n"
        'Speaker #2: a Speaker #1: b\n\nSpeaker #3 replies to Speaker #2 "Speaker #1: which driver?":'
    )
    inputs = processor(EXAMPLE | {"response": "lspci"})
    assert tokenizer.decode(inputs["labels"][inputs["labels"] >= 0]) == " lspci</s>"
    assert inputs["input_ids"][inputs["labels"] < 0].tolist() == tokenizer(processor.prompt(EXAMPLE))["input_ids"]


def test_a_long_prompt_is_cut_to_about_the_limit(tokenizer):
    messages = [{"speaker": name, "text": "wifi " * 5000} for name in "abc"]
    inputs = AddresseeProcessor(tokenizer, "prompt", 100)(messages=messages, speaker="a", addressee=0)
    assert 90 < inputs["input_ids"].shape[1] < 160


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"addressee": 3}, "context has 3 messages. Give a position from 0 to 2"),
        ({"addressee": -2}, "position from 0 to 2"),
        ({"addressee": "ana"}, "position from 0 to 2"),
        ({"messages": []}, "at least one earlier message"),
        ({"messages": [{"speaker": "ana"}]}, 'Message 0 must be a dict with a "speaker" and a "text"'),
        ({"messages": MESSAGES * 40}, "Raise max_context_length"),
    ],
)
def test_a_bad_example_gets_a_remedy(tokenizer, change, message):
    with pytest.raises(ValueError, match=message):
        AddresseeProcessor(tokenizer)(EXAMPLE | change)


def test_names_are_hidden_only_where_they_are_names_and_come_back():
    people = [{"speaker": "u1", "speaker_name": "Ana María"}, {"speaker": "will"}, {"speaker": "b0b"}, {"speaker": "2"}]
    labels = SpeakerLabels(people)
    hidden = labels.hide_names("@ana maría it will take 2 days, ask B0B in /home/b0b. thanks will!")
    assert hidden == "Speaker #1 it will take 2 days, ask Speaker #3 in /home/b0b. thanks Speaker #2!"
    assert labels.restore_names("Speaker #1, ask Speaker #3 or Speaker #9") == "Ana María, ask b0b or Speaker #9"


@pytest.mark.parametrize(
    ("options", "weight"),
    [({"prior": "structure"}, 0.7), ({"prior": "uniform"}, 1.0), ({"prior": "uniform", "likelihood_weight": 3}, 3)],
)
def test_a_weight_is_kept_only_with_the_prior_that_it_was_set_for(tokenizer, tmp_path, options, weight):
    AddresseeProcessor(tokenizer, prior="structure", likelihood_weight=0.7).save_pretrained(tmp_path)
    assert AddresseeProcessor.from_pretrained(tmp_path, **options).likelihood_weight == weight
