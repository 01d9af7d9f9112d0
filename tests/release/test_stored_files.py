"""What a release stored opens in every later one. Never rebuild an archive: add one for each new format version.

Running this file writes the current version's archive, if there is none.
"""

import contextlib
import json
import os
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
import torch
from safetensors import safe_open
from safetensors.numpy import load_file, save_file
from transformers import pipeline

import transformers_mpdrg as mp
from mpdrg.cli import main
from transformers_mpdrg.chat.corrections import CORRECTIONS_VERSION
from transformers_mpdrg.core.versions import FORMAT_VERSION
from transformers_mpdrg.parsing.network.structure import PARSER_VERSION
from transformers_mpdrg.runs.history import read_history

HERE = Path(__file__).parent
SHAPE = {"vocab_size": 300, "d_model": 8, "encoder_ffn_dim": 8, "decoder_ffn_dim": 8, "max_position_embeddings": 128}
SHAPE |= {f"{half}_{part}": 1 for half in ("encoder", "decoder") for part in ("layers", "attention_heads")}
TRAIN = [
    *("train", "--train_file=chat.jsonl", "--output_dir=run", "--scratch_model", json.dumps(SHAPE | {"init_std": 0.5})),
    *("--hide_given_links", "--window=4", "--max_context_length=96", "--max_response_length=12", "--use_cpu"),
    *("--parser=run-parser", "--save_total_limit=1", "--addressee_learning_rate=0.1"),
]


def behaviour():
    """What the files in the working folder say and compute."""
    chat = mp.load_chat("chat.jsonl", quiet=True)
    messages = [{key: row[key] for key in ("id", "speaker", "text")} for row in chat if row["kind"] == "message"][:8]
    found = {"chat": chat.to_list(), "history": read_history("run"), "numbers": {}, "choices": {}}
    links = {"parser": mp.DiscourseParser.from_pretrained("run-parser")(messages).to_list()}
    for folder in ("run", str(next(Path("run").glob("checkpoint-*")))):
        links[folder] = pipeline("reply-parsing", model=folder, device="cpu")(messages, prior="uniform")
    for name, rows in links.items():
        found["choices"][name] = [row["reply_to"] for row in rows]
        found["numbers"][name] = [row["reply_confidence"] for row in rows]
    respond = pipeline("multi-party-response", model="run", device="cpu")
    found["choices"]["reply"] = respond({"messages": messages, "speaker": "bot", "addressee": 6})["response"]
    return found


@pytest.fixture(params=range(1, FORMAT_VERSION + 1), ids="version-{}".format)
def stored(request, tmp_path, monkeypatch):
    with tarfile.open(HERE / f"version-{request.param}.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    return json.loads(Path("expected.json").read_text())


def test_the_chat_parser_checkpoint_and_run_mean_what_they_meant(stored):
    found = behaviour()
    for row, expected in zip(found["chat"], stored["chat"], strict=True):
        assert expected.items() <= row.items()
    assert (found["history"], found["choices"]) == (stored["history"], stored["choices"])
    for name, numbers in stored["numbers"].items():
        assert found["numbers"][name] == pytest.approx(numbers, abs=1e-3)


def test_the_run_resumes(stored):
    assert main([*TRAIN, "--num_em_rounds=3", "--resume_from_checkpoint"]) == 0
    *old, new = read_history("run")["rounds"]
    assert old == stored["history"]["rounds"] and new["round"] == 3


def test_the_pickled_arguments_open(stored):
    path = next(Path("run").glob("checkpoint-*/training_args.bin"))
    assert torch.load(path, weights_only=False).to_dict()["addressee_learning_rate"] == 0.1


@pytest.mark.parametrize("version", range(1, CORRECTIONS_VERSION + 1))
def test_corrections_that_the_thread_page_downloaded_still_apply(stored, version):
    chat = mp.load_chat("chat.jsonl", corrections=HERE / f"corrections-{version}.jsonl", quiet=True)
    assert chat[:6]["reply_to"] == [[], [], [], ["1"], ["3"], ["3"]]


def test_a_chat_with_privacy_and_names_opens_whole():
    path = HERE / "chat-with-privacy.jsonl"
    for row, line in zip(mp.load_chat(path, quiet=True), path.read_text().splitlines(), strict=True):
        assert json.loads(line).items() <= row.items()


def from_the_future(path):
    if path.suffix == ".safetensors":
        with safe_open(path, "numpy") as file:
            metadata = file.metadata()
        save_file(load_file(path), path, metadata | {"format_version": str(PARSER_VERSION + 1)})
    else:
        rows = path.read_text().splitlines() if path.suffix == ".jsonl" else [path.read_text()]
        path.write_text("\n".join(json.dumps(json.loads(row) | {"format_version": FORMAT_VERSION + 1}) for row in rows))


@pytest.mark.parametrize(
    ("file", "command"),
    [
        ("chat.jsonl", ["convert", "chat.jsonl"]),
        ("run-parser/parser.safetensors", ["parse", "chat.jsonl", "--parser=run-parser"]),
        ("run/config.json", ["generate", "chat.jsonl", "--model=run"]),
        ("run/processor_config.json", ["generate", "chat.jsonl", "--model=run"]),
        ("run/checkpoint-*/em_state.json", [*TRAIN, "--num_em_rounds=3", "--resume_from_checkpoint"]),
    ],
)
def test_a_newer_format_is_refused_with_the_remedy(stored, capsys, file, command):
    from_the_future(next(Path().glob(file)))
    assert main(command) == 1
    assert "Upgrade transformers-mpdrg" in capsys.readouterr().err.splitlines()[-1]


def anonymous(entry):
    return entry.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


if __name__ == "__main__":
    target, log = (HERE / f"version-{FORMAT_VERSION}.tar.xz").resolve(), HERE / "../../examples/data/help-channel.log"
    if target.exists():
        sys.exit(f"{target} exists, and stands for what users have stored.")
    first_lines = mp.load_chat(log).select(range(24))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        mp.save_chat(first_lines, "chat.jsonl")
        assert main(["train-parser", "chat.jsonl", "--output_dir=run-parser", "--epochs=1"]) == 0
        assert main([*TRAIN, "--num_em_rounds=2"]) == 0
        Path("expected.json").write_text(json.dumps(behaviour()))
        with tarfile.open(target, "w:xz") as archive:
            for name in sorted(os.listdir()):
                archive.add(name, filter=anonymous)
