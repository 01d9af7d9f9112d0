"""A memory that a release stored opens in every later one. Never rebuild an archive: add one for each format version.

`PYTHONPATH=tests python tests/release/test_stored_memory.py` writes the current version's archive, if there is none.
"""

import contextlib
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from help_chats import HELP_LINES, linked_chat
from safetensors.numpy import load_file, save_file
from tiny_encoder import saved_encoder

from transformers_mpdrg import AnswerMemory
from transformers_mpdrg.core.versions import FORMAT_VERSION

HERE = Path(__file__).parent.resolve()
WIFI, PRINTER, GRUB = (HELP_LINES[position][1] for position in (0, 1, 6))
LATER_LINES = (("dee", "bo: run lpinfo -v", 1), ("eli", "bo: install the printer driver", 1))
CHAT = linked_chat(*HELP_LINES, *LATER_LINES, start=1_700_000_000)


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="version-{}".format)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(HERE / f"memory-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)


def ids(memory, question, **options):
    return [source["id"] for source in memory.search(question, min_similarity=0.95, **options)]


def test_it_keeps_its_answers_and_their_order_in_time(stored):
    memory = AnswerMemory.from_pretrained("memory")
    (source,) = memory.search(WIFI, min_similarity=0.95)
    assert (source["id"], source["text"], source["confirmed"]) == ("4", "install the firmware package first", True)
    assert ids(memory, GRUB) == ["7"]
    assert ids(memory, GRUB, before=CHAT[6]) == []


def test_new_messages_answer_its_last_ones_and_whoever_opted_out_stays_out(stored):
    memory = AnswerMemory.from_pretrained("memory")
    assert memory.add(CHAT[len(HELP_LINES) :]) == 1
    assert ids(memory, PRINTER) == ["10"]


def test_a_newer_format_is_refused_with_the_remedy(stored):
    path = "memory/memory.safetensors"
    save_file(load_file(path), path, {"format_version": str(FORMAT_VERSION + 1)})
    with pytest.raises(ValueError, match="Upgrade transformers-mpdrg"):
        AnswerMemory.from_pretrained("memory")


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target = HERE / f"memory-{FORMAT_VERSION}.tar.xz"
    if target.exists():
        sys.exit(f"{target} exists, and stands for what users have stored.")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        memory = AnswerMemory(saved_encoder("encoder", width=24))
        memory.add(CHAT[: len(HELP_LINES)], exclude_speakers="dee")
        memory._contents.encoder = "encoder"  # a relative path, so that the archive opens anywhere
        memory.save_pretrained("memory")
        with tarfile.open(target, "w:xz") as archive:
            for name in ("encoder", "memory"):
                archive.add(name, filter=anonymous)
