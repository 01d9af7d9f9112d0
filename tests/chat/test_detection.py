"""A file goes to its own reader, and an attachment to none."""

import zipfile

import pytest

from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages

PAY = "name,comment\nana,raise to 90k\n"
SETTINGS = '{\n  // a comment\n  "compilerOptions": {"strict": true,}\n}'


@pytest.mark.parametrize("first_type", ["org.matrix.msc3381.poll.start", "im.vector.modular.widgets", "io.example.x"])
def test_matrix_may_open_with_any_event(read, capsys, first_type):
    first = {"type": first_type, "sender": "@a:x", "event_id": "$1", "origin_server_ts": 1706605200000, "content": {}}
    second = {**first, "type": "m.room.message", "event_id": "$2", "content": {"msgtype": "m.text", "body": "hi"}}
    assert read({"messages": [first, second]})[1]["text"] == "hi"
    assert "as matrix" in capsys.readouterr().err


@pytest.mark.parametrize(
    "title",
    [
        "30/01/2024, 10:00 - Export of the help channel",
        "[30.01.24, 10:00:00] Report: help channel,",
        "2024-01-30 10:00 - Chat: help\n2024-01-31 10:00 - Printed by: Ana",
        "[10:00] *** export",
    ],
)
def test_a_dated_title_does_not_make_a_table_a_log(read, title):
    assert [m["speaker"] for m in read(f"{title}\n\nuser,text\nana,hi\nbo,hello\n")] == ["ana", "bo"]


def test_a_table_pasted_into_a_log_stays_in_its_message(read):
    chat = read("30/01/24, 10:00 - Ana: see\nname,comment\nbo,late\n30/01/24, 10:01 - Bo: ok\n")
    assert [m["text"] for m in chat] == ["see\nname,comment\nbo,late", "ok"]


def test_rows_that_start_with_a_date_are_not_a_log(read):
    chat = read("time\tuser\ttext\n2024-01-30 10:00:00\tana\thi\n2024-01-30 10:01:00\tbo\thello\n")
    assert [(m["speaker"], m["kind"]) for m in chat] == [("ana", "message"), ("bo", "message")]


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize(
    ("sample", "name", "files"),
    [
        ("telegram.json", "result.json", "files"),
        ("telegram.json", "result.json", "chats/chat_01/files"),
        ("matrix.json", "export.json", "files"),
        ("discord.json", "help.json", "help.json_Files"),
        ("platforms/mattermost.jsonl", "import.jsonl", "data/20240130/teams/x"),
    ],
)
def test_attachments_are_not_chats(samples, folder, tmp_path, capsys, sample, name, files, as_zip):
    chat = (samples / sample).read_bytes()
    attachments = {"pay.csv": PAY, "tsconfig.json": SETTINGS, "old.json": chat, "cut.json": chat[:-30]}
    contents = {name: chat, **{f"{files}/{file}": content for file, content in attachments.items()}}
    export = folder(contents)
    if as_zip:
        export = tmp_path / "export.zip"
        with zipfile.ZipFile(export, "w") as archive:
            for path, content in contents.items():
                archive.writestr(path, content)
    assert [m["text"] for m in read_messages(export)] == [m["text"] for m in read_messages(samples / sample)]
    assert "attachments skipped: 4" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("line", "file"),
    [
        ("30/01/24, 10:00 - Ana: pay list.csv (file attached)", "pay list.csv"),
        ("30/01/24, 10:00 - Ana: \u200epay.csv (tiedosto liitetty)\npay.csv", "pay.csv"),
        ("\u200e[30/01/24, 10:00:00] Ana: pay.csv \u200e<Anhang: 00000002-pay.csv>", "00000002-pay.csv"),
    ],
)
def test_whatsapp_names_its_attachments(folder, line, file):
    assert [m["speaker"] for m in read_messages(folder({"_chat.txt": line, file: PAY}))] == ["Ana"]


def test_slackdumps_files_are_attachments(samples, folder):
    files = {path.relative_to(samples / "slack"): path.read_bytes() for path in (samples / "slack").rglob("*.json")}
    export = folder({**files, "general/attachments/F1-pay.csv": PAY, "__uploads/F2/pay.csv": PAY})
    assert list(read_messages(export)) == list(read_messages(samples / "slack"))


def test_a_table_beside_an_export_is_a_chat(samples, folder):
    export = folder({"result.json": (samples / "telegram.json").read_bytes(), "notes.csv": "user,text\nana,hi"})
    assert "notes" in {message["conversation"] for message in read_messages(export)}


def test_broken_settings_are_skipped_but_a_chat_cut_short_stops_the_read(samples, folder, capsys):
    export = folder({"a.log": "[10:00] <ana> hi", "tsconfig.json": SETTINGS})
    assert len(list(read_messages(export))) == 1
    assert "tsconfig.json: skipped" in capsys.readouterr().err
    folder({"b.json": (samples / "discord.json").read_bytes()[:-30]})
    with pytest.raises(ChatError, match="b.json, line .* not valid JSON"):
        list(read_messages(export))


def test_attachments_are_known_by_the_chat_naming_them(folder):
    sent = {"id": "1", "author": {"id": "7", "name": "Ana"}, "content": "hi", "attachments": [{"url": "media\\a.csv"}]}
    export = folder(
        {
            "discord.json": {"guild": {}, "messages": [sent]},
            "media/a.csv": PAY,
            "whatsapp.txt": "30/01/24, 10:00 - Bo: b.csv (bifogad fil)",
            "b.csv": PAY,
        }
    )
    assert [(m["speaker"], m["is_target"]) for m in read_messages(export)] == [("7", True), ("Bo", False)]


@pytest.mark.parametrize(
    ("table", "texts"),
    [
        ("```csv\nuser,text\nana,hi\n```\n", ["hi"]),
        ("Context,Utterance,Label\nhi __eou__ __eot__,yo,1\nTotal,,1\n", ["hi", "yo"]),
    ],
)
def test_what_closes_a_table_is_no_message(read, table, texts):
    assert [message["text"] for message in read(table)] == texts


def test_a_csv_may_have_a_long_dated_title(read):
    title = "".join(f"2{day}/01/24, 10:00 - Printed by: Ana\n" for day in range(5))
    assert [message["speaker"] for message in read(f"{title}user,text\nbo,hi\n", "help.CSV")] == ["bo"]


def test_a_short_log_may_end_with_a_pasted_table(read):
    chat = read("30/01/24, 10:00 - Ana: send it\n30/01/24, 10:01 - Bo: here\nname,comment\ncy,late\n")
    assert [message["text"] for message in chat] == ["send it", "here\nname,comment\ncy,late"]


def test_a_guess_between_a_title_and_a_log_is_announced(read, capsys):
    read("30/01/24, 10:00 - Ana: see\nname,comment\nbo,late\n")
    assert "read as a table under a dated title" in capsys.readouterr().err


@pytest.mark.parametrize("path", ["general/F1-pay.csv", "general/files/pay.csv", "downloads/F1/pay.csv"])
def test_a_table_anywhere_inside_an_export_is_no_chat(samples, folder, capsys, path):
    files = {file.relative_to(samples / "slack"): file.read_bytes() for file in (samples / "slack").rglob("*.json")}
    export = folder({**files, path: PAY})
    assert list(read_messages(export)) == list(read_messages(samples / "slack"))
    assert "pay.csv: skipped a table inside an export" in capsys.readouterr().err
    assert "raise to 90k" in [message["text"] for message in read_messages([export, export / path])]


def test_broken_settings_may_have_an_author(folder):
    export = folder({"a.log": "[10:00] <ana> hi", "package.json": '{"name": "app", "author": "Ana",}'})
    assert [message["text"] for message in read_messages(export)] == ["hi"]
