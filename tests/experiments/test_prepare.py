import csv
import json
from itertools import groupby

import pytest

from mpdrg.cli import main
from transformers_mpdrg import make_examples
from transformers_mpdrg.chat.loading import read_messages
from transformers_mpdrg.experiments.overlap import OverlapIndex
from transformers_mpdrg.metrics.tokens import tokenize

WRITTEN = "I can't even mount /dev/sdb1 (it's NTFS), and I cannot follow http://example.org/ntfs?x=1 either :D"
TOKENIZED = "i ca n't even mount FILEPATH -LRB- it 's ntfs -RRB- , and i can not follow URL either EMOJI"
FACTOID = "please do not ask to ask a question , simply ask the question on one line"


@pytest.mark.parametrize(
    ("texts", "expected"),
    [
        (["hi", WRITTEN], True),
        ([f"ana: {WRITTEN}"], True),
        ([f"{WRITTEN} Any ideas?"], True),
        (["Which kernel do you have?", "The one that came with Hardy."], True),
        (["Which kernel do you have?", "That did not help me at all."], False),
        (["Thanks!", "ok", "Thank you very much", "You're welcome", "yes", "no problem"], False),
        ([FACTOID], False),
        ([], False),
    ],
)
def test_overlap_survives_tokenization_and_ignores_stock_phrases(texts, expected):
    index = OverlapIndex(
        [
            ["hello", TOKENIZED],
            ["which kernel do you have ?", "the one that came with hardy ."],
            ["that did not help me at all ."],
            ["thanks", "ok", "thank you very much", "you 're welcome", "yes", "no problem"],
            *([f"may i ask question {number} ?", FACTOID] for number in range(6)),
        ]
    )
    assert index.overlaps(texts) is expected


@pytest.fixture
def files(tmp_path):
    row = {"context": ["hello", TOKENIZED], "answer": "try ntfs-3g", "ans_idx": 1, "relation_at": [[1, 0]]}
    (tmp_path / "benchmark.json").write_text(json.dumps(row) + "\n")
    three = "a __eou__ b __eou__ __eot__ c __eou__ __eot__ "
    rows = [
        ["a __eou__ __eot__ b __eou__ __eot__ ", "short __eou__", 1],
        [three, "true __eou__", 1],
        [three, "false __eou__", 0],
        [f"{three} last __eou__ whole turn __eou__ __eot__ ", "false __eou__", 0],
        [f"{three} {WRITTEN} __eou__ __eot__ ", "overlapping __eou__", 1],
        [three * 10, "long __eou__", 1],
    ]
    with open(tmp_path / "udc.csv", "w", newline="") as file:
        csv.writer(file).writerows([["Context", "Utterance", "Label"], *rows])
    return str(tmp_path / "udc.csv"), str(tmp_path / "benchmark.json")


def test_each_kept_dialogue_has_one_response_with_an_addressee(files, capsys):
    assert main(["prepare", files[0], "--benchmark", files[1], "--window", "5"]) == 0
    output, report = capsys.readouterr()
    assert "Kept 3 of 6 dialogues: 2 have under 4 turns and 1 overlap the benchmark." in report
    messages = map(json.loads, output.splitlines())
    dialogues = [list(dialogue) for _, dialogue in groupby(messages, lambda message: message["conversation"])]
    assert [(len(each), each[-1]["text"]) for each in dialogues] == [(4, "true"), (4, "last whole turn"), (6, "long")]
    for *context, response in dialogues:
        assert response["is_target"] and not any(message["is_target"] for message in context)
        assert response["reply_source"] == "parser" and response["reply_to"][0] in [each["id"] for each in context]
        assert response["speaker"] != context[-1]["speaker"]
    previous = sum(each[-1]["reply_to"] == [each[-2]["id"]] for each in dialogues)
    assert f"the previous message in {previous} of them ({previous / 3:.0%})" in report
    made = {example["conversation"]: example["response"] for example in make_examples(files[0], first_labels=None)}
    assert all(made[each[-1]["conversation"]] == each[-1]["text"] for each in dialogues) and len(made) == 6


def test_an_empty_corpus_is_not_written(files, tmp_path, capsys):
    assert main(["prepare", files[0], "--benchmark", files[1], "--min_turns", "99", "-o", str(tmp_path / "out")]) == 1
    assert "No dialogue is left" in capsys.readouterr().err and not (tmp_path / "out").exists()


def test_real_dialogues_are_found_again_once_tokenized(corpora):
    messages = read_messages(corpora / "formats/udc-v2")
    dialogues = [[each["text"] for each in group] for _, group in groupby(messages, lambda each: each["conversation"])]
    dialogues = [dialogue for dialogue in dialogues if len(dialogue) >= 4]
    index = OverlapIndex(tokenize(dialogue, java=False) for dialogue in dialogues[::2])
    assert sum(map(index.overlaps, dialogues[::2])) >= 0.97 * len(dialogues[::2])
    assert not any(map(index.overlaps, dialogues[1::2]))
