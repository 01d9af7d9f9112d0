import json

import pytest

from mpdrg.cli import main
from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages

PARSED = [
    {"id": "1", "speaker": "ana", "text": "wifi drops", "reply_to": [], "thread": "parsed:1"},
    {"id": "2", "speaker": "bo", "text": "zsh?", "reply_to": ["1"], "thread": "parsed:1"},
    {"id": "3", "speaker": "cy", "text": "yes, bo", "reply_to": ["2"], "thread": "parsed:1"},
    {"id": "4", "speaker": "", "text": "di joined", "kind": "system"},
]
PARSED[1] |= {"reply_source": "parser", "reply_confidence": 0.4}


def corrected(*corrections, **options):
    rows = [{"conversation": "chat", **correction} for correction in corrections]
    return list(read_messages(PARSED, corrections=rows, **options))


def test_a_correction_is_a_given_link_and_takes_its_replies_to_the_new_thread():
    rows = corrected({"id": 2, "reply_to": []}, pseudonyms=True)
    assert (rows[1]["reply_to"], rows[1]["reply_source"], rows[1]["reply_confidence"]) == ([], "given", None)
    assert [row["thread"] for row in rows] == ["parsed:1", "parsed:2", "parsed:2", None]


@pytest.mark.parametrize(("written", "read"), [(1, ["1"]), (["2", "1"], ["1", "2"]), (None, None)])
def test_the_last_correction_replaces_even_a_given_link(written, read):
    assert corrected({"id": "3", "reply_to": []}, {"id": "3", "reply_to": written})[2]["reply_to"] == read


@pytest.mark.parametrize(
    ("correction", "problem"),
    [
        ({"id": "9", "reply_to": []}, "no message '9'"),
        ({"id": "2", "reply_to": [], "conversation": "other"}, "no conversation 'other'"),
        ({"id": "2", "reply_to": ["9"]}, "'9' is not an earlier"),
        ({"id": "2", "reply_to": ["3"]}, "'3' is not an earlier"),
        ({"id": "2", "reply_to": ["2"]}, "'2' is not an earlier"),
        ({"id": "4", "reply_to": ["2"]}, "system line"),
        ({"id": "2"}, "needs `conversation`, `id` and `reply_to`"),
    ],
)
def test_a_correction_that_fits_nothing_is_refused(correction, problem):
    with pytest.raises(ChatError, match=f"row 1: .*{problem}"):
        corrected(correction)


def test_the_flag_reads_a_file_and_names_its_line(tmp_path, capsys):
    log, fixes = tmp_path / "help.log", tmp_path / "fixes.jsonl"
    log.write_text("[10:00] <ana> wifi drops\n[10:01] <bo> which card?\n")
    fixes.write_text('\n{"conversation": "help", "id": "1", "reply_to": ["0"]}\n')
    assert main(["convert", str(log), "--corrections", str(fixes)]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1])["reply_to"] == ["0"]
    fixes.write_text('\n{"conversation": "help", "id": "5", "reply_to": []}\n')
    assert main(["convert", str(log), "--corrections", str(fixes)]) == 1
    assert "fixes.jsonl, line 2" in capsys.readouterr().err


def test_a_link_across_known_threads_wins():
    chat = [{"speaker": "ana", "text": "hi", "thread": thread} for thread in "aabb"]
    fix = {"conversation": "chat", "id": "2", "reply_to": ["1"]}
    assert [row["thread"] for row in read_messages(chat, corrections=[fix])] == list("aaab")
