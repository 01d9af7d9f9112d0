import io
import json
from pathlib import Path

import pytest
from browser import embedded_data
from help_chats import linked_chat
from tiny_encoder import saved_encoder

from mpdrg.cli import main
from transformers_mpdrg import write_thread_page


@pytest.fixture
def log(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytestconfig.rootpath / "examples/data/help-channel.log"


@pytest.fixture
def view(tmp_path, monkeypatch, capsys):
    """Gives the page for some messages, and what was written to standard error."""
    monkeypatch.chdir(tmp_path)

    def run(messages, *flags, name="chat.jsonl", status=0):
        write_rows(name, messages)
        assert main(["view", name, *flags]) == status
        return capsys.readouterr()

    return run


def write_rows(path, rows):
    Path(path).write_text("\n".join(map(json.dumps, rows)))


CHAT = [
    {"conversation": "c", "id": "a", "speaker": "U1", "speaker_name": "Marisol Vega", "text": "my wifi drops"},
    {"conversation": "c", "id": "b", "speaker": "fennec", "text": "where is the grub menu?"},
    {"conversation": "c", "id": "c", "speaker": "oakley", "text": "Marisol: which card?"},
]


def test_given_links_and_replies_reach_the_page(log, tmp_path):
    reply = {"conversation": "help-channel", "addressee_id": "3", "speaker": "tk421", "response": "it is full"}
    (tmp_path / "replies.jsonl").write_text(json.dumps(reply))
    arguments = ["view", str(log), "--replies", "replies.jsonl", "-o", "page.html"]
    assert main(arguments) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    data = embedded_data(page)
    assert "<title>help-channel.log</title>" in page
    assert (data["parents"][:4], set(data["source"])) == ([[], [], [0], [1]], {"given"})
    assert [(reply["message"], reply["text"]) for reply in data["replies"]] == [(3, "it is full")]
    assert main(arguments) == 1
    assert main([*arguments, "--overwrite"]) == 0


def test_unknown_links_are_parsed(log, tmp_path, capsys):
    (tmp_path / "plain.log").write_bytes(b"\n".join(log.read_bytes().splitlines()[:30]))
    assert main(["view", "plain.log"]) == 0
    data = embedded_data(capsys.readouterr().out)
    assert main(["parse", "plain.log"]) == 0
    parsed = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert data["parents"] == [[int(parent) for parent in row["reply_to"]] for row in parsed]
    assert data["confidence"][2] == pytest.approx(parsed[2]["reply_confidence"], abs=0.001)
    assert any(data["parents"])


def test_replies_to_another_chat_are_refused(log, tmp_path, capsys):
    (tmp_path / "replies.jsonl").write_text('{"addressee_id": "9999", "response": "x"}')
    assert main(["view", str(log), "--replies", "replies.jsonl", "-o", "page.html"]) == 1
    assert "replies.jsonl: Reply 1 answers message '9999'" in capsys.readouterr().err
    assert not (tmp_path / "page.html").exists()


def test_an_earlier_parse_stands_and_gains_candidates(view):
    parsed = [*CHAT[:2], {**CHAT[2], "reply_to": ["b"], "reply_source": "model", "reply_confidence": 0.3}]
    data = embedded_data(view(parsed).out)
    assert (data["parents"][2], data["confidence"][2]) == ([1], 0.3)
    assert {distance for distance, _ in data["candidates"][2]} == {0, 1, 2}
    assert sum(percent for _, percent in data["candidates"][2]) == pytest.approx(100, abs=2)


def test_a_folder_of_corrections_is_carried_into_the_next_download(view):
    Path("reviews").mkdir()
    write_rows("reviews/one.jsonl", [{"conversation": "c", "id": "b", "reply_to": ["a"]}])
    write_rows("reviews/two.jsonl", [{"conversation": "c", "id": "c", "reply_to": []}])
    data = embedded_data(view(CHAT, "--corrections", "reviews").out)
    assert (data["corrected"], data["parents"]) == ([1, 2], [[], [0], []])


def test_pseudonyms_cover_replies_sources_and_the_title(view, caplog):
    source = {"conversation": "c", "id": "c", "text": "Marisol: which card?", "similarity": 0.9}
    reply = {"conversation": "c", "addressee_id": "a", "response": "@Marisol Vega ask fennec or Quillon"}
    write_rows("replies.jsonl", [reply | {"speaker": name, "sources": [source]} for name in ("oakley", "Quillon")])
    page = view(CHAT, "--replies", "replies.jsonl", "--pseudonyms", name="Chat with fennec.jsonl").out
    assert [name for name in ("Marisol", "Vega", "fennec", "oakley", "Quillon") if name in page] == []
    by_oakley, by_stranger = embedded_data(page)["replies"]
    assert (by_oakley["speaker"], by_stranger["speaker"]) == ("user3", "user4")
    assert by_oakley["text"] == "@user1 ask user2 or user4"
    assert [(source["message"], source["text"]) for source in by_oakley["sources"]] == [(2, "user1: which card?")]
    assert caplog.text == ""


@pytest.mark.parametrize(("flags", "friend"), [([], "wrenna"), (["--pseudonyms"], "user3")])
def test_a_reply_from_memory_reaches_the_page_with_its_source(view, flags, friend):
    chat = linked_chat(
        ("marisol", "wrenna, where is the grub menu?", None),
        ("oakley", "marisol: hold shift while it boots, as wrenna does", 0),
        ("marisol", "oakley: thanks, that worked", 1),
        ("wrenna", "good night everybody", None),
        ("fennec", "where is the grub menu?", None),
    )
    write_rows("past.jsonl", chat)
    saved_encoder()
    generate = ["generate", "past.jsonl", "--memory", "past.jsonl", "--addressee", "4", "--speaker", "wrenna"]
    assert main([*generate, "-o", "replies.jsonl"]) == 0
    page = view(chat, "--replies", "replies.jsonl", *flags).out
    (reply,) = embedded_data(page)["replies"]
    (source,) = reply["sources"]
    assert (reply["message"], reply["speaker"], source["message"]) == (4, friend, 1)
    assert reply["text"] == source["text"] == f"hold shift while it boots, as {friend} does"
    assert {name in page for name in ("marisol", "oakley", "wrenna", "fennec")} == {not flags}


@pytest.mark.parametrize("place", [("with fennec", "b"), ("Chat with Wrenna", "Wrenna-1")])
def test_pseudonyms_leave_out_a_reply_that_draws_on_another_chat(view, caplog, place):
    source = {"conversation": place[0], "id": place[1], "text": "ask Wrenna"}
    write_rows("replies.jsonl", [{"addressee_id": "a", "response": "ask Wrenna", "sources": [source]}])
    page = view([row | {"conversation": "with fennec"} for row in CHAT], "--replies", "replies.jsonl", "--pseudonyms")
    assert "fennec" not in page.out and "Wrenna" not in page.out
    assert "whose names are unknown: 1" in caplog.text


def test_a_percentage_as_probability_is_refused(view):
    write_rows("replies.jsonl", [{"addressee_id": "a", "response": "x", "probability": 62}])
    assert "replies.jsonl: Reply 1 has the probability 62" in view(CHAT, "--replies", "replies.jsonl", status=1).err


WORKSPACE = [
    *CHAT,
    {"conversation": "dm", "id": "x", "speaker": "fennec", "text": "the vault code is ZEBRA", "is_private": True},
]


def test_private_conversations_are_left_out_and_counted(view):
    shown = view(WORKSPACE)
    assert "ZEBRA" not in shown.out and embedded_data(shown.out)["conversations"] == ["c"]
    assert "private conversations left out (see --include_private): 1" in shown.err
    assert "ZEBRA" in view(WORKSPACE, "--include_private").out
    assert "ZEBRA" in view(WORKSPACE[3:]).out


def test_write_thread_page_leaves_private_conversations_out():
    default, whole = io.StringIO(), io.StringIO()
    replies = [{"conversation": "dm", "addressee_id": None, "response": "ZEBRA it is"}]
    with pytest.warns(UserWarning, match="Private conversations left out: 1"):
        write_thread_page(WORKSPACE, default, title="", replies=replies)
    write_thread_page(WORKSPACE, whole, title="", replies=replies, include_private=True)
    assert (default.getvalue().count("ZEBRA"), whole.getvalue().count("ZEBRA")) == (0, 2)


@pytest.mark.parametrize("flags", [[], ["--channels", "c"]])
def test_replies_in_or_from_a_private_conversation_go_with_it(view, caplog, flags):
    source = {"conversation": "dm", "id": "x", "text": "the vault code is ZEBRA"}
    in_private = {"conversation": "dm", "addressee_id": None, "response": "ZEBRA it is"}
    from_private = {"conversation": "c", "addressee_id": "a", "response": "ZEBRA", "sources": [source]}
    write_rows("replies.jsonl", [in_private, from_private, {"addressee_id": "b", "response": "hold shift"}])
    page = view(WORKSPACE, "--replies", "replies.jsonl", *flags).out
    assert "ZEBRA" not in page and len(embedded_data(page)["replies"]) == 1
    assert "Generated replies left out with their conversations: 2" in caplog.text


@pytest.mark.parametrize("flags", [[], ["--pseudonyms"]])
def test_an_opt_out_takes_words_and_quotations_but_changes_no_link(view, flags):
    chat = [{**CHAT[0], "text": "my wifi drops near the ZEBRA crossing"}, *CHAT[1:]]
    chat.append({**CHAT[1], "id": "d", "text": "> my wifi drops near the ZEBRA crossing\nmine too"})
    write_rows("replies.jsonl", [{"addressee_id": "b", "response": chat[0]["text"]}])
    page = view(chat, "--exclude_speaker", "Marisol Vega", "--replies", "replies.jsonl", *flags).out
    data, plain = embedded_data(page), embedded_data(view(chat).out)
    assert "ZEBRA" not in page and "mine too" in data["text"][3]
    assert (data["withheld"], data["parents"], data["confidence"]) == ([0], plain["parents"], plain["confidence"])
    refused = view(chat, "--exclude_speaker", "Marisol", status=1)
    assert refused.out == "" and "give the whole name" in refused.err
