import pytest
from help_chats import HELP_LINES, linked_chat
from tiny_encoder import saved_encoder

import transformers_mpdrg as mp
from mpdrg.cli import main
from transformers_mpdrg import AnswerMemory
from transformers_mpdrg.answers.store.database import MEMORY_FILE

WIFI, GRUB = "how do I fix my wifi driver?", "where is the grub menu?"


def ids(memory, text, **options):
    return [source["id"] for source in memory.search(text, **options)]


def test_the_confirmed_answer_comes_first_without_its_name(remember):
    memory = remember(linked_chat(*HELP_LINES))
    first, second = memory.search(WIFI)  # the counter-question is no answer
    assert first == {
        "conversation": "help",
        "id": "4",
        "text": "install the firmware package first",
        "similarity": pytest.approx(1),
        "question": WIFI,
        "confirmed": True,
    }
    assert (second["id"], second["confirmed"]) == ("3", False)
    assert ids(memory, WIFI, num_sources=1) == ["4"]
    assert ids(memory, "my printer is not working") == ids(memory, " ") == []


def test_thanks_outweigh_any_wording(remember):
    lines = [("ana", WIFI, None), ("bo", "run sudo wifi --fix", 0), ("cy", "it has none", 0), ("ana", "thanks", 2)]
    assert ids(remember(linked_chat(*lines)), WIFI) == ["2", "1"]


def test_a_doubtful_answer_needs_a_closer_question(remember):
    memory = remember(linked_chat(*HELP_LINES))
    question = "how do I fix my printer?"
    confirmed, doubtful = memory.search(question, min_similarity=0)
    assert confirmed["similarity"] == doubtful["similarity"] < 0.95
    assert ids(memory, question, min_similarity=confirmed["similarity"] - 0.05) == [confirmed["id"]]


def test_what_did_not_help_or_answers_a_side_question_is_not_preferred(remember):
    lines = [
        ("ana", WIFI, None),
        ("bo", "reboot it", 0),
        ("ana", "that didn't work", 1),
        ("cy", "ana install the firmware", 0),
        ("ana", "is that free?", 3),
        ("cy", "completely free", 4),
        ("ana", "thanks", 5),
    ]
    sources = remember(linked_chat(*lines)).search(WIFI)
    assert [source["text"] for source in sources] == ["install the firmware", "completely free"]


@pytest.mark.parametrize("start", [None, 1.7e9])
def test_nothing_later_than_the_question_is_used(remember, start):
    chat = linked_chat(*HELP_LINES, start=start)
    memory = remember(chat)
    assert [ids(memory, WIFI, before=message) for message in chat[3:7]] == [[], ["3"], ["3", "4"], ["4", "3"]]


def test_a_message_that_the_memory_has_not_seen_is_placed_by_its_time(remember):
    memory = remember(linked_chat(*HELP_LINES, start=1.7e9))
    new = {"id": "3", "speaker": "zed", "text": WIFI}
    assert ids(memory, WIFI, before=new | {"time": "2020-01-01T00:00:00Z"}) == []
    assert ids(memory, WIFI, before=new | {"time": 1.7e9 + 200}) == ["3"]
    assert ids(memory, WIFI, before=new) == ["4", "3"]


@pytest.mark.parametrize("start", [0, 4], ids=["the whole chat again", "only new messages"])
def test_a_saved_memory_grows_without_encoding_the_old_again(remember, encoder, tmp_path, monkeypatch, start):
    chat = linked_chat(*HELP_LINES, start=1.7e9)
    remember(chat[:4]).save_pretrained(tmp_path)
    memory = AnswerMemory.from_pretrained(tmp_path)
    encoded, encode = [], memory.encoder.encode
    monkeypatch.setattr(memory.encoder, "encode", lambda texts: encoded.extend(texts) or encode(texts))
    assert memory.add(chat[start:]) == 1 and encoded == [GRUB]
    assert [memory.search(text) for text in (WIFI, GRUB)] == [remember(chat).search(text) for text in (WIFI, GRUB)]
    assert [path.name for path in tmp_path.iterdir()] == [MEMORY_FILE]


def test_whoever_opts_out_leaves_the_file_and_stays_out(remember, tmp_path):
    chat = linked_chat(*HELP_LINES)
    memory = remember(chat, exclude_speakers="Eli")
    memory.exclude("fay")
    memory.save_pretrained(tmp_path)
    stored = (tmp_path / MEMORY_FILE).read_bytes()
    assert b"router" in stored and b"firmware" not in stored and b"grub" not in stored
    memory = AnswerMemory.from_pretrained(tmp_path)
    memory.add(chat)
    assert (ids(memory, WIFI), ids(memory, GRUB)) == (["3"], [])


def test_another_encoder_or_a_damaged_file_is_refused(remember, tmp_path):
    remember(linked_chat(*HELP_LINES)).save_pretrained(tmp_path)
    with pytest.raises(ValueError, match="gives other vectors"):
        AnswerMemory.from_pretrained(tmp_path, saved_encoder(tmp_path / "other", seed=1))
    file = tmp_path / MEMORY_FILE
    file.write_bytes(file.read_bytes()[:-10])
    with pytest.raises(ValueError, match="damaged"):
        AnswerMemory.from_pretrained(tmp_path)


def test_the_command_indexes_adds_and_keeps_names_out(encoder, tmp_path, capsys):
    chat, folder = tmp_path / "chat.jsonl", tmp_path / "memory"
    command = ["index", str(chat), "--output_dir", str(folder), "--encoder", encoder.name]
    mp.save_chat(mp.load_chat(linked_chat(*HELP_LINES[:6])), chat)
    assert main(command) == 0
    mp.save_chat(mp.load_chat(linked_chat(*HELP_LINES)), chat, overwrite=True)
    assert main(command) == 0
    assert "holds 2 answered questions, 1 of them new" in capsys.readouterr().err
    assert main([*command, "--pseudonyms"]) == 1
    assert "holds real names" in capsys.readouterr().err
    assert main([*command, "--pseudonyms", "--overwrite", "--exclude_speaker", "dee"]) == 0
    assert ids(AnswerMemory.from_pretrained(folder), WIFI) == ["4"]
    assert b"eli:" not in (folder / MEMORY_FILE).read_bytes()

    assert main([*command, "--overwrite"]) == 0  # and dee stays out, and so do the names
    memory = AnswerMemory.from_pretrained(folder)
    assert ids(memory, WIFI) == ["4"] and memory.pseudonyms
    (folder / MEMORY_FILE).write_bytes((folder / MEMORY_FILE).read_bytes()[:-10])
    assert main(command) == 1 and "damaged" in capsys.readouterr().err
    with pytest.warns(UserWarning, match="opt-outs are lost"):
        assert main([*command, "--overwrite"]) == 0
    assert len(ids(AnswerMemory.from_pretrained(folder), WIFI)) > 1
