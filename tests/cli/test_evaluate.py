import json

import pytest

from mpdrg.cli import main
from transformers_mpdrg.chat.loading import read_messages
from transformers_mpdrg.chat.saving import save_chat


def evaluate(kind, predictions, references, *flags):
    return main(["evaluate", kind, "--predictions", str(predictions), "--references", str(references), *flags])


def test_awkward_predictions_shift_no_row(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    rows = ["", "one\rtwo", "three\nfour", "a ||| b", "the last row"]
    (tmp_path / "p.jsonl").write_text("".join(json.dumps({"response": row}) + "\n" for row in rows))
    (tmp_path / "r.txt").write_text("missed\none two\nthree four\na ||| b\nthe last row\n")
    assert evaluate("responses", tmp_path / "p.jsonl", tmp_path / "r.txt") == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["rouge_l"], json.loads(out)["meteor"]) == (pytest.approx(80), None)
    assert "Java" in err


def test_unequal_files_are_refused(tmp_path, capsys):
    (tmp_path / "p.txt").write_text("a\n")
    (tmp_path / "r.txt").write_text("a\nb\n")
    assert evaluate("responses", tmp_path / "p.txt", tmp_path / "r.txt", "-o", str(tmp_path / "out.json")) == 1
    assert "p.txt has 1 responses" in capsys.readouterr().err
    assert not (tmp_path / "out.json").exists()


def test_copied_links_are_pointed_out(pytestconfig, capsys):
    log = pytestconfig.rootpath / "examples/data/help-channel.log"
    assert evaluate("links", log, log) == 0
    out, err = capsys.readouterr()
    assert (json.loads(out)["link_f1"], json.loads(out)["num_messages"]) == (100, len(log.read_bytes().splitlines()))
    assert "too high" in err


def test_the_previous_message_gets_its_published_scores(corpora, tmp_path, capsys):
    references, last = corpora / "ubuntu-irc/test", {}
    messages = list(read_messages(references))
    for message in messages:
        message.update(reply_to=[], reply_source="previous")
        if message["kind"] != "system":
            message["reply_to"] = last.get(message["conversation"], [])
            last[message["conversation"]] = [message["id"]]
    save_chat(messages, tmp_path / "previous.jsonl")
    assert evaluate("links", tmp_path / "previous.jsonl", references) == 0
    scores = json.loads(capsys.readouterr().out)
    assert [round(scores[key], 1) for key in ("link_f1", "vi", "one_to_one", "exact_f1")] == [35.0, 66.1, 27.6, 0]
