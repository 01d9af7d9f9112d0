"""Reddit's threads, and replies that are nested in any other JSON."""

import json

import pytest

from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages


def comment(id, parent, body="hi", author="ana", **more):
    return {"id": id, "parent_id": parent, "author": author, "body": body, "created_utc": 1710496860, **more}


def links(chat):
    return [(message["id"], message["reply_to"]) for message in chat]


def test_a_threads_json(samples):
    chat = list(read_messages(samples / "platforms/reddit.json"))
    assert links(chat) == [("t3_p1", []), ("t1_c1", ["t3_p1"]), ("t1_c2", ["t1_c1"]), ("t1_c3", ["t3_p1"])]
    assert chat[0]["text"] == "Chain keeps slipping\nOnly in top gear."
    assert {message["conversation"] for message in chat} == {"r/bikefix/p1"}


def test_missing_comments_are_counted_and_deleted_people_differ(read, capsys):
    things = [("t1", comment(id, "t3_p", "[deleted]", "[deleted]")) for id in "ab"]
    things += [("t1", comment("c", "t1_a", "&gt; x &amp;amp; y")), ("more", {"count": 7, "children": ["d"]})]
    chat = read({"kind": "Listing", "data": {"children": [{"kind": kind, "data": data} for kind, data in things]}})
    assert len({message["speaker"] for message in chat}) == 3
    assert [(m["text"], m["is_target"]) for m in chat[1:]] == [("[deleted]", False), ("> x &amp; y", True)]
    assert "'load more': 7" in capsys.readouterr().err


def test_a_post_with_its_comments_inside_or_in_another_file(read, folder):
    post = {"id": "p", "author": "bo", "title": "Why?", "selftext": "", "created_utc": 1710496800, "subreddit": "r"}
    first, second = comment("a", "t3_p", link_id="t3_p"), comment("b", "t1_a", link_id="t3_p")
    expected = [("t3_p", []), ("t1_a", ["t3_p"]), ("t1_b", ["t1_a"])]
    assert links(read({**post, "comments": [{**first, "replies": [second]}]})) == expected
    dumps = folder({"comments.jsonl": "\n".join(map(json.dumps, [second, first])), "posts.jsonl": post})
    assert links(read_messages(dumps)) == expected


def test_an_inbox_is_private(read):
    mail = {"kind": "t4", "data": comment("m", None, name="t4_m")}
    assert read({"kind": "Listing", "data": {"children": [mail]}})[0]["is_private"]


@pytest.mark.parametrize("key", ["replies", "children", "comments"])
def test_replies_nested_in_any_record_are_linked(read, key):
    answer = {"user": "bo", "text": "b", key: {"data": [{"user": "cy", "text": "c"}]}}
    chat = read([{"user": "ana", "text": "a", "channel": "x", key: [answer, {"user": "eve"}]}])
    assert links(chat) == [("0", None), ("1", ["0"]), ("2", ["1"])]


@pytest.mark.parametrize(
    "record",
    [
        {"from": "ana", "body": {"html": "<p>hi</p>"}},
        {"name": "ana", "content": [{"line": "hi"}]},
        {"sender": {"emailAddress": {"name": "Ana"}}, "body": "hi"},
        {"version": 1},
    ],
)
def test_unknown_json_is_not_read_as_a_table(read, record):
    with pytest.raises(ChatError, match="no known chat format"):
        read([record])
