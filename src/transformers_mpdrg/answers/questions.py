"""Finds the questions in a thread, each with all that followed from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain

from ..parsing.network.labels import Row
from .cues import asks_for_oneself, confirms, is_question, is_small_talk, withdraws
from .threads import Post, Thread, find_threads

# A predicted link that is less sure than this is more likely wrong than right.
LIKELY = 0.5
_LONGEST_RUN = 4  # of messages in which one question is asked


@dataclass(eq=False)
class Question:
    """A request for help. What the asker and the helpers ask each other afterwards belongs to it."""

    post: Post
    opening: list[Post]  # `post`, and the asker's others around it until somebody replied. People often ask in pieces
    discussion: list[Post] = field(default_factory=list)  # all under it from the first reply on, follow-ups included

    @property
    def asker(self) -> str:
        """The key of the person who asks."""
        return self.post.speaker

    @property
    def text(self) -> str:
        """The whole opening, one message a line."""
        return "\n".join(post.text for post in self.opening if post.text.strip())

    @property
    def is_answered(self) -> bool:
        """Whether anybody else replied."""
        return bool(self.discussion)

    @property
    def is_withdrawn(self) -> bool:
        """Whether the asker has since solved it alone, or said "never mind"."""
        later = (post for post in (*self.opening, *self.discussion) if post.position > self.post.position)
        return any(withdraws(post.text) for post in later if post.speaker == self.asker)

    def is_open(self, helper: str) -> bool:
        """Whether it waits for `helper`, who answers once, and only others. "Lol" is no help; "never mind" ends it."""
        later = [post for post in (*self.opening, *self.discussion) if post.position > self.post.position]
        if helper in {post.speaker for post in (self.post, *later)} or self.is_withdrawn:
            return False
        replies = [post for post in later if post.speaker != self.asker]
        return all(post.link_confidence < LIKELY or is_small_talk(post.text) for post in replies)

    def is_left_by(self, post: Post) -> bool:
        """Whether a message that the parser hung under this question is really a question of its own."""
        if not post.is_link_predicted or post.names_somebody or not asks_for_oneself(post.text):
            return False
        own_posts = [earlier for earlier in (self.post, *self.discussion) if earlier.speaker == post.speaker]
        has_thanked = bool(own_posts) and own_posts[-1] is not self.post and confirms(own_posts[-1].text)
        return not own_posts or has_thanked

    def add(self, post: Post) -> None:
        """Take in a later message."""
        is_still_asking = post.speaker == self.asker and not self.discussion
        (self.opening if is_still_asking else self.discussion).append(post)


def find_questions(thread: Thread) -> list[Question]:
    """The questions of a thread, oldest first. Most threads have one or none."""
    questions: list[Question] = []
    question_above: dict[Post, Question] = {}
    # Below a link that leads nowhere, "which version?" would look like a question of its own.
    adrift: set[Post] = set()
    for post in thread.posts:
        if post.is_orphan or post.parent in adrift:
            adrift.add(post)
        elif post.parent in question_above and not question_above[post.parent].is_left_by(post):
            question_above[post] = question_above[post.parent]
            question_above[post].add(post)
        elif _asks_the_room(post):
            opening = [piece for piece in own_run(post) if piece not in question_above]
            questions.append(Question(post, opening))
            question_above.update(dict.fromkeys(opening, questions[-1]))
    return questions


def unanswered_questions(messages: Iterable[Row], min_confidence: float = 0.0) -> Iterator[Row]:
    """Stream the messages that ask a question to which nobody else replied, and that the asker did not withdraw."""
    # A thread follows the last parent of a message, but the message answers the others too.
    also_answered_by: dict[tuple[str | None, str], set[str]] = {}

    def noting_other_parents() -> Iterator[Row]:
        for message in messages:
            for parent in (message.get("reply_to") or [])[:-1]:
                also_answered_by.setdefault((message.get("conversation"), parent), set()).add(message["speaker"])
            yield message

    for thread in find_threads(noting_other_parents(), min_confidence):
        for question in find_questions(thread):
            keys = [(post.message.get("conversation"), post.message["id"]) for post in question.opening]
            helpers = {speaker for key in keys for speaker in also_answered_by.pop(key, ())} - {question.asker}
            if not (question.is_answered or helpers or question.is_withdrawn or question.post.is_excluded):
                yield question.post.message


def latest_open_question(threads: Iterable[Thread], helper: str) -> Post | None:
    """The latest question that still waits for `helper`. Their own questions do not count."""
    asking = []
    for question in chain.from_iterable(map(find_questions, threads)):
        if question.is_open(helper):
            asking += [post for post in question.opening if is_question(post.text)]
    return max(asking, key=lambda post: post.position, default=None)


def own_run(post: Post) -> list[Post]:
    """A post after the ones by the same person that lead straight to it, oldest first."""
    run = [post]
    while len(run) < _LONGEST_RUN and (parent := run[0].parent) and parent.speaker == post.speaker:
        run.insert(0, parent)
    return run


def _asks_the_room(post: Post) -> bool:
    if post.parent is None or post.parent.speaker == post.speaker:
        return is_question(post.text)
    # In reply to somebody, by name, it is a turn of their talk.
    return not post.names_somebody and is_question(post.text)
