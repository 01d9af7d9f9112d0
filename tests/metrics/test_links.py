import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment

from transformers_mpdrg.metrics.confidence import calibration_error, top_share_accuracy
from transformers_mpdrg.metrics.links import link_metrics
from transformers_mpdrg.metrics.threads import thread_metrics


def chat(links, source="given", conversation="c", **columns):
    return [
        {"conversation": conversation, "id": str(index), "reply_to": parents, "reply_source": source}
        | {name: values[index] for name, values in columns.items()}
        for index, parents in enumerate(links)
    ]


def test_scores_of_a_small_chat():
    references = chat([[], ["0"], [], ["2"], ["0", "1"], []])
    predictions = chat([[], ["0"], [], ["2"], ["1"], ["3"]], "parser", reply_confidence=[1, 1, 0.5, 0.5, 0.5, 0.5])
    scores = link_metrics(predictions, references)
    expected = {
        "link_precision": 500 / 6,
        "link_recall": 500 / 7,
        "link_f1": 1000 / 13,
        "link_accuracy": 500 / 6,
        "one_to_one": 500 / 6,
        "exact_f1": 50,
        "vi": 100 * (1 - (2 * np.log2(1.5) + np.log2(3)) / 6 / np.log2(6)),
        "top30_accuracy": 100,
        "calibration_error": 25 * 4 / 6,
        "num_messages": 6,
        "num_given_predictions": 0,
    }
    assert {key: scores[key] for key in expected} == pytest.approx(expected)
    assert [(row["count"], row["accuracy"]) for row in scores["accuracy_by_confidence"]] == [(4, 75), (2, 100)]


def test_only_annotated_references_are_scored():
    references = chat(
        [[], [], ["0"], ["0"], None],
        kind=["system", "system", "message", "message", "message"],
        reply_source=[None, "given", None, "parser", None],
    )
    scores = link_metrics(chat([[]] * 5, "parser"), references)
    assert (scores["num_messages"], scores["link_f1"], scores["top30_accuracy"]) == (2, 50, None)


def test_an_unscored_parent_joins_its_replies():
    references = chat([None, None, ["0"], ["0"]])
    assert link_metrics(chat([[], ["0"], ["0"], ["2"]], "parser"), references)["exact_f1"] == 100
    assert link_metrics(chat([[], ["0"], ["0"], ["1"]], "parser"), references)["exact_f1"] == 0


def test_a_missing_prediction_is_a_miss():
    scores = link_metrics(chat([[], None], "parser"), chat([[], ["0"], ["1"], ["2"]]))
    assert (scores["link_precision"], scores["link_accuracy"], scores["num_unpredicted"]) == (100, 25, 3)


def test_conversations_match_by_name_unless_each_side_has_one():
    one, other = chat([[], ["0"]], conversation="a"), chat([[], []], conversation="b")
    assert link_metrics(other + one, one + other)["link_f1"] == 100
    assert link_metrics(other, one)["link_f1"] == 50
    with pytest.raises(ValueError, match="same conversation names"):
        link_metrics(chat([[]], conversation="z"), one + other)


def test_a_dataset_scores_like_its_rows():
    from datasets import Dataset

    predictions, references = chat([[], [], ["1"]], "parser"), chat([[], ["0"], ["1"]])
    expected = link_metrics(iter(predictions), iter(references))
    assert link_metrics(Dataset.from_list(predictions), Dataset.from_list(references)) == expected


@pytest.mark.parametrize(
    ("predictions", "references", "message"),
    [
        (chat([[]]), chat([None]), "no given reply links"),
        (chat([[]]) * 2, chat([[]]), "appears twice"),
        (chat([[], "0"]), chat([[]]), "list of ids"),
        (chat([[]], reply_confidence=[80]), chat([[]]), "from 0 to 1"),
    ],
)
def test_bad_input_is_refused(predictions, references, message):
    with pytest.raises(ValueError, match=message):
        link_metrics(predictions, references)


def dense_one_to_one(predicted, true):
    table = np.zeros((true.max() + 1, predicted.max() + 1))
    np.add.at(table, (true, predicted), 1)
    return 100 * table[linear_sum_assignment(table, maximize=True)].sum() / len(true)


@settings(derandomize=True, deadline=None, max_examples=50)
@given(st.lists(st.tuples(st.integers(0, 5), st.integers(0, 5)), min_size=1, max_size=40))
def test_one_to_one_is_the_best_pairing(labels):
    predicted, true = np.array(labels).T
    assert thread_metrics(predicted, true)["one_to_one"] == pytest.approx(dense_one_to_one(predicted, true))


def test_one_to_one_is_exact_across_batches():
    random = np.random.default_rng(0)
    predicted, true = np.repeat(np.arange(300), 30) * 5 + random.integers(0, 5, (2, 9000))
    assert thread_metrics(predicted, true)["one_to_one"] == pytest.approx(dense_one_to_one(predicted, true))


def test_top_share_accuracy_ignores_the_order_of_ties():
    answers = [(1, 0.9), (1, 0.5), (0, 0.5), (1, float("nan"))]
    assert {top_share_accuracy(*zip(*order, strict=True), 0.5) for order in itertools.permutations(answers)} == {75}
    assert np.isnan(top_share_accuracy([], [], 0.3))
    assert calibration_error([1, 1, 1, 0], [0.75] * 4) == 0
