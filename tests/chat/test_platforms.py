"""Messenger, Teams, Google Chat, Zulip and Mattermost."""

import json

import pytest

from transformers_mpdrg.chat.loading import read_messages

NINE = 1706605200


def rows(source, *columns):
    return [tuple(message[column] for column in columns) for message in read_messages(source)]


@pytest.fixture
def platforms(samples):
    return samples / "platforms"


def test_messenger_is_turned_round_and_its_accents_mended(platforms):
    assert rows(platforms / "messenger.json", "speaker", "text", "time", "kind", "is_target") == [
        ("Zoë Adams", "café at 5? 😀", NINE, "message", True),
        ("Bo Chen", "[photo]", NINE + 60, "message", False),
        ("Bo Chen", "Reacted 👍 to your message ", NINE + 120, "message", False),
        ("Bo Chen", "Bo hat einen Anhang gesendet.", NINE + 180, "message", False),
        ("Zoë Adams", "[deleted]", NINE + 240, "message", False),
        ("Bo Chen", "Bo started a call.", NINE + 300, "system", False),
    ]


def test_messenger_parts_make_one_chat(platforms, folder):
    export = json.loads((platforms / "messenger.json").read_bytes())
    download = folder(
        {
            "inbox/club_1/message_1.json": {**export, "messages": export["messages"][:3]},
            "inbox/club_1/message_2.json": {**export, "messages": export["messages"][3:]},
            "inbox/club_1/files/pay.csv": "name,comment\nana,raise",
        }
    )
    assert list(read_messages(download)) == list(read_messages(platforms / "messenger.json"))
    assert rows(download, "conversation")[0] == ("Café club",)


def test_messenger_leaves_right_text_alone(read):
    message = {"sender_name": "Zoë", "timestamp_ms": NINE * 1000, "content": "café 😀"}
    assert [(m["speaker"], m["text"]) for m in read({"messages": [message]})] == [("Zoë", "café 😀")]


def test_messenger_download_of_an_encrypted_chat(read):
    messages = [
        {"senderName": "Ana", "timestamp": NINE * 1000, "text": "hi", "type": "text", "media": []},
        {"senderName": "Bo", "timestamp": NINE * 1000 + 500, "text": "", "media": [{"uri": "./media/a.jpg"}]},
    ]
    chat = read({"participants": ["Ana", "Bo"], "threadName": "Bo_1", "messages": messages})
    assert [(m["text"], m["time"]) for m in chat] == [("hi", NINE), ("[file]", NINE + 0.5)]


def test_teams_replies_give_threads_and_quotations_give_links(platforms):
    assert rows(platforms / "teams.json", "speaker_name", "text", "kind", "reply_to", "thread", "is_target") == [
        ("Ana Lopez", "is 1 < 2 at the café?\nasking", "message", None, "1", True),
        ("CI", "Build 7 failed", "message", None, "2", True),
        ("Bo", "@Ana Lopez yes", "message", None, "1", True),
        ("Ana Lopez", "thanks", "message", ["3"], "1", True),
        ("Bo", "[deleted]", "message", None, "1", False),
        (None, "[membersAdded]", "system", [], "6", False),
    ]


def test_teams_replies_may_come_in_pages_of_their_own(platforms, folder, capsys):
    export = json.loads((platforms / "teams.json").read_bytes())
    replies = export["value"][-1].pop("replies")
    export["value"][-1]["replies@odata.count"] = len(replies)
    pages = folder({"posts.json": export, "replies-1.json": {"value": replies}})
    assert list(read_messages(pages)) == list(read_messages(platforms / "teams.json"))
    assert "missing" not in capsys.readouterr().err
    assert len(rows(pages / "posts.json", "id")) == 3
    assert "replies that are missing from the export: 1" in capsys.readouterr().err


def test_google_chat(platforms):
    assert rows(platforms / "google_chat.json", "speaker", "text", "time", "reply_to", "thread") == [
        ("ana@example.org", "café today?", NINE, None, "a"),
        ("bo@example.org", "yes", NINE + 60, None, "a"),
        ("bo@example.org", "[file]", NINE + 120, None, None),
        ("cy@example.org", "me too", NINE + 180, ["s/a/b"], None),
        ("bo@example.org", "mended", NINE + 240, None, None),
    ]


@pytest.mark.parametrize(
    "date",
    [
        "Tuesday, 30 January 2024 at 09:00:00 UTC",
        "Dienstag, 30. Januar 2024 um 09:00:00 UTC",
        "mardi 30 janvier 2024 à 09:00:00 UTC",
        "martes, 30 de enero de 2024, 9:00:00 UTC",
        "terça-feira, 30 de janeiro de 2024 às 09:00:00 UTC",
        "martedì 30 gennaio 2024 alle ore 09:00:00 UTC",
        "dinsdag 30 januari 2024 om 09:00:00 UTC",
        "вторник, 30 января 2024 г. в 09:00:00 UTC",
        "2024年1月30日火曜日 9時00分00秒 UTC",
        "2024年1月30日星期二 UTC 09:00:00",
        "2024년 1월 30일 화요일 오전 9시 0분 0초 UTC",
    ],
)
def test_google_chat_dates_in_the_accounts_language(read, date):
    message = {"creator": {"name": "Ana"}, "created_date": date, "text": "hi"}
    assert read({"messages": [message]})[0]["time"] == NINE


def test_a_takeout_folder_names_its_spaces(platforms, folder):
    takeout = folder(
        {
            "Groups/Space A/messages.json": (platforms / "google_chat.json").read_bytes(),
            "Groups/Space A/group_info.json": {"name": "Lunch", "members": [{"name": "Ana"}]},
            "Groups/Space A/File-pay.csv": "name,comment\nana,raise",
        }
    )
    assert rows(takeout, "conversation") == [("Lunch",)] * 5


def test_zulip_topics_are_threads_even_once_resolved(platforms):
    assert rows(platforms / "zulip.json", "speaker_name", "text", "kind", "reply_to", "thread", "is_target") == [
        ("Ana", "café wifi drops", "message", None, "wifi", True),
        ("Bo", "[file]", "message", None, "printer", False),
        ("Bo", "@Ana which card?", "message", ["1"], "wifi", True),
        ("Notification Bot", "@Bo has marked this topic as resolved.", "system", [], "wifi", False),
    ]


def test_a_zulip_organisations_export(folder):
    def message(id, sender, recipient):
        return {
            "id": id,
            "sender": sender,
            "recipient": recipient,
            "subject": "",
            "content": "hi",
            "date_sent": NINE + id,
        }

    realm = {
        "zerver_userprofile": [{"id": 7, "full_name": "Ana"}, {"id": 8, "full_name": "Bo"}],
        "zerver_stream": [{"id": 1, "name": "help", "invite_only": False}],
        "zerver_recipient": [
            {"id": 20, "type": 2, "type_id": 1},
            {"id": 21, "type": 1, "type_id": 7},
            {"id": 22, "type": 1, "type_id": 8},
        ],
    }
    receipts = [{"id": id, "user_profile": 7, "message": 1, "flags_mask": 1} for id in range(30)]
    export = folder(
        {
            "realm.json": realm,
            "messages-000001.json": {"zerver_usermessage": receipts, "zerver_message": [message(1, 7, 20)]},
            "messages-000002.json": {"zerver_message": [message(2, 8, 20), message(3, 7, 22), message(4, 8, 21)]},
            "uploads/2/pay.csv": "name,comment\nana,raise",
        }
    )
    assert rows(export, "conversation", "speaker_name") == [
        ("help", "Ana"),
        ("help", "Bo"),
        ("Ana, Bo", "Ana"),
        ("Ana, Bo", "Bo"),
    ]


def test_mattermost(platforms):
    root = "1706605200000-ana"
    assert rows(platforms / "mattermost.jsonl", "conversation", "speaker", "text", "kind", "thread") == [
        ("home/help", "ana", "café wifi drops", "message", root),
        ("home/help", "bo", "bo joined the channel.", "system", None),
        ("home/help", "bo", "which card?", "message", root),
        ("home/help", "ana/webhook", "Build 7\nfailed", "message", None),
        ("ana, bo", "bo", "[file]", "message", None),
    ]
    assert rows(platforms / "mattermost.jsonl", "speaker_name", "time")[0] == ("Ana Lopez", NINE)


@pytest.mark.parametrize(
    ("fields", "is_target"),
    [
        ({"content": "Hat mit 😂 auf deine Nachricht reagiert "}, False),
        ({"content": "Du hast einen Anhang gesendet.", "share": {"link": "https://example.org"}}, False),
        ({"content": "See example.org.", "share": {"link": "https://example.org/"}}, True),
        ({"content": "so good 😂 see you"}, True),
    ],
)
def test_instagrams_notices_are_known_by_their_shape(read, fields, is_target):
    message = {"sender_name": "Bo", "timestamp_ms": NINE * 1000, **fields}
    assert read({"messages": [message]})[0]["is_target"] is is_target


def test_zulips_html_loses_only_the_quoted_parent(read):
    opening = '<p><span class="user-mention silent">Ana</span> <a href="#narrow/near/1">said</a>:</p>\n'
    contents = [
        '<p><a href="/user_uploads/1/a/x.png">x.png</a></p>',
        f"{opening}<blockquote>a<blockquote>b</blockquote></blockquote><p>It says</p><blockquote>reboot</blockquote>",
    ]
    common = {"sender_id": 7, "display_recipient": "help", "content_type": "text/html"}
    chat = read({"messages": [{**common, "id": id, "content": html} for id, html in enumerate(contents, 1)]})
    assert [(m["text"], m["reply_to"], m["is_target"]) for m in chat] == [
        ("[file]", None, False),
        ("It says\n> reboot", ["1"], True),
    ]


def test_a_mattermost_post_is_read_however_its_type_is_spelt(samples, read):
    export = (samples / "platforms" / "mattermost.jsonl").read_text("utf-8")
    assert read(export.replace('"type": "post"', '"type": "Post "', 1)) == read(export)
