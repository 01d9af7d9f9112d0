"""Kinds of chat that no corpus with a fitting licence has, put together from the threads of those that do."""

import random
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import groupby

from augmentation import drop_punctuation, scramble, split_clauses, threads_of

from transformers_mpdrg.core.schema import known_thread
from transformers_mpdrg.parsing.network.labels import Row, given_parents
from transformers_mpdrg.parsing.training.training import drop_names

_THREADS_IN_CHANNEL = 40
_LONGEST_THREAD = 45
_BURST_PAUSE = 35  # seconds between one person's lines, as a median
_FOREIGN_SHARE = 0.2
_WORD = re.compile(r"[^\W\d]+")


def whole_threads(conversations: Sequence[Sequence[Row]]) -> list[list[Row]]:
    """The threads whose beginning is known, from given links or from known threads, without names in their text."""
    threads: list[list[Row]] = []
    for conversation in conversations:
        rows = drop_names(conversation, 1, random.Random(0))
        if known_thread(rows[0]) is not None:
            by_thread = sorted(rows, key=lambda row: row["thread"])
            threads += [list(thread) for _, thread in groupby(by_thread, known_thread)]
        else:
            linked = ([rows[position] for position in positions] for positions in threads_of(rows))
            threads += [thread for thread in linked if given_parents(thread[0]) == []]
    return threads


def slow_channels(threads: Sequence[list[Row]], rng: random.Random) -> Iterator[list[Row]]:
    """Channels where a topic comes up every few hours or days, answers come late, and hardly anyone uses names."""
    return _channels(_SlowChannel, threads, rng)


def help_streams(threads: Sequence[list[Row]], rng: random.Random) -> Iterator[list[Row]]:
    """Slow channels about one subject, with long posts that share its jargon whatever their thread."""
    return _channels(_HelpStream, threads, rng)


def _channels(kind: type["_SlowChannel"], threads: Sequence[list[Row]], rng: random.Random) -> Iterator[list[Row]]:
    # Most lone lines and brief exchanges of a busy channel are greetings and noise.
    kept = [thread for thread in threads if len(thread) > 3 or ("?" in thread[0]["text"] and rng.random() < 0.3)]
    rng.shuffle(kept)
    for start in range(0, len(kept), _THREADS_IN_CHANNEL):
        channel = kind(rng).lay_out(kept[start : start + _THREADS_IN_CHANNEL])
        yield scramble(channel, rng) if rng.random() < _FOREIGN_SHARE else channel


class _SlowChannel:
    """One channel's habits, drawn at random."""

    def __init__(self, rng: random.Random) -> None:
        self._rng = rng
        self._topic_gap = 10 ** rng.uniform(3.1, 5.3)  # the mean, in seconds: from 20 minutes to 2 days
        self._answer_delay = min(10 ** rng.uniform(1.7, 3.6), self._topic_gap / 20)  # the median
        self._regulars = [f"regular{number}x" for number in range(rng.randint(3, 20))]
        is_circle_of_friends = rng.random() < 0.2
        self._regular_asks = 1 if is_circle_of_friends else rng.uniform(0.05, 0.45)
        self._regular_answers = 1 if is_circle_of_friends else rng.uniform(0.4, 0.9)
        self._joins_lines = rng.choice([0, 0.3, 0.6, 0.9])
        self._writes_carefully = rng.choice([0, 0.5, 0.9])
        self._names = rng.choice([0, 0.02, 0.08, 0.2])
        self._quotes = rng.choice([0, 0, 0.03])

    def lay_out(self, threads: Sequence[list[Row]]) -> list[Row]:
        rows: list[Row] = []
        clock = 0.0
        for number, thread in enumerate(threads):
            clock += self._rng.expovariate(1 / self._topic_gap)
            posts = self._as_posts(thread[: self._rng.randint(4, _LONGEST_THREAD)], f"t{number}")
            rows += self._with_pointers(self._timed(self._recast(posts), clock))
        return sorted(rows, key=lambda row: row["time"])

    def _as_posts(self, thread: Sequence[Row], name: str) -> list[Row]:
        """Where people write longer messages, one person's lines in a row are one."""
        posts: list[dict] = []
        post_of: dict[str, str] = {}
        for row in thread:
            text = as_sentence(row["text"]) if self._rng.random() < self._writes_carefully else row["text"]
            if posts and posts[-1]["speaker"] == row["speaker"] and self._rng.random() < self._joins_lines:
                posts[-1]["text"] += self._rng.choice("  \n") + text
            else:
                parents = given_parents(row)
                if parents:
                    parents = [post_of[parent] for parent in parents if parent in post_of]
                posts.append({**row, "id": f"{name}/{row['id']}", "text": text, "thread": name, "reply_to": parents})
            post_of[row["id"]] = posts[-1]["id"]
        return list(posts)

    def _recast(self, posts: Sequence[Row]) -> list[Row]:
        """The same few people answer in thread after thread, and sometimes ask."""
        cast: dict[str, str] = {}
        for speaker in dict.fromkeys(post["speaker"] for post in posts):
            free = [regular for regular in self._regulars if regular not in cast.values()]
            if free and self._rng.random() < (self._regular_answers if cast else self._regular_asks):
                (cast[speaker],) = self._rng.choices(free, [1 / (rank + 2) for rank in range(len(free))])
            else:
                cast[speaker] = f"guest{self._rng.getrandbits(24)}x"
        return [{**post, "speaker": cast[post["speaker"]], "speaker_name": None} for post in posts]

    def _timed(self, posts: Sequence[Row], start: float) -> list[Row]:
        """A newcomer to a thread takes longest, and people who have just exchanged words are still there."""
        timed: list[Row] = [{**posts[0], "time": start}]
        last_wait = self._answer_delay
        for post in posts[1:]:
            if post["speaker"] == timed[-1]["speaker"] and self._rng.random() < 0.85:
                wait = _BURST_PAUSE * self._rng.lognormvariate(0, 1.1)
            elif all(post["speaker"] != earlier["speaker"] for earlier in timed):
                wait = last_wait = 15 + self._answer_delay * self._rng.lognormvariate(0, 1.9)
            else:
                usual = (self._answer_delay * last_wait) ** 0.5 / 3
                wait = last_wait = 10 + usual * self._rng.lognormvariate(0, 1.8)
            timed.append({**post, "time": timed[-1]["time"] + wait})
        return timed

    def _with_pointers(self, posts: Sequence[Row]) -> Iterator[Row]:
        """Now and then a reply names or quotes what it answers."""
        by_id = {post["id"]: post for post in posts}
        for post in posts:
            parent = by_id[post["reply_to"][-1]] if post["reply_to"] else post
            text = post["text"]
            if parent["speaker"] != post["speaker"]:
                if self._rng.random() < self._names:
                    text = f"@{parent['speaker']} {text}"
                elif self._rng.random() < self._quotes:
                    text = f"> {parent['text'][:80]}\n{text}"
            yield {**post, "text": text}


class _HelpStream(_SlowChannel):
    """A slow channel where words in common prove little, and where someone who was helped soon asks again."""

    def __init__(self, rng: random.Random) -> None:
        super().__init__(rng)
        self._topic_gap = 10 ** rng.uniform(3.7, 5.2)
        self._answer_delay = min(10 ** rng.uniform(2.3, 3.5), self._topic_gap / 12)
        self._wordiness = rng.uniform(0, 1)
        self._pastes_code = rng.choice([0, 0.5, 1])
        self._asks_again = rng.uniform(0.05, 0.3)
        self._sentences: list[str] = []
        self._jargon: list[str] = []
        self._last_asker: str | None = None

    def lay_out(self, threads: Sequence[list[Row]]) -> list[Row]:
        texts = [row["text"] for thread in threads for row in thread]
        self._sentences = [text for text in self._rng.choices(texts, k=150) if "?" not in text] or texts
        self._jargon = self._rng.choices(_long_words(texts), k=60)
        return super().lay_out(threads)

    def _as_posts(self, thread: Sequence[Row], name: str) -> list[Row]:
        own_words = self._rng.choices(_long_words([row["text"] for row in thread]), k=12)
        posts = super()._as_posts(thread, name)
        return [{**post, "text": self._lengthened(post["text"], own_words, post is posts[0])} for post in posts]

    def _lengthened(self, text: str, own_words: list[str], is_question: bool) -> str:
        """A question is written out at greater length than its answers are."""
        rng = self._rng
        if rng.random() < self._pastes_code * (0.45 if is_question else 0.15):
            words = rng.choices(self._jargon + own_words, k=int(rng.lognormvariate(2.5, 0.8)) + 1)
            text += f"\n```\n{' '.join(words)}\n```"
        while rng.random() < self._wordiness * (0.75 if is_question else 0.45):
            text += rng.choice("  \n") + as_sentence(rng.choice(self._sentences))
        return text

    def _recast(self, posts: Sequence[Row]) -> list[Row]:
        posts = super()._recast(posts)
        asker = posts[0]["speaker"]
        if self._last_asker and self._rng.random() < self._asks_again:
            swap = {asker: self._last_asker, self._last_asker: asker}
            posts = [{**post, "speaker": swap.get(post["speaker"], post["speaker"])} for post in posts]
        self._last_asker = posts[0]["speaker"]
        return list(posts)


def _long_words(texts: Sequence[str]) -> list[str]:
    return [word for text in texts for word in _WORD.findall(text) if len(word) > 4] or ["example"]


def spoken_dialogues(threads: Sequence[list[Row]], rng: random.Random) -> Iterator[list[Row]]:
    """Transcripts of people in one room: no times, short written-out sentences, and each line follows the last."""
    chains = [chain for chain in map(_reply_chain, threads) if len(chain) > 3]
    rng.shuffle(chains)
    for chain in chains:
        lines = split_clauses(chain, rng.uniform(0.5, 1), rng)
        longest = rng.choice([6, 10, 20])
        dialogue: list[Row] = []
        for line in lines:
            words = line["text"].split()[: rng.randint(2, longest)]
            text = as_sentence(" ".join(words).rstrip(",?") + "?" * ("?" in line["text"]))
            dialogue.append({**line, "text": text, "time": None, "reply_to": [row["id"] for row in dialogue[-1:]]})
        if rng.random() < 2 * _FOREIGN_SHARE:
            # Many scripts have no capitals, and subtitles often have no full stops.
            dialogue = scramble(drop_punctuation(dialogue, rng) if rng.random() < 0.5 else dialogue, rng)
        yield dialogue


def as_sentence(text: str) -> str:
    """A text with a capital and a closing mark."""
    return text[:1].upper() + text[1:] + "." * text[-1:].isalnum()


def _reply_chain(thread: Sequence[Row]) -> list[Row]:
    """A thread's longest run of messages that each answer the one before."""
    chains: dict[str, list[Row]] = {}
    for row in thread:
        parents = [parent for parent in given_parents(row) or () if parent in chains]
        chains[row["id"]] = [*chains[parents[-1]], row] if parents else [row]
    return max(chains.values(), key=len)


def forum_pages(pages: Sequence[list[Row]], vocabulary: Sequence[str], rng: random.Random) -> Iterator[list[Row]]:
    """Forum pages with some branches cut off, at another pace, and often in the words of `vocabulary`.

    Swapping each word for one that is as frequent keeps the network from knowing a forum by its language.
    """
    counts = Counter(word for page in pages for row in page for word in _WORD.findall(row["text"].lower()))
    words = [word for word in vocabulary if word.isalpha()]
    for page in pages:
        shuffled = [word for _, word in sorted((rank * rng.uniform(1, 2), word) for rank, word in enumerate(words))]
        swaps = dict(zip((word for word, _ in counts.most_common()), shuffled, strict=False))
        swaps = swaps if rng.random() < 0.5 else {}
        kept_share, pace = rng.uniform(0.6, 1), 10 ** rng.uniform(-0.3, 0.5)
        kept: dict[str, Row] = {}
        for row in page:
            is_attached = all(parent in kept for parent in row["reply_to"] or ())
            if not kept or (is_attached and rng.random() < kept_share):
                kept[row["id"]] = {**row, "text": _swap_words(row["text"], swaps), "time": row["time"] * pace}
        yield list(kept.values())


def _swap_words(text: str, swaps: dict[str, str]) -> str:
    def swap(match: re.Match[str]) -> str:
        word = swaps.get(match[0].lower(), match[0])
        return word.capitalize() if match[0][0].isupper() else word

    return _WORD.sub(swap, text)
