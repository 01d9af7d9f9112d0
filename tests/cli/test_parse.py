import json
import re

import pytest
from parser_chats import HELP_CHANNEL, help_channel, odd_threads

from mpdrg.cli import main
from transformers_mpdrg.chat.saving import save_chat
from transformers_mpdrg.parsing.network.labels import without_link


@pytest.fixture
def unlinked(tmp_path):
    save_chat(map(without_link, help_channel()), tmp_path / "chat.jsonl")
    return tmp_path / "chat.jsonl"


def parse(capsys, *arguments):
    assert main(["parse", *map(str, arguments)]) == 0
    captured = capsys.readouterr()
    return [json.loads(line) for line in captured.out.splitlines()], captured.err


def links(rows):
    return [row["reply_to"] for row in rows]


def test_every_message_gets_a_link_and_the_thread_of_its_parent(capsys, unlinked):
    rows, _ = parse(capsys, unlinked)
    threads = {row["id"]: row["thread"] for row in rows}
    assert [row["text"] for row in rows] == [row["text"] for row in help_channel()]
    assert all(row["thread"] == threads[parent] for row in rows for parent in row["reply_to"])
    assert len(set(threads.values())) == links(rows).count([])
    assert all(0 < row["reply_confidence"] <= 1 for row in rows if row["kind"] == "message")


def test_parsing_the_output_again_changes_nothing(capsys, unlinked, tmp_path):
    parse(capsys, unlinked, "-o", tmp_path / "once.jsonl")
    assert parse(capsys, tmp_path / "once.jsonl")[0] == parse(capsys, unlinked)[0]


def test_given_links_stay_unless_overwritten(capsys, unlinked):
    assert links(parse(capsys, HELP_CHANNEL)[0]) == links(help_channel())
    assert links(parse(capsys, HELP_CHANNEL, "--overwrite_given")[0]) == links(parse(capsys, unlinked)[0])


def test_holdout_reports_accuracy_and_loses_no_link(capsys):
    rows, report = parse(capsys, HELP_CHANNEL, "--holdout", "0.5")
    found, count, baseline = map(float, re.search(r"Found (.*)% of (\d+) hidden.* (.*)%", report).groups())
    assert baseline + 20 < found < 100 and 100 < count < 170
    assert rows == parse(capsys, HELP_CHANNEL)[0]


def test_holdout_says_when_there_is_nothing_to_hide(capsys, unlinked):
    assert "No link was hidden" in parse(capsys, unlinked, "--holdout", "0.5")[1]


def test_a_rule_stands_in_for_the_parser(capsys, unlinked):
    spoken = [row for row in parse(capsys, unlinked, "--parser", "previous")[0] if row["kind"] == "message"]
    assert links(spoken) == [[], *([row["id"]] for row in spoken[:-1])]
    assert {row["reply_source"] for row in spoken} == {"previous"}


def test_holdout_scores_threads_and_loses_none(capsys, tmp_path):
    save_chat(odd_threads(400), tmp_path / "chat.jsonl")
    rows, said = parse(capsys, tmp_path / "chat.jsonl", "--holdout", "0.5")
    assert 0 < float(re.search(r"of 200 held-out messages score (\S+)", said)[1]) < 100
    assert rows == parse(capsys, tmp_path / "chat.jsonl")[0]


def test_replacing_edited_links_is_reported_with_the_remedy(capsys, caplog, unlinked, tmp_path):
    rows, _ = parse(capsys, unlinked)
    assert "Replaced" not in caplog.text
    for row in [row for row in rows if row["reply_to"]][:3]:
        row["reply_to"] = []
    save_chat(rows, tmp_path / "edited.jsonl")
    parse(capsys, tmp_path / "edited.jsonl")
    assert re.search("Replaced 3 predicted links.*--corrections", caplog.text)


@pytest.mark.parametrize(
    ("flags", "message"),
    [(["--parser", "nowhere"], "train-parser"), (["--parser", "mention", "--model", "any"], "Drop one")],
)
def test_a_mistake_gets_one_line_and_no_file(capsys, unlinked, tmp_path, flags, message):
    assert main(["parse", str(unlinked), "-o", str(tmp_path / "out.jsonl"), *flags]) == 1
    assert message in capsys.readouterr().err and not (tmp_path / "out.jsonl").exists()


def test_the_summary_counts_what_was_predicted(capsys, unlinked):
    rows, said = parse(capsys, unlinked)
    spoken = links(row for row in rows if row["kind"] == "message")
    assert f"Predicted {sum(map(bool, spoken))} reply links and {spoken.count([])} thread starts." in said
    assert "Predicted 0 reply links and 0 thread starts." in parse(capsys, HELP_CHANNEL)[1]


def test_a_small_holdout_says_that_it_is_small(capsys):
    assert "too few" in parse(capsys, HELP_CHANNEL, "--holdout", 0.05)[1]
    assert "too few" not in parse(capsys, HELP_CHANNEL, "--holdout", 0.5)[1]


def test_a_flag_may_have_hyphens(capsys):
    assert parse(capsys, HELP_CHANNEL, "--overwrite-given") == parse(capsys, HELP_CHANNEL, "--overwrite_given")
