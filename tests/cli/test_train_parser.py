import json
import re

from parser_chats import odd_habit, odd_threads

from mpdrg.cli import main
from transformers_mpdrg.chat.saving import save_chat
from transformers_mpdrg.linking.parser import DiscourseParser
from transformers_mpdrg.parsing.network.labels import without_link


def test_a_trained_parser_is_reported_used_and_not_overwritten(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    save_chat(odd_habit(600), "labelled.jsonl")
    save_chat(map(without_link, odd_habit(50, seed=1)), "new.jsonl")
    train = ["train-parser", "labelled.jsonl", "--output_dir", "mine", "--holdout", "0.2", "--epochs", "10"]
    assert main(train) == 0
    after, before, baseline = map(float, re.findall(r"([\d.]+)%", capsys.readouterr().err))
    assert after > 80 and before < 30 and baseline < 5

    assert main(["parse", "new.jsonl", "--parser", "mine"]) == 0
    rows = [json.loads(line) for line in capsys.readouterr().out.splitlines()]
    assert sum(row["reply_to"] == [str(int(row["id"]) - 3)] for row in rows) > len(rows) / 2

    assert main(train) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_threads_are_labels_and_get_thread_scores(tmp_path, capsys):
    save_chat(odd_threads(1000), tmp_path / "chat.jsonl")
    assert main(["train-parser", str(tmp_path / "chat.jsonl"), f"--output_dir={tmp_path}/out", "--holdout=0.3"]) == 0
    report = re.search(r"of 300 held-out messages score (\S+) .* scored (\S+) before", capsys.readouterr().err)
    assert float(report[1]) > 90 and float(report[2]) < 75


def test_a_parser_learns_nothing_from_a_private_conversation(tmp_path):
    def weights(chat, *flags):
        save_chat(chat, tmp_path / "chat.jsonl", overwrite=True)
        training = [str(tmp_path / "chat.jsonl"), f"--output_dir={tmp_path}", "--epochs=1", "--holdout=0"]
        assert main(["train-parser", *training, "--overwrite", *flags]) == 0
        return DiscourseParser.from_pretrained(tmp_path).structure.weights["words"].tolist()

    public = odd_habit(20)
    both = [*public, *(row | {"conversation": "dm", "is_private": True} for row in odd_habit(20, seed=1))]
    assert weights(public) == weights(both) != weights(both, "--include_private")


def test_a_chat_without_links_is_refused(tmp_path, capsys):
    save_chat(map(without_link, odd_habit(10)), tmp_path / "chat.jsonl")
    assert main(["train-parser", str(tmp_path / "chat.jsonl"), "--output_dir", str(tmp_path / "out")]) == 1
    assert "--corrections" in capsys.readouterr().err and not (tmp_path / "out").exists()
