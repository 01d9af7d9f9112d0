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
        ({"id": "9", "reply_to": []}, "message '9' is not in"),
        ({"id": "2", "reply_to": [], "conversation": "other"}, "conversation 'other'"),
        ({"id": "2", "reply_to": ["9"]}, "parent '9' is not in"),
        ({"id": "2", "reply_to": ["3"]}, "not an earlier"),
        ({"id": "2", "reply_to": ["2"]}, "not an earlier"),
        ({"id": "4", "reply_to": ["2"]}, "system line"),
        ({"id": "2", "reply_to": [], "speaker": "zed", "text": "another message"}, "message '2' is not in"),
    ],
)
def test_a_correction_that_fits_nothing_is_named_and_the_others_apply(correction, problem):
    with pytest.warns(UserWarning, match=f"row 1 .*{problem}"):
        rows = corrected(correction, {"id": "3", "reply_to": ["1"]}, mark_corrected=True)
    assert [row["reply_to"] for row in rows] == [[], ["1"], ["1"], []]
    assert {row["id"]: row["uncorrected"]["reply_to"] for row in rows if "uncorrected" in row} == {"3": ["2"]}


@pytest.mark.parametrize(
    ("correction", "problem"),
    [
        ({"id": "2"}, "needs `conversation`, `id` and `reply_to`"),
        ({"id": "2", "reply_to": ["1"], "parents": [{}, {}]}, "describe each"),
        ({"id": "2", "reply_to": [], "format_version": 3}, "Upgrade"),
    ],
)
def test_a_line_that_is_no_correction_is_refused(correction, problem):
    with pytest.raises(ChatError, match=f"row 1: .*{problem}"):
        corrected(correction)


def test_the_flag_reads_a_file_and_names_its_line(tmp_path, capsys):
    log, fixes = tmp_path / "help.log", tmp_path / "fixes.jsonl"
    log.write_text("[10:00] <ana> wifi drops\n[10:01] <bo> which card?\n")
    fixes.write_text('\n{"conversation": "help", "id": "1", "reply_to": ["0"]}\n')
    assert main(["convert", str(log), "--corrections", str(fixes)]) == 0
    assert json.loads(capsys.readouterr().out.splitlines()[1])["reply_to"] == ["0"]
    fixes.write_text('\n{"conversation": "help", "id": "5", "reply_to": []}\n')
    with pytest.warns(UserWarning, match="fixes.jsonl, line 2"):
        assert main(["convert", str(log), "--corrections", str(fixes)]) == 0


def test_a_link_across_known_threads_wins():
    chat = [{"speaker": "ana", "text": "hi", "thread": thread} for thread in "aabb"]
    fix = {"conversation": "chat", "id": "2", "reply_to": ["1"]}
    assert [row["thread"] for row in read_messages(chat, corrections=[fix])] == list("aaab")


def as_the_page_writes(message, *parents):
    def described(row):
        return {"speaker": row["speaker_name"] or row["speaker"], "text": row["text"], "time": row["time"]}

    where = {"format_version": 2, "conversation": message["conversation"], "id": message["id"]}
    links = {"reply_to": [parent["id"] for parent in parents], "parents": list(map(described, parents))}
    return where | described(message) | links


def linked_texts(rows):
    texts = {(row["conversation"], row["id"]): row["text"] for row in rows}
    return [(row["text"], texts[row["conversation"], id]) for row in rows for id in row["reply_to"] or ()]


def test_every_file_of_corrections_applies(safety, capsys):
    flags = [f"--corrections={safety / name}" for name in ("ops-fix.jsonl", "ops-fix-2.jsonl")]
    assert main(["convert", str(safety / "whole/ops.log"), *flags]) == 0
    rows = list(map(json.loads, capsys.readouterr().out.splitlines()))
    assert {row["id"]: row["reply_to"] for row in rows if row["reply_to"]} == {"4": ["2"], "6": ["3"]}


def test_a_correction_that_describes_only_its_message_finds_it_in_a_later_export(safety):
    rows = list(read_messages(safety / "later/ops.log", corrections=safety / "ops-fix.jsonl"))
    assert linked_texts(rows) == [("yes, since nine", "is the build green?")]


TALK = ["ana: hello", "Bo: is the build green?", "cy: who took my mug?", "ana: yes, Bo", "Bo: thanks", "cy: found it"]
LAYOUTS = {
    "irc": "[10:0{minute}] <{name}> {text}",
    "whatsapp": "30/01/24, 10:00 - {name}: {text}",
    "table": '{{"speaker": "{name}", "text": "{text}"}}',
}


def log(layout, numbers):
    turns = [(number, *TALK[number].split(": ")) for number in numbers]
    return "".join(LAYOUTS[layout].format(minute=n, name=name, text=text) + "\n" for n, name, text in turns)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("pseudonyms", [False, True])
@pytest.mark.parametrize("later", [(0, 1, 2, 3, 4, 5), (1, 3, 4, 5)])
def test_a_correction_follows_its_messages_when_positions_shift(read, layout, pseudonyms, later):
    shown = read(log(layout, (1, 2, 3, 4)), pseudonyms=pseudonyms)
    rows = read(log(layout, later), corrections=[as_the_page_writes(shown[2], shown[0])])
    assert linked_texts(rows) == [("yes, Bo", "is the build green?")]


@pytest.mark.parametrize("later", [(2, 3, 4, 5), (0, 1, 2, 4, 5), (1, 3, 2, 3)])
def test_a_correction_changes_nothing_if_a_message_is_gone_or_in_doubt(read, later):
    shown = read(log("whatsapp", (1, 2, 3, 4)))
    with pytest.warns(UserWarning, match="not applied"):
        rows = read(log("whatsapp", later), corrections=[as_the_page_writes(shown[2], shown[0])])
    assert linked_texts(rows) == []


def test_an_id_of_the_platforms_own_outlasts_an_edit():
    chat = [{"id": f"m{number}", "speaker": "ana", "text": f"try {number}", "time": 1.7e9} for number in range(2)]
    first, second = read_messages(chat)
    chat[1]["text"] = "edited"
    assert list(read_messages(chat, corrections=[as_the_page_writes(second, first)]))[1]["reply_to"] == ["m0"]


@pytest.mark.parametrize("export", ["slack", "zulip", "mattermost.jsonl"])
@pytest.mark.parametrize("keys", [None, ("conversation", "id", "reply_to")])
def test_corrections_made_under_pseudonyms_fit_the_chat(safety, export, keys):
    shown = list(read_messages(safety / export, pseudonyms=True))
    fix = as_the_page_writes(shown[-1], shown[-2])
    fix = {key: fix[key] for key in keys or fix}
    for pseudonyms in (False, True):
        rows = list(read_messages(safety / export, corrections=[fix], pseudonyms=pseudonyms))
        assert rows[-1]["reply_to"] == [rows[-2]["id"]]
