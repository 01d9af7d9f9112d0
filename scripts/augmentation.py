"""Labelled chats rewritten to look like other chats: quieter, slower, terser, without names, in another language."""

import random
import re
import string
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from transformers_mpdrg.parsing.network.labels import Row, given_parents
from transformers_mpdrg.parsing.training.examples import is_labelled
from transformers_mpdrg.parsing.training.training import drop_names

_CLAUSE_END = re.compile(r"(?<=\w[,.?!])\s+(?=\S)|(?<=\w [,.?!])\s+(?=\S)|\s+(?=(?:but|so|because|and i|if)\s|:[()DP])")
_SPACE_BEFORE_MARK = re.compile(r" (?=[,.?!:)](?: |$)|'\w|n't)")
_BUSY = 40  # a longer conversation is a channel with many threads rather than one dialogue


@dataclass(frozen=True)
class Augmentation:
    """The chance of each rewrite."""

    few_threads: float = 0.35
    thinned: float = 0.3
    no_names: float = 0.5
    small_cast: float = 0.3
    clauses: float = 0.3
    terse: float = 0.15
    chorus: float = 0.2
    no_times: float = 0.35
    slower: float = 0.5
    foreign: float = 0.12
    plain: float = 0.2


def variants(conversation: Sequence[Row], chances: Augmentation, rng: random.Random) -> Iterator[list[Row]]:
    """One random rewrite of a conversation's messages, as one or several conversations."""
    rows = list(conversation)
    if rng.random() < chances.no_names:
        rows = drop_names(rows, rng.choice([0.5, 0.9, 1, 1]), rng)
    parts, answers = [rows], short_answers(rows)
    if len(rows) > _BUSY:
        draw = rng.random()
        if draw < chances.few_threads:
            parts = [part for group in group_threads(rows, rng.choice([1, 1, 2, 3]), rng) for part in crop(group, rng)]
        elif draw < chances.few_threads + chances.thinned:
            parts = deal_threads(rows, rng.choice([2, 3, 5, 8]), rng)
    for part in parts:
        if len(parts) > 1 and rng.random() < chances.small_cast:
            part = recast(part, rng)
        if answers and rng.random() < chances.chorus:
            part = add_answers(part, answers, rng)
        if rng.random() < chances.clauses:
            part = split_clauses(part, rng.uniform(0.3, 1), rng)
        if rng.random() < chances.terse:
            part = shorten(part, rng)
        if rng.random() < chances.no_times:
            part = [{**row, "time": None} for row in part]
        elif rng.random() < chances.slower:
            part = change_pace(part, rng)
        if rng.random() < chances.plain:
            part = drop_punctuation(part, rng)
        yield scramble(part, rng) if rng.random() < chances.foreign else part


def add_names(rows: Sequence[Row], share: float, rng: random.Random) -> list[Row]:
    """Open a `share` of the replies to someone else with that person's name."""
    speakers = {row["id"]: row["speaker"] for row in rows}
    rewritten: list[Row] = []
    for row in rows:
        addressee = speakers.get((given_parents(row) or [""])[-1], row["speaker"])
        is_named = addressee != row["speaker"] and rng.random() < share
        rewritten.append({**row, "text": f"@{addressee} {row['text']}"} if is_named else row)
    return rewritten


def threads_of(rows: Sequence[Row]) -> list[list[int]]:
    """The positions in each thread, in order of beginning. Unlabelled messages that nobody answers are left out."""
    members: dict[str, list[int]] = {}
    roots: dict[str, str] = {}
    for position, row in enumerate(rows):
        parents = [parent for parent in given_parents(row) or () if parent in roots]
        roots[row["id"]] = roots[parents[-1]] if parents else row["id"]
        members.setdefault(roots[row["id"]], []).append(position)
    return [thread for thread in members.values() if len(thread) > 1 or is_labelled(rows[thread[0]])]


def group_threads(rows: Sequence[Row], together: int, rng: random.Random) -> list[list[Row]]:
    """A small group's chat: `together` threads at a time, most of the unanswered messages gone."""
    threads = [thread for thread in threads_of(rows) if len(thread) > 1 or rng.random() < 0.3]
    groups = (sum(threads[start : start + together], []) for start in range(0, len(threads), together))
    return [[rows[position] for position in sorted(group)] for group in groups if len(group) > 1]


def deal_threads(rows: Sequence[Row], channels: int, rng: random.Random) -> list[list[Row]]:
    """Quieter channels: each thread goes to one of several."""
    dealt: list[list[int]] = [[] for _ in range(channels)]
    for thread in threads_of(rows):
        rng.choice(dealt).extend(thread)
    return [[rows[position] for position in sorted(channel)] for channel in dealt]


def crop(rows: list[Row], rng: random.Random) -> list[list[Row]]:
    """Short excerpts, half of the time."""
    size = rng.randint(6, 25) if rng.random() < 0.5 else len(rows)
    return [rows[start : start + size] for start in range(0, len(rows), size)]


def recast(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """A circle of friends: the same few people take the parts in every thread, and use no names."""
    rows, size = drop_names(rows, 1, rng), rng.randint(2, 6)
    for thread in threads_of(rows):
        parts = list(dict.fromkeys(rows[position]["speaker"] for position in thread))
        cast = dict(zip(parts, rng.sample(range(max(size, len(parts))), len(parts)), strict=True))
        for position in thread:
            rows[position] = {**rows[position], "speaker": str(cast[rows[position]["speaker"]]), "speaker_name": None}
    return rows


def _answered_questions(rows: Sequence[Row]) -> list[Row | None]:
    """For each message, someone else's question that it answers."""
    questions = {row["id"]: row for row in rows if "?" in row["text"]}
    asked = (questions.get((given_parents(row) or [""])[-1]) for row in rows)
    return [q if q and q["speaker"] != row["speaker"] else None for row, q in zip(rows, asked, strict=True)]


def short_answers(rows: Sequence[Row]) -> list[str]:
    """The opening clauses of answers to questions."""
    pairs = zip(drop_names(rows, 1, random.Random(0)), _answered_questions(rows), strict=True)
    openings = (_CLAUSE_END.split(row["text"], maxsplit=1)[0] for row, question in pairs if question)
    return [opening for opening in openings if 0 < len(opening.split()) <= 6]


def add_answers(rows: Sequence[Row], answers: Sequence[str], rng: random.Random) -> list[Row]:
    """Questions put to everyone: after the first answer, other people answer too."""
    people = list(dict.fromkeys([*(row["speaker"] for row in rows), "0", "1"]))
    rewritten: list[Row] = []
    answered = set()
    for row, question in zip(rows, _answered_questions(rows), strict=True):
        rewritten.append(row)
        if question and question["id"] not in answered and rng.random() < 0.6:
            others = [person for person in people if person not in (row["speaker"], question["speaker"])][:3]
            for person in rng.sample(others, min(rng.randint(1, 2), len(others))):
                echo = {"id": f"{row['id']}/{person}", "speaker": person, "speaker_name": None}
                rewritten.append({**row, **echo, "text": rng.choice(answers), "reply_to": [question["id"]]})
        answered.update([question["id"]] if question else [])
    return rewritten


def shorten(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """Only the first few words of each message, and its question mark."""
    openings = (" ".join(row["text"].split()[: rng.randint(2, 8)]) for row in rows)
    return [
        {**row, "text": opening + "?" * ("?" in row["text"] and "?" not in opening)}
        for row, opening in zip(rows, openings, strict=True)
    ]


def as_typed(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """Undo Molweni's tokenization, and its habit of never linking a message to the same speaker's one just before."""
    rewritten: list[Row] = []
    capitals = rng.random() * 0.6
    for row in rows:
        text = _SPACE_BEFORE_MARK.sub("", row["text"]).replace("EMOJI", ":)")
        typed = {**row, "text": text.capitalize() if rng.random() < capitals else text}
        if rewritten and rewritten[-1]["speaker"] == row["speaker"]:
            typed["reply_to"] = [rewritten[-1]["id"]]
        rewritten.append(typed)
    return rewritten


def split_clauses(rows: Sequence[Row], share: float, rng: random.Random) -> list[Row]:
    """Send a message clause by clause. Each follows from the one before; answers go to the question, else the last."""
    rewritten: list[Row] = []
    answerable: dict[str, str] = {}
    last_clause: dict[tuple[str, str], str] = {}
    for row in rows:
        clauses = _CLAUSE_END.split(row["text"], maxsplit=3) if rng.random() < share else [row["text"]]
        if len(clauses) > 1 and " " not in clauses[0].rstrip(" ,") and clauses[0].endswith(","):
            clauses[:2] = [" ".join(clauses[:2])]  # it may be a name
        ids = [row["id"], *(f"{row['id']}+{number}" for number in range(1, len(clauses)))]
        parents = given_parents(row)
        if parents is not None:
            parents = [
                last_clause.get((row["speaker"], parent)) or answerable.get(parent, parent) for parent in parents
            ]
        for number, clause in enumerate(clauses):
            reply_to = [ids[number - 1]] if number and parents is not None else parents
            rewritten.append({**row, "id": ids[number], "text": clause, "reply_to": reply_to})
        questions = [clause_id for clause_id, clause in zip(ids, clauses, strict=True) if "?" in clause]
        answerable[row["id"]], last_clause[row["speaker"], row["id"]] = (questions or ids)[-1], ids[-1]
    return rewritten


def change_pace(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """Times to the second, with pauses stretched unevenly, as where people answer hours later."""
    stretch, unevenness = 10 ** rng.uniform(-0.3, 1.5), rng.uniform(0, 1.5)
    rewritten: list[Row] = []
    clock, before = 0.0, None
    for row in rows:
        time = row.get("time")
        if time is not None:
            gap = 0 if before is None else max(time - before, 0) * 0.7 + rng.expovariate(1 / 10)
            clock += gap * (stretch * rng.lognormvariate(0, unevenness) if gap > 20 else 1)
            before = time
        rewritten.append({**row, "time": None if time is None else clock})
    return rewritten


def drop_punctuation(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """Hasty typing: lower case, and often nothing at the end."""
    return [{**row, "text": row["text"].lower().rstrip(" .!,?" if rng.random() < 0.4 else " .!,")} for row in rows]


def scramble(rows: Sequence[Row], rng: random.Random) -> list[Row]:
    """A language the network has no words for: one letter cipher over the text and the names."""
    letters = "".join(rng.sample(string.ascii_lowercase, 26))
    cipher = str.maketrans(string.ascii_letters, letters + letters.upper())
    columns = ("text", "speaker", "speaker_name")
    return [{**row, **{name: row[name].translate(cipher) for name in columns if row.get(name)}} for row in rows]
