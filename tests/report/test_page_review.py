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
    listed = [{"id": option, "probability": probability} for option, probability in candidates.items()]
    columns = {"reply_source": "parser", "reply_confidence": candidates[parent], "reply_candidates": listed}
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
    assert read_rows(page.download()) == [
        {
            "format_version": 2,
            "conversation": "c",
            "id": "e",
            "speaker": "di",
            "text": "hold shift",
            "time": None,
            "reply_to": ["b"],
            "parents": [{"speaker": "bo", "text": "where is the grub menu?", "time": None}],
        }
    ]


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


@pytest.mark.parametrize("device", ["phone"])
def test_the_first_correction_moves_no_button(page):
    page.open(CHAT)
    page.click("#toggle-review")
    before = page.each("#confirm", "box(node).top")
    page.click("#confirm")
    assert page.each("#confirm", "box(node).top") == before


def test_the_panel_shows_how_old_each_candidate_is_and_how_many_links_wait(page):
    times = {"a": 0, "b": 3 * 86_400 - 7200, "c": 3 * 86_400 - 300}
    page.open({**row, "time": 1_700_000_000 + times.get(row["id"], 3 * 86_400)} for row in CHAT)
    page.press("v2")
    assert page.each("#progress, .candidate .time") == ["1 done, 4 to go", "−5 min", "−2 h", "−3 days"]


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


def write_rows(path, rows):
    path.write_text("".join(f"{json.dumps(row)}\n" for row in rows), encoding="utf-8")
    return str(path)


def view(page, chat, corrections=None, *flags):
    """Make the page with `mpdrg view`, and open it."""
    flags = [*flags, "-o", str(page.path), "--overwrite"]
    if corrections is not None:
        rows = [{"conversation": "c", "id": id_, "reply_to": parents} for id_, parents in corrections.items()]
        flags += ["--corrections", write_rows(page.path.with_name("fixes.jsonl"), rows)]
    assert main(["view", write_rows(page.path.with_name("chat.jsonl"), chat), *flags]) == 0
    page.load()


GIVEN = [message(id_, f"{id_}{id_}", f"text {id_}", ["a"] if id_ > "a" else []) for id_ in "abcde"]


def is_asked(page):
    return page.each("#dispute", "!node.hidden") == [True]


@pytest.mark.parametrize(("answer", "parent"), [("#keep-file", "c"), ("#keep-edits", "b")])
def test_a_newer_file_outranks_an_old_edit_until_the_reader_decides(page, answer, parent):
    view(page, GIVEN)
    page.press(f"jjjjeakk{ENTER}")
    assert links(page.download()) == {"d": ["b"]}
    page.press("j0")
    view(page, GIVEN, {"d": ["c"]})
    assert (page.each("#m3 .jump"), is_asked(page)) == (["to cc"], True)
    assert links(page.download()) == {"d": ["c"], "e": []}
    page.click(answer)
    page.driver.refresh()
    assert (links(page.download())["d"], is_asked(page)) == ([parent], False)


def test_a_line_deleted_from_the_file_stays_deleted(page):
    view(page, GIVEN)
    page.press("jje0j0")
    downloaded = links(page.download())
    view(page, GIVEN, downloaded)
    assert not is_asked(page)
    view(page, GIVEN, {"b": []})
    assert (links(page.download()), is_asked(page)) == ({"b": []}, True)


def test_an_edit_of_the_files_correction_outlasts_a_reload(page):
    view(page, GIVEN, {"d": ["c"]})
    page.press("jjjje0")
    page.download()
    page.driver.refresh()
    assert (links(page.download()), is_asked(page)) == ({"d": []}, False)


def test_undo_takes_back_a_correction_of_the_file(page):
    view(page, [*GIVEN[:4], {**GIVEN[4], "reply_to": None}], {"b": [], "d": ["c"], "e": ["b"]})
    page.click("#m3 .link")
    page.click("#undo")
    page.press("ju")
    page.driver.refresh()
    assert links(page.download()) == {"b": []}
    assert page.each("#m3 .jump, #m3 .link") == ["to aa", "given"]
    assert page.each("#m4 .link")[0].endswith("%")
    page.press("uu")
    assert links(page.download()) == {"b": [], "d": ["c"], "e": ["b"]}


@pytest.mark.parametrize("device", ["mouse", "phone"])
def test_picking_a_quoted_message_records_that_message(page):
    page.open([{**row, "speaker": "cy"} if row["id"] == "f" else row for row in CHAT], fragment="#speaker=cy")
    page.click("#m5 .link")
    page.click("#pick")
    page.click("#m2 .quote .text")
    assert links(page.download()) == {"f": ["a"]}


@pytest.mark.parametrize("device", ["mouse", "phone"])
def test_a_double_click_confirms_one_link(page):
    page.open(CHAT)
    page.double_click("#toggle-review")
    page.double_click("#confirm")
    page.each("#list", "node.dispatchEvent(new KeyboardEvent('keydown', {key: 'c', repeat: true, bubbles: true}))")
    assert (links(page.download()), page.selected()) == ({"e": ["c"]}, [["good night", True]])


def reviewed(page):
    return page.each("#review:not([hidden]) #reviewed .text")


def test_the_browsers_back_retraces_a_review(page):
    filler = [message(f"n{number}", "fay", "la", []) for number in range(200)]
    page.open(filler + CHAT)
    page.scroll_to(50)
    page.press("vnna")
    page.driver.back()
    assert (reviewed(page), page.each("#pick-label")) == (["good night"], ["Pick another"])
    page.driver.back()
    page.driver.back()
    assert (reviewed(page), page.top()) == ([], 50)
    page.driver.forward()
    page.driver.refresh()
    page.press("c")
    assert reviewed(page) == ["good night"]
    page.press(ESCAPE)
    assert page.top() == 50


def test_the_panels_back_returns_to_the_link_last_shown(page):
    page.open(CHAT, fragment="#show=predicted")
    page.press("vcc")
    page.click("#previous-link")
    assert reviewed(page) == ["good night"]
    page.click("#m0 .text")
    page.press("bb")
    assert (reviewed(page), page.each("#previous-link", "node.disabled")) == (["hold shift"], [True])


def shown_threads(page):
    """Each message's parents, and the first message of its colour. Lone messages are threads of their own."""
    colour = "node.classList.contains('lone') ? node.id : node.style.getPropertyValue('--thread')"
    parents = "[...node.querySelectorAll('button.jump')].map((button) => +button.dataset.message)"
    rows = page.each(".row", f"[{colour}, {parents}]")
    colours = [colour for colour, _ in rows]
    return [(parents, colours.index(colour)) for colour, parents in rows]


@pytest.mark.parametrize(
    "keys",
    ["jjje0", f"jjjjeak{ENTER}", f"jjeak{ENTER}", f"jjjjjjeakk{ENTER}"],
    ids=["reply leaves", "confirmed inside", "first leaves", "outsider joins"],
)
def test_the_page_and_parse_agree_inside_a_platforms_thread(page, keys, tmp_path):
    lines = [
        ("ana", "lunch at noon", None),
        ("bo", "how do I rotate the key?", "t"),
        ("cy", "bo: which key?", "t"),
        ("bo", "cy: the deploy key", "t"),
        ("cy", "bo: run the rotate job", "t"),
        ("di", "ana: count me in", None),
    ]
    chat = [message(str(id_), who, text, None, thread=thread) for id_, (who, text, thread) in enumerate(lines)]
    chat.append(message("6", "ed", "both good", ["4", "5"]))
    view(page, chat)
    page.press(keys + ESCAPE)
    edited, corrections = shown_threads(page), page.download()
    parse = [
        "parse",
        str(tmp_path / "chat.jsonl"),
        "--corrections",
        str(corrections),
        "-o",
        str(tmp_path / "out.jsonl"),
    ]
    assert main(parse) == 0
    rows = read_rows(tmp_path / "out.jsonl")
    threads = [row["thread"] for row in rows]
    parsed = [(list(map(int, row["reply_to"])), threads.index(row["thread"])) for row in rows]
    view(page, chat, links(corrections))
    assert edited == parsed == shown_threads(page)


@pytest.mark.parametrize("flags", [[], ["--pseudonyms"], ["--exclude_speaker", "wrenna"]])
def test_corrections_find_their_messages_in_a_shifted_export(page, tmp_path, flags):
    lines = [
        ("U0", "Oakley", "morning"),
        ("U1", "Marisol", "is the build green?"),
        ("wrenna", None, "anybody seen my mug?"),
        ("U2", "Marisol", "yes, since nine"),
        ("U0", "Oakley Finch", "wrenna: by the sink"),
    ]
    chat = [
        {
            "conversation": "Oakley and friends",
            "speaker": key,
            "speaker_name": name,
            "text": text,
            "time": 1_700_000_000 + 60 * minute,
        }
        for minute, (key, name, text) in enumerate(lines)
    ]
    view(page, chat, None, *flags)
    page.press(f"jjjjeakk{ENTER}jakk{ENTER}")
    later, linked = write_rows(tmp_path / "later.jsonl", chat[1:]), tmp_path / "linked.jsonl"
    assert main(["convert", later, "--corrections", str(page.download()), "-o", str(linked)]) == 0
    assert links(linked) == {"0": None, "1": None, "2": ["0"], "3": ["1"]}


def test_a_correction_to_an_unknown_parent_is_not_downloaded_as_the_parsers_guess(page):
    view(page, GIVEN, {"b": None, "c": []})
    assert links(page.download()) == {"b": None, "c": []}
