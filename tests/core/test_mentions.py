import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from transformers_mpdrg.core.mentions import Mention, Roster

SPEAKERS = {
    "bob": None,
    "Hikaru79": None,
    "wellington": None,
    "help": None,
    "firefox": None,
    "[zed]": None,
    "1": None,
    "A": None,
    "U07": "Ana María López",
    "U08": "田中",
    "U09": "Jörg Strauß",
    "803412345": "Sam",
}


@pytest.fixture
def roster():
    roster = Roster()
    for speaker, name in SPEAKERS.items():
        roster.add(speaker, name)
    return roster


@pytest.mark.parametrize(
    ("text", "speakers", "stripped"),
    [
        ("bob: try this", ["bob"], "try this"),
        ("BOB, try this", ["bob"], "try this"),
        ("bob , try this", ["bob"], "try this"),
        ("hikaru79 try this", ["Hikaru79"], "try this"),
        ("hikaru: try this", ["Hikaru79"], "try this"),
        ("hika: try this", ["Hikaru79"], "try this"),
        ("[zed]: hi", ["[zed]"], "hi"),
        ("zed: hi", ["[zed]"], "hi"),
        ("@Ana María López is it up?", ["U07"], "is it up?"),
        ("@ana is it up?", ["U07"], "is it up?"),
        ("@Jörg Strauß ja", ["U09"], "ja"),
        ("<@803412345> hi", ["803412345"], "hi"),
        ("bob, hikaru79: both of you", ["bob", "Hikaru79"], "both of you"),
        ("@bob and @sam look", ["bob", "803412345"], "look"),
        ("田中さん、こんにちは", ["U08"], "こんにちは"),
        ("@bob你好", ["bob"], "你好"),
        ("A: yes", ["A"], "yes"),
        ("bob: :)", ["bob"], ":)"),
        ("bob: and then?", ["bob"], "and then?"),
        ("thanks bob!", ["bob"], None),
        ("これは田中の本です", ["U08"], None),
        ("firefox crashed", ["firefox"], None),
        ("well, it works", [], None),
        ("help me please", [], None),
        ("a thing", [], None),
        ("1, 2 or @1: 1", [], None),
        ("see /home/bob or me@bob.org", [], None),
        ("", [], None),
    ],
)
def test_names_are_found_and_only_an_address_is_stripped(roster, text, speakers, stripped):
    assert [mention.speaker for mention in roster.mentioned(text)] == speakers
    assert roster.strip_address(text) == (text if stripped is None else stripped)


def test_a_mention_spans_the_name_and_its_tag(roster):
    assert roster.mentioned("bob: ask @Sam") == [Mention("bob", 0, 3, True), Mention("803412345", 9, 13, False)]


def test_a_shared_name_means_whoever_spoke_last():
    roster = Roster()
    for speaker, name in [("1", "Sam Hill"), ("2", "Sam Vale"), ("1", None)]:
        roster.add(speaker, name)
    assert [mention.speaker for mention in roster.mentioned("@Sam, @Sam Vale")] == ["1", "2"]


def test_the_longest_silent_speaker_is_forgotten():
    roster = Roster(capacity=2)
    for speaker in ["ana", "bob", "ana", "cyd"]:
        roster.add(speaker)
    assert [mention.speaker for mention in roster.mentioned("ana bob cyd")] == ["ana", "cyd"]


@settings(derandomize=True, deadline=None, max_examples=200)
@given(st.lists(st.text(max_size=6), max_size=5), st.text(max_size=20))
def test_spans_are_ordered_and_inside_any_text(names, rest):
    roster = Roster(capacity=3)
    for name in names:
        roster.add(name, name + " x")
    text = "@" + ", ".join(names) + rest
    edges = [edge for mention in roster.mentioned(text) for edge in (mention.start, mention.end)]
    assert edges == sorted(edges) and all(0 <= edge <= len(text) for edge in edges)
    assert text.endswith(roster.strip_address(text))
