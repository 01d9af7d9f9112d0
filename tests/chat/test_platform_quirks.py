"""What the platforms write besides people's words, and the other ways in which they write those."""

import json

import pytest

from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages

TEN = 1710496800
SAID = "@_**Ivo|11** [schrieb](https://x.org/#narrow/channel/2/topic/a/near/{}):\n````quote\n```\nold\n```\n````"
SAID_HTML = (
    '<span class="user-mention silent" data-user-id="11">Ivo</span> <a href="#narrow/near/{}">said</a>:</p>\n'
    "<blockquote><blockquote>older</blockquote>old</blockquote>"
)


def teams(html, *attachments):
    body = {"contentType": "html", "content": html}
    message = {"id": "1", "createdDateTime": TEN, "from": {"user": {"id": "u"}}, "body": body}
    return [{**message, "attachments": [{"contentType": k, "content": json.dumps(v)} for k, v in attachments]}]


def zulip(*contents, **more):
    fields = {"sender_id": 1, "display_recipient": "studio", "subject": "glaze", "timestamp": TEN, **more}
    return {"messages": [{"id": id, "content": content, **fields} for id, content in enumerate(contents)]}


def instagram(*messages):
    rows = [{"sender_name": "Nia Holt", "timestamp_ms": (TEN + n) * 1000, **row} for n, row in enumerate(messages)]
    return json.dumps({"messages": rows[::-1]}, ensure_ascii=False).encode().decode("latin-1")


@pytest.mark.parametrize("date", ["2024-03-15T10:00:00Z", "/Date(1710496800000)/"])
@pytest.mark.parametrize("kind", ["html", {}, 1])
def test_teams_from_powershell(read, date, kind):
    sender = {"Application": {"Id": None}, "User": {"Id": "u", "DisplayName": "Nia"}}
    message = {"Id": "1", "CreatedDateTime": date, "From": sender, "ChatId": "c", "EventDetail": {}}
    message |= {"Body": {"Content": "<p>hi</p>", "ContentType": kind}, "ChannelIdentity": {"ChannelId": None}}
    (row,) = read(json.dumps([message]).encode("utf-16"))
    assert (row["speaker_name"], row["text"], row["time"], row["kind"]) == ("Nia", "hi", TEN, "message")
    assert row["is_private"]
    with pytest.raises(ChatError, match="-Depth"):
        read([{**message, "From": {"User": "Microsoft.Graph.PowerShell.Models.MicrosoftGraphIdentity"}}])


def test_teams_forwards_emoji_and_cards(read):
    (forward,) = read(teams("", ("forwardedMessageReference", {"originalMessageContent": "<p>lift is out</p>"})))
    assert (forward["text"], forward["is_target"]) == ("lift is out", False)
    assert read(teams('<customemoji alt="otter"></customemoji> <emoji alt="🎉"> yes'))[0]["text"] == ":otter: 🎉 yes"
    body = [
        {"type": "FactSet", "facts": [{"title": "Lint", "value": "ok"}]},
        {"type": "ColumnSet", "columns": [{"items": [{"type": "TextBlock", "text": "ok"}]}] * 2},
        {"type": "RichTextBlock", "inlines": ["by ", {"type": "TextRun", "text": "Nia"}]},
        {"type": "ActionSet", "actions": [{"title": "Open"}]},
    ]
    card = ("application/vnd.microsoft.card.adaptive", {"body": body})
    assert read(teams("", card))[0]["text"] == "Lint: ok\nok\nok\nby Nia"


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (f"one\n{SAID.format(0)}\ntwo\n{SAID.format(1)}", "text/x-markdown"),
        (f"<p>one<br>\n{SAID_HTML.format(0)}\n<p>two</p>\n<p>{SAID_HTML.format(1)}", "text/html"),
    ],
)
def test_zulips_quotations_may_stand_anywhere(read, content, kind):
    last = read(zulip("a", "b", content, content_type=kind))[-1]
    assert (last["text"], last["reply_to"]) == ("one\ntwo", ["0", "1"])


def test_zulips_previews_formulas_and_general_chat(read):
    formula = '<span class="katex"><math><mi>n</mi><annotation>n^2</annotation></math><span>n2</span></span>'
    html = f'<p>try {formula}</p><div class="message_embed"><div>Subscribe</div></div>'
    (message,) = read(zulip(html, content_type="text/html", subject="general chat"))
    assert (message["text"], message["thread"]) == ("try $$n^2$$", None)


def test_zulips_notices_are_known_by_their_bot_in_any_language(read, folder):
    address = "notification-bot@zulip.com"
    assert read(zulip("gelöst", sender_email=address, sender_full_name="Meldungsbot"))[0]["kind"] == "system"
    notice = {"id": 1, "sender": 5, "recipient": 2, "subject": "a", "content": "gelöst", "date_sent": TEN}
    realm = {"zerver_userprofile": [], "zerver_userprofile_crossrealm": [{"email": address, "id": 5}]}
    export = folder({"realm.json": realm, "messages-000001.json": {"zerver_message": [notice]}})
    assert [message["kind"] for message in read_messages(export)] == ["system"]


def test_mattermosts_old_joins_and_direct_posts_with_no_members(read, capsys):
    post = {"user": "nia", "message": "nia ist beigetreten.", "create_at": TEN, "channel_members": []}
    posts = [{**post, "props": {"username": "nia"}}, {**post, "props": {}}]
    chat = read([{"type": "direct_post", "direct_post": post} for post in posts])
    assert [(m["kind"], m["conversation"]) for m in chat] == [("system", "direct/1"), ("message", "direct/2")]
    assert "no members listed" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("text", "is_like"),
    [
        *((text, True) for text in ("Liked a message", "A aimé un message", "Nia curtiu uma mensagem")),
        *((text, True) for text in ("nia.bakes liked a message", "niah liked a message", "Nia a aimé un message")),
        *((text, False) for text in ("I liked a message", "she liked a message", "my mum liked a message")),
    ],
)
def test_instagrams_likes(read, text, is_like):
    liked = {"sender_name": "Ivo", "content": "bread", "reactions": [{"actor": "Nia Holt"}]}
    assert read(instagram(liked, {"content": text}))[1]["is_target"] != is_like


def test_instagrams_edits(read):
    texts = ["gate 4711", "ok (maybe)", "east gate 4711 (edited)", "east gate (edited)"]
    chat = read(instagram(*({"content": text} for text in texts)))
    assert [m["text"] for m in chat] == ["east gate", "ok (maybe)", "east gate", "east gate"]
    assert [m["is_target"] for m in chat] == [True, True, False, False]
    typed = {"content": "my draft (edited)", "is_unsent_image_by_messenger_kid_parent": False}
    assert read(instagram(typed))[0]["text"] == "my draft (edited)"
    chat = read(instagram(typed, {"content": "portti (muokattu)"}))
    assert [(m["text"], m["is_target"]) for m in chat] == [("portti", True), ("portti", False)]


@pytest.mark.parametrize(
    "date",
    [
        "2024年1月3日 星期三 晚上8:01:05 [UTC]",
        "Τετάρτη 3 Ιανουαρίου 2024 στις 8:01:05 μ.μ. UTC",
        "mercredi 3 janvier 2024 à 20 h 01 min 05 s UTC",
        "2024 m. sausio 3 d., trečiadienis 20:01:05 UTC",
        "3 Ocak 2024 Çarşamba 20:01:05 UTC",
        "Rabu, 3 Januari 2024 pada 8:01:05 PTG UTC",
        "วันพุธที่ 3 มกราคม พ.ศ. 2567 เวลา 20 นาฬิกา 01 นาที 05 วินาที UTC",
        "۱۴۰۲ دی ۱۳, چهارشنبه ساعت ۲۰:۰۱:۰۵ (UTC)",
    ],
)
def test_google_chats_dates(read, date):
    assert read([{"creator": {"name": "Ana"}, "created_date": date, "text": "hi"}])[0]["time"] == 1704312065


@pytest.mark.parametrize(
    ("forwarded", "text"), [({"embeds": [{"title": "Frost"}]}, "Frost"), ({"attachments": [{"url": "a"}]}, "[file]")]
)
def test_discord_forwards_an_embed_or_a_file(read, forwarded, text):
    (message,) = read([{"id": "1", "author": {"id": "7", "isBot": False}, "forwardedMessage": forwarded}])
    assert (message["text"], message["is_target"]) == (text, False)


@pytest.mark.parametrize("is_attached", [True, False])
def test_a_table_pasted_into_slack(read, is_attached):
    row = [{"type": "raw_text", "text": "matte"}, {"type": "raw_number", "value": 0}]
    table = {"blocks": [{"type": "table", "rows": [row, row]}]}
    message = {"type": "message", "user": "U1", "ts": "1710496800.000100", "text": "which?"}
    message |= {"attachments": [{**table, "fallback": "[no preview available]"}]} if is_attached else table
    assert read([message])[0]["text"] == "which?\nmatte | 0\nmatte | 0"


def test_a_months_name_inside_a_weekday_is_not_the_month(read):
    message = {"creator": {"name": "Ana"}, "created_date": "23 Kasım 2024 Cumartesi 00:00:00 UTC", "text": "hi"}
    assert read([message])[0]["time"] == 1732320000
