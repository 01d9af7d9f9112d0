"""Picks out the replies to a question that are worth giving again, and says how far to trust each."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from ..core.schema import names_of
from .cues import (
    asks_back,
    carries_on,
    confirms,
    gives_instruction,
    has_something_to_type,
    offers_no_help,
    rejects,
    share_a_topic,
)
from .opt_out import comparable
from .questions import Question
from .threads import Post
from .timeline import Moment

# What each weakness adds to the doubt about an answer. The proportions follow a logistic regression on 495
# model-labelled answers to questions in the dev logs of the Ubuntu IRC corpus. Together they stay below 1.
UNSURE_LINK = 0.12
EACH_FOLLOW_UP, MOST_FOLLOW_UPS = 0.04, 3
NO_ADVICE, NOTHING_TO_TYPE, CARRIES_ON = 0.10, 0.14, 0.08
# These count only where the asker did not confirm the answer. UNCONFIRMED outweighs any wording of a confirmed one.
UNCONFIRMED = 0.17
EACH_EARLIER_ANSWER, MOST_EARLIER_ANSWERS = 0.05, 3
OTHER_WORDS = 0.09


@dataclass(slots=True)
class PastAnswer:
    """A reply that a question once got."""

    conversation: str | None
    id: str
    text: str  # without the names that it opened with
    written: Moment
    question: str
    follow_ups: int  # the asker's messages between the question and this reply
    earlier_answers: int
    link_confidence: float  # of the least sure link between the question and this reply. A given link has 1
    confirmed: Moment | None = None  # when the asker thanked for it or said that it worked
    rejected: Moment | None = None  # when the asker said that it did not help

    def is_confirmed(self, now: Moment) -> bool:
        """Whether the asker had confirmed it by `now`."""
        return self.confirmed is not None and self.confirmed.is_before(now)

    def is_available(self, now: Moment) -> bool:
        """Whether it had been written by `now`, and the asker had not turned it down."""
        is_rejected = self.rejected is not None and self.rejected.is_before(now)
        return self.written.is_before(now) and (self.is_confirmed(now) or not is_rejected)

    def least_doubt(self, now: Moment) -> float:
        """The part of `doubt` that comes from its place in the thread. It is quick, since it reads no text."""
        doubt = UNSURE_LINK * (1 - self.link_confidence) + EACH_FOLLOW_UP * min(self.follow_ups, MOST_FOLLOW_UPS)
        if self.is_confirmed(now):
            return doubt
        return doubt + UNCONFIRMED + EACH_EARLIER_ANSWER * min(self.earlier_answers, MOST_EARLIER_ANSWERS)

    def doubt(self, new_question: str, now: Moment) -> float:
        """From 0 to below 1. It is 0 for a command that came straight after the question and was confirmed."""
        is_concrete = has_something_to_type(self.text)
        wording = 0.0 if is_concrete else NOTHING_TO_TYPE
        if not is_concrete and not gives_instruction(self.text):
            wording += NO_ADVICE
        if carries_on(self.text):
            wording += CARRIES_ON
        if self.is_confirmed(now):
            return self.least_doubt(now) + wording / 2
        doubt = self.least_doubt(now) + wording
        return doubt if share_a_topic(new_question, self.text) else doubt + OTHER_WORDS


class _Path(NamedTuple):
    """What is true of the chain of replies from a question down to a post."""

    follow_ups: int = 0
    link_confidence: float = 1.0
    has_further_question: bool = False
    latest_answer: PastAnswer | None = None


def past_answers(question: Question) -> list[PastAnswer]:
    """The replies that could answer the same question again, oldest first. Each message needs its `position`."""
    if question.post.is_excluded:
        return []
    askers_names = set(map(comparable, names_of(question.post.message)))
    paths: dict[Post | None, _Path] = {}
    answers: list[PastAnswer] = []
    for post in question.discussion:
        path = paths.get(post.parent, _Path())
        path = path._replace(link_confidence=min(path.link_confidence, post.link_confidence))
        if post.speaker == question.asker:
            # After "and is that free?", thanks are for the answer to that.
            if path.latest_answer and not path.has_further_question:
                _note_feedback(path.latest_answer, post)
            has_further_question = path.has_further_question or asks_back(post.text)
            path = path._replace(follow_ups=path.follow_ups + 1, has_further_question=has_further_question)
        elif post.is_excluded:
            path = path._replace(latest_answer=None)  # thanks for this post are not for the answer above it
        elif _may_help(post, text := _without_name(post.text, askers_names)):
            answer = PastAnswer(
                conversation=post.message.get("conversation"),
                id=post.message["id"],
                text=text,
                written=_moment(post),
                question=question.text,
                follow_ups=path.follow_ups,
                earlier_answers=len(answers),
                link_confidence=path.link_confidence,
            )
            answers.append(answer)
            path = path._replace(latest_answer=answer)
        paths[post] = path
    return answers


def _moment(post: Post) -> Moment:
    return Moment(post.message.get("time"), post.message["position"])


def _may_help(post: Post, text: str) -> bool:
    return post.is_usable and not asks_back(text) and not offers_no_help(text)


def _without_name(text: str, names: set[str]) -> str:
    """Helpers also name the asker with no punctuation, or at the end. The next asker is someone else."""
    name = "|".join(map(re.escape, sorted(names)))
    text = text.strip()
    without_first = re.sub(rf"^@?(?:{name})[\s:,;.>-]*\s", "", text, flags=re.IGNORECASE)
    # A nick may be a plain word too, such as "boot" in "boot from the stick".
    if gives_instruction(without_first) or not gives_instruction(text):
        text = without_first
    return re.sub(rf"(?:, @?| @)(?:{name})$", "", text, flags=re.IGNORECASE)


def _note_feedback(answer: PastAnswer, post: Post) -> None:
    if confirms(post.text):
        answer.confirmed = answer.confirmed or _moment(post)
    elif rejects(post.text):
        answer.rejected = answer.rejected or _moment(post)
