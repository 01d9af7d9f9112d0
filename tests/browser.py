"""Drives a thread page in Chromium, or in Firefox with MPDRG_BROWSER=firefox."""

import json
import os
import re
import shutil

import pytest

from transformers_mpdrg.report.page import write_thread_page

ESCAPE, ENTER, PAGE_DOWN, END, BACKSPACE = "\ue00c", "\ue007", "\ue00f", "\ue010", "\ue003"  # WebDriver's key codes.
SCREENS = {"mouse": (1280, 800), "keys": (1280, 800), "phone": (390, 844)}
IS_FIREFOX = os.environ.get("MPDRG_BROWSER") == "firefox"
_CHROMIUM_FLAGS = (
    "headless no-first-run disable-gpu disable-quic disable-sync disable-dev-shm-usage disable-smooth-scrolling "
    "disable-background-networking disable-component-update lang=en-US"
)
_READ = """
const [selector, done] = arguments;
const list = document.getElementById("list").getBoundingClientRect();
const box = (node) => node.getBoundingClientRect();
const inView = (node) => box(node).top >= list.top - 1 && box(node).bottom <= list.bottom + 1;
const read = () => done([...document.querySelectorAll(selector)].map((node) => %s));
requestAnimationFrame(() => requestAnimationFrame(read));
"""


def start_browser(downloads):
    """A WebDriver that saves files in `downloads`. Skips the test if there is no browser."""
    webdriver = pytest.importorskip("selenium.webdriver")
    if IS_FIREFOX:
        options = webdriver.FirefoxOptions()
        options.binary_location = _program("firefox", "firefox-esr")
        options.add_argument("--headless")
        options.enable_bidi = True
        options.set_preference("browser.download.folderList", 2)  # 2 means the folder below
        options.set_preference("browser.download.dir", str(downloads))
        return webdriver.Firefox(options, webdriver.FirefoxService(_program("geckodriver")))
    options = webdriver.ChromeOptions()
    options.binary_location = _program("chromium", "chromium-browser", "google-chrome")
    for flag in _CHROMIUM_FLAGS.split():
        options.add_argument(f"--{flag}")
    if hasattr(os, "geteuid") and os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    options.add_experimental_option("prefs", {"download.default_directory": str(downloads)})
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    return webdriver.Chrome(options, webdriver.ChromeService(_program("chromedriver")))


def _program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not on PATH")


def embedded_data(html):
    """The JSON object inside a page."""
    return json.loads(re.search(r'type="application/json">(.*?)</script>', html)[1])


class Page:
    """A page at `path`, used with a "mouse", with "keys" alone, or by touch on a "phone"."""

    def __init__(self, driver, path, downloads, device="mouse"):
        self.driver, self.path, self.downloads = driver, path, downloads
        self._is_aside = False
        self.use(device)

    def use(self, device):
        self.device = device
        self.resize(*SCREENS[device])

    def resize(self, width, height):
        if IS_FIREFOX:
            viewport = {"width": width, "height": height}
            self.driver.browsing_context.set_viewport(context=self.driver.current_window_handle, viewport=viewport)
        else:
            metrics = {"width": width, "height": height, "deviceScaleFactor": 1, "mobile": self.device == "phone"}
            self.driver.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", metrics)

    def open(self, messages, title="Chat", fragment="", **options):
        write_thread_page(messages, self.path, title=title, **options)
        self.load(fragment)

    def load(self, fragment=""):
        if self.driver.current_url.startswith(self.path.as_uri()):
            self._visit("about:blank")
        self._visit(self.path.as_uri(), fragment)

    def _visit(self, address, fragment=""):
        self.driver.get(address + fragment)
        # If the old page rewrites its fragment just then, Firefox's driver takes that for the arrival.
        has_arrived = "return location.href.startsWith(arguments[0]) && document.readyState === 'complete'"
        self.wait_for(lambda: self.driver.execute_script(has_arrived, address))

    def each(self, selector, expression="node.textContent"):
        """An expression's value for each matching node, once drawing has caught up."""
        return self.driver.execute_async_script(_READ % expression, selector)

    def click(self, selector):
        """Click or tap the middle of an element, which must be on the screen and uncovered."""
        from selenium.webdriver.common.actions.action_builder import ActionBuilder
        from selenium.webdriver.common.actions.pointer_input import PointerInput

        middle = "[box(node).x + box(node).width / 2, box(node).y + box(node).height / 2]"
        reachable = f"node.contains(document.elementFromPoint(...{middle}))"
        is_reachable, (x, y) = self.each(selector, f"[{reachable}, {middle}]")[0]
        assert is_reachable, f"{selector} cannot be reached"
        kind = "touch" if self.device == "phone" else "mouse"
        actions = ActionBuilder(self.driver, mouse=PointerInput(kind, kind), duration=0)
        # The browser takes two quick clicks on one spot for a double click, so one of two is made a little aside.
        self._is_aside = not self._is_aside
        actions.pointer_action.move_to_location(x + 3 * self._is_aside, y)
        actions.pointer_action.pointer_down().pointer_up()
        actions.perform()
        return x, y

    def double_click(self, selector):
        """The second click is made by a script, since a busy machine may take too long between two real ones."""
        second = "document.elementFromPoint(...arguments).dispatchEvent(new MouseEvent('click', %s))"
        self.driver.execute_script(second % "{detail: 2, bubbles: true, cancelable: true}", *self.click(selector))

    def press(self, keys):
        from selenium.webdriver import ActionChains

        ActionChains(self.driver).send_keys(keys).perform()

    def do(self, *, click, keys):
        """Do one thing in the way of this device."""
        if self.device == "keys":
            self.press(keys)
        else:
            self.click(click)

    def choose(self, menu, label):
        if self.device == "phone" and self.each("#toggle-menus", "node.ariaExpanded") == ["false"]:
            self.click("#toggle-menus")
        self.driver.find_element("xpath", f"//select[@id='{menu}']/option[.='{label}']").click()

    def search(self, query):
        self.do(click="#search", keys="/")
        self.press(query)

    def scroll_to(self, position):
        """Move the scroll bar until the message at `position` is at the top."""
        for _ in range(8):
            tops = dict(self.each(".row", "[+node.dataset.message, box(node).top - list.top]"))
            mean_height = (max(tops.values()) - min(tops.values())) / (len(tops) - 1)
            distance = tops.get(position, (position - min(tops)) * mean_height)
            if abs(distance) < 1:
                return
            self.driver.execute_script("document.getElementById('list').scrollTop += arguments[0]", distance)
        raise AssertionError(f"Message {position} cannot be scrolled to")

    def top(self):
        """The position of the first message that is wholly on the screen."""
        return next(row for row, shown in self.each(".row", "[+node.dataset.message, inView(node)]") if shown)

    def texts(self):
        return self.each(".message .text")

    def selected(self):
        """The selected message's text, and whether it is in view."""
        return self.each("[aria-selected=true] .message", "[node.querySelector('.text').textContent, inView(node)]")

    def chips(self):
        return self.each(".chip")

    def wait_for(self, condition):
        from selenium.webdriver.support.wait import WebDriverWait

        WebDriverWait(self.driver, timeout=30, poll_frequency=0.05).until(lambda _: condition())

    def download(self):
        """Download the corrections, and return the file, moved beside the page."""
        self.do(click="#download", keys="w")
        saved = self.downloads / "corrections.jsonl"
        self.wait_for(lambda: list(self.downloads.iterdir()) == [saved] and saved.stat().st_size)
        return saved.replace(self.path.with_name(saved.name))

    def errors(self):
        """What the console has shown since the last call. Firefox's driver does not tell."""
        return [] if IS_FIREFOX else [entry["message"] for entry in self.driver.get_log("browser")]


def message(id_, speaker, text, reply_to, **columns):
    return {"conversation": "c", "id": id_, "speaker": speaker, "text": text, "reply_to": reply_to} | columns
