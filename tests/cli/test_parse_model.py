import json

import pytest
from browser import embedded_data
from tiny import tiny_chat
from tiny_checkpoints import saved_checkpoint, stock_checkpoint
from transformers import pipeline

from mpdrg.cli import main
from transformers_mpdrg import DiscourseParser

CHAT = tiny_chat(12)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = saved_checkpoint(tmp_path_factory.mktemp("model"))
    parser = DiscourseParser.from_pretrained()
    parser.structure.temperature = 3.0
    parser.save_pretrained(folder)
    return folder


@pytest.fixture(scope="module")
def stock(tmp_path_factory):
    return stock_checkpoint(tmp_path_factory.mktemp("stock"), "llama")


@pytest.fixture
def parse(tmp_path, capsys):
    def parsed(*flags, chat=CHAT, status=0):
        (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, chat)))
        assert main(["parse", str(tmp_path / "chat.jsonl"), *flags]) == status
        out, err = capsys.readouterr()
        return [json.loads(line) for line in out.splitlines()], err

    return parsed


def confidences(rows):
    return [row["reply_confidence"] for row in rows]


@pytest.mark.parametrize("options", [{}, {"prior": "uniform"}, {"likelihood_weight": 2, "prune_top_k": 2}])
def test_an_untrained_causal_model_parses_as_the_pipeline_does(parse, stock, options):
    rows, _ = parse("--model", stock, "--device", "cpu", *(f"--{name}={value}" for name, value in options.items()))
    expected = pipeline("reply-parsing", model=stock)(CHAT, **options)
    assert [{name: row[name] for name in expected[0]} for row in rows] == expected
    assert [row["text"] for row in rows] == [message["text"] for message in CHAT]
    assert confidences(rows) != confidences(parse()[0])


def test_the_models_own_parser_is_the_prior_unless_another_is_named(parse, model, tmp_path):
    DiscourseParser.from_pretrained().save_pretrained(tmp_path / "shipped")
    prior_only = ("--model", model, "--likelihood_weight", "0")
    own, shipped = confidences(parse("--parser", model)[0]), confidences(parse()[0])
    assert confidences(parse(*prior_only)[0]) == own != shipped
    assert confidences(parse(*prior_only, "--parser", str(tmp_path / "shipped"))[0]) == shipped


@pytest.mark.parametrize("flags", [[], ["--prior", "uniform"]])
def test_the_thread_page_shows_the_same_links(parse, model, flags, tmp_path, capsys):
    rows, _ = parse("--model", model, *flags)
    assert main(["view", str(tmp_path / "chat.jsonl"), "--model", model, *flags]) == 0
    shown = embedded_data(capsys.readouterr().out)
    assert [[shown["id"][parent] for parent in link] for link in shown["parents"]] == [row["reply_to"] for row in rows]
    assert shown["confidence"] == pytest.approx(confidences(rows), abs=1e-3)
    assert set(shown["source"]) == {"model"}


def test_holdout_measures_the_model_and_keeps_the_given_links(parse, model):
    chat = tiny_chat(12, given=True)
    rows, report = parse("--model", model, "--holdout", "1", chat=chat)
    assert [row["reply_to"] for row in rows[1:]] == [message["reply_to"] for message in chat[1:]]
    assert "of 11 hidden links" in report
    rows, _ = parse("--model", model, "--overwrite_given", chat=chat)
    assert {row["reply_source"] for row in rows} == {"model"}


def test_mistakes(parse, model):
    assert "prior only applies to a model" in parse("--prior", "uniform", status=1)[1]
    assert "Drop one" in parse("--model", model, "--parser", "previous", status=1)[1]
    assert "prune_mass is 2" in parse("--model", model, "--prune_mass", "2", status=1)[1]
