import json
import re

import pytest

from mpdrg.cli import main


@pytest.fixture
def log(pytestconfig, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return pytestconfig.rootpath / "examples/data/help-channel.log"


def page_data(page):
    return json.loads(re.search(r'type="application/json">(.*?)</script>', page)[1])


def test_given_links_and_replies_reach_the_page(log, tmp_path):
    reply = {"conversation": "help-channel", "addressee_id": "3", "speaker": "tk421", "response": "it is full"}
    (tmp_path / "replies.jsonl").write_text(json.dumps(reply))
    arguments = ["view", str(log), "--replies", "replies.jsonl", "-o", "page.html"]
    assert main(arguments) == 0
    page = (tmp_path / "page.html").read_text(encoding="utf-8")
    data = page_data(page)
    assert "<title>help-channel.log</title>" in page
    assert (data["parents"][:4], set(data["source"])) == ([[], [], [0], [1]], {"given"})
    assert [(reply["message"], reply["text"]) for reply in data["replies"]] == [(3, "it is full")]
    assert main(arguments) == 1
    assert main([*arguments, "--overwrite"]) == 0


def test_unknown_links_are_parsed(log, tmp_path, capsys):
    (tmp_path / "plain.log").write_bytes(b"\n".join(log.read_bytes().splitlines()[:30]))
    assert main(["view", "plain.log"]) == 0
    data = page_data(capsys.readouterr().out)
    assert None not in data["parents"]
    assert data["parents"][2] == [0]
    assert 0.5 < data["confidence"][2] <= 1


def test_replies_to_another_chat_are_refused(log, tmp_path, capsys):
    (tmp_path / "replies.jsonl").write_text('{"addressee_id": "9999", "response": "x"}')
    assert main(["view", str(log), "--replies", "replies.jsonl", "-o", "page.html"]) == 1
    assert "replies.jsonl: Reply 1 answers message '9999'" in capsys.readouterr().err
    assert not (tmp_path / "page.html").exists()
