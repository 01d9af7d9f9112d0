import pytest
from parser_chats import chat, help_channel

from transformers_mpdrg.chat.loading import load_chat, read_messages
from transformers_mpdrg.metrics.links import link_metrics
from transformers_mpdrg.parsing.baselines import first_labels, rule_links
from transformers_mpdrg.parsing.network.labels import without_link
from transformers_mpdrg.parsing.parser import DiscourseParser

SMALL = chat(
    ("ana", "wifi drops hourly"),
    ("", "bo has joined", {"kind": "system"}),
    ("bo", "anyone use zsh?"),
    ("cy", "ana: which card?"),
    ("ana", "cy: intel", {"reply_to": ["2"]}),
)


@pytest.fixture(scope="module")
def parser():
    return DiscourseParser.from_pretrained()


def scores(parser, rows):
    return link_metrics(parser.stream(map(without_link, rows)), rows)


def test_it_beats_both_rules_on_the_bundled_chat(parser):
    rows = help_channel()
    rules = [
        link_metrics(rule_links(map(without_link, rows), rule), rows)["link_f1"] for rule in ("previous", "mention")
    ]
    assert scores(parser, rows)["link_f1"] > max(rules) + 10


def test_a_table_keeps_given_links_and_extra_columns(parser):
    parsed = parser(load_chat(SMALL).add_column("score", list(range(5))))
    assert list(parsed["score"]) == [0, 1, 2, 3, 4]
    assert list(parsed["reply_source"])[2:] == ["parser", "parser", "given"]
    assert list(parsed["reply_to"])[3:] == [["0"], ["2"]]
    assert parsed[3]["thread"] == parsed[0]["thread"] != parsed[1]["thread"]
    assert parsed[4]["thread"] == parsed[2]["thread"]
    assert 0.5 < parsed[3]["reply_confidence"] <= 1 and parsed[4]["reply_confidence"] is None


def test_given_links_are_replaced_only_on_request(parser):
    last = parser(SMALL, overwrite_given=True)[4]
    assert (last["reply_to"], last["reply_source"]) == (["3"], "parser")
    assert SMALL[4]["reply_to"] == ["2"] and SMALL[3]["reply_to"] is None


def test_messages_need_only_a_speaker_and_a_text(parser):
    assert parser([{"speaker": "ana", "text": "wifi?"}, {"speaker": "bo", "text": "ana: yes"}])[1]["reply_to"] == ["0"]


@pytest.mark.parametrize(("method", "parent"), [("previous", "2"), ("mention", "0"), ("parser", "0")])
def test_first_labels_fill_only_unknown_links(method, parent):
    predicted = {**SMALL[2], "reply_to": ["0"], "reply_source": "someone"}
    rows = list(first_labels([*SMALL[:2], predicted, *SMALL[3:]], method))
    assert [row["reply_to"] for row in rows] == [[], [], ["0"], [parent], ["2"]]
    assert [row["reply_source"] for row in rows[2:]] == ["someone", method, "given"]


def test_an_unknown_method_is_refused_at_once():
    with pytest.raises(ValueError, match="previous"):
        first_labels(SMALL, "last")


def test_rules_stay_inside_known_threads():
    rows = chat(("ana", "a", {"thread": "t"}), ("bo", "b"), ("cy", "bo: c", {"thread": "t"}))
    assert [row["reply_to"] for row in rule_links(rows, "mention")] == [[], [], ["0"]]


def test_the_baseline_matches_the_published_one(corpora):
    rows = list(read_messages(corpora / "ubuntu-irc" / "test"))
    found = link_metrics(first_labels(map(without_link, rows), "previous"), rows)
    assert found["link_f1"] == pytest.approx(35.0, abs=0.05)


@pytest.mark.parametrize(("path", "link_f1"), [("ubuntu-irc/dev", 74), ("molweni/dev.json", 80), ("stac/dev.json", 62)])
def test_the_shipped_weights_keep_their_accuracy(parser, corpora, path, link_f1):
    found = scores(parser, list(read_messages(corpora / path)))
    assert found["link_f1"] > link_f1
    assert found["calibration_error"] < (15 if path.startswith("stac") else 5)
