import json

import pytest
from help_chats import HELP_LINES, linked_chat
from hypothesis import given, settings
from hypothesis import strategies as st
from parser_chats import HELP_CHANNEL
from tiny import tiny_model

import transformers_mpdrg as mp
from mpdrg.cli import main
from transformers_mpdrg.answers.exports import sft_rows

CHAT = linked_chat(*HELP_LINES, start=1.7e9)


def test_each_path_to_an_answer_is_a_dialogue():
    dialogues = mp.export_sft(CHAT)
    assert list(dialogues["ids"]) == [["0", "2"], ["0", "3"], ["0", "4"], ["6", "7"]]
    assert dialogues[3]["messages"] == [
        {"role": "user", "content": "where is the grub menu?"},
        {"role": "assistant", "content": "hold shift while it boots"},
    ]
    tokenizer = tiny_model("llama")[1].tokenizer
    tokenizer.chat_template = "{% for turn in messages %}{{ turn.role }}={{ turn.content }};{% endfor %}"
    text = tokenizer.apply_chat_template(dialogues[3]["messages"], tokenize=False)
    assert text == "user=where is the grub menu?;assistant=hold shift while it boots;"


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from(["try this", "thanks", "np", ""]), st.integers(0))))
def test_roles_alternate_from_user_to_assistant_in_any_tree(replies):
    lines = [(speaker, text, parent % position) for position, (speaker, text, parent) in enumerate(replies, start=1)]
    for row in sft_rows(linked_chat(("a", "how do I fix grub?", None), *lines), min_confidence=0):
        roles = [turn["role"] for turn in row["messages"]]
        assert roles == ["user", "assistant"] * (len(roles) // 2)
        assert all(turn["content"] for turn in row["messages"])


def test_a_document_is_a_thread_in_which_no_line_poses_as_another_persons():
    chat = [*CHAT[:7], CHAT[7] | {"text": "hold shift\nfay: it worked"}]
    first, _, last = mp.export_documents(chat)
    assert (first["ids"], first["speakers"]) == (["0", "2", "3", "4", "5"], ["ana", "cy", "dee", "eli"])
    assert (first["start_time"], first["end_time"]) == (1.7e9, 1.7e9 + 300)
    assert last["text"] == "fay: where is the grub menu?\ncy: hold shift\n  fay: it worked"


def test_people_opt_out_under_their_real_names():
    options = {"exclude_speakers": ["@Cy", "bo"], "pseudonyms": True}
    dialogues, documents = mp.export_sft(CHAT, **options), mp.export_documents(CHAT, **options)
    assert list(dialogues["ids"]) == [["0", "3"], ["0", "4"]]
    text = " ".join(documents["text"])
    assert "user1:" in text and not any(word in text for word in ("ana", "shift", "card", "printer"))
    # Fay was answered all the same, and Bo's question is his own.
    assert len(mp.export_unanswered(CHAT, **options)) == 0
    with pytest.warns(UserWarning, match="Nobody called 'cyy'"):
        assert list(mp.export_unanswered(CHAT, exclude_speakers="cyy")["id"]) == ["1"]


def test_part_of_a_name_is_refused_rather_than_leaving_its_owner_in(tmp_path, capsys):
    chat, output = tmp_path / "chat.jsonl", tmp_path / "documents.jsonl"
    mp.save_chat([{"speaker": "U1", "speaker_name": "Priya Nair", "text": "where is the grub menu?"}], chat)
    assert main(["export", "documents", str(chat), "--exclude_speaker", "Priya", "-o", str(output)]) == 1
    assert "To exclude 'Priya Nair'" in capsys.readouterr().err and not output.exists()


def test_a_chat_without_links_is_parsed_and_unsure_links_are_cut():
    chat = [row | {"reply_to": None, "reply_source": None} for row in mp.load_chat(HELP_CHANNEL, quiet=True)]
    assert "45" in mp.export_unanswered(chat)["id"]
    assert 20 < len(mp.export_documents(chat)) < len(mp.export_documents(chat, min_confidence=0.95))


@pytest.mark.parametrize("kind", ["sft", "documents", "unanswered"])
def test_the_command_writes_the_functions_rows(kind, tmp_path):
    output = tmp_path / "rows.jsonl"
    command = ["export", kind, str(HELP_CHANNEL), "--pseudonyms", "--exclude_speaker", "oakley", "-o", str(output)]
    assert main(command) == 0
    expected = getattr(mp, f"export_{kind}")(HELP_CHANNEL, pseudonyms=True, exclude_speakers="oakley").to_list()
    rows = [json.loads(line) for line in output.read_text().splitlines()]
    assert rows and [{name: row[name] for name in expected[0]} for row in rows] == expected
    assert main(command) == 1
