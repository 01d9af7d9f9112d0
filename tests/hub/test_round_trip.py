"""The real client pushes to a stand-in for the Hub, and a process without this package loads from it."""

import json
import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hub_stand_in import running_hub
from huggingface_hub import ModelCard

HERE = Path(__file__).parent
MODEL = {"config.json", "generation_config.json", "model.safetensors", "README.md"}
PROCESSOR = {"parser.safetensors", "processor_config.json", "tokenizer.json", "tokenizer_config.json"}
HISTORY = {"em_history.json", "em_history.png"}


@pytest.fixture(scope="module")
def trip(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hub")
    with running_hub() as hub:
        with_tests = os.pathsep.join(filter(None, [str(HERE.parent), os.environ.get("PYTHONPATH")]))
        for script, paths in (("with_package", {"PYTHONPATH": with_tests}), ("without_package", {})):
            done = subprocess.run(
                [sys.executable, HERE / f"{script}.py"],
                cwd=folder,
                env=hub.environment(folder / f"{script}-cache") | paths,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                text=True,
                timeout=900,
            )
            assert done.returncode == 0, done.stderr
            assert "Do you wish" not in done.stdout and "Could not push" not in done.stderr
    expected, found = (json.loads((folder / f"{name}.json").read_text()) for name in ("expected", "found"))
    return SimpleNamespace(folder=folder, commits=hub.commits, expected=expected, found=found)


def assert_same(found, expected):
    assert found["replies"] == expected["replies"]
    for row, wanted in zip(found["links"], expected["links"], strict=True):
        assert row == wanted | {"reply_confidence": pytest.approx(wanted["reply_confidence"], abs=1e-3)}


def data_files(files):
    return {name for name in files if not name.endswith(".py")}


@pytest.mark.parametrize("side", ["expected", "found"], ids=["with the package and no flag", "as remote code"])
def test_both_pipelines_give_what_the_trained_model_gave(trip, side):
    for name, outputs in getattr(trip, side)["loaded"].items():
        trained = {"me/adapter": "me/causal", "me/pipeline": "me/bart", "me/parts": "me/bart"}.get(name, name)
        assert_same(outputs, trip.expected["trained"][trained])


def test_the_auto_classes_use_installed_code_where_there_is_some(trip):
    assert [name.partition(".")[0] for name in trip.expected["modules"]] == [
        *["transformers_mpdrg"] * 3,
        "transformers",
    ]
    assert all(name.startswith("transformers_modules.") for name in trip.found["modules"])
    assert len(set(trip.found["losses"])) == 2


def test_a_causal_checkpoint_is_a_stock_model(trip):
    assert trip.found["stock_model"] == "LlamaForCausalLM" and not trip.found["ran_remote_code"]
    text = trip.found["stock_text"][0]["generated_text"].strip().partition("\n")[0]
    assert text and text == trip.expected["trained"]["me/causal"]["replies"][0]["response"]
    assert len(trip.found["tokens"]) == 2


def test_remote_code_opens_folders_and_saves_itself_again(trip):
    assert_same(trip.found["saved_again"], trip.expected["trained"]["me/causal"])
    assert_same(trip.found["run_folder"], trip.expected["trained"]["me/bart"])
    code = {name: content for name, content in trip.commits["me/bart"][-1].items() if name.endswith(".py")}
    again = {path.name: path.read_bytes() for path in (trip.folder / "model-saved-again").glob("*.py")}
    assert "mpdrg_modeling.py" in again and again.items() < code.items()
    assert trip.found["lines_for_the_model"] < 800


def test_only_the_model_is_pushed(trip):
    _, *during_training, last = trip.commits["me/bart"]
    assert [data_files(files) for files in during_training] == [(MODEL | PROCESSOR) - {"README.md"}] * 2
    assert data_files(last) == MODEL | PROCESSOR | HISTORY
    for repo in ("me/pipeline", "me/parts"):
        assert data_files(trip.commits[repo][-1]) == MODEL | PROCESSOR
    for repo in ("me/bart", "me/causal", "me/pipeline", "me/parts"):
        for name, content in trip.commits[repo][-1].items():
            assert not any(private.encode() in content for private in (str(trip.folder), "private-folder")), name


def test_adapters_are_pushed_if_their_base_is_on_the_hub(trip):
    assert_same(trip.expected["subfolder"], trip.expected["trained"]["me/causal"])
    files = trip.commits["me/local-base"][-1]
    assert "last-checkpoint/em_state.json" in files
    assert {
        name for name in data_files(files) if not name.startswith("last-checkpoint/")
    } == MODEL | PROCESSOR | HISTORY


def test_every_push_has_a_card(trip):
    cards = {repo: ModelCard(commits[-1]["README.md"].decode()) for repo, commits in trip.commits.items()}
    for repo in ("me/bart", "me/causal", "me/pipeline", "me/parts", "me/adapter"):
        assert f'model = "{repo}"' in cards[repo].text and "## Citation" in cards[repo].text
    assert "### EM history" in cards["me/bart"].text
    assert (cards["me/causal"].data.base_model, cards["me/causal"].data.license) == ("me/stock", "mit")
