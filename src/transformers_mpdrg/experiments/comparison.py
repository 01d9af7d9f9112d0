"""Compares finished runs, from their small result files alone, with each other and with trivial baselines."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.versions import FORMAT_VERSION
from ..metrics.bootstrap import Interval, mean_interval, ratio_interval, response_intervals, statistic_interval
from ..metrics.confidence import TOP_SHARE, top_share_accuracy
from ..metrics.inputs import read_json_rows
from ..metrics.responses import is_echo
from ..runs.history import HISTORY_FILE, read_history
from .plan import Recipe
from .published import PUBLISHED
from .records import CONTEXTS_FILE, OUTCOMES_FILE, PREDICTIONS_FILE, read_record

CONSTANT, COPY, PREVIOUS = "constant reply", "copy of the addressee", "previous message"
NUM_SAMPLES = 1000
# The outcomes that each measure is made from. An example counts if it has the first.
_MEASURES = {
    "accuracy": ("correct",),
    "top30_accuracy": ("correct", "confidence"),
    "likelihood_accuracy": ("likelihood_correct",),
    "likelihood_top30_accuracy": ("likelihood_correct", "likelihood_confidence"),
    "prior_accuracy": ("prior_correct",),
    "perplexity": ("log_likelihood", "tokens"),
    "addressee_gain": ("addressee_gain",),
}
Outcomes = Mapping[str, np.ndarray]


def check_comparison(recipes: Sequence[Recipe], baseline: str | None) -> None:
    """Refuse, before anything is trained, recipes that give no table or do not include `baseline`."""
    tested = [recipe.name for recipe in recipes if recipe.settings["test_file"]]
    if baseline is not None and baseline not in tested:
        raise InputError(f"--baseline is {baseline}, but the recipes with a test_file are: {', '.join(tested)}.")
    if not tested:
        raise InputError("No recipe has a test_file to report on. Give --test_file, or train with `mpdrg train`.")


def compare(recipes: Sequence[Recipe], baseline: str | None, constant_reply: str) -> dict[str, Any]:
    """The content of `results.json`, for those finished `recipes` that have a test file.

    Differences are from the recipe `baseline`, or with None from the trivial baselines.
    """
    tested = [recipe for recipe in recipes if recipe.settings["test_file"]]
    records = {recipe.name: read_record(recipe.folder) or {} for recipe in tested}
    first = records[tested[0].name]["test"]
    for recipe in tested:
        test = records[recipe.name]["test"]
        if test["examples_sha256"] != first["examples_sha256"]:
            raise InputError(
                f"{tested[0].name} ({first['examples']:,} examples) and {recipe.name} ({test['examples']:,}) were not "
                "tested on the same examples. Give them one test_file, max_test_examples and window, or run them as "
                "two experiments."
            )
    size = first["examples"]
    outcomes = {recipe.name: _outcomes(recipe.folder, size) for recipe in tested}
    replying = [recipe for recipe in tested if records[recipe.name]["test"]["replies"]]
    published_as = {recipe.name: row for recipe in replying if (row := recipe.settings["published_as"])}
    histories = read_histories(recipes)
    return {
        "format_version": FORMAT_VERSION,
        "examples": size,
        "constant_reply": constant_reply,
        "runs": {
            name: {"steps": record["steps"], "likelihood_weight": record["test"]["likelihood_weight"]}
            | _rounds(histories.get(name))
            for name, record in records.items()
        },
        "warnings": [
            f"{name} returned round 1 of {len(history['rounds'])}, before any E-step, so its model shows nothing of EM."
            for name, history in histories.items()
            if _returned_no_em(history)
        ],
        "responses": _responses(replying, size, baseline, constant_reply) if replying else None,
        "addressees": _addressees(outcomes, baseline),
        "published_as": published_as,
        "published": PUBLISHED if published_as else {},
    }


def read_histories(recipes: Sequence[Recipe]) -> dict[str, dict[str, Any]]:
    """The history of each run that still has one."""
    return {recipe.name: read_history(recipe.folder) for recipe in recipes if (recipe.folder / HISTORY_FILE).exists()}


def _rounds(history: Mapping[str, Any] | None) -> dict[str, int | None]:
    return {
        "rounds": len(history["rounds"]) if history else None,
        "returned_round": history.get("returned_round") if history else None,
    }


def _returned_no_em(history: Mapping[str, Any]) -> bool:
    had_e_step = any(record.get("marginal_log_likelihood") is not None for record in history["rounds"])
    return had_e_step and history.get("returned_round") == 1


def _rows(path: Path, size: int) -> list[dict[str, Any]]:
    rows = list(read_json_rows(path).values())
    if len(rows) != size:
        raise InputError(f"{path} has {len(rows):,} lines, but {size:,} examples were tested. Copy it again.")
    return rows


def _outcomes(folder: Path, size: int) -> Outcomes:
    rows = _rows(folder / OUTCOMES_FILE, size)
    keys = rows[0].keys() - {"conversation", "id"}
    columns = {key: np.array([row[key] for row in rows], dtype=float) for key in keys}
    return {key: column for key, column in columns.items() if np.isfinite(column).any()}


def _responses(recipes: Sequence[Recipe], size: int, baseline: str | None, constant_reply: str) -> dict[str, Any]:
    contexts = _rows(recipes[0].folder / CONTEXTS_FILE, size)
    systems = {
        CONSTANT: [constant_reply] * size,
        COPY: [row["messages"][row["addressee"]]["text"] for row in contexts],
    }
    for recipe in recipes:
        systems[recipe.name] = [row["response"] for row in _rows(recipe.folder / PREDICTIONS_FILE, size)]
    against = baseline if baseline in systems else CONSTANT
    references = [row["response"] for row in contexts]
    results = response_intervals(systems, references, baseline=against, num_samples=NUM_SAMPLES)

    echoes = {name: 100 * np.array(list(map(is_echo, replies, systems[COPY]))) for name, replies in systems.items()}
    for name, scores in results["scores"].items():
        scores["echo"] = mean_interval(echoes[name], num_samples=NUM_SAMPLES)
    for name, differences in results["differences"].items():
        differences["echo"] = mean_interval(echoes[name], baseline=echoes[against], num_samples=NUM_SAMPLES)
    return {"baseline": against, **results}


def _addressees(outcomes: Mapping[str, Outcomes], baseline: str | None) -> dict[str, Any]:
    previous = next((each["previous_correct"] for each in outcomes.values() if "previous_correct" in each), None)
    scores: dict[str, Any] = {}
    always_previous: Outcomes = {}
    if previous is not None:
        scores[PREVIOUS] = _measures({"correct": previous})
        always_previous = dict.fromkeys(("correct", "likelihood_correct", "prior_correct"), previous)
    scores |= {name: _measures(each) for name, each in outcomes.items()}
    other = outcomes[baseline] if baseline else always_previous
    return {
        "baseline": baseline or PREVIOUS,
        "examples": 0 if previous is None else int(np.isfinite(previous).sum()),
        "scores": scores,
        "differences": {name: _measures(each, other) for name, each in outcomes.items() if name != baseline},
    }


def _measures(outcomes: Outcomes, baseline: Outcomes | None = None) -> dict[str, Interval]:
    """Every measure that `outcomes` allow; with `baseline`, the differences that are between like and like."""
    measures = {}
    for name, keys in _MEASURES.items():
        if not all(key in outcomes for key in keys):
            continue
        if baseline is not None and not _are_comparable(outcomes, baseline, keys):
            continue
        counted = np.isfinite(outcomes[keys[0]])
        ours = [outcomes[key][counted] for key in keys]
        theirs = None if baseline is None else [baseline[key][counted] for key in keys]
        if name == "perplexity":
            measures[name] = _perplexity_interval(ours, theirs)
        elif name.endswith("top30_accuracy"):
            measures[name] = _top_share_interval(ours, theirs)
        else:
            unit = 100 if name.endswith("accuracy") else 1
            values = ours[0] if theirs is None else ours[0] - theirs[0]
            measures[name] = mean_interval(unit * values, num_samples=NUM_SAMPLES)
    return measures


def _are_comparable(ours: Outcomes, theirs: Outcomes, keys: Sequence[str]) -> bool:
    """Whether both systems have these outcomes on the same examples, and any tokens from the same tokenizer."""
    if not all(key in theirs for key in keys):
        return False
    counted = np.isfinite(ours[keys[0]])
    if not np.array_equal(counted, np.isfinite(theirs[keys[0]])):
        return False
    return "tokens" not in keys or np.array_equal(ours["tokens"][counted], theirs["tokens"][counted])


def _perplexity_interval(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray] | None) -> Interval:
    log_likelihoods, tokens = ours
    baseline = None if theirs is None else (-theirs[0], tokens)
    return ratio_interval(-log_likelihoods, tokens, baseline=baseline, transform=np.exp, num_samples=NUM_SAMPLES)


def _top_share_interval(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray] | None) -> Interval:
    def accuracy(system: Sequence[np.ndarray], rows: np.ndarray) -> float:
        correct, confidence = system
        return top_share_accuracy(correct[rows], confidence[rows], TOP_SHARE)

    def score(rows: np.ndarray) -> float:
        return accuracy(ours, rows) - (0.0 if theirs is None else accuracy(theirs, rows))

    # Each resample has its own most confident share, so this is no mean over examples.
    return statistic_interval(score, len(ours[0]), num_samples=NUM_SAMPLES)
