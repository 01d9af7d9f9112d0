"""Running the two Java programs that pycocoevalcap ships: Stanford's PTB tokenizer and METEOR 1.5.

Its own wrappers are not used: they write into site-packages, and a carriage return shifts every later row.
"""

import importlib.util
import shutil
import subprocess
from collections.abc import Sequence
from pathlib import Path

import numpy as np

_TOKENIZER_JAR = "tokenizer/stanford-corenlp-3.4.1.jar"
_METEOR_JAR = "meteor/meteor-1.5.jar"
_QUOTED_ERROR_CHARACTERS = 300

# METEOR 1.5's parameters for English, and the weights of exact, stem, synonym and paraphrase matches.
_ALPHA, _BETA, _GAMMA, _DELTA = 0.85, 0.2, 0.6, 0.75
_STAGE_WEIGHTS = np.array([1.0, 0.6, 0.8, 0.6])
# The columns of its counts. Each pair of columns is the prediction's count and then the reference's.
_WORDS, _FUNCTION_WORDS = slice(0, 2), slice(2, 4)
_MATCHES_BY_STAGE = slice(4, 20)  # for each stage, a pair for content words and a pair for function words
_CHUNKS, _MATCHED_WORDS = 20, slice(21, 23)


def _find_jar(name: str) -> Path | None:
    spec = importlib.util.find_spec("pycocoevalcap")
    if spec is None:
        return None
    places = (Path(folder, name) for folder in spec.submodule_search_locations or [])
    return next(filter(Path.is_file, places), None)


def missing_java() -> str | None:
    """What to install before the Java programs can run, or None when they can."""
    remedies = []
    if not (_find_jar(_TOKENIZER_JAR) and _find_jar(_METEOR_JAR)):
        remedies.append("run `pip install pycocoevalcap`")
    java = shutil.which("java")
    # macOS has a `java` that only says to install Java.
    if not java or subprocess.run([java, "-version"], capture_output=True).returncode:
        remedies.append("put a Java runtime on PATH (`apt install default-jre-headless` on Debian and Ubuntu)")
    return " and ".join(remedies) or None


def _run(arguments: list[str], lines: Sequence[str]) -> list[str]:
    """Pipe lines through a Java program that answers each with one line."""
    text = "".join(f"{line}\n" for line in lines).encode(errors="replace")
    result = subprocess.run(["java", "-Dfile.encoding=UTF-8", *arguments], input=text, capture_output=True)
    answers = result.stdout.decode(errors="replace").split("\n")[:-1]
    if result.returncode or len(answers) != len(lines):
        reason = result.stderr.decode(errors="replace").strip()[-_QUOTED_ERROR_CHARACTERS:]
        raise OSError(
            f"Java answered {len(answers)} of {len(lines)} lines and ended with status {result.returncode}: "
            f"{reason!r}. To score without Java, turn METEOR off."
        )
    return answers


def java_tokens(lines: Sequence[str]) -> list[list[str]]:
    """Lower-case PTB tokens of each of `lines`, punctuation included. A line must hold no line break."""
    program = ["-cp", str(_find_jar(_TOKENIZER_JAR)), "edu.stanford.nlp.process.PTBTokenizer"]
    return [line.rstrip().split(" ") for line in _run([*program, "-preserveLines", "-lowerCase"], lines)]


def meteor_counts(predictions: Sequence[str], references: Sequence[Sequence[str]]) -> np.ndarray:
    """METEOR's counts for each tokenized prediction and its best reference, `(pairs, 23)`. They can be summed."""
    requests = [
        " ||| ".join(text.replace("|||", "") for text in ("SCORE", *true, prediction))
        for prediction, true in zip(predictions, references, strict=True)
    ]
    program = ["-Xmx2G", "-jar", str(_find_jar(_METEOR_JAR)), "-", "-", "-stdio", "-l", "en", "-norm"]
    counts = np.array([line.split() for line in _run(program, requests)], dtype=float)
    # A sentence matched whole and in order adds no chunk to the corpus.
    is_whole_match = (counts[:, _MATCHED_WORDS] == counts[:, _WORDS]).all(axis=1)
    counts[is_whole_match & (counts[:, _CHUNKS] == 1), _CHUNKS] = 0
    return counts


def meteor_score(counts: np.ndarray) -> np.ndarray:
    """METEOR 1.5 for English, 0 to 1, from `counts` of shape `(..., 23)`, which are sums of `meteor_counts`."""
    function_words = counts[..., _FUNCTION_WORDS]
    content_words = counts[..., _WORDS] - function_words
    by_stage = counts[..., _MATCHES_BY_STAGE].reshape(*counts.shape[:-1], len(_STAGE_WEIGHTS), -1)
    content_matches, function_matches = np.split(_STAGE_WEIGHTS @ by_stage, 2, axis=-1)
    matches = _DELTA * content_matches + (1 - _DELTA) * function_matches
    words = _DELTA * content_words + (1 - _DELTA) * function_words
    with np.errstate(divide="ignore", invalid="ignore"):
        precision, recall = np.moveaxis(matches / words, -1, 0)
        harmonic_mean = 1 / ((1 - _ALPHA) / precision + _ALPHA / recall)
        fragmentation = counts[..., _CHUNKS] / counts[..., _MATCHED_WORDS].mean(axis=-1)
        penalty = _GAMMA * fragmentation**_BETA
        return np.nan_to_num(harmonic_mean * (1 - penalty))
