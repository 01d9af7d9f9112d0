"""Correcting links on the thread page, and what the corrections then do."""

import json

import pytest
from browser import ENTER, ESCAPE, SCREENS, message
from parser_chats import help_channel, odd_habit

from mpdrg.cli import main
from transformers_mpdrg.answers.questions import unanswered_questions

every_device = pytest.mark.parametrize("device", SCREENS)


def predicted(id_, speaker, text, candidates):
    parent = max(candidates, key=candidates.get)
    columns = {"reply_source": "parser", "reply_confidence": candidates[parent], "reply_candidates": candidates}
    return message(id_, speaker, text, [] if parent is None else [parent], **columns)


CHAT = [
    predicted("a", "ana", "how do I fix my wifi?", {None: 1.0}),
    predicted("b", "bo", "where is the grub menu?", {None: 0.9, "a": 0.1}),
    predicted("c", "cy", "which card?", {"a": 0.8, "b": 0.15, None: 0.05}),
    message("d", "", "di has joined", [], kind="system"),
    predicted("e", "di", "hold shift", {"c": 0.4, "b": 0.35, "a": 0.2, None: 0.05}),
    predicted("f", "ed", "good night", {"e": 0.5, None: 0.3, "c": 0.1, "a": 0.1}),
]


def read_rows(path):
    return [json.loads(line) for line in path.read_text(encoding="utf-8").splitlines()]


def links(path):
    return {row["id"]: row["reply_to"] for row in read_rows(path)}


def colours(page):
    return page.each(".name", "getComputedStyle(node).color")


@every_device
def test_reviewing_the_least_sure_links(page):
    page.open(CHAT)
    page.do(click="#toggle-review", keys="v")
    assert page.selected() == [["hold shift", True]]
    assert page.each("#candidates .text") == ["which card?", "where is the grub menu?", "how do I fix my wifi?"]
    assert page.each("#candidates .link") == ["40%", "35%", "20%", "5%"]

    page.do(click=".candidate[data-number='2']", keys="2")
    ana, bo, cy, di, ed = colours(page)
    assert ana == cy != bo == di == ed
    page.do(click="#confirm", keys="c")
    page.do(click=".candidate[data-number='0']", keys="0")
    page.do(click="#next-link", keys="n")
    page.do(click="#confirm", keys="c")
    assert page.each(".message .link") == ["100%", "90%", "confirmed", "corrected", "corrected"]

    page.driver.refresh()
    assert links(page.download()) == {"c": ["a"], "e": ["b"], "f": []}
    page.do(click="#undo", keys="u")
    page.do(click="#undo", keys="u")
    assert page.selected() == [["good night", True]]
    assert read_rows(page.download()) == [{"conversation": "c", "id": "e", "reply_to": ["b"]}]


@every_device
def test_any_earlier_message_can_be_picked(page):
    page.open(CHAT)
    page.do(click="#m4 .link", keys="jjjjje")
    page.do(click="#pick", keys="a")
    page.do(click="#m3 .text", keys=f"k{ENTER}")
    assert page.each("#notice")[0].startswith("A parent is an earlier message")
    page.do(click="#m0 .text", keys=f"kkk{ENTER}")
    page.do(click="#close-review", keys=ESCAPE)
    assert page.each("#m4 .jump, #m4 .link") == ["to ana", "corrected"]


@pytest.mark.parametrize("device", ["phone"])
def test_a_phone_shows_enough_of_each_candidate(page):
    question = predicted("a", "Ottoline Vandenberg", "does the firewall cover docker ports?", {None: 1.0})
    page.open([question, predicted("b", "bo", "no", {"a": 0.6, None: 0.4})])
    page.click("#toggle-review")
    is_whole = "box(node).bottom <= box(node.parentNode).bottom && box(node).right <= box(node.parentNode).right"
    assert page.each("#candidates .text", is_whole) == [True]


def test_unanswered_questions_follow_the_corrections(page):
    page.open(CHAT)
    page.choose("show", "Unanswered questions")
    assert page.texts() == page.each(".thread .preview") == ["where is the grub menu?"]
    page.click("#clear")
    page.press(f"v2{ESCAPE}")
    page.choose("show", "Unanswered questions")
    assert page.texts() == []


def test_the_page_and_the_library_agree_on_unanswered_questions(page):
    chat = [{**row, "reply_to": []} if position % 9 == 0 else row for position, row in enumerate(help_channel())]
    expected = sorted(int(row["id"]) for row in unanswered_questions(chat))
    assert len(expected) > 2
    page.resize(1280, 2000)
    page.open(chat, fragment="#show=unanswered")
    assert page.each(".row", "+node.dataset.message") == expected


def test_corrections_stored_in_version_1_still_load(page):
    """Browsers hold these, so neither the key of a chat nor the meaning of the value may change."""
    stored = '{"version":1,"edits":[{"message":4,"parents":[1]}]}'
    page.open(CHAT)
    page.driver.execute_script(
        "localStorage.setItem(...arguments)", "mpdrg-corrections-38fdbf8e17476f967df5e755", stored
    )
    page.driver.refresh()
    assert links(page.download()) == {"e": ["b"]}


def test_corrections_outlast_a_new_parse_and_stay_with_their_chat(page):
    page.open(CHAT)
    page.press("v2")
    page.open([{**row, "reply_to": []} for row in CHAT])
    assert page.each("#m4 .jump, #correction-count") == ["to bo", "1"]
    page.open([{**row, "text": "other"} for row in CHAT])
    assert page.each("#download", "node.hidden") == [True]


def test_a_page_with_pseudonyms_corrects_the_original_chat(page, tmp_path):
    chat, parsed = tmp_path / "chat.jsonl", tmp_path / "parsed.jsonl"
    lines = [("Marisol", "my wifi drops"), ("Fennec", "hello"), ("Oakley", "Marisol: which card?")]
    chat.write_text("\n".join(json.dumps({"speaker": speaker, "text": text}) for speaker, text in lines))
    view = ["view", str(chat), "--pseudonyms", "-o", str(page.path), "--overwrite"]
    assert main(view) == 0
    assert "Marisol" not in page.path.read_text()
    page.load()
    page.press("jjje0")
    corrections = page.download()
    assert main(["parse", str(chat), "--corrections", str(corrections), "-o", str(parsed)]) == 0
    last = read_rows(parsed)[-1]
    assert (last["speaker"], last["reply_to"], last["reply_source"]) == ("Oakley", [], "given")

    # In another browser, the next download still holds the first one's corrections.
    page.driver.execute_script("localStorage.clear()")
    assert main([*view, "--corrections", str(corrections)]) == 0
    page.load()
    page.press("jje0")
    assert links(page.download()) == {"1": [], "2": []}


def test_corrections_train_a_better_parser(page, tmp_path):
    """Page, file, `train-parser`, and a better parse of messages that nobody corrected."""
    truth, num_corrected = odd_habit(200), 40
    chat, parser = tmp_path / "chat.jsonl", tmp_path / "parser"
    chat.write_text("\n".join(json.dumps({**row, "reply_to": None}) for row in truth))
    assert main(["view", str(chat), "-o", str(page.path)]) == 0
    # One link by touch, one with the mouse, and the rest by keys.
    for position, device in [(3, "phone"), (4, "mouse")]:
        page.use(device)
        page.load()
        page.click(f"#m{position} .link")
        page.click("#pick")
        page.click(f"#m{position - 3} .text")
    page.press(f"jakkk{ENTER}" * (num_corrected - 2))
    corrections = page.download()
    assert links(corrections) == {row["id"]: row["reply_to"] for row in truth[3 : 3 + num_corrected]}

    training = ["--corrections", str(corrections), "--output_dir", str(parser), "--holdout", "0", "--epochs", "40"]
    assert main(["train-parser", str(chat), *training]) == 0

    def accuracy(*options):
        assert main(["parse", str(chat), *options, "-o", str(tmp_path / "parsed.jsonl"), "--overwrite"]) == 0
        found, unseen = links(tmp_path / "parsed.jsonl"), truth[3 + num_corrected :]
        return sum(found[row["id"]] == row["reply_to"] for row in unseen) / len(unseen)

    before, after = accuracy(), accuracy("--parser", str(parser))
    assert after > before + 0.25
