import os
import stat
import time

import pytest
from tiny import tiny_chat

import transformers_mpdrg as mp
from transformers_mpdrg.core.files import atomic_write
from transformers_mpdrg.data import cache


@pytest.fixture
def made(tmp_path, monkeypatch):
    """An empty cache, and the calls of `make_examples` that it did not spare."""
    monkeypatch.setenv("MPDRG_CACHE", str(tmp_path))
    calls = []
    monkeypatch.setattr(cache, "make_examples", lambda *a, **k: calls.append(k) or mp.make_examples(*a, **k))
    return calls


def prepare(messages=None, share=0.2, temperature=None, **options):
    parser = mp.DiscourseParser.from_pretrained()
    parser.structure.temperature = temperature or parser.structure.temperature
    chat, _ = mp.split_chat(mp.load_chat(messages or tiny_chat(12)), share)
    return cache.cached_examples(chat, {"window": 3, "first_labels": parser} | options)


def test_examples_are_made_again_only_when_something_has_changed(made, monkeypatch):
    assert prepare().to_list() == prepare().to_list() and len(made) == 1
    edited = tiny_chat(12)
    edited[3]["text"] += "!"
    assert prepare(edited)[2]["response"].endswith("!")
    prepare(share=0.5)
    prepare(window=4)
    prepare(temperature=9)
    monkeypatch.setattr(cache, "_code_version", lambda: "a later one")
    prepare()
    assert len(made) == 6


def test_the_cache_is_its_owners_alone_and_forgets_what_is_unused(made):
    folder = cache.cache_folder()
    folder.mkdir(mode=0o777)
    prepare()
    (old,) = folder.iterdir()
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, old)] == [0o700, 0o600]
    os.utime(old, (0, time.time() - 31 * 24 * 3600))
    prepare(window=4)
    assert not old.exists() and len(list(folder.iterdir())) == 1


def test_the_draft_of_a_killed_run_is_forgotten_too(made):
    folder = cache.cache_folder()
    with atomic_write(folder / "examples.arrow", "wb"):
        (draft,) = folder.iterdir()
    draft.touch()
    os.utime(draft, (0, time.time() - 31 * 24 * 3600))
    prepare()
    assert not draft.exists()


def test_a_damaged_entry_is_replaced(made):
    expected = prepare().to_list()
    (entry,) = cache.cache_folder().iterdir()
    entry.write_bytes(entry.read_bytes()[:-200])
    assert prepare().to_list() == prepare().to_list() == expected and len(made) == 2


def test_a_run_goes_on_where_no_cache_can_be_written(made, caplog):
    cache.cache_folder().write_text("a file in the way")
    assert len(prepare()) == 9 and "MPDRG_CACHE" in caplog.text
