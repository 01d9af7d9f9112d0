"""Finds the questions in a thread, each with all that followed from it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..parsing.network.labels import Row
from .cues import is_question, withdraws
from .threads import Post, Thread, find_threads


@dataclass(eq=False)
class Question:
    """A request for help. What the asker and the helpers ask each other afterwards belongs to it.

    Attributes:
        post: The message that asks.
        opening: That message, and the asker's others around it until somebody replied. People often ask in pieces.
        discussion: Everything under it from the first reply on, the asker's follow-ups included.
    """

    post: Post
    opening: list[Post]
    discussion: list[Post] = field(default_factory=list)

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
        """Whether the asker went on to say "never mind"."""
        return any(withdraws(post.text) for post in self.opening if post.position > self.post.position)

    def add(self, post: Post) -> None:
        """Take in a later message.

        Args:
            post: A reply to one of this question's posts.
        """
        is_still_asking = post.speaker == self.asker and not self.discussion
        (self.opening if is_still_asking else self.discussion).append(post)


def find_questions(thread: Thread) -> list[Question]:
    """The questions of a thread, oldest first. Most threads have one or none.

    Args:
        thread: One of `find_threads`.
    """
    questions: list[Question] = []
    question_above: dict[Post, Question] = {}
    # Below a link that leads nowhere, "which version?" would look like a question of its own.
    adrift: set[Post] = set()
    for post in thread.posts:
        if post.is_orphan or post.parent in adrift:
            adrift.add(post)
        elif post.parent in question_above:
            question_above[post] = question_above[post.parent]
            question_above[post].add(post)
        elif _asks_the_room(post):
            questions.append(Question(post, own_run(post)))
            question_above.update(dict.fromkeys(questions[-1].opening, questions[-1]))
    return questions


def unanswered_questions(messages: Iterable[Row], min_confidence: float = 0.0) -> Iterator[Row]:
    """Stream the messages that ask a question to which nobody else replied.

    Example:
        >>> chat = DiscourseParser.from_pretrained().stream(read_messages("export.zip"))
        >>> ids = [message["id"] for message in unanswered_questions(chat)]

    Args:
        messages: Rows of the message table, with their links.
        min_confidence: A predicted link that is less sure than this does not count as a reply.
    """
    for thread in find_threads(messages, min_confidence):
        for question in find_questions(thread):
            if not question.is_answered and not question.post.is_excluded:
                yield question.post.message


def own_run(post: Post, limit: int = 4) -> list[Post]:
    """A post after the ones by the same person that lead straight to it, oldest first.

    Args:
        post: The last of the run.
        limit: The most posts to return.
    """
    run = [post]
    while len(run) < limit and (parent := run[0].parent) and parent.speaker == post.speaker:
        run.insert(0, parent)
    return run


def _asks_the_room(post: Post) -> bool:
    if post.parent is None or post.parent.speaker == post.speaker:
        return is_question(post.text)
    # In reply to somebody, by name, it is a turn of their talk.
    names_somebody = post.text != post.message["text"]
    return not names_somebody and is_question(post.text)
