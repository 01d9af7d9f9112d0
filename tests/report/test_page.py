"""The thread page, in a real browser."""

import io
import os
import shutil

import pytest

from transformers_mpdrg.report.page import write_thread_page

MARKUP = [
    "</script><script>document.title = 'ran'</script>",
    "<img src=x onerror=\"document.title = 'ran'\">",
    "<!--<script>",
    "</title></style><b>&amp; $title ${script} \\u003c",
    "__proto__",
]


def message(id_, speaker, text, reply_to, **columns):
    return {"conversation": "c", "id": id_, "speaker": speaker, "text": text, "reply_to": reply_to} | columns


CHAT = [
    message("a", "ana", "wifi drops (hourly)", [], reply_source="given", time=1_700_000_000),
    message("b", "bo", "anyone use zsh?", [], reply_source="parser", reply_confidence=0.9),
    message("c", "", "cy has joined", [], kind="system"),
    message("d", "cy", "which WiFi card?", ["a"], reply_source="given", speaker_name="Cy Young"),
    message("e", "ana", "I do", ["b"], reply_source="parser", reply_confidence=0.25),
    message("f", "bo", "hm", None),
]


class Page:
    def __init__(self, driver, path):
        self.driver, self.path = driver, path

    def open(self, messages, title="Chat", **options):
        write_thread_page(messages, self.path, title=title, **options)
        self.driver.get(self.path.as_uri())

    def each(self, selector, expression="node.textContent"):
        """An expression's value for each matching node, once drawing has caught up."""
        return self.driver.execute_async_script(
            f"""const [selector, done] = arguments;
            const read = () => done([...document.querySelectorAll(selector)].map((node) => {expression}));
            requestAnimationFrame(() => requestAnimationFrame(read));""",
            selector,
        )

    def click(self, selector):
        self.driver.find_element("css selector", selector).click()

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(keys).perform()

    def texts(self):
        return self.each(".message .text")

    def selected(self):
        """The selected message's text, and whether it is in view."""
        in_view = "node.contains(document.elementFromPoint(700, node.getBoundingClientRect().top + 5))"
        return self.each("[aria-selected=true] .message", f"[node.querySelector('.text').textContent, {in_view}]")


ESCAPE, ENTER, END = "\ue00c", "\ue007", "\ue010"  # WebDriver's key codes.


@pytest.fixture(scope="module")
def driver():
    webdriver = pytest.importorskip("selenium.webdriver")
    browser = next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    if not browser or not shutil.which("chromedriver"):
        pytest.skip("Chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = browser
    flags = "headless no-first-run window-size=1280,800 disable-gpu disable-quic disable-sync disable-dev-shm-usage"
    for flag in [*flags.split(), "disable-background-networking", "disable-component-update"]:
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as started:
        yield started


@pytest.fixture
def page(driver, tmp_path):
    yield Page(driver, tmp_path / "page.html")
    assert driver.get_log("browser") == []


def test_links_threads_and_confidence_show(page):
    page.open(CHAT)
    assert page.each(".link") == ["given", "90%", "given", "25%", "unknown"]
    assert page.each("#status, .divider, #m0 .time") == ["6 messages in 3 threads", "2023-11-14", "22:13"]
    ana, bo, _, cy, ana_again, lone = page.each(".name", "getComputedStyle(node).color")
    assert (cy, ana_again) == (ana, bo)
    assert len({ana, bo, lone}) == 3
    dots = page.each("#arcs circle", "node.cy.baseVal.value")
    ends = "[0, node.getTotalLength()].map((at) => Math.round(2 * node.getPointAtLength(at).y) / 2)"
    assert page.each("#arcs path", f"[node.classList.value, ...{ends}]") == [
        ["given", dots[0], dots[2]],
        ["unsure", dots[1], dots[3]],
    ]


def test_filters(page):
    page.open(CHAT)
    page.click(".thread:nth-child(2)")
    assert page.texts() == ["anyone use zsh?", "I do"]
    page.click("#clear")
    page.click("#speaker option:nth-child(4)")
    assert page.each(".name") == ["Cy Young"]
    page.click("#clear")
    page.click("#show [value=unsure]")
    assert page.texts() == ["I do"]
    page.click(".jump")
    assert page.selected() == [["anyone use zsh?", True]]


def test_the_keyboard_does_everything(page):
    page.open(CHAT)
    page.press("jjr")
    assert page.selected() == [["I do", True]]
    page.press("kpt")
    assert page.texts() == ["wifi drops (hourly)", "which WiFi card?"]
    page.press(f"{ESCAPE}s")
    assert page.each(".name") == ["ana", "ana"]
    page.press(f"{ESCAPE}/wifi")
    assert page.each("mark") == ["wifi", "WiFi"]
    page.press(" drops (")
    assert page.each("mark") == ["wifi drops ("]
    page.press("?")
    assert page.each("#empty", "node.hidden") == [False]


def test_markup_stays_text(page):
    messages = [
        message(text, text, text, MARKUP[:index][-1:], conversation=name, reply_source=text, thread=text)
        for name in MARKUP[:2]
        for index, text in enumerate(MARKUP)
    ]
    replies = [{"conversation": MARKUP[0], "addressee_id": text, "speaker": text, "response": text} for text in MARKUP]
    page.open(messages, title=" ".join(MARKUP), replies=replies)
    assert page.each("title, h1") == [" ".join(MARKUP)] * 2
    assert page.each(".generated .text") == page.each(".generated bdi") == MARKUP
    assert page.texts() == page.each(".name") == MARKUP * 2
    assert page.each(".time", "node.title") == [f"Message {text}" for text in MARKUP * 2]
    assert page.each(".divider") == MARKUP[:2]
    assert page.each("script, img", "node.tagName") == ["SCRIPT"] * 2


def test_the_policy_refuses_any_other_script(page):
    page.open(CHAT)
    added = page.path.read_text(encoding="utf-8").replace("</body>", "<script>document.title = 'ran'</script></body>")
    page.path.write_text(added, encoding="utf-8")
    page.driver.refresh()
    assert page.driver.title == "Chat"
    assert "Content Security Policy" in page.driver.get_log("browser")[0]["message"]


def test_generated_replies_sit_under_their_addressee(page):
    replies = [
        {"conversation": "renamed", "addressee_id": "b", "speaker": "cy", "response": "yes", "probability": 0.4},
        {"conversation": "renamed", "addressee_id": None, "speaker": "di", "response": "hello"},
    ]
    page.open(CHAT, replies=replies)
    assert page.each(".generated", "[node.parentNode.id, node.textContent]") == [
        ["m1", "Generated as Cy Young, probability 40%yes"],
        ["m5", "Generated as di, to no message in particularhello"],
    ]


def test_twenty_thousand_messages(page):
    texts = [f"n{index}." + " word" * (index % 7 * 12) for index in range(20_000)]
    parents = [[] if index % 12 < 3 else [str(index - 3)] for index in range(19_999)] + [["5"]]
    page.open([message(str(index), f"s{index % 300}", text, parents[index]) for index, text in enumerate(texts)])
    page.press(END)
    assert page.selected() == [[texts[-1], True]]
    assert len(page.each("*", "1")) < 3000
    page.press("p")
    assert page.selected() == [[texts[5], True]]
    page.driver.execute_script("list.scrollTop = list.scrollHeight / 2")
    boxes = page.each(".row", "[+node.id.slice(1), node.getBoundingClientRect().top]")
    assert 9000 < boxes[0][0] < 11_000
    assert [index for index, _ in boxes] == list(range(boxes[0][0], boxes[-1][0] + 1))
    assert boxes[0][1] < 0 < 800 < boxes[-1][1]
    page.press(f"/n12345.{ENTER}{ESCAPE}")
    assert page.selected() == [[texts[12345], True]]
    page.click("#more")
    assert len(page.each(".thread", "1")) == 400


def test_odd_chats_open(page):
    page.open([])
    assert page.each("#status") == ["0 messages in 0 threads"]
    odd = {"time": 1e300, "reply_confidence": float("nan"), "reply_source": "parser"}
    page.open([message("a", "x", "é😀", ["gone"], **odd), *(message(id_, "y", "", None, thread="t") for id_ in "bc")])
    assert page.each("#m0 .text, #m0 .jump, #m0 .link") == ["é😀", "parent not in this chat", "predicted"]
    assert page.each(".thread small") == ["2"]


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
        (CHAT * 2, {}, "two messages with id"),
    ],
)
def test_bad_input_is_refused(messages, reply, problem):
    with pytest.raises(ValueError, match=problem):
        write_thread_page(messages, io.StringIO(), title="", replies=[reply])
