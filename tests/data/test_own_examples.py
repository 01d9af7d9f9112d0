import json

import pytest
from datasets import Dataset
from tiny import NAMES, TOPICS, tiny_chat, tiny_trainer

import transformers_mpdrg as mp


def own_rows(context_size=3):
    return [
        {
            "messages": [{"speaker": NAMES[turn % 4], "text": TOPICS[turn]} for turn in range(context_size)],
            "speaker": NAMES[number % 5],
            "response": f"try the {topic}",
            "addressee": number % 3,
        }
        for number, topic in enumerate(TOPICS)
    ]


def as_own(example):
    messages = [{"speaker": message["speaker"], "text": message["text"]} for message in example["messages"]]
    return {"messages": messages, **{key: example[key] for key in ("speaker", "response", "addressee")}}


@pytest.mark.parametrize("form", [list, Dataset.from_list])
@pytest.mark.parametrize("context_size", [3, 11])
def test_each_row_is_one_example_with_its_whole_context(form, context_size):
    rows = own_rows(context_size)
    examples = mp.make_examples(form(rows))
    assert list(map(as_own, examples)) == rows
    assert set(examples["reply_source"]) == {"given"}


def test_a_file_of_rows_reads_alike_and_names_the_window_that_it_needs(tmp_path, capsys):
    rows, path = own_rows(11), tmp_path / "own.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    assert list(map(as_own, mp.make_examples(mp.load_chat(path), 11))) == rows
    assert "a window of 11" in capsys.readouterr().err


def test_the_trainer_trains_on_the_rows_as_they_are(tmp_path):
    rows, seen = own_rows(), []

    def collate(examples):
        seen.extend(map(as_own, examples))
        return dict(trainer.processing_class(examples))

    dataset, keywords = Dataset.from_list(rows), {"data_collator": collate}
    trainer = tiny_trainer(tmp_path, train=dataset, validation=dataset, keywords=keywords, save_strategy="no")
    trainer.train()
    assert sorted(map(json.dumps, seen)) == sorted(map(json.dumps, rows * 2))
    assert len(trainer.predict(dataset).addressees) == len(rows)


def test_an_unknown_addressee_is_left_to_em_and_a_predicted_one_stays_predicted():
    rows = [row | {"addressee": addressee} for row, addressee in zip(own_rows(), (None, -1), strict=False)]
    examples = mp.make_examples(rows, first_labels="previous")
    assert [(row["addressee"], row["reply_source"]) for row in examples] == [(2, "previous"), (-1, "given")]
    made = mp.make_examples(tiny_chat(9), 4, first_labels="previous")
    again = mp.make_examples(made, first_labels=None)
    assert list(map(as_own, again)) == list(map(as_own, made)) and set(again["reply_source"]) == {"previous"}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"addressee": 3}, "addressee is '3', but the context has 3 messages"),
        ({"addressee": "ana"}, "Give a position from 0 to 2"),
        ({"speaker": None}, "the `speaker` who wrote it"),
        ({"response": None}, "needs a `response`"),
        ({"messages": ["hello"]}, "list of objects"),
        ({"messages": [{"speaker": "ana"}]}, "message 0 of `messages`"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(change, message, tmp_path):
    first, second, *_ = own_rows()
    path = tmp_path / "own.jsonl"
    path.write_text(f"{json.dumps(first)}\n{json.dumps(second | change)}\n")
    with pytest.raises(mp.ChatError, match=f"own.jsonl, line 2: .*{message}"):
        mp.make_examples(path)


def test_the_trainer_loses_no_row_in_silence(tmp_path):
    first, *others = own_rows()
    with pytest.raises(ValueError, match="1 rows of train_dataset have no messages"):
        tiny_trainer(tmp_path, train=Dataset.from_list([first | {"messages": []}, *others]))
