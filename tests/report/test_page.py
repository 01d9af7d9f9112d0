"""What the thread page shows, in a real browser."""

import io

import pytest
from browser import END, ESCAPE, IS_FIREFOX, message

from transformers_mpdrg.report.page import write_thread_page

MARKUP = [
    "</script><script>document.title = 'ran'</script>",
    "<img src=x onerror=\"document.title = 'ran'\">",
    "<!--<script>",
    "</title></style><b>&amp; $title ${script} \\u003c",
    "__proto__",
]

CHAT = [
    message("a", "ana", "wifi drops (hourly)", [], reply_source="given", time=1_700_000_000),
    message("b", "bo", "anyone use zsh?", [], reply_source="parser", reply_confidence=0.9),
    message("c", "", "cy has joined", [], kind="system"),
    message("d", "cy", "which WiFi card?", ["a"], reply_source="given", speaker_name="Cy Young"),
    message("e", "ana", "I do", ["b"], reply_source="parser", reply_confidence=0.25),
    message("f", "bo", "hm", None),
]


def test_links_threads_and_confidence_show(page):
    page.open(CHAT)
    assert page.each(".link") == ["given", "90%", "given", "25%", "unknown"]
    assert page.each("#status, #current-day, #m0 .time") == [
        "6 messages in 3 threads",
        "Tuesday, 14 November 2023",
        "22:13",
    ]
    assert "UTC" not in page.each("header, main", "node.outerHTML")[1]
    ana, bo, cy, ana_again, lone = page.each(".name", "getComputedStyle(node).color")
    assert (cy, ana_again) == (ana, bo)
    assert len({ana, bo, lone}) == 3
    dots = page.each("#arcs circle", "node.cy.baseVal.value")
    ends = "[0, node.getTotalLength()].map((at) => Math.round(2 * node.getPointAtLength(at).y) / 2)"
    assert page.each("#arcs path", f"[node.classList[0], ...{ends}]") == [
        ["given", dots[0], dots[2]],
        ["unsure", dots[1], dots[3]],
    ]


def test_the_kinds_of_link_filter(page):
    page.open(CHAT)
    page.choose("show", "Links under 50%")
    assert page.texts() == ["I do"]
    page.click(".quote .go")
    assert (page.selected(), page.chips()) == ([["anyone use zsh?", True]], [])


def test_keys_follow_links(page):
    page.open(CHAT)
    page.press("jjr")
    assert page.selected() == [["I do", True]]
    page.press("kpt")
    assert page.texts() == ["wifi drops (hourly)", "which WiFi card?"]
    page.press(f"{ESCAPE}s")
    assert page.each(".name") == ["ana", "ana"]
    page.press("?")
    assert page.each("#help", "node.open") == [True]


@pytest.mark.parametrize("device", ["mouse", "phone"])
def test_names_code_and_directions_are_readable(page):
    long_name = "Maximiliana Featherstonehaugh-Cholmondeley"
    page.open(
        [
            message("a", "U1", "run `df -h`, then\n```sh\nls  /boot\n```", [], speaker_name="Alex"),
            message("b", "U2", "@Alex שלום, מה נשמע?", ["a"], speaker_name="Alex"),
            message("c", long_name, f"@{long_name} תודה!", ["b"]),
            message("d", "U1", "dana: thanks, תודה", ["c"]),
        ]
    )
    assert page.each(".name") == ["Alex (1)", "Alex (2)", long_name, "Alex (1)"]
    assert set(page.each(".name, body", "node.scrollWidth <= node.clientWidth")) == {True}
    assert page.each("code") == ["df -h", "ls  /boot"]
    assert all("monospace" in font for font in page.each("code", "getComputedStyle(node).fontFamily"))
    assert page.each(".message .text", "getComputedStyle(node).direction") == ["ltr", "rtl", "rtl", "ltr"]


@pytest.mark.parametrize(
    ("text", "code"),
    [
        ("```ls\ncd /tmp\n```", ["ls\ncd /tmp"]),
        ("try\n```\nmake\n```\nor ```bash\n```", ["make", "bash"]),
        ("kill `pidof x` `y", ["pidof x"]),
        ("```Python\nprint(`a`)```", ["print(`a`)"]),
        ("`` ``` open", []),
    ],
)
def test_nothing_typed_vanishes(page, text, code):
    page.open([message("a", "ana", text, [])])
    assert page.texts() == [text]
    assert not code or page.each("code") == code
    (copied,) = page.each(".message .text", "(getSelection().selectAllChildren(node), String(getSelection()))")
    assert "".join(copied.split()) == "".join(text.split())
    assert all(command in copied for command in code)


def test_each_line_has_its_own_direction(page):
    page.open([message("a", "ana", "hello!\nשלום!\n@ana مرحبا!\nbye!", [])])
    page.search("!")
    # A line that runs from the right ends on its left, and sits at the right edge.
    sides = page.each("mark", "box(node).left > box(node.closest('.text')).left + box(node.closest('.text')).width / 2")
    assert sides == [False, True, True, False]


def test_a_threads_preview_runs_in_the_direction_of_its_text(page):
    page.open([message("a", "ana", "@bo שלום, מה נשמע?", []), message("b", "bo", "hi", ["a"])])
    assert page.each(".preview", "getComputedStyle(node).direction") == ["rtl"]


def test_a_name_of_wide_letters_stays_on_one_line(page):
    page.open([message("a", "WOMMOW", "hi", []), message("b", "il", "hi", [])])
    wide, narrow = page.each(".name", "box(node).height")
    assert wide == narrow


def test_texts_and_menus_have_room_at_any_width(page):
    page.open([*CHAT, message("g", "a very long name " * 3, "hi", ["a"])])
    for width in (320, 390, 860, 861, 1140, 1141):
        page.resize(width, 1000)
        assert min(page.each(".message .text", "box(node).width")) > 200
        assert max(page.each("header *, .message > *", "box(node).right")) <= width


def test_markup_stays_text(page):
    messages = [
        message(text, text, text, MARKUP[:index][-1:], conversation=name, reply_source=text, thread=text)
        for name in MARKUP[:2]
        for index, text in enumerate(MARKUP)
    ]
    replies = [
        {
            "conversation": MARKUP[0],
            "addressee_id": text,
            "speaker": text,
            "response": text,
            "sources": [{"text": text, "question": text}],
        }
        for text in MARKUP
    ]
    page.resize(1280, 2000)
    page.open(messages, title=" ".join(MARKUP), replies=replies)
    assert page.each("title, h1") == [" ".join(MARKUP)] * 2
    assert page.each(".generated > .text") == MARKUP
    assert page.each(".source .text") == [text for text in MARKUP for _ in ("question", "answer")]
    assert page.each(".generated > small bdi") == MARKUP
    assert page.texts() == page.each(".name") == MARKUP * 2
    assert page.each(".time", "node.title") == [f"Message {text}" for text in MARKUP * 2]
    assert page.each("#current-day, .divider") == MARKUP[:2]
    assert page.each("script, img", "node.tagName") == ["SCRIPT"] * 2


def test_the_policy_refuses_any_other_script(page):
    page.open(CHAT)
    added = page.path.read_text(encoding="utf-8").replace("</body>", "<script>document.title = 'ran'</script></body>")
    page.path.write_text(added, encoding="utf-8")
    page.driver.refresh()
    assert page.driver.title == "Chat"
    assert IS_FIREFOX or "Content Security Policy" in page.errors()[0]


def test_generated_replies_sit_under_their_addressee(page):
    replies = [
        {"conversation": "c", "addressee_id": "b", "speaker": "cy", "response": "yes", "probability": 0.4},
        {"conversation": "c", "addressee_id": None, "speaker": "di", "response": "hello"},
        {"conversation": "c", "addressee_id": "f", "response": "", "sources": []},
    ]
    page.open(CHAT, replies=replies)
    assert page.each(".generated", "[node.parentNode.id, node.textContent]") == [
        ["m1", "Generated as Cy Young, addressee probability 40%yes"],
        ["m5", "Generated as di, to no message in particularhello"],
        ["m5", "Generated, with nothing to say"],
    ]


def test_sources_show_and_lead_to_their_messages(page):
    sources = [
        {"conversation": "c", "id": "d", "text": "which WiFi card?", "similarity": 0.4254, "confirmed": True},
        {"conversation": "c", "id": "a", "text": "another chat, same ids", "similarity": 0.5, "question": "modem?"},
    ]
    page.open(CHAT, replies=[{"conversation": "c", "addressee_id": "a", "response": "what card?", "sources": sources}])
    assert page.each(".source small") == [
        "Source: c, message d, similarity 0.43, confirmed by the askerShow in chat",
        "Source: c, message a, similarity 0.50",
    ]
    assert page.each(".source .text") == ["which WiFi card?", "modem?", "another chat, same ids"]
    page.click(".source .go")
    assert page.selected() == [["which WiFi card?", True]]
    page.search("modem")
    assert (page.texts(), page.each("mark")) == (["wifi drops (hourly)"], ["modem"])
    page.press(f"{ESCAPE}{END}/modem")  # A selection that is hidden fades no other thread.
    assert page.each("#arcs circle", "getComputedStyle(node).opacity") == ["1"]


def test_replies_for_a_renamed_conversation_say_so(page, caplog):
    page.open(CHAT, replies=[{"conversation": "old", "addressee_id": "a", "response": "yes"}])
    assert "The replies are for conversation 'old', but this one is 'c'" in caplog.text
    assert page.each(".generated small") == ["Generated, written for a conversation of another name"]


@pytest.mark.parametrize("device", ["mouse", "phone"])
def test_the_last_generated_reply_can_be_scrolled_to(page):
    chat = [message(str(number), "ana", "hello", []) for number in range(300)]
    replies = [{"addressee_id": row["id"], "response": "a long reply " * 30} for row in chat[-11:]]
    page.open(chat, replies=replies)
    assert page.each("#m289 .generated", "inView(node)") == [True]
    page.each("#list", "node.scrollTop = node.scrollHeight")
    assert page.each("#m299 .generated", "inView(node)") == [True]
    page.load("#top=1")
    page.press(END)
    assert page.each("#m299 .generated", "inView(node)") == [True]


def test_odd_chats_open(page):
    page.open([])
    assert page.each("#status") == ["0 messages in 0 threads"]
    odd = {"time": 1e300, "reply_confidence": float("nan"), "reply_source": "parser"}
    page.open([message("a", "x", "é😀", ["gone"], **odd), *(message(id_, "y", "", None, thread="t") for id_ in "bc")])
    assert page.each("#m0 .text, #m0 .jump, #m0 .link") == ["é😀", "parent not in this chat", "predicted"]
    assert page.each(".thread small") == ["2"]


@pytest.mark.skipif(IS_FIREFOX, reason="Only Chromium's driver can change the colour scheme")
def test_the_page_follows_the_colour_scheme(page):
    page.open(CHAT)
    colours = []
    for scheme in ("dark", "light"):
        features = [{"name": "prefers-color-scheme", "value": scheme}]
        page.driver.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})
        colours += page.each("body", "getComputedStyle(node).backgroundColor")
    assert colours == ["rgb(20, 23, 28)", "rgb(255, 255, 255)"]


@pytest.mark.parametrize(
    ("messages", "reply", "problem"),
    [
        (CHAT, {"addressee_id": "z", "response": "x"}, "does not hold"),
        (CHAT, {"addressee_id": "a"}, "needs `response`"),
        (CHAT, {"addressee_id": "a", "response": "x", "probability": "high"}, "from 0 to 1"),
        (CHAT, {"addressee_id": "a", "response": "x", "probability": 62}, "probability 62. Use a number from 0 to 1"),
        (CHAT, {"addressee_id": "a", "response": "x", "sources": ["a"]}, "`sources` that cannot be read"),
        (
            [*CHAT, message("a", "ana", "hi", [], conversation="d")],
            {"conversation": "e", "addressee_id": "a", "response": "x"},
            "conversation 'e', which the chat does not hold",
        ),
        (CHAT * 2, {"addressee_id": "a", "response": "x"}, "two messages with id"),
    ],
)
def test_bad_input_is_refused(messages, reply, problem):
    with pytest.raises(ValueError, match=problem):
        write_thread_page(messages, io.StringIO(), title="", replies=[reply])
