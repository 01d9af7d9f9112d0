import os
import re
from pathlib import Path

import pytest
from huggingface_hub import SpaceCard

from transformers_mpdrg.metrics.links import link_metrics
from transformers_mpdrg.metrics.modules import export_metric, metric_path
from transformers_mpdrg.metrics.responses import response_metrics

evaluate = pytest.importorskip("evaluate")

PREDICTED = [{"id": "a", "reply_to": []}, {"id": "b", "reply_to": [], "reply_confidence": 0.6}, {"id": "c"}]
TRUE = [
    {"id": "a", "reply_to": [], "reply_source": None},
    {"id": "b", "reply_to": ["a"]},
    {"id": "c", "reply_to": None},
]
CASES = {
    "links": (link_metrics, {"predictions": PREDICTED, "references": TRUE}),
    "responses": (response_metrics, {"predictions": ["try it", ""], "references": ["try that", "no"], "meteor": False}),
}


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    folder = tmp_path_factory.mktemp("evaluate")
    return lambda path: evaluate.load(path, cache_dir=str(folder))


@pytest.mark.parametrize("name", CASES)
def test_a_module_gives_the_function_s_scores(load, name):
    function, inputs = CASES[name]
    assert load(metric_path(name)).compute(**inputs) == function(**inputs)


def test_a_response_may_have_a_list_of_references(load):
    metric, inputs = load(metric_path("responses")), {"predictions": ["try a live cd"], "meteor": False}
    one = metric.compute(references=["try a cd"], **inputs)
    assert metric.compute(references=[["try a cd"]], **inputs) == one and one["bleu_4"] < 1
    two = metric.compute(references=[["try a cd", "try a live cd"]], **inputs)
    assert two["bleu_4"] == pytest.approx(100) and "refs:2" in two["signature"]


def test_links_can_be_added_one_by_one(load):
    metric = load(metric_path("links"))
    for prediction, reference in zip(PREDICTED, TRUE, strict=True):
        metric.add(prediction=prediction, reference=reference)
    assert metric.compute() == link_metrics(PREDICTED, TRUE)


@pytest.mark.parametrize("name", CASES)
def test_an_exported_space_stands_alone(load, tmp_path, name):
    function, inputs = CASES[name]
    folder = Path(export_metric(name, tmp_path))
    assert load(str(folder)).compute(**inputs) == function(**inputs)
    assert (folder / SpaceCard.load(folder / "README.md").data.app_file).is_file()
    assert "mpdrg" not in (folder / "requirements.txt").read_text()
    for source in folder.glob("*.py"):
        assert not re.search(r"(from|import) (transformers_mpdrg|\.\.)", source.read_text(encoding="utf-8"))
    with pytest.raises(FileExistsError):
        export_metric(name, tmp_path)
    assert os.listdir(tmp_path) == [folder.name]


def test_an_unknown_name_is_refused():
    with pytest.raises(ValueError, match="responses, links"):
        metric_path("bleu")
