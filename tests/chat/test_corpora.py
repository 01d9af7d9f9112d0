"""Counts on the public corpora, against values worked out here from the files themselves."""

import csv
import json
from itertools import pairwise

import pytest

from transformers_mpdrg.chat.loading import read_messages


def counts(source):
    messages = list(read_messages(source))
    return len(messages), sum(len(message["reply_to"] or ()) for message in messages)


@pytest.mark.parametrize("folder", ["ubuntu-irc/train", "ubuntu-irc/dev", "ubuntu-irc/test", "linux-irc"])
def test_irc(corpora, folder):
    lines = links = 0
    for log in (corpora / folder).glob("*.raw.txt"):
        is_system = [line.startswith(b"===") for line in log.read_bytes().removesuffix(b"\n").split(b"\n")]
        annotation = log.with_name(log.name.replace(".raw.", ".annotation.")).read_text().splitlines()
        pairs = {tuple(sorted(map(int, line.split()[:2]))) for line in annotation}
        lines += len(is_system)
        links += sum(parent < child and not is_system[child] for parent, child in pairs)
    assert counts(corpora / folder) == (lines, links)


def test_irc_times_rise_through_noon_and_midnight(corpora):
    for log in (corpora / "ubuntu-irc/dev").glob("*.raw.txt"):
        times = [message["time"] for message in read_messages(log) if message["time"] is not None]
        assert all(0 <= later - earlier < 6 * 3600 for earlier, later in pairwise(times)), log.name


@pytest.mark.parametrize("folder", ["molweni", "stac"])
def test_discourse_corpora(corpora, folder):
    dialogues = []
    for path in (corpora / folder).glob("*.json"):
        text = path.read_text("utf-8")
        dialogues += json.loads(text) if text.startswith("[") else map(json.loads, text.splitlines())
    links = sum(len({(r["x"], r["y"]) for r in dialogue["relations"] if r["x"] < r["y"]}) for dialogue in dialogues)
    assert counts(corpora / folder) == (sum(len(dialogue["edus"]) for dialogue in dialogues), links)


@pytest.mark.parametrize(
    ("pattern", "messages", "links"),
    [
        ("slack", 16, 0),
        ("discord/minimal.json", 7, 1),
        ("discord/server.json", 4, 0),
        ("telegram/2021-05.json", 3, 0),
        ("telegram/2021-06_supergroup.json", 4, 0),
        ("telegram/2023-01.json", 6, 0),
        ("telegram/2024-01.json", 2, 0),
        ("telegram/2024-08.json", 4, 0),
        ("telegram/minimal.json", 7, 1),
        ("hu-benchmark/original.jsonl", 8, 7),
        ("hu-benchmark/with-speakers.jsonl", 7, 6),
    ],
)
def test_exports(corpora, pattern, messages, links):
    assert counts(corpora / "formats" / pattern) == (messages, links)


def test_whatsapp_is_the_same_in_five_date_formats(corpora):
    chats = [
        [(message["speaker"], message["text"], message["time"]) for message in read_messages(path)]
        for path in (corpora / "formats/whatsapp").iterdir()
    ]
    assert len(chats[0]) == 9
    assert chats == [chats[0]] * 5


@pytest.mark.parametrize("split", ["train", "dev", "test"])
def test_dialogue_corpus(corpora, split):
    path = corpora / f"formats/udc-v2/ubuntu_corpus_{split}.csv"
    with open(path, encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    true_responses = sum(float(row.get("Label", 1)) == 1 for row in rows)
    assert counts(path) == (sum(row["Context"].count("__eou__") for row in rows) + true_responses, 0)
    assert sum(message["is_target"] for message in read_messages(path)) == true_responses
