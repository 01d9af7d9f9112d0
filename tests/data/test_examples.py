import pytest
from tiny import tiny_chat

import transformers_mpdrg as mp
from transformers_mpdrg.data.table import ExampleTable

CHAT = [
    {"id": "q", "speaker": "ana", "text": "wifi drops hourly", "reply_to": []},
    {"id": "s", "speaker": "", "text": "bo joined", "kind": "system"},
    {"id": "z", "speaker": "bo", "text": "anyone use zsh?", "reply_to": []},
    {"id": "a", "speaker": "cy", "text": "ana: which card?", "reply_to": ["q", "z"]},
    {"id": "u", "speaker": "dee", "text": "bo, yes"},
    {"id": "e", "speaker": "dee", "text": "cy:"},
    {"id": "f", "speaker": "eli", "text": "try another channel", "reply_to": ["q"]},
]


def by_id(**options):
    return {example["id"]: example for example in mp.make_examples(CHAT, 3, **options)}


def test_links_become_positions_in_the_window():
    examples = by_id(first_labels=None)
    assert {name: example["addressee"] for name, example in examples.items()} == {"z": -1, "a": 1, "u": None, "f": -2}
    assert examples["a"]["gold_addressees"] == [0, 1]
    assert [message["id"] for message in examples["u"]["messages"]] == ["q", "z", "a"]
    assert [message["id"] for message in examples["f"]["messages"]] == ["a", "u", "e"]


def test_a_leading_name_is_kept_from_the_language_model():
    examples = by_id(first_labels=None)
    assert (examples["a"]["response"], examples["u"]["response"]) == ("which card?", "yes")


@pytest.mark.parametrize(("rule", "position"), [("previous", 2), ("mention", 1)])
def test_first_labels_fill_only_unknown_links(rule, position):
    examples = by_id(first_labels=rule)
    assert (examples["u"]["addressee"], examples["u"]["reply_source"]) == (position, rule)
    assert (examples["z"]["addressee"], examples["z"]["reply_source"]) == (-1, "given")


def test_hidden_links_are_kept_only_for_measuring():
    examples = by_id(first_labels="previous", hide_given_links=True)
    assert [examples["f"][key] for key in ("addressee", "reply_source", "gold_addressees")] == [2, "previous", [-2]]
    assert all(message["reply_source"] != "given" for example in examples.values() for message in example["messages"])


def test_a_share_of_links_can_be_hidden():
    examples = mp.make_examples(tiny_chat(400, given=True), first_labels=None, hide_given_links=0.9)
    assert 20 < list(examples["reply_source"]).count("given") < 60


def test_windows_stay_inside_a_conversation_and_on_disk():
    examples = mp.make_examples(tiny_chat(3) + tiny_chat(3, conversation="other"), first_labels="previous")
    assert [len(messages) for messages in examples["messages"]] == [1, 2, 1, 2]
    assert examples.cache_files


def test_shuffled_examples_make_the_same_corpus():
    examples = mp.make_examples(tiny_chat(30), first_labels="previous")
    shuffled = examples.shuffle(seed=1, keep_in_memory=True)
    assert ExampleTable(shuffled, "train").fingerprint == ExampleTable(examples, "train").fingerprint


def test_a_few_conversations_are_split_by_time_and_many_whole():
    train, validation = mp.split_chat(mp.load_chat(tiny_chat(20) + tiny_chat(10, conversation="other")), 0.2)
    assert list(validation["id"]) == ["m16", "m17", "m18", "m19", "m8", "m9"] and len(train) == 24
    many = [message for number in range(60) for message in tiny_chat(3, conversation=str(number))]
    train, validation = mp.split_chat(mp.load_chat(many), 0.2)
    assert len(validation) == 36 and not set(train["conversation"]) & set(validation["conversation"])


def test_chats_without_a_reply_are_refused():
    with pytest.raises(mp.ChatError, match="no conversation has two messages"):
        mp.make_examples(tiny_chat(1) + tiny_chat(1, conversation="other"))
    with pytest.raises(mp.ChatError, match="is context only"):
        mp.make_examples([message | {"is_target": False} for message in tiny_chat(3)])
    with pytest.raises(mp.ChatError, match="reply_chain_only needs a parent"):
        mp.make_examples(tiny_chat(3), first_labels=None, reply_chain_only=True)
    with pytest.raises(mp.ChatError, match="(?i)no messages|empty"):
        mp.make_examples([])
    with pytest.raises(ValueError, match="at least 1 message"):
        mp.make_examples(CHAT, 0)
