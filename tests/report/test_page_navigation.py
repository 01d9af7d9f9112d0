"""Finding things on the thread page, and never losing one's place."""

import pytest
from browser import BACKSPACE, END, ENTER, ESCAPE, PAGE_DOWN, SCREENS, message

every_device = pytest.mark.parametrize("device", SCREENS)

CHANNELS = ("general", "help", "random")
CHANNEL_SIZE = 630
FIRST_MIDNIGHT = 1_709_251_200  # 1 March 2024
GRUB = (505, 511, 520, 556)  # all in the thread that starts at 505


def busy_chat():
    """Three channels, each with three threads of 21 at a time, and 100 messages on every other day."""
    for position in range(len(CHANNELS) * CHANNEL_SIZE):
        channel, number = divmod(position, CHANNEL_SIZE)
        yield message(
            str(number),
            f"person{position % 7}",
            f"n{position}." + " grub" * (position in GRUB) + " word" * (position % 5 * 6),
            [] if number % 63 < 3 else [str(number - 3)],
            conversation=CHANNELS[channel],
            time=FIRST_MIDNIGHT + number // 100 * 2 * 86_400 + number % 100 * 60,
        )


def numbers(page):
    return page.each(".row", "+node.dataset.message")


def open_thread_at_520(page):
    page.open(busy_chat())
    page.scroll_to(520)
    page.do(click="#m520 .open-thread", keys="jt")
    assert page.each("#status") == ["21 of 1,890 messages in 1 thread"]


@every_device
def test_leaving_a_thread_returns_to_the_same_place(page):
    open_thread_at_520(page)
    page.do(click=".chip", keys=ESCAPE)
    assert (page.top(), page.chips()) == (520, [])


@pytest.mark.parametrize("device", ["mouse", "phone"])
def test_back_forward_and_reload_keep_the_view(page):
    open_thread_at_520(page)
    in_thread = page.top()
    page.driver.refresh()
    assert (page.top(), page.chips()) == (in_thread, ["Thread by person1"])
    page.driver.back()
    assert (page.top(), page.chips()) == (520, [])
    page.driver.forward()
    assert page.chips() == ["Thread by person1"]
    page.click(".chip")
    assert page.top() == 520
    page.scroll_to(900)
    page.wait_for(lambda: "help%2F270" in page.driver.current_url)
    page.driver.refresh()
    assert page.top() == 900


def test_a_link_opens_at_its_message(page):
    page.open(busy_chat(), fragment="#message=help/70")
    assert page.selected() == [["n700.", True]]
    assert page.each("#m700 a.time", "node.hash") == ["#message=help%2F70"]
    page.load("#message=help/9999")
    assert page.each("#notice") == ["The link names something that this chat does not hold."]


@every_device
def test_a_search_hit_opens_its_whole_thread(page):
    page.open(busy_chat())
    page.scroll_to(100)
    page.search("GRUB")
    assert numbers(page) == list(GRUB)
    page.do(click="#m505 .open-thread", keys=f"{ENTER}t")
    assert page.each("#status") == ["21 of 1,890 messages in 1 thread"]
    assert page.each("#m505 mark, #m508 mark, #m511 mark") == ["grub", "grub"]
    assert page.chips() == ["Search: GRUB", "Thread by person1"]
    page.do(click="[data-filter=thread]", keys=ESCAPE)
    assert numbers(page) == list(GRUB)
    page.do(click="[data-filter=search]", keys=ESCAPE)
    assert page.selected() == [["n505. grub", True]]


def test_a_search_that_is_given_up_returns_to_the_same_place(page):
    page.open(busy_chat())
    page.scroll_to(520)
    page.search("zz")
    assert page.each("#empty", "node.hidden") == [False]
    page.press(BACKSPACE * 2)
    assert page.top() == 520


def test_search_ignores_accents_quotes_and_order(page):
    texts = ["The Café doesn’t open", "cafe is open", "open the STRASSE", "Straße (x)"]
    page.open([message(str(number), "ana", text, []) for number, text in enumerate(texts)])
    for query, marks in {
        "doesn't cafe": ["Café", "doesn’t"],
        "OPEN café": ["Café", "open", "cafe", "open"],
        '"is open"': ["is open"],
        "strasse": ["STRASSE", "Straße"],
        "(": ["("],
    }.items():
        page.press(f"/{query}")
        assert page.each("mark") == marks
        page.press(ESCAPE)


@every_device
def test_jumping_to_a_day(page):
    page.open(busy_chat())
    page.do(click="#next-day", keys="]")
    assert (page.top(), page.each("#current-day")) == (100, ["general · Sunday, 3 March 2024"])
    if page.device == "keys":
        page.press(f"d03112024{ENTER}")
    else:
        # The calendar that opens belongs to the browser, so do what it does.
        page.each("#day", "(node.value = '2024-03-11', node.dispatchEvent(new Event('change')))")
    assert page.top() == 500
    page.scroll_to(550)
    assert page.each("#current-day") == ["general · Monday, 11 March 2024"]
    page.do(click="#previous-day", keys="[")
    assert page.top() == 500


def test_a_day_with_no_messages_gives_the_nearest(page):
    page.open(busy_chat())
    page.press(f"d06012024{ENTER}")
    assert page.each("#current-day, #notice") == [
        "general · Wednesday, 13 March 2024",
        "Nothing to show on 2024-06-01. This is the nearest day.",
    ]


@pytest.mark.parametrize("device", ["mouse", "phone"])
def test_filters_show_and_are_removed_one_by_one(page):
    open_thread_at_520(page)
    page.choose("conversation", "help")
    assert (page.top(), page.chips()) == (630, ["In help"])
    page.choose("speaker", "person3")
    assert page.chips() == ["In help", "From person3"]
    page.click("[data-filter=conversation]")
    assert (set(page.each(".name")), page.chips()) == ({"person3"}, ["From person3"])


@every_device
def test_hidden_parents_are_shown_in_place(page):
    long_text = "which disk? " * 30
    parents = [message("a", "ana", long_text, []), message("b", "bo", "and which kernel?", [])]
    page.open([*parents, message("c", "cy", "sda, and 6.8", ["a", "b"])])
    page.search("sda")
    assert page.each(".quote .text") == [long_text, "and which kernel?"]
    page.do(click=".jump", keys=f"{ENTER}p")
    assert page.each(".quote .text", "node.scrollWidth <= node.clientWidth") == [True, True]
    assert page.chips() == ["Search: sda"]


@every_device
def test_the_thread_list_has_dates_and_channels(page):
    page.open(busy_chat())
    if page.device == "phone":
        page.click("#toggle-threads")
    assert page.each(".thread .when")[0] == "general · 1 Mar 2024 · 00:00"
    page.do(click=".thread:nth-child(2)", keys="JJ")
    assert numbers(page)[:3] == [1, 4, 7]
    page.click("#m4 .text")
    assert page.selected()[0][0].startswith("n4.")


def test_keys_act_on_what_is_in_view(page):
    page.open(busy_chat())
    page.resize(1280, 400)
    page.click(".thread")
    page.press(PAGE_DOWN)
    assert page.each("#list, #threads", "node.scrollTop > 0") == [True, False]
    page.press(f"j{ESCAPE}j")
    page.scroll_to(520)
    page.press("j")
    assert page.selected() == [["n520. grub", True]]


def test_page_down_reads_on_after_a_choice_in_a_menu(page):
    page.open(busy_chat())
    page.choose("conversation", "general")
    page.each("#conversation", "node.focus()")
    page.press(PAGE_DOWN)
    assert page.chips() == ["In general"]
    assert page.top() > 0


def test_a_long_chat_draws_only_what_is_near(page):
    size = 20_000
    texts = [f"n{index}." + " word" * (index % 7 * 6) for index in range(size)]
    parents = [[] if index % 12 < 3 else [str(index - 3)] for index in range(size - 1)] + [["5"]]
    page.open(message(str(index), f"s{index % 300}", text, parents[index]) for index, text in enumerate(texts))
    page.press(END)
    assert page.selected() == [[texts[-1], True]]
    assert len(page.each("*", "1")) < 3000
    page.press("p")
    assert page.selected() == [[texts[5], True]]
    page.each("#list", "node.scrollTop = node.scrollHeight / 2")
    drawn = numbers(page)
    assert 9000 < page.top() < 11_000
    assert drawn == list(range(drawn[0], drawn[-1] + 1))
    page.press(f"/n12345.{ENTER}{ESCAPE}")
    assert page.selected() == [[texts[12345], True]]


@every_device
def test_the_day_bar_names_a_short_last_day(page):
    days = [0] * 60 + [1, 2]
    page.open(message(str(id_), "ana", "hi", [], time=FIRST_MIDNIGHT + day * 86_400) for id_, day in enumerate(days))
    for label, date in [("Saturday, 2 March 2024", "2024-03-02"), ("Sunday, 3 March 2024", "2024-03-03")]:
        page.do(click="#next-day", keys="]")
        assert page.each("#current-day") + page.each("#day", "node.value") == [label, date]
    page.load("#top=0")
    page.each("#list", "node.scrollTop = node.scrollHeight")
    assert page.each("#current-day") == ["Sunday, 3 March 2024"]


def followed_thread(page):
    is_shown = "box(node).top >= box(threads).top - 1 && box(node).bottom <= box(threads).bottom + 1"
    return page.each(
        ".thread[aria-current=true]", f"[node.querySelector('.preview').textContent.split('.')[0], {is_shown}]"
    )


def test_the_thread_list_follows_the_reader(page):
    page.open(busy_chat())
    page.scroll_to(1300)
    assert followed_thread(page) == [["n1261", True]]
    page.each("#threads", "node.scrollTop = 0")
    page.click("#m1302 .open-thread")
    assert followed_thread(page) == [["n1260", True]]


@every_device
def test_a_hit_is_on_the_screen_when_its_thread_opens(page):
    texts = ["la"] * 90 + ["la\n" * 90 + "needle"] + ["la"] * 30
    page.open(message(str(id_), "ana", text, [str(id_ - 1)] if id_ else []) for id_, text in enumerate(texts))
    page.search("needle")
    if page.device == "phone":
        page.click("#toggle-threads")
    page.do(click=".thread", keys=f"{ENTER}J")
    assert (len(page.chips()), page.each("mark", "inView(node)")) == (2, [True])
