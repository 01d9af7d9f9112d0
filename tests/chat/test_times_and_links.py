"""Dates, ids and links as people and spreadsheets write them."""

import io
import json
from datetime import date, datetime, time

import openpyxl
import pytest

from transformers_mpdrg.chat import limits
from transformers_mpdrg.chat.errors import ChatError

NINE = 1706605200


def column(chat, name):
    return [message[name] for message in chat]


@pytest.mark.parametrize(
    "stamp",
    [
        "Tue Jan 30 2024 10:00:00 GMT+0100 (Central European Standard Time)",
        "Tue Jan 30 2024 04:00:00 GMT-0500",
        "30 Jan 2024 14:30 UTC+05:30",
        "January 30, 2024 11:00 AM GMT+2",
        "January 30, 2024 at 1:00 AM PST",
        "30/01/2024 10:00 GMT+0100",
        "30 janvier 2024 09:00",
        "30. Januar 2024, 09:00 Uhr",
        "30 de enero de 2024 9:00",
        "30 января 2024 г., 09:00",
        "30-Jan-24 09:00",
    ],
)
def test_dates_with_zones_and_month_names(read, stamp):
    assert column(read(f'user,text,time\nana,hi,"{stamp}"'), "time") == [NINE]


@pytest.mark.parametrize("stamp", ["yesterday", "30 Jan 2024 09:00 IST", "May"])
def test_an_unclear_time_is_refused(read, stamp):
    with pytest.raises(ChatError, match="line 2: cannot read the time"):
        read(f"user,text,time\nana,hi,{stamp}")


@pytest.mark.parametrize(
    ("cells", "minutes"),
    [
        (["2024-01-30,09:00", ",09:01", ",09:02"], [0, 1, 2]),
        (["2024-01-30,09:00", "2024-01-30,", "2024-01-30,09:02"], [0, 0, 2]),
        (["2024-01-30,23:59", ",00:01", ","], [899, 901, None]),
        ([",08:59", "2024-01-30 00:00:00,09:00", "2024-01-30 00:00:00,09:01"], [None, 0, 1]),
    ],
)
def test_blank_dates_and_times_keep_the_order(read, cells, minutes):
    chat = read(
        "user,text,date,time\n" + "".join(f"{name},hi,{when}\n" for name, when in zip("abc", cells, strict=True))
    )
    assert column(chat, "speaker") == ["a", "b", "c"]
    assert column(chat, "time") == [None if minute is None else NINE + 60 * minute for minute in minutes]


@pytest.mark.parametrize("name", ["No.", "#", "Nr", "", "Line"])
@pytest.mark.parametrize("first", [0, 1, 101])
def test_links_point_into_a_numbering_column(read, capsys, name, first):
    chat = read(f"{name},user,text,reply to\n{first},a,x,\n{first + 1},b,y,{first}\n{first + 2},c,z,#{first + 1}\n")
    assert column(chat, "reply_to") == [None, [chat[0]["id"]], [chat[1]["id"]]]
    assert f"values of the column {name!r}" in capsys.readouterr().err


def test_a_column_of_other_numbers_is_no_numbering(read):
    chat = read("likes,user,text,parent\n7,a,x,\n1,b,y,0\n9,c,z,1\n")
    assert column(chat, "reply_to") == [None, ["0"], ["1"]]


def test_rounded_ids_merge_nobody(read):
    table = "author_id,author,text\n1.23457E+18,ana,x\n1.23457E+18,bo,y\n"
    assert column(read(table), "speaker") == ["ana", "bo"]
    with pytest.raises(ChatError, match="line 2: .* lost digits"):
        read("author_id;text\n1,23457E+18;x\n")


def test_ids_cut_to_fifteen_digits_merge_nobody(read):
    id = "1234567890123450000"
    table = "author_id,author,text\n" + "".join(f"{id},{name},hi\n" for name in ("ana", "bo", "ana"))
    assert column(read(table), "speaker") == [id, f"{id}/bo", id]


def test_the_summary_names_ignored_columns(read, capsys):
    read("user,text,Topic Area,likes\nana,hi,a,1\n")
    assert "columns ignored (see --column): Topic Area, likes" in capsys.readouterr().err


def test_the_summary_counts_threads_whose_replies_are_absent(read, capsys):
    root = {"type": "message", "user": "U1", "text": "a", "ts": "1706605200.000100", "reply_count": 1}
    read([root])
    assert "replies that are missing from the export: 1" in capsys.readouterr().err
    read([root, {"type": "message", "user": "U2", "text": "b", "ts": "1706605260.000100", "thread_ts": root["ts"]}])
    assert "missing" not in capsys.readouterr().err


def test_stray_quotes_in_tsv_swallow_no_rows(read):
    assert column(read('user\ttext\na\t"hi\nb\tyes\nc\t5"\n'), "text") == ['"hi', "yes", '5"']


def workbook(**sheets):
    book, content = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


def test_a_workbook_with_a_title_and_typed_cells(read, capsys):
    rows = [
        ["Help channel", datetime(2024, 2, 1)],
        [],
        ["ID", "Date", "Time", "User", "Message", "Parent"],
        [1, date(2024, 1, 30), time(9), "ana", "café?\nnow", None],
        [2, date(2024, 1, 30), time(9, 1), "bo", 42, 1.0],
    ]
    chat = read(workbook(Notes=[["made by ana"]], Chat=rows), "chat.xlsx")
    assert [(m["text"], m["time"], m["reply_to"]) for m in chat] == [
        ("café?\nnow", NINE, None),
        ("42", NINE + 60, ["1"]),
    ]
    assert "skipped the sheets with no speaker and text: Notes" in capsys.readouterr().err


def test_each_sheet_is_a_conversation(read):
    rows = [["user", "text"], ["ana", "hi"]]
    assert column(read(workbook(a=rows, b=rows), "chat.xlsx"), "conversation") == ["chat/a", "chat/b"]


def test_a_workbook_without_the_columns_lists_its_own(read):
    with pytest.raises(ChatError, match="no column for speaker or text among who, what"):
        read(workbook(a=[["who", "what"], ["ana", "hi"]]), "chat.xlsx")


def test_a_workbook_with_only_a_header_has_no_messages(read):
    with pytest.raises(ChatError, match="no messages found"):
        read(workbook(a=[["user", "text"]]), "chat.xlsx")


@pytest.mark.parametrize("template", ['{"speaker": "ana", "text": "hi", "extra": LIST}', "LIST"])
def test_a_huge_list_with_no_messages_is_refused(read, monkeypatch, template):
    monkeypatch.setattr(limits, "RECORD_CHARACTERS", 100_000)
    with pytest.raises(ChatError, match="over the limit of 100,000 characters"):
        read(template.replace("LIST", json.dumps([[]] * 2_000_000)))


@pytest.mark.parametrize(
    "stamp",
    [
        "tisdag 30 januari 2024 kl. 21:00:00 UTC",
        "tirsdag den 30. januar 2024 kl. 21.00.00 UTC",
        "martes, 30 de enero de 2024, 9:00:00 p. m. UTC",
    ],
)
def test_google_takeouts_dates_in_other_languages(read, stamp):
    assert column(read([{"user": "ana", "text": "hi", "time": stamp}]), "time") == [NINE + 12 * 3600]


def test_hexchat_lines_are_in_the_year_that_the_log_opened(read):
    log = "**** BEGIN LOGGING AT Sun Dec 31 23:00:00 2023\nDec 31 23:59:00 <ana>\ta\nJan 01 00:01:00 <bo>\tb\n"
    new_year = 1704067200
    assert column(read(log)[1:], "time") == [new_year - 60, new_year + 60]
