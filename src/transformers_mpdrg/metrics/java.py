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


def _find_jar(name: str) -> Path | None:
    spec = importlib.util.find_spec("pycocoevalcap")
    folders = spec.submodule_search_locations if spec else None
    return next((Path(folder, name) for folder in folders or [] if Path(folder, name).is_file()), None)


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
        raise OSError(
            f"Java answered {len(answers)} of {len(lines)} lines and ended with status {result.returncode}: "
            f"{result.stderr.decode(errors='replace').strip()[-300:]!r}. To score without Java, turn METEOR off."
        )
    return answers


def java_tokens(lines: Sequence[str]) -> list[list[str]]:
    """Lower-case PTB tokens of each line, punctuation included. A line must hold no line break."""
    program = ["-cp", str(_find_jar(_TOKENIZER_JAR)), "edu.stanford.nlp.process.PTBTokenizer"]
    return [line.rstrip().split(" ") for line in _run([*program, "-preserveLines", "-lowerCase"], lines)]


def meteor_counts(predictions: Sequence[str], references: Sequence[str]) -> np.ndarray:
    """METEOR's alignment counts for tokenized sentence pairs, shape `(pairs, 23)`. Their sum gives the corpus score."""
    requests = [
        f"SCORE ||| {reference.replace('|||', '')} ||| {prediction.replace('|||', '')}"
        for prediction, reference in zip(predictions, references, strict=True)
    ]
    program = ["-Xmx2G", "-jar", str(_find_jar(_METEOR_JAR)), "-", "-", "-stdio", "-l", "en", "-norm"]
    counts = np.array([line.split() for line in _run(program, requests)], dtype=float)
    # A sentence matched whole and in order adds no chunk to the corpus.
    counts[(counts[:, 20] == 1) & (counts[:, 21:23] == counts[:, 0:2]).all(axis=1), 20] = 0
    return counts


def meteor_score(counts: np.ndarray) -> np.ndarray:
    """METEOR 1.5 for English, 0 to 1, from summed `meteor_counts` of shape `(..., 23)`."""
    alpha, beta, gamma, delta = 0.85, 0.2, 0.6, 0.75
    stage_weights = np.array([1.0, 0.6, 0.8, 0.6])  # Exact, stem, synonym, paraphrase.
    words, function_words = counts[..., 0:2], counts[..., 2:4]  # Last axis: prediction, reference.
    matches = stage_weights @ counts[..., 4:20].reshape(*counts.shape[:-1], 4, 4)
    with np.errstate(divide="ignore", invalid="ignore"):
        shares = (delta * matches[..., 0:2] + (1 - delta) * matches[..., 2:4]) / (
            delta * (words - function_words) + (1 - delta) * function_words
        )
        mean = 1 / ((1 - alpha) / shares[..., 0] + alpha / shares[..., 1])
        fragmentation = counts[..., 20] / counts[..., 21:23].mean(axis=-1)
        return np.nan_to_num(mean * (1 - gamma * fragmentation**beta))
