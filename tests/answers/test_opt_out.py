import io
import json
from pathlib import Path

import pytest
from help_chats import linked_chat, office_chat

import transformers_mpdrg as mp
from mpdrg.cli import main
from transformers_mpdrg.answers.opt_out import leave_out
from transformers_mpdrg.answers.store.database import MEMORY_FILE

SLACK = Path(__file__).parents[1] / "chat/safety/slack"
HIS = "run `billctl login --key SECRET` there"
OWN = "or run `billctl sso` instead"


@pytest.mark.parametrize(
    "quotation",
    [
        f"> {HIS}",
        "> SECRET",
        "  >> Dario said: billctl login --key SECRET",
        f"```quote\n{HIS}\n```",
        f'[quote="dario, post:2"]\n{HIS}\n[/quote]',
        f"<dario> {HIS}",
        'he wrote "billctl login --key SECRET" above',
    ],
)
def test_a_quotation_goes_and_the_quoters_own_words_stay(quotation):
    chat = office_chat(("yemi", f"{quotation}\n{OWN}", 3))
    for export in (mp.export_sft, mp.export_documents):
        text = str(export(chat, exclude_speakers="Dario Kovac").to_list())
        assert "SECRET" not in text and OWN in text


def test_what_others_wrote_stays_even_if_he_quoted_it():
    kept = "> how do I connect to the office vpn?\n> npm install\nDario: see the wiki"
    chat = office_chat(("dario", "> how do I connect to the office vpn?\nask yemi", 0), ("yemi", kept, 0))
    replies = [{"response": HIS}, {"response": "see the wiki"}, {"response": "try it", "sources": [{"text": HIS}]}]
    rows, shown = leave_out(chat, "dario", replies)
    assert [row["text"] for row in rows[4:]] == ["", "thanks, that worked", "", kept] and shown == [replies[1]]


def test_a_forward_goes_but_not_what_an_app_writes_for_everybody(remember, tmp_path):
    notice = "This message was deleted"
    chat = office_chat(("yemi", HIS, 3), ("dario", notice, 0), ("yemi", notice, 0))
    chat[6:] = [row | {"is_target": False} for row in chat[6:]]
    assert [row["text"] for row in leave_out(chat, "dario")[0][6:]] == ["[…]", "", notice]
    memory = remember(chat)
    memory.exclude("dario")
    memory.save_pretrained(tmp_path)
    assert b"SECRET" not in (tmp_path / MEMORY_FILE).read_bytes()


def test_a_new_display_name_hides_nobody():
    chat = office_chat(("dario", "good night", None))
    chat[4]["speaker_name"] = "DK"
    assert "SECRET" not in str(leave_out(chat, " dario  KOVAC")[0])


@pytest.mark.parametrize("name", ["U02", "dk", "@dkovac", "Dario Kovac"])
def test_every_name_that_an_export_lists_works(name):
    text = " ".join(mp.export_documents(SLACK, exclude_speakers=name)["text"])
    assert "office vpn" in text and "vpnctl" not in text


def test_half_a_name_is_refused_before_anything_is_written(capsys):
    assert main(["export", "documents", str(SLACK), "--exclude_speaker", "Dario"]) == 1
    out, err = capsys.readouterr()
    assert out == "" and "To exclude 'Dario Kovac'" in err


def test_a_saved_memory_checks_the_name_and_stays_as_it_is(remember, tmp_path, monkeypatch, capsys):
    remember(office_chat()).save_pretrained(tmp_path)
    saved = (tmp_path / MEMORY_FILE).read_bytes()

    def chat(name):
        monkeypatch.setattr("sys.stdin", io.StringIO("how do I log in to the billing server?"))
        return main(["chat", "--memory", str(tmp_path), "--exclude_speaker", name]), "SECRET" in capsys.readouterr().out

    assert chat("Kovac") == (1, False) and chat("Dario Kovac") == (0, False)
    with pytest.warns(UserWarning, match="Nobody called 'daria'"):
        assert chat("Daria") == (0, True)
    assert (tmp_path / MEMORY_FILE).read_bytes() == saved


@pytest.mark.parametrize("pseudonyms", [False, True])
@pytest.mark.parametrize("quoted", ["before", "after"])
def test_a_memory_loses_a_quotation_whenever_it_comes(remember, tmp_path, quoted, pseudonyms):
    chat = office_chat(("yemi", f"> {HIS}\n{OWN}", 3))
    memory = remember(chat if quoted == "before" else chat[:6], pseudonyms=pseudonyms)
    memory.exclude("Dario Kovac")
    memory.add(chat[6:])
    memory.save_pretrained(tmp_path)
    assert OWN in [source["text"] for source in memory.search(chat[3]["text"])]
    stored = (tmp_path / MEMORY_FILE).read_bytes().lower()
    assert b"secret" not in stored and (b"kovac" in stored) != pseudonyms


@pytest.mark.parametrize("export", [mp.export_sft, mp.export_documents])
def test_private_talk_is_exported_only_on_request(export, capsys):
    assert "SECRET" not in str(export(SLACK).to_list())
    assert "private conversations left out (see --include_private): 3" in capsys.readouterr().err
    assert "SECRET" in str(export(SLACK, include_private=True).to_list())


def test_many_answers_to_a_long_question_do_not_multiply_it():
    question = "why does the vpn fail with this log?\n" + "handshake timed out\n" * 300
    answers = [(f"helper{number}", f"run `vpnctl up {number}`", 0) for number in range(60)]
    chat = linked_chat(("ines", question, None), *answers, ("ines", "thanks, that worked", 60))
    with pytest.warns(UserWarning, match="Dialogues left out.*: 5.\\."):
        dialogues = mp.export_sft(chat).to_list()
    assert len(json.dumps(dialogues)) < 4 * len(json.dumps(chat)) and dialogues[-1]["ids"] == ["0", "60"]
