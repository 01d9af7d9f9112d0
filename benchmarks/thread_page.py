"""Time what a reader does on a thread page, in the headless browser that the tests use.

    mpdrg convert $MPDRG_DATA/ubuntu-irc/train | head -n 100000 | mpdrg view - -o big.html
    python benchmarks/thread_page.py big.html [--runs 5]

An action is timed inside the page, from its event until the next frame has been drawn.
"""

import argparse
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from browser import Page, start_browser  # noqa: E402

TIMER = """
const done = arguments[0];
const byId = (id) => document.getElementById(id);
const press = (key) => byId("list").dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
const enter = (id, value, event) => Object.assign(byId(id), { value }).dispatchEvent(new Event(event));
const started = %s;
%s;
requestAnimationFrame(() => setTimeout(() => done(performance.now() - started)));
"""
# In order: each starts from the view that the one before it left.
ACTIONS = {
    "Jump to the end": "press('End')",
    "Type a search's first letter": "enter('search', 'g', 'input')",
    "Search for two words": "enter('search', 'grub install', 'input')",
    "Open a hit's thread": "document.querySelector('.open-thread').click()",
    "Clear the filters": "byId('clear').click()",
    "Start the review": "press('v')",
    "Correct a link": "press('2')",
    "Undo": "press('u')",
    "List the unanswered questions": "enter('show', 'unanswered', 'change')",
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("page", type=Path, help="a page that `mpdrg view` wrote")
    parser.add_argument("--runs", type=int, default=5)
    args = parser.parse_args()

    milliseconds = defaultdict(list)
    with tempfile.TemporaryDirectory() as downloads, start_browser(downloads) as driver:
        page = Page(driver, args.page.resolve(), downloads)
        for _ in range(args.runs):
            page.load()
            # The page's clock starts when the browser begins to load it.
            milliseconds["Open the page"].append(driver.execute_async_script(TIMER % ("0", "")))
            (status,) = page.each("#status")
            for name, script in ACTIONS.items():
                milliseconds[name].append(driver.execute_async_script(TIMER % ("performance.now()", script)))
        print(f"{status}; {args.page.stat().st_size / 1e6:.1f} MB")
        print(f"{driver.capabilities['browserName']} {driver.capabilities['browserVersion']}, {args.runs} runs")
    for name, times in milliseconds.items():
        print(f"{name:<32}median {median(times):5.0f} ms, slowest {max(times):5.0f} ms")


if __name__ == "__main__":
    main()
