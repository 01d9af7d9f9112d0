"""Runs the snippets of the README and of each page in order, and the demo. Tiny models stand in for the real ones.

A snippet is left out if `<!-- not run: reason -->` is the line above it.
"""

import json
import os
import re
import shlex
import subprocess
import sys
import zipfile
from pathlib import Path
from runpy import run_path
from unittest.mock import patch

import pytest
from tiny_checkpoints import saved_checkpoint, stock_checkpoint
from tiny_encoder import saved_encoder

from mpdrg.cli import main
from transformers_mpdrg.chat.readers import READERS
from transformers_mpdrg.models.loading import BACKBONES

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
PLAIN_COMMAND = re.compile(r"^(mpdrg [^<>|$\n]*)$", re.M)


def snippets(page):
    text = re.sub(r"^<!-- not run: .+ -->\n```", "```skipped-", page.read_text(), flags=re.M)
    return re.findall(r"^```(bash|python)\n(.*?)^```$", text, re.M | re.S)


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """A working folder with the examples, stand-ins for the models, and the `export.zip` that the docs speak of."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}")
    Path("examples").symlink_to(ROOT / "examples")
    stock_checkpoint("facebook/bart-base", "input")
    saved_checkpoint("mpdrg-bart-base", "focus")
    instruct = stock_checkpoint("HuggingFaceTB/SmolLM2-135M-Instruct", "llama")
    Path(instruct, "chat_template.jinja").write_text("{% for turn in messages %}{{ turn.content }}\n{% endfor %}")
    saved_encoder()
    with zipfile.ZipFile("export.zip", "w") as archive:
        for name in ("help-channel.log", "help-channel.annotation.txt"):
            archive.writestr(name, "".join((ROOT / "examples/data" / name).read_text().splitlines(True)[:80]))


def run_shell(code):
    """A plain `mpdrg` command runs in this process, which spares it the imports."""
    for part in PLAIN_COMMAND.split(code.replace("\\\n", " ")):
        if PLAIN_COMMAND.fullmatch(part):
            assert main(shlex.split(part, comments=True)[1:]) == 0, part
        elif part.strip():
            subprocess.run(["bash", "-e", "-o", "pipefail", "-c", part], check=True, stdin=subprocess.DEVNULL)


@pytest.mark.parametrize("page", [page for page in PAGES if snippets(page)], ids=lambda page: page.name)
def test_the_snippets_run(page, checkout):
    variables = {}
    with patch.dict(READERS), patch.dict(BACKBONES):  # a page may add to them
        for language, code in snippets(page):
            if language == "bash":
                run_shell(code)
            else:
                exec(compile(code, page.name, "exec"), variables)


def test_the_notebook_ends_with_threads_and_a_model_that_replies(checkout, monkeypatch):
    notebook = json.loads((ROOT / "examples/export_to_model.ipynb").read_text())
    cells = [cell for cell in notebook["cells"] if cell["cell_type"] == "code"]
    assert not any(cell["outputs"] for cell in cells), "Clear the outputs, which may quote a chat."
    Path("data").symlink_to(ROOT / "examples/data")  # a notebook runs in its own folder
    variables = {}
    for cell in cells:
        exec("".join(cell["source"]), variables)
    assert "wifi drops about once an hour" in Path("threads.html").read_text()
    assert len(variables["trainer"].history["rounds"]) == 2
    assert variables["reply"]["addressee"] == 0


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"^```.*?^```$", "", page.read_text(), flags=re.M | re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings]


def test_the_demo_ends_with_a_page_of_threads_and_replies(checkout, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["demo.py", "--shard_size=16", "--max_eval_examples=8"])
    run_path(str(ROOT / "examples/demo.py"), run_name="__main__")
    printed = capsys.readouterr().out
    ours, previous = map(float, re.search(r"lines: (\d+\.\d).*message: (\d+\.\d)", printed).groups())
    assert ours > previous + 30
    replies = [json.loads(line) for line in Path("runs/demo/replies.jsonl").read_text().splitlines()]
    assert len({reply["addressee_id"] for reply in replies}) == printed.count("[written by the trained BART]") == 6
    assert printed.count("[past answer, line") == sum(bool(reply["sources"]) for reply in replies) > 0
    assert "wifi drops about once an hour" in Path("runs/demo/threads.html").read_text()
