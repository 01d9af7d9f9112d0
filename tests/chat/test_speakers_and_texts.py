"""Who wrote a message, what it says, and whether it is a response to train on."""

import pytest

APP = "\u200e"


def columns(chat, *names):
    return [tuple(message[name] for name in names) for message in chat]


def slack(*messages):
    return [{"type": "message", "ts": f"17066052{number:02}.000100", **m} for number, m in enumerate(messages)]


def discord(*messages):
    common = {"type": "Default", "timestamp": "2024-01-30T09:00:00Z", "content": ""}
    return {"guild": {}, "messages": [{**common, "id": str(number), **m} for number, m in enumerate(messages)]}


def telegram(*messages):
    common = {"type": "message", "date_unixtime": "1706605200", "from": "Ana", "from_id": "user1", "text": ""}
    return {"messages": [{**common, "id": number, **message} for number, message in enumerate(messages)]}


def matrix(*events):
    common = {"type": "m.room.message", "sender": "@ana:x", "origin_server_ts": 1706605200000}
    return {"messages": [{**common, "event_id": f"${number}", **event} for number, event in enumerate(events)]}


def said(text, **content):
    return {"content": {"msgtype": "m.text", "body": text, **content}}


NAMES = ("Ana", "Bo", "Ana")
BRIDGES = {
    "slack": slack(*({"subtype": "bot_message", "bot_id": "B1", "username": name, "text": "hi"} for name in NAMES)),
    "discord": discord(
        *({"author": {"id": "9", "name": n, "discriminator": "0000", "isBot": True}, "content": "hi"} for n in NAMES)
    ),
    "discord csv": "AuthorID,Author,Date,Content\n" + "".join(f"9,{name},2024-01-30,hi\n" for name in NAMES),
    "matrix": matrix(*(said(f"{n}: hi", **{"m.per_message_profile": {"id": n, "displayname": n}}) for n in NAMES)),
    "matrix relay": matrix(*(said(f"[irc] <{name}> hi") for name in NAMES)),
    "telegram": telegram(*({"text": f"<{name}> hi"} for name in NAMES)),
    "irc": "".join(f"[10:00] <relay> <\x0304{name[0]}\u200b{name[1:]}\x03> hi\n" for name in NAMES),
}


@pytest.mark.parametrize("platform", BRIDGES)
def test_people_behind_a_bridge_are_different_people(read, platform):
    ana, bo, ana_again = chat = read(BRIDGES[platform])
    assert ana["speaker"] == ana_again["speaker"] != bo["speaker"]
    assert columns(chat, "speaker_name", "text") == [(name, "hi") for name in NAMES]


def test_someone_who_pastes_lines_is_no_bridge(read):
    log = "[10:00] <ana> a\n[10:00] <bo> b\n" + "[10:01] <cy> <ana> a\n[10:01] <cy> <bo> b\n" * 2
    assert [message["speaker"] for message in read(log)] == ["ana", "bo", "cy", "cy", "cy", "cy"]


@pytest.mark.parametrize(
    "status",
    [
        "Now talking on #help",
        "Topic for #help is: be kind",
        "Topic for #help set by bo!b@example.org (Tue Jan 30 09:00:00 2024)",
        "bo (~b@example.org) has joined #help",
        "bo has quit (Ping timeout)",
        "bo (b@example.org) Quit (Read error)",
        "bo is now known as bob",
        "bo sets mode: +o ana",
        "bo sets mode +m on #help",
        "ChanServ gives channel operator status to ana",
        "bo was kicked by ana (spam)",
        "bo was kicked by ana",
        "bo has invited cy to #help",
        "No topic is set.",
        "Cannot join channel (+b)",
        "bo changes topic to 'be kind'",
        "Disconnected (Connection reset by peer)",
    ],
)
def test_starred_status_lines_are_nobodys(read, status):
    chat = read(f"[10:00:00] <ana> hi\n[10:00:01] * {status}\nJan 30 10:00:02 *\t{status}\n")
    assert columns(chat[1:], "speaker", "kind") == [("", "system")] * 2


@pytest.mark.parametrize("action", ["waves", "sets mode +r bed", "has left the building", "has quit smoking"])
def test_an_action_is_its_writers(read, action):
    assert columns(read(f"[10:00] <ana> hi\n[10:01] * bo {action}")[1:], "speaker", "text") == [("bo", action)]


@pytest.mark.parametrize(
    "notice",
    [
        "Ana added you to a group in the community: Parents",
        'Ana changed the subject from "a" to "Trip: May"',
        "Ana hat dich zu einer Gruppe in der Community hinzugefügt: Eltern",
        "Ana te añadió a un grupo de la comunidad: Padres",
        "Messages and calls are end-to-end encrypted. Learn more: https://example.org",
    ],
)
def test_android_notices_with_a_colon_are_nobodys(read, notice):
    chat = read(f"30/01/24, 10:00 - {notice}\n30/01/24, 10:01 - Ana: hi\n30/01/24, 10:02 - Ana from the gym: hello")
    assert [message["speaker"] for message in chat] == ["", "Ana", "Ana from the gym"]


def test_ios_notices_are_nobodys_but_locations_and_polls_keep_their_author(read):
    lines = [
        f"Trip: {APP}Messages and calls are end-to-end encrypted.",
        "Ana: hi",
        f"Bo: {APP}Ana hat Bo hinzugefügt.",
        f"Bo: {APP}Location: https://maps.google.com/?q=1.5,2.5",
        f"Bo: {APP}POLL:\nLunch?\n{APP}OPTION: Yes (1 vote)\n{APP}OPTION: No (0 votes)",
        f"Ana: {APP}Viesti poistettiin.",
        f"Trip: {APP}Die Gruppenbeschreibung wurde geändert.",
    ]
    chat = read("\n".join(f"[30/01/24, 10:00:00] {line}" for line in lines))
    assert [message["speaker"] for message in chat] == ["", "Ana", "", "Bo", "Bo", "Ana", ""]
    assert [message["text"] for message in chat if message["speaker"] and message["is_target"]] == ["hi"]


@pytest.mark.parametrize(
    "marker",
    [
        "<Médias omis>",
        "<Без медиафайлов>",
        "<メディアなし>",
        "Se eliminó este mensaje.",
        "IMG-20240130-WA0001.jpg (liitetiedosto)",
        f"{APP}plan.pdf (fichier joint)\nplan.pdf",
        "location: https://maps.google.com/?q=1.5,2.5",
        "null",
    ],
)
def test_android_markers_are_not_targets(read, marker):
    assert columns(read(f"30/01/24, 10:00 - Ana: {marker}"), "speaker", "is_target") == [("Ana", False)]


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("30/01/24, 10:00 - Ana: IMG-20240130-WA0001.jpg (file attached)\nour cat", "our cat"),
        (f"{APP}[30/01/24, 10:00:00] Ana: our cat {APP}Bild weggelassen", "our cat"),
        (f"[30/01/24, 10:00:00] Ana: at five {APP}<Viestiä on muokattu>", "at five"),
        ("30/01/24, 10:00 - Ana: at five <This message was edited>", "at five"),
        ("30/01/24, 10:00 - Ana: see notes.txt (the old one)", "see notes.txt (the old one)"),
    ],
)
def test_whatsapp_keeps_only_the_writers_words(read, line, words):
    assert columns(read(line), "text", "is_target") == [(words, True)]


def test_slack_file_comments_and_attachments(read):
    alert = {"title": "Disk full", "text": "db2 &gt; 90%", "fields": [{"title": "Host", "value": "db2"}]}
    preview = {"from_url": "https://example.org", "title": "Example", "text": "Someone else's words"}
    chat = read(
        slack(
            {
                "subtype": "file_comment",
                "text": "<@U2> commented on a file",
                "comment": {"user": "U2", "comment": "ok"},
            },
            {"bot_id": "B1", "text": "", "attachments": [alert]},
            {"bot_id": "B1", "text": "Deployed", "attachments": [{"fallback": "version 7"}]},
            {"user": "U1", "text": "see <https://example.org>", "attachments": [preview]},
            {"user": "U1", "text": "", "attachments": [{"is_share": True, "text": "not mine"}]},
        )
    )
    assert columns(chat, "speaker", "text", "is_target") == [
        ("U2", "ok", True),
        ("B1", "Disk full\ndb2 > 90%\nHost: db2", True),
        ("B1", "Deployed\nversion 7", True),
        ("U1", "see https://example.org", True),
        ("U1", "not mine", False),
    ]


def test_a_slack_message_outside_any_thread_is_unknown(read):
    root = "1706605200.000100"
    in_thread = {"user": "U1", "text": "a", "thread_ts": root}
    chat = read(slack(in_thread, {"user": "U2", "text": "b"}, in_thread))
    assert columns(chat, "thread", "reply_to") == [(root, None), (None, None), (root, None)]


def test_discord_embeds_and_polls(read):
    bot, person = {"id": "1", "name": "ci", "isBot": True}, {"id": "2", "name": "ana", "isBot": False}
    embed = {"title": "Build 7", "description": "failed", "url": "https://example.org"}
    poll = {"question": {"text": "Lunch?"}, "answers": [{"poll_media": {"text": "Yes"}}]}
    chat = read(
        discord(
            {"author": bot, "embeds": [embed]},
            {"author": person, "content": "https://example.org", "embeds": [embed]},
            {"author": person, "poll": poll},
        )
    )
    assert [message["text"] for message in chat] == ["Build 7\nfailed", "https://example.org", "Lunch?\n- Yes"]


def test_discord_notices_in_csv(read):
    texts = ["Started a thread.", "Changed the channel name: help", "Added bo to the group.", "Pinned a note."]
    chat = read("AuthorID,Author,Date,Content\n" + "".join(f"1,ana,2024-01-30,{text}\n" for text in texts))
    assert columns(chat, "kind", "is_target") == [("system", False)] * 3 + [("message", True)]


def test_telegram_rich_messages_captions_and_polls(read):
    styled = {"type": "concat", "texts": [{"type": "plain", "text": "at "}, {"type": "bold", "text": "five"}]}
    blocks = [{"type": "heading", "text": "Lunch"}, {"type": "list", "items": [{"blocks": [{"text": styled}]}]}]
    chat = read(
        telegram(
            {"rich_message": {"blocks": blocks}},
            {"photo": "photos/1.jpg", "caption": ["our ", {"type": "bold", "text": "cat"}]},
            {"poll": {"question": "Lunch?", "answers": [{"text": "Yes"}, {"text": "No"}]}},
        )
    )
    assert [message["text"] for message in chat] == ["Lunch\nat five", "our cat", "Lunch?\n- Yes\n- No"]


def test_matrix_polls_and_redactions(read):
    poll = {"question": {"m.text": [{"body": "Lunch?"}]}, "answers": [{"m.id": "1", "m.text": [{"body": "Yes"}]}]}
    edit = {"m.relates_to": {"rel_type": "m.replace", "event_id": "$3"}, "m.new_content": {"body": "a secret"}}
    chat = read(
        matrix(
            {"type": "m.poll.start", "content": {"m.poll": poll}},
            said("a secret"),
            said("> <@ana:x> a secret\n\noops", **{"m.relates_to": {"m.in_reply_to": {"event_id": "$1"}}}),
            said("first words"),
            said("* a secret", **edit),
            {"type": "m.room.redaction", "redacts": "$1", "content": {}},
            {"type": "m.room.redaction", "content": {"redacts": "$4"}},
        )
    )
    assert [message["text"] for message in chat] == ["Lunch?\n- Yes", "[deleted]", "oops", "first words"]


@pytest.mark.parametrize(
    ("table", "kinds"),
    [
        ("name,role,text\nana,developer,hi\nbo,assistant,hello", ["message", "message"]),
        ("role,text\ndeveloper,hi\ndesigner,hello", ["message", "message"]),
        ("role,content\ndeveloper,be brief\nuser,hi\nassistant,hello", ["system", "message", "message"]),
    ],
)
def test_a_role_is_a_job_title_outside_a_models_transcript(read, table, kinds):
    assert [message["kind"] for message in read(table)] == kinds


def test_markers_in_a_table_are_not_targets(read):
    chat = read("user,text\nana,[deleted]\nbo,<Media omitted>\ncy,Diese Nachricht wurde gelöscht.\ndi,[1]")
    assert [message["is_target"] for message in chat] == [False, False, False, True]


def test_an_accent_stored_in_two_ways_makes_one_person_and_one_channel(read):
    chat = read("channel,user,text\ncaf\u00e9,Zoe\u0308,e\u0301\ncafe\u0301,Zo\u00eb,\u00e9")
    assert columns(chat, "conversation", "speaker") == [("caf\u00e9", "Zoe\u0308")] * 2
    assert [message["text"] for message in chat] == ["e\u0301", "\u00e9"]


def test_discords_csv_is_known_after_a_spreadsheet_has_had_it(read):
    table = "authorid; author; date; content; attachments; reactions; note;\n1; ana; 2024-01-30; Joined the server.;;;;"
    assert columns(read(table), "kind") == [("system",)]


def android(*texts):
    return "".join(f"30/01/24, 10:00 - Ana: {text}\n" for text in texts)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("<Medien ausgeschlossen>\nour cat", "our cat"),
        ("<Media omitted>\nour cat", "our cat"),
        ("<html>\nis how it starts", "<html>\nis how it starts"),
        ("sign it <Your name>", "sign it <Your name>"),
        ("<已省略>", None),
        ("EVENT: Picnic\nEvent Start time: 1706605200000\nEvent Cancelled: false", None),
    ],
)
def test_androids_tags_are_known_by_their_shape(read, text, words):
    assert columns(read(android(text)), "text", "is_target") == [(words or text, bool(words))]


def test_a_note_of_editing_is_known_by_its_recurring(read):
    chat = read(android(*(f"{word} <Ta wiadomość została edytowana>" for word in "abc")))
    assert [message["text"] for message in chat] == ["a", "b", "c"]


def test_hexchats_status_lines_name_no_member(read):
    starred = ["Willkommen im Netzwerk", "Notify: bo is online", "[Ana] End of WHOIS list.", "Ana waves", "cy nods"]
    log = "Jan 30 10:00:00 <Ana>\thi\n" + "".join(f"Jan 30 10:00:01 *\t{text}\n" for text in starred)
    assert columns(read(log)[1:], "speaker", "text") == [
        *(("", status) for status in starred[:3]),
        ("Ana", "waves"),
        ("cy", "nods"),
    ]


def test_an_embed_may_be_only_its_authors_line(read):
    bot = {"author": {"id": "9", "isBot": True}, "embeds": [{"author": {"name": "Ana starred the project"}}]}
    assert read(discord(bot))[0]["text"] == "Ana starred the project"


@pytest.mark.parametrize(
    "export",
    [
        slack({"user": "USLACKBOT", "text": "This message was deleted."}),
        discord({"author": {"id": "9", "isBot": True}, "content": "[Original Message Deleted]"}),
        telegram({"text": "This message couldn't be displayed on your device due to copyright infringement."}),
        matrix(said("Ana is requesting to verify your key.", msgtype="m.key.verification.request")),
        android("This message was deleted by admin Bo"),
        android("Live-Standort wird geteilt"),
    ],
)
def test_an_apps_sentence_in_a_persons_name_is_no_target(read, export):
    assert columns(read(export), "is_target") == [(False,)]


@pytest.mark.parametrize("subtype", ["file_mention", "joiner_notification", "ekm_access_denied"])
def test_slacks_rarer_notices_are_system_lines(read, subtype):
    assert columns(read(slack({"user": "U1", "subtype": subtype, "text": "a notice"})), "kind") == [("system",)]
