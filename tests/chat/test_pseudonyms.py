from transformers_mpdrg.chat.loading import read_messages
from transformers_mpdrg.chat.pseudonyms import Pseudonyms


def test_speakers_and_mentions_get_the_same_pseudonym(read):
    log = (
        "=== Bo [~bo@example.org] has joined #help\n=== quiet has joined #help\n[10:00] <ana> is BO or |cy| here?\n"
        "[10:01] <bo> ana: a banana\n[10:02] <|cy|> thanks, @Ana. I will\n[10:03] <will> ok\n[10:04] <ana> will, hi\n"
    )
    assert [(message["speaker"], message["text"]) for message in read(log, pseudonyms=True)] == [
        ("", "user2 [host] has joined #help"),
        ("", "user5 has joined #help"),
        ("user1", "is user2 or user3 here?"),
        ("user2", "user1: a banana"),
        ("user3", "thanks, @user1. I will"),
        ("user4", "ok"),
        ("user1", "user4, hi"),
    ]


def test_display_names_first_names_and_phone_numbers():
    messages = [
        {"conversation": "a", "speaker": "11", "speaker_name": "Ana Lopez", "text": "@447700900123 at 11?"},
        {"conversation": "a", "speaker": "+44 7700 900123", "text": "ask @Ana Lopez, or Ana's boss"},
        {"conversation": "b", "speaker": "+44 7700 900123", "text": "@Ana Lopez is not here"},
    ]
    assert [(m["speaker"], m["speaker_name"], m["text"]) for m in read_messages(messages, pseudonyms=True)] == [
        ("user1", None, "@user2 at 11?"),
        ("user2", None, "ask @user1, or user1's boss"),
        ("user2", None, "@user1 is not here"),
    ]


def test_short_first_names_and_surnames_are_replaced_where_they_are_written_as_names():
    messages = [
        {"speaker": "Bo Brown", "text": "thanks Li! @li, is Wei your surname?"},
        {"speaker": "Li Wei", "text": "Bo has a brown <li>, ask Mr Brown"},
    ]
    assert [message["text"] for message in read_messages(messages, pseudonyms=True)] == [
        "thanks user2! @user2, is user2 your surname?",
        "user1 has a brown <li>, ask Mr user1",
    ]


def test_the_mapping_serves_text_from_outside_the_chat():
    names = Pseudonyms(read_messages([{"speaker": "U1", "speaker_name": "Ana Lopez", "text": "hi"}]))
    assert names.text("Chat with Ana") == names.text("Chat with Ana", "elsewhere") == "Chat with user1"
    assert [names.speaker(name) for name in ("U1", "Ana Lopez", "bot")] == ["user1", "user1", None]
