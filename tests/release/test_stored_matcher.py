"""A matcher that a release saved gives the same scores in every later one. Never rebuild an archive.

In `tests`, `python -m release.test_stored_matcher` writes the current version's archive, if there is none.
"""

import contextlib
import json
import tarfile
import tempfile
from pathlib import Path

import pytest
from tiny import tiny_chat
from tiny_checkpoints import saved_checkpoint
from transformers import pipeline

from transformers_mpdrg.core.versions import FORMAT_VERSION

HERE = Path(__file__).parent.resolve()


def links(chat):
    parse = pipeline("reply-parsing", model="matcher", device="cpu")
    by_prior = [parse(chat, prior=prior) for prior in ("uniform", "structure")]
    rows = [row for parsed in by_prior for row in parsed]
    return {"parents": [row["reply_to"] for row in rows], "confidences": [row["reply_confidence"] for row in rows]}


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="version-{}".format)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(HERE / f"matcher-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def test_a_matcher_gives_the_links_that_it_gave(stored):
    found = links(stored["chat"])
    assert found["parents"] == stored["parents"]
    assert found["confidences"] == pytest.approx(stored["confidences"], abs=1e-3)


def test_a_newer_matcher_is_refused_with_the_remedy(stored):
    config = Path("matcher/config.json")
    config.write_text(json.dumps(json.loads(config.read_text()) | {"format_version": FORMAT_VERSION + 1}))
    with pytest.raises(ValueError, match="Upgrade transformers-mpdrg"):
        links(stored["chat"])


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        saved_checkpoint("matcher", "matcher")
        chat = tiny_chat(12)
        Path("expected.json").write_text(json.dumps({"chat": chat, **links(chat)}))
        # The mode refuses an archive that exists, since that stands for what users have stored.
        with tarfile.open(HERE / f"matcher-{FORMAT_VERSION}.tar.xz", "x:xz") as archive:
            for name in ("matcher", "expected.json"):
                archive.add(name, filter=anonymous)
