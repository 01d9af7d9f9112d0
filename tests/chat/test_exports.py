import json

import pytest

from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages


def rows(source, *columns):
    return [tuple(message[column] for column in columns) for message in read_messages(source)]


def test_slack_gives_threads_but_no_links(samples, capsys):
    root = "1706605260.000010"
    assert rows(samples / "slack", "speaker", "speaker_name", "text", "reply_to", "thread") == [
        ("U9", None, "@U9 has joined the channel", [], None),
        ("U1", "Ana L", "a < b at the café (https://example.org)", None, root),
        ("U9", None, "@Ana L @here see #general", None, root),
        ("U1", "Ana L", "[file]", None, None),
        ("B1", "ci", "Build 7 passed", None, None),
    ]
    assert "skipped" not in capsys.readouterr().err
    assert rows(samples / "slack/general", "conversation", "id", "speaker_name")[1] == ("general", root, "Ana L")


def test_discord_links_only_replies_in_the_channel(samples):
    assert rows(samples / "discord.json", "text", "kind", "reply_to", "reply_source", "is_target") == [
        ("[file]", "message", None, None, False),
        ("@Ana L nice café :wave:", "message", ["1"], "given", True),
        ("Pinned a message.", "system", [], None, True),
        ("nice", "message", None, None, False),
        ("from next door", "message", None, None, True),
        ("an early reply", "message", ["5"], "given", True),
    ]
    assert rows(samples / "discord.json", "speaker", "speaker_name", "time")[0] == ("11", "Ana L", 1706605260.5)


def test_discord_replies_cross_parts_written_newest_first(samples, tmp_path):
    export = json.loads((samples / "discord.json").read_bytes())
    backwards = export["messages"][::-1]
    (tmp_path / "help.json").write_text(json.dumps({**export, "messages": backwards[:5]}))
    (tmp_path / "help [part 2].json").write_text(json.dumps({**export, "messages": backwards[5:]}))
    assert list(read_messages(tmp_path)) == list(read_messages(samples / "discord.json"))


def test_an_export_too_large_to_hold_reads_the_same(samples, read):
    export = json.loads((samples / "discord.json").read_bytes())
    first, reply = export["messages"][:2]
    padded = [{**reply, "id": str(number), "content": "é" * 500 + str(number)} for number in range(2, 1500)]
    text = json.dumps({**export, "messages": [first, *padded], "messageCount": 1499}, indent=1)
    assert len(text) > 4 << 20
    messages = read(text)
    assert [message["text"] for message in messages[1:]] == [message["content"] for message in padded]
    assert {(message["conversation"], *message["reply_to"]) for message in messages[1:]} == {("help", "1")}
    cut = text[:-2000]
    with pytest.raises(ChatError, match=rf"line {cut.count(chr(10)) + 1}: not valid JSON"):
        read(cut)


def test_telegram_topic_posts_and_other_chats_are_not_links(samples):
    assert rows(samples / "telegram.json", "speaker", "text", "kind", "reply_to", "thread", "is_target") == [
        ("user1", "[topic created]", "system", [], "1", False),
        ("user1", "see example.org", "message", None, "1", True),
        ("user2", "[photo]", "message", ["2"], "1", False),
        ("user1", "café", "message", None, None, True),
        ("user1", "not mine", "message", None, None, False),
        ("", "[unsupported]", "system", [], None, False),
    ]


def test_telegram_chats_that_share_a_name_stay_apart(samples, read):
    chat = json.loads((samples / "telegram.json").read_bytes())
    account = {"contacts": {"list": [{"date": "x"}]}, "chats": {"list": [chat]}, "left_chats": {"list": [chat]}}
    assert [message["conversation"] for message in read(account)] == ["Help"] * 6 + ["Help/77"] * 6


def test_matrix_applies_edits_and_strips_quoted_parents(samples):
    assert rows(samples / "matrix.json", "id", "speaker_name", "text", "reply_to", "thread") == [
        ("$0", "Ana L", "[join]", [], None),
        ("$1", "Ana L", "> a quote\nwifi drops", None, "$1"),
        ("$2", "bo", "which card?", ["$1"], None),
        ("$5", "Ana L", "café", None, "$1"),
        ("$6", "bo", "really?", ["$5"], "$1"),
        ("$8", "bo", "[deleted]", None, None),
        ("$9", "Ana L", "[image]", None, None),
    ]


def test_matrix_chunk_comes_newest_first(samples, read):
    events = json.loads((samples / "matrix.json").read_bytes())["messages"]
    assert read({"chunk": events[::-1]}, "Help.json") == list(read_messages(samples / "matrix.json"))


def test_whatsapp_android(samples):
    assert rows(samples / "whatsapp.txt", "speaker", "text", "kind", "time", "is_target") == [
        ("", 'Ana changed the subject to "Trip: May"', "system", 1706649300, True),
        ("Ana Lopez", "who books the café?\nand the train", "message", 1706649360, True),
        ("+44 7700 900123", "<Media omitted>", "message", 1706659500, False),
        ("Zoë", "Ana: me", "message", 1706790600, True),
    ]


def test_whatsapp_ios(read):
    messages = read(
        "[30/01/2024, 21:15:00] Trip: \u200eMessages and calls are end-to-end encrypted.\r\n"
        "[30/01/2024, 21:16:00] ~\u202fBo: she wrote\r\n30/01/2024, 21:10 - Ana: hi\r\n"
        "\u200e[30/01/2024, 21:17:00] Ana: \u200eBild weggelassen\r\n"
    )
    assert [(m["speaker"], m["text"], m["kind"]) for m in messages] == [
        ("", "Messages and calls are end-to-end encrypted.", "system"),
        ("Bo", "she wrote\n30/01/2024, 21:10 - Ana: hi", "message"),
        ("Ana", "Bild weggelassen", "message"),
    ]


@pytest.mark.parametrize(
    "header",
    [
        "1/30/24, 9:15\u202fPM - ",
        "30/1/24 9:15\xa0p.\xa0m. - ",
        "30.01.24, 21:15 - ",
        "30.1.2024 klo 21.15 - ",
        "30-01-2024 21:15 - ",
        "2024-01-30, 21 h 15 - ",
        "30.01.24 г., 21:15 ч. - ",
        "30.01.24, 9:15 abends - ",
        "2024. 1. 30. 오후 9:15 - ",
        "2024/1/30 晚上9:15 - ",
        "30/1/2567 21:15 - ",
        "21:15, 30/01/2024 - ",
        "٣٠\u200f/١\u200f/٢٠٢٤، ٩:١٥ م - ",
        "[1/30/24, 9:15:00\u202fPM] ",
        "[2024-01-30 21:15:00] ",
        "[21:15, 30/01/2024] ",
        "30/01/24 21:15:00: ",
    ],
)
def test_whatsapp_locales(read, header):
    (message,) = read(f"{header}Ana: at 10:30 - ok?\n")
    assert (message["speaker"], message["text"], message["time"]) == ("Ana", "at 10:30 - ok?", 1706649300)


def test_an_unknown_word_for_pm_is_named(read, capsys):
    assert read("30/01/24, 9:15 xyz - Ana: hi")[0]["time"] == 1706606100
    assert "'xyz'" in capsys.readouterr().err


def test_ambiguous_dates_name_the_flag(read, capsys):
    two_days = "01/02/24, 10:00 - Ana: hi\n02/02/24, 10:00 - Bo: hello\n"
    with pytest.raises(ChatError, match="line 1.*--date_order dmy"):
        read(two_days)
    assert read(two_days, date_order="dmy")[0]["time"] == 1706781600
    assert read(two_days, date_order="mdy")[0]["time"] == 1704189600
    # Within one day, the choice changes no gap.
    assert len(read("01/02/24, 10:00 - Ana: hi\n01/02/24, 10:05 - Bo: hello\n")) == 2
    assert "--date_order" in capsys.readouterr().err


def test_hu_parent_is_ans_idx_and_only_the_answer_is_a_target(samples):
    assert rows(samples / "hu.jsonl", "conversation", "speaker", "reply_to", "is_target") == [
        ("hu/0", "1", None, False),
        ("hu/0", "2", ["0"], False),
        ("hu/0", "3", None, False),
        ("hu/0", "1", ["1"], True),
        ("hu/1", "1", None, False),
        ("hu/1", "2", ["0"], False),
        ("hu/1", "1", ["1"], False),
        ("hu/1", "3", ["2"], True),
    ]


def test_udc_never_reads_a_false_response(samples, read):
    assert rows(samples / "udc.csv", "speaker", "text", "is_target") == [
        ("1", "wifi drops", False),
        ("1", "hourly, too", False),
        ("2", "which card?", False),
        ("1", "an old one from 2009", True),
        ("1", "café open?", False),
    ]
    messages = read("Context,Ground Truth Utterance,Distractor_0\nhi __eou__ __eot__ ,yes __eou__,no __eou__\n")
    assert [message["text"] for message in messages] == ["hi", "yes"]


def test_molweni_keeps_backward_links_oldest_first(samples):
    assert rows(samples / "molweni.jsonl", "reply_to", "reply_source") == [
        (parents, "given") for parents in ([], ["0"], [], ["1", "2"])
    ]


def test_convokit_puts_parents_first(samples, capsys):
    assert rows(samples / "convokit", "conversation", "id", "reply_to") == [
        ("a", "a", []),
        ("a", "b", ["a"]),
        ("x", "x", []),
    ]
    assert "as convokit" in capsys.readouterr().err


def test_openai_messages(samples):
    assert rows(samples / "openai.jsonl", "conversation", "speaker", "text", "kind") == [
        ("openai", "system", "Be brief.", "system"),
        ("openai", "ana", "what is this?\n[image_url]", "message"),
        ("openai", "assistant", "a café", "message"),
        ("openai/2", "user", "hi", "message"),
    ]


@pytest.mark.parametrize("padding", [0, 3000])
def test_telegrams_hex_escapes_read_in_small_and_large_files(read, padding):
    message = '{"type": "message", "from_id": "user1", "id": %d, "text": "%s"}'
    texts = ["x" * 500] * padding + [r"a\x0Cb in C:\\x64"]
    export = '{"messages": [' + ",".join(message % pair for pair in enumerate(texts)) + "]}"
    assert read(export)[-1]["text"] == "a\fb in C:\\x64"
