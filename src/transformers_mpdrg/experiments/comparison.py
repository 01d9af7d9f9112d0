"""Compares finished runs, from their small result files alone, with each other and with trivial baselines."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.versions import FORMAT_VERSION
from ..metrics.bootstrap import Interval, mean_interval, ratio_interval, response_intervals
from ..metrics.confidence import top_share_accuracy
from ..metrics.inputs import read_json_rows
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
    """The content of `results.json`. Differences are from the recipe `baseline`, else from the trivial baselines."""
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
    rows = {recipe.name: recipe.settings["published_as"] for recipe in replying if recipe.settings["published_as"]}
    return {
        "format_version": FORMAT_VERSION,
        "examples": size,
        "constant_reply": constant_reply,
        "runs": {
            name: {"steps": record["steps"], "likelihood_weight": record["test"]["likelihood_weight"]}
            for name, record in records.items()
        },
        "responses": _responses(replying, size, baseline, constant_reply) if replying else None,
        "addressees": _addressees(outcomes, baseline),
        "published_as": rows,
        "published": PUBLISHED if rows else {},
    }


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
        **{each.name: [row["response"] for row in _rows(each.folder / PREDICTIONS_FILE, size)] for each in recipes},
    }
    against = baseline if baseline in systems else CONSTANT
    references = [row["response"] for row in contexts]
    return {"baseline": against, **response_intervals(systems, references, baseline=against, num_samples=NUM_SAMPLES)}


def _addressees(outcomes: Mapping[str, Outcomes], baseline: str | None) -> dict[str, Any]:
    previous = next((each["previous_correct"] for each in outcomes.values() if "previous_correct" in each), None)
    scores: dict[str, Any] = {}
    rule: Outcomes = {}
    if previous is not None:
        scores[PREVIOUS] = _measures({"correct": previous})
        rule = dict.fromkeys(("correct", "likelihood_correct", "prior_correct"), previous)
    scores |= {name: _measures(each) for name, each in outcomes.items()}
    other = outcomes[baseline] if baseline else rule
    return {
        "baseline": baseline or PREVIOUS,
        "examples": 0 if previous is None else int(np.isfinite(previous).sum()),
        "scores": scores,
        "differences": {name: _measures(each, other) for name, each in outcomes.items() if name != baseline},
    }


def _measures(outcomes: Outcomes, baseline: Outcomes | None = None) -> dict[str, Interval]:
    """Every measure that `outcomes` allow; with `baseline`, the differences that are between like and like."""
    systems, measures = [outcomes] if baseline is None else [outcomes, baseline], {}
    for name, keys in _MEASURES.items():
        if not all(key in system for system in systems for key in keys):
            continue
        counted = np.isfinite(outcomes[keys[0]])
        if not np.array_equal(counted, np.isfinite(systems[-1][keys[0]])):
            continue
        ours, *theirs = ([system[key][counted] for key in keys] for system in systems)
        if name == "perplexity":
            if all(np.array_equal(ours[1], other[1]) for other in theirs):  # else the tokenizers differ
                against = (-theirs[0][0], theirs[0][1]) if theirs else None
                measures[name] = ratio_interval(
                    -ours[0], ours[1], baseline=against, transform=np.exp, num_samples=NUM_SAMPLES
                )
        elif name.endswith("top30_accuracy"):
            measures[name] = _top_share_interval(ours, *theirs)
        else:
            unit = 100 if name.endswith("accuracy") else 1
            values = unit * (ours[0] - (theirs[0][0] if theirs else 0))
            measures[name] = mean_interval(values, num_samples=NUM_SAMPLES)
    return measures


def _top_share_interval(ours: Sequence[np.ndarray], theirs: Sequence[np.ndarray] | None = None) -> Interval:
    # Each resample has its own most confident share, so this is no mean over examples.
    def score(rows: np.ndarray) -> float:
        other = top_share_accuracy(theirs[0][rows], theirs[1][rows], 0.3) if theirs else 0.0
        return top_share_accuracy(ours[0][rows], ours[1][rows], 0.3) - other

    rng, size = np.random.default_rng(0), len(ours[0])
    low, high = np.percentile([score(rng.integers(size, size=size)) for _ in range(NUM_SAMPLES)], [2.5, 97.5])
    return {"value": score(np.arange(size)), "low": float(low), "high": float(high)}
