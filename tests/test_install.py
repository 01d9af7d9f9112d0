"""Installed outside the checkout, from a wheel and from a git URL, the package trains, parses, views and replies."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from tiny_encoder import saved_encoder

CHECKOUT = Path(__file__).parents[1]
PIP = [sys.executable, "-m", "pip", "--disable-pip-version-check", "--quiet"]
OFFLINE = ["--no-deps", "--no-build-isolation", "--no-index", "--no-cache-dir"]
# One process for the command and the pipelines, as importing transformers takes most of the time.
PROGRAM = """
import json, runpy, sys
from transformers import pipeline
import mpdrg, transformers_mpdrg

for command in (
    "train tiny.yaml --train_file help-channel.log --output_dir run --num_em_rounds 2 --shard_size 16",
    "parse help-channel.log -o threads.jsonl",
    "view threads.jsonl -o threads.html",
    "index threads.jsonl --output_dir memory --encoder encoder",
):
    sys.argv = ["mpdrg", *command.split()]
    try:
        runpy.run_path("site/bin/mpdrg", run_name="__main__")
    except SystemExit as stop:
        assert not stop.code
question = {"messages": [{"speaker": "ana", "text": "how do I unpack a .tar.xz"}], "speaker": "bot", "addressee": 0}
recalled = pipeline("multi-party-response", memory="memory")(question)
messages = [{"speaker": "ana", "text": "wifi drops hourly"}, {"speaker": "bo", "text": "anyone use zsh?"}]
reply = pipeline("multi-party-response", model="run")({"messages": messages, "speaker": "cy", "addressee": 0})
links = pipeline("reply-parsing", model="run")(messages)
files = [mpdrg.__file__, transformers_mpdrg.__file__]
print(json.dumps({"files": files, "reply": reply, "links": links, "recalled": recalled}))
"""


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, stdin=subprocess.DEVNULL, timeout=900, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def built_wheel(source):
    run(*PIP, "wheel", *OFFLINE, "--wheel-dir", source.parent / "wheels", source)
    return next((source.parent / "wheels").glob("*.whl"))


def git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org", "-c", "commit.gpgsign=0"]
    for command in ("init", "add .", "commit -m copy"):
        run(*git, *command.split())
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("package", [built_wheel, git_url])
def test_an_installed_copy_trains_parses_views_and_replies(tmp_path, package):
    source = tmp_path / "source"
    shutil.copytree(CHECKOUT / "src", source / "src", ignore=shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "setup.py", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, source)
    run(*PIP, "install", *OFFLINE, "--no-compile", "--target", tmp_path / "site", package(source))
    shutil.rmtree(source)
    for name in ("recipes/tiny.yaml", "data/help-channel.log"):
        shutil.copy(CHECKOUT / "examples" / name, tmp_path)
    saved_encoder(tmp_path / "encoder")

    settings = {"PYTHONPATH": str(tmp_path / "site"), "HF_HUB_OFFLINE": "1", "MPDRG_LAZY_IMPORT": "0"}
    found = json.loads(run(sys.executable, "-c", PROGRAM, cwd=tmp_path, env=os.environ | settings).splitlines()[-1])
    assert all(Path(file).is_relative_to(tmp_path / "site") for file in found["files"])
    assert len(json.loads((tmp_path / "run/em_history.json").read_text())["rounds"]) == 2
    assert found["reply"]["addressee_id"] == 0 and isinstance(found["reply"]["response"], str)
    assert [row["id"] for row in found["links"]] == [0, 1] and found["links"][0]["reply_to"] == []
    assert "wifi drops about once an hour" in (tmp_path / "threads.html").read_text()
    assert found["recalled"]["response"] == found["recalled"]["sources"][0]["text"] == "tar xf file.tar.xz"

    description = next((tmp_path / "site").glob("*.dist-info/METADATA")).read_text()
    assert "docs/tutorial.md" in description and not re.search(r"\]\((?!https:)", description)
