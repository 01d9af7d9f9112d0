"""One model-written story, with a made-up word in everything that could leak, as each platform would export it."""

import json
import random
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from html import escape

START = 1710500000
TOPICS = ["connect to the office vpn", "reset the printer", "open the billing report", "rotate my key", "mount a disk"]


@dataclass(frozen=True)
class Person:
    number: int
    nick: str
    handle: str
    name: str


@dataclass(frozen=True)
class Post:
    number: int
    by: Person
    text: str
    root: "Post | None" = None
    is_private: bool = False
    new_text: str | None = None  # after an edit
    is_deleted: bool = False

    @property
    def time(self):
        return START + 60 * self.number

    @property
    def date(self):
        return datetime.fromtimestamp(self.time, UTC).isoformat()

    @property
    def final_text(self):
        return self.new_text or self.text


class Story:
    """Five answered questions. One answer stays, one is private, one edited, one deleted, and one's writer opts out."""

    def __init__(self, seed):
        rng = random.Random(seed)

        def word():
            return "".join(rng.choice("bdgkvz") + rng.choice("aiou") for _ in range(4))

        self.words = {fate: word() for fate in ("kept", "private", "edited", "deleted", "opted out", "new")}
        self.people = [Person(700001 + n, word(), word(), f"{word()} {word()}".title()) for n in range(3)]
        asker, helper, self.leaver = self.people
        self.posts = []
        fates = rng.sample(["kept", "private", "edited", "deleted", "opted out"], 5)
        self.questions = {fate: f"how do I {topic}?" for fate, topic in zip(fates, TOPICS, strict=True)}
        for fate in fates:
            by, answer = (
                self.leaver if fate == "opted out" else helper,
                f"run `tool --key {self.words[fate]}` in a shell",
            )
            changes = {"edited": {"new_text": f"run `tool {self.words['new']}`"}, "deleted": {"is_deleted": True}}
            root = self._add(asker, self.questions[fate], is_private=fate == "private")
            self._add(by, answer, root=root, is_private=root.is_private, **changes.get(fate, {}))
            quotation = f"> {answer}\n" if fate == "opted out" else ""
            self._add(asker, f"{quotation}thanks {by.name}, that worked", root=root, is_private=root.is_private)

    def _add(self, by, text, **more):
        self.posts.append(Post(len(self.posts) + 1, by, text, **more))
        return self.posts[-1]

    @property
    def names(self):
        return [name for person in self.people for name in (person.nick, person.handle, *person.name.split())]

    def before_the_changes(self):
        return [replace(post, new_text=None, is_deleted=False) for post in self.posts]


def apart(posts):
    """The public posts, and the private ones."""
    return [post for post in posts if not post.is_private], [post for post in posts if post.is_private]


def standing(posts):
    return [post for post in posts if not post.is_deleted]


def with_handles(post, text=None):
    """The final text, which also calls its writer by their other names, for a platform that lists those."""
    return f"{text or post.final_text} -- @{post.by.handle} aka {post.by.nick}"


def marked_up(text, quotation="<blockquote>{}</blockquote>"):
    """Text as HTML, where `quotation` is the form that a line after `>` takes."""
    lines = [quotation.format(escape(line[2:])) if line[:2] == "> " else escape(line) for line in text.split("\n")]
    return "".join(lines)


def slack(posts, people):
    def events(post):
        stamp, root = f"{post.time}.000100", f"{(post.root or post).time}.000100"
        original = {"type": "message", "user": f"U{post.by.number}", "ts": stamp, "thread_ts": root}
        yield original | {"text": with_handles(post, post.text)}
        notice = {"type": "message", "ts": f"{post.time + 9000}.000100", "original": original | {"text": post.text}}
        if post.new_text or post.is_deleted:
            yield notice | {"subtype": "message_changed" if post.new_text else "message_deleted", "text": post.new_text}

    group = f"mpdm-{'--'.join(person.handle for person in people)}-1"
    users = [
        {"id": f"U{p.number}", "name": p.handle, "real_name": p.name, "profile": {"display_name": p.nick}}
        for p in people
    ]
    files = {"users.json": users, "channels.json": [{"name": "help"}], "mpims.json": [{"name": group}]}
    for name, part in zip(("help", group), apart(posts), strict=True):
        files[f"{name}/2024-03-15.json"] = [event for post in part for event in events(post)]
    return files


def mattermost(posts, people):
    def fields(post):
        return {"user": post.by.handle, "message": with_handles(post), "create_at": post.time * 1000}

    lines = [{"type": "channel", "channel": {"team": "co", "name": "help", "type": "O"}}]
    for person in people:
        names = dict(zip(("first_name", "last_name"), person.name.split(), strict=True))
        lines.append({"type": "user", "user": {"username": person.handle, "nickname": person.nick, **names}})
    for root in (post for post in posts if not post.root):
        replies = [fields(post) for post in standing(posts) if post.root == root]
        members = {"channel_members": [person.handle for person in people]}
        kind, place = ("direct_post", members) if root.is_private else ("post", {"team": "co", "channel": "help"})
        lines.append({"type": kind, kind: fields(root) | place | {"replies": replies}})
    return {"import.jsonl": "\n".join(map(json.dumps, lines))}


def zulip(posts, people):
    def message(post):
        topic = f"{(post.root or post).number} for {people[0].name}"
        place = {"recipient": 2, "subject": ""} if post.is_private else {"recipient": 1, "subject": topic}
        history = json.dumps([{"prev_content": post.text}]) if post.new_text else None
        words = {"content": post.final_text, "edit_history": history}
        return {"id": post.number, "sender": post.by.number, "date_sent": post.time, **place, **words}

    realm = {
        "zerver_userprofile": [{"id": person.number, "full_name": person.name} for person in people],
        "zerver_stream": [{"id": 1, "name": "help", "invite_only": False}],
        "zerver_recipient": [{"id": 1, "type": 2, "type_id": 1}, {"id": 2, "type": 3, "type_id": 1}],
    }
    return {"realm.json": realm, "messages-000001.json": {"zerver_message": list(map(message, standing(posts)))}}


def teams(posts, people):
    def message(post):
        chat = {"chatId": f"19:{people[0].number}_{people[1].number}@unq.gbl.spaces"}
        channel = {"channelIdentity": {"channelId": "help"}, "replyToId": post.root and post.root.number}
        return (chat if post.is_private else channel) | {
            "id": post.number,
            "createdDateTime": post.date,
            "deletedDateTime": post.date if post.is_deleted else None,
            "from": {"user": {"id": post.by.number, "displayName": post.by.name}},
            "body": {"contentType": "html", "content": marked_up(post.final_text)},
        }

    return {"messages.json": {"value": list(map(message, posts))}}


def discord(posts, people):
    def message(post):
        author = {"id": post.by.number, "name": post.by.handle, "nickname": post.by.name, "isBot": False}
        reply = {"type": "Reply", "reference": {"messageId": post.root.number}} if post.root else {}
        content = f"{post.final_text} -- @{post.by.handle}"
        return {"id": post.number, "timestamp": post.date, "content": content, "author": author, **reply}

    channels = [{"id": 1, "name": "help"}, {"id": 2, "name": people[1].handle, "type": "DirectTextChat"}]
    return {
        f"{channel['id']}.json": {"guild": {}, "channel": channel, "messages": list(map(message, standing(part)))}
        for channel, part in zip(channels, apart(posts), strict=True)
    }


def telegram(posts, people):
    def message(post):
        names = [
            {"type": "mention", "text": f"@{post.by.handle}"},
            " aka ",
            {"type": "mention_name", "text": post.by.nick, "user_id": post.by.number},
        ]
        writer = {"from": post.by.name, "from_id": f"user{post.by.number}"}
        *quotations, own = post.final_text.split("\n")
        parts = [*({"type": "blockquote", "text": line.removeprefix("> ")} for line in quotations), f"{own} -- "]
        words = {"text": parts + names, "reply_to_message_id": post.root and post.root.number}
        return {"id": post.number, "type": "message", "date": post.date, **writer, **words}

    chats = [{"name": "help", "type": "public_supergroup"}, {"name": people[1].name, "type": "personal_chat"}]
    return {
        f"{id}/result.json": chat | {"id": id, "messages": list(map(message, standing(part)))}
        for id, chat, part in zip((1, people[1].number), chats, apart(posts), strict=True)
    }


def discord_html(posts, people):
    def snowflake(post):
        return (post.time * 1000 - 1_420_070_400_000) << 22

    def message(post):
        name = f"title={post.by.handle} data-user-id={post.by.number}>{post.by.name}"
        text = marked_up(post.final_text, "<div class=chatlog__markdown-quote>{}</div>")
        mention = f"<span class=chatlog__markdown-mention title={post.by.handle}>@{post.by.nick}</span>"
        # A reply shows the words of its parent.
        reply = post.root and (
            f"<div class=chatlog__reply><span class=chatlog__reply-link onclick=\"scrollToMessage(event,'"
            f"{snowflake(post.root)}')\">{post.root.text}</span></div>"
        )
        return (
            f"<div class=chatlog__message-container data-message-id={snowflake(post)}>{reply or ''}"
            f"<span class=chatlog__author {name}</span><div class=chatlog__content>{text} -- {mention}</div></div>"
        )

    files = {}
    for titles, part in zip((("Co", "help"), ("Direct Messages", people[1].name)), apart(posts), strict=True):
        preamble = "".join(f"<div class=preamble__entry>{title}</div>" for title in titles)
        chat = f"<div class=chatlog>{''.join(map(message, standing(part)))}</div>"
        files[f"{' - '.join(titles)}.html"] = f"<!doctype html><html><style>.chatlog{{}}</style>{preamble}{chat}"
    return files


def telegram_html(posts, people):
    def message(post):
        date = f"{datetime.fromtimestamp(post.time, UTC):%d.%m.%Y %H:%M:%S} UTC+00:00"
        reply = f'<div class="reply_to"><a href="#go_to_message{post.root.number}">this</a></div>' if post.root else ""
        text = marked_up(post.final_text)
        names = f'<a href="">@{post.by.handle}</a> aka <a onclick="return ShowMentionName()">{post.by.nick}</a>'
        return (
            f'<div class="message default" id="message{post.number}"><div class="date" title="{date}"></div>'
            f'<div class="from_name">{post.by.name}</div>{reply}<div class="text">{text} -- {names}</div></div>'
        )

    header = f'<div class="page_header"><div class="text bold">Friends of {people[1].name}</div></div>'
    messages = "".join(map(message, standing(apart(posts)[0])))
    return {"messages.html": f'<!DOCTYPE html><html><div class="page_wrap">{header}{messages}</div></html>'}


def reddit(posts, people):
    def record(post):
        root, text = post.root or post, escape(f"{post.final_text} -- u/{post.by.handle}")
        for person in people:
            text = text.replace(person.name, f"u/{person.handle}")
        author, text = ("[deleted]", "[deleted]") if post.is_deleted else (post.by.handle, text)
        # The posts on somebody's profile are in a subreddit of that name.
        fields = {"id": f"p{post.number}", "author": author, "subreddit": f"u_{people[0].handle}"}
        fields |= {"created_utc": post.time, "subreddit_type": "private" if post.is_private else "user"}
        if post is root:
            return fields | {"title": text, "selftext": ""}
        return fields | {"body": text, "link_id": f"t3_p{root.number}", "parent_id": f"t3_p{root.number}"}

    # Each post is a conversation, and pre-training takes none of under four turns.
    closings = [replace(post, number=post.number + 100, text="solved", root=post) for post in posts if not post.root]
    return {"dump.jsonl": "\n".join(json.dumps(record(post)) for post in posts + closings)}


def matrix(posts, people):
    def event(id, by, kind, content, time=START, **more):
        head = {"event_id": f"${id}", "sender": f"@{by.handle}:x.org", "origin_server_ts": time * 1000}
        return head | {"type": f"m.room.{kind}", "content": content, **more}

    def events(post):
        reply = {"m.relates_to": {"m.in_reply_to": {"event_id": f"${post.root.number}"}}} if post.root else {}
        yield event(post.number, post.by, "message", {"body": with_handles(post, post.text), **reply}, post.time)
        if post.new_text:
            relation = {"rel_type": "m.replace", "event_id": f"${post.number}"}
            yield event(
                "edit", post.by, "message", {"m.relates_to": relation, "m.new_content": {"body": post.new_text}}
            )
        if post.is_deleted:
            yield event("redaction", post.by, "redaction", {}, redacts=f"${post.number}")

    files = {}
    for name, rule, part in zip(("help", people[1].name), ("public", "invite"), apart(posts), strict=True):
        state = [event("rule", people[0], "join_rules", {"join_rule": rule})]
        state += [event(name, p, "member", {"displayname": name}) for p in people for name in (p.nick, p.name)]
        files[f"{rule}.json"] = {"room_name": name, "messages": state + [e for post in part for e in events(post)]}
    return files


def google_chat(posts, people):
    def message(post):
        creator = {"name": post.by.name, "email": f"{post.by.handle}@x.org"}
        fields = {"message_id": f"m{post.number}", "creator": creator, "created_date": post.date}
        fields |= {"topic_id": (post.root or post).number, "text": post.final_text}
        if post.new_text:
            fields["previous_message_versions"] = [{"text": post.text}]
        return fields | ({"message_state": "DELETED"} if post.is_deleted else {})

    files = {}
    for space, info, part in zip(("Space 1", "DM 2"), ({"name": "help"}, {}), apart(posts), strict=True):
        files[f"{space}/messages.json"] = {"messages": list(map(message, part))}
        files[f"{space}/group_info.json"] = info | {"members": [{"name": person.name} for person in people]}
    return files


def table(posts, people):
    def row(post):
        place = {"channel": people[1].name if post.is_private else "help", "private": post.is_private}
        words = {"text": post.final_text, "deleted": post.is_deleted, "parent_id": post.root and post.root.number}
        return {"id": post.number, "user": post.by.name, "time": post.date, **place, **words}

    return {"chat.json": list(map(row, posts))}


def whatsapp(posts, people):
    def line(post):
        text = "This message was deleted" if post.is_deleted else post.final_text
        note = " <This message was edited>" if post.new_text else ""
        return f"{datetime.fromtimestamp(post.time, UTC):%d/%m/%y, %H:%M} - {post.by.name}: {text}{note}\n"

    return {f"WhatsApp Chat with {people[1].name}.txt": "".join(map(line, apart(posts)[0]))}


def messenger(posts, people):
    def versions(post):
        fields = {"sender_name": post.by.name, "timestamp_ms": post.time * 1000, "content": post.text}
        if post.new_text:
            yield fields | {"timestamp_ms": post.time * 1000 + 1, "content": f"{post.new_text} (edited)"}
        yield fields | {"is_unsent": post.is_deleted}

    header = {"title": people[1].name, "participants": [{"name": person.name} for person in people]}
    return {
        "chat/message_1.json": header | {"messages": [m for post in reversed(apart(posts)[0]) for m in versions(post)]}
    }


def irc(posts, people):
    def lines(post):
        text = post.final_text
        for person in people:
            text = text.replace(person.name, person.nick)
        return "".join(f"{post.date[:19]} <{post.by.nick}> {line}\n" for line in text.split("\n"))

    names = "#help.log", f"{people[1].nick}.log"
    return {name: "".join(map(lines, part)) for name, part in zip(names, apart(standing(posts)), strict=True)}


# All of an export of the second kind is private, so each is one chat, which counts as asked for.
WORKSPACES = [slack, mattermost, zulip, teams, discord, telegram, matrix, google_chat, table, irc, discord_html, reddit]
SINGLE_CHATS = [whatsapp, messenger, telegram_html]


def write_export(folder, platform, posts, people):
    for name, content in platform(posts, people).items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return str(folder)
