from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transformers_mpdrg.metrics import java
from transformers_mpdrg.metrics.responses import response_metrics
from transformers_mpdrg.metrics.tokens import tokenize

PUBLISHED = {"bleu_1": 12.264, "bleu_2": 4.796, "bleu_3": 2.419, "bleu_4": 1.485, "rouge_l": 11.201}
AWKWARD = ["", "a\rb", "a\nb", "a ||| b", "a\u2028b\x85c\x0bd\x0ce", "\x00", "...", "<a", "b>", "\ud83d", "café", ""]


@pytest.fixture(scope="module")
def needs_java():
    if remedy := java.missing_java():
        pytest.skip(f"To test the Java tools, {remedy}")


@pytest.fixture
def released(corpora):
    names = "hetermpc-bart.txt", "references.txt"
    return [(corpora / "scored-responses" / name).read_text(encoding="utf-8").splitlines() for name in names]


def test_released_outputs_get_their_published_scores(needs_java, released):
    scores = response_metrics(*released)
    assert {key: round(scores[key], 3) for key in [*PUBLISHED, "meteor"]} == PUBLISHED | {"meteor": 4.937}
    assert "ptb-java" in scores["signature"]


def test_python_alone_comes_close(released, monkeypatch):
    monkeypatch.setattr(java.subprocess, "run", None)
    scores = response_metrics(*released, meteor=False)
    assert {key: scores[key] for key in PUBLISHED} == pytest.approx(PUBLISHED, abs=0.005)
    assert scores["meteor"] is None
    assert "meteor_unavailable" not in scores


def test_missing_java_gives_the_remedy(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(java, "_find_jar", lambda name: None)
    scores = response_metrics(["a b c d"], ["A b c d!"])
    assert (scores["meteor"], scores["bleu_4"]) == (None, pytest.approx(100))
    assert "Java runtime" in scores["meteor_unavailable"]
    assert "pip install pycocoevalcap" in scores["meteor_unavailable"]


def test_awkward_text_shifts_no_row(needs_java):
    texts = [text for index, awkward in enumerate(AWKWARD) for text in (awkward, f"row{index}")] + [""]
    for use_java in (True, False):
        assert tokenize(texts, java=use_java)[1::2] == texts[1::2]


def test_meteor_keeps_rows_apart(needs_java):
    references = [["one"], ["a b"], ["x ||| q"], ["a dog barks", "the cat", "cat"], [""]]
    counts = java.meteor_counts(["", "a ||| b", "x y z", "the cat", ""], references)
    assert counts[:, :2].tolist() == [[0, 1], [2, 2], [3, 2], [2, 2], [0, 0]]
    assert java.meteor_score(counts)[[0, 1, 3, 4]] == pytest.approx([0, 1, 1, 0])


def test_the_tokenizers_agree_on_chat(needs_java):
    lines = (Path(__file__).parents[2] / "examples/data/help-channel.log").read_text(encoding="utf-8").splitlines()
    lines += ["I can’t “see” it… 😀 (gonna pay €5) :-)", "mail a@example.org or see https://example.org/a?b=1."]
    lines += ["नमस्ते दुनिया", "Привет, мир!", "สวัสดี ครับ", "你好 世界"]
    assert tokenize(lines, java=False) == tokenize(lines, java=True)


SENTENCE = st.lists(st.sampled_from("abc"), max_size=8).map(lambda words: " ".join(word * 2 for word in words))


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(SENTENCE, st.lists(SENTENCE, min_size=1, max_size=3)), min_size=1, max_size=5))
def test_bleu_and_rouge_equal_pycocoevalcap(pairs):
    bleu, rouge = (pytest.importorskip(f"pycocoevalcap.{name}.{name}") for name in ("bleu", "rouge"))
    predicted = {index: [prediction] for index, (prediction, _) in enumerate(pairs)}
    true = {index: references for index, (_, references) in enumerate(pairs)}
    expected = [*bleu.Bleu().compute_score(true, predicted, 0)[0], rouge.Rouge().compute_score(true, predicted)[0]]
    scores = response_metrics(*zip(*pairs, strict=True), meteor=False)
    assert [scores[key] for key in PUBLISHED] == pytest.approx(100 * np.array(expected), abs=1e-6)


def test_an_accent_counts_the_same_however_it_is_stored():
    assert response_metrics(["cafe\u0301"], ["caf\u00e9"], meteor=False)["rouge_l"] == pytest.approx(100)


def test_diversity_and_length():
    scores = response_metrics(["Go go go!", "go home", ""], ["x"] * 3, meteor=False)
    assert [scores[key] for key in ("distinct_1", "distinct_2", "mean_length")] == pytest.approx([40, 200 / 3, 5 / 3])


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (["a"], ["a", "b"], "1 predictions for 2"),
        ([], [], "no responses"),
        ([None], ["a"], "Item 0"),
        (["a"], [[]], "Item 0 of the references"),
        ("a", "a", "list"),
    ],
)
def test_bad_input_is_refused(predictions, references, message):
    with pytest.raises(ValueError, match=message):
        response_metrics(predictions, references, meteor=False)
