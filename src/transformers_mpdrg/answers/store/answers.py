"""The questions and answers that a memory finds in its threads, and their vectors."""

import sqlite3
from collections.abc import Callable, Iterator

import numpy as np

from ...core.schema import PARSED_THREAD
from ..past_answers import PastAnswer, past_answers
from ..questions import find_questions
from ..quotations import digest
from ..threads import Post, Thread
from ..timeline import Moment
from .database import Database
from .schema import DELETED, EXCLUDED

Encode = Callable[[list[str]], np.ndarray]

_VECTOR = np.dtype("<f4")
_ENCODED_TOGETHER = 4096


class AnswerIndex:
    """Keeps the answers in step with the messages. Add each thread that changes to `stale`, and end with `update`."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self.stale: dict[tuple[int, str], None] = {}  # by conversation and thread, in order
        self._new_questions: list[int] = []
        self._bereft_questions: set[int] = set()

    def update(self, encode: Encode) -> int:
        """Find the answers of the stale threads again. Returns how many questions are new, and so were encoded."""
        database = self.database
        for conversation, name in self.stale:
            self.remove_answers("conversation = ? AND thread = ?", conversation, name)
            thread = read_thread(database, conversation, name)
            for question in find_questions(thread):
                answers = past_answers(question)
                number = self.question_number(answers[0].question) if answers else 0
                for answer in answers:
                    inherited = "conversation = ? AND thread IS NULL AND message = ?"
                    self.remove_answers(inherited, conversation, answer.written.position)
                    self.add_answer(answer, number, conversation, thread=name)
        has_answers = "SELECT 1 FROM answers WHERE question = ?"
        gone = [[number] for number in self._bereft_questions if not database.value(has_answers, number)]
        database.executemany("DELETE FROM vectors WHERE question = ?", gone)
        database.executemany("DELETE FROM questions WHERE number = ?", gone)

        for start in range(0, len(self._new_questions), _ENCODED_TOGETHER):
            numbers = self._new_questions[start : start + _ENCODED_TOGETHER]
            texts = [database.value("SELECT text FROM questions WHERE number = ?", number) for number in numbers]
            for number, vector in zip(numbers, encode(texts), strict=True):
                self.add_vector(number, vector)
        if gone or self._new_questions:
            database.renew("questions_revision")
        return len(self._new_questions)

    def question_number(self, text: str) -> int:
        """A question's number. The same text asked again is the same question."""
        key = digest(text)
        number = self.database.value("SELECT number FROM questions WHERE digest = ?", key)
        if number is None:
            number = self.database.put("questions", {"digest": key, "text": text})
            self._new_questions.append(number)
        return number

    def add_vector(self, question: int, vector: np.ndarray) -> None:
        """Store a question's vector."""
        self.database.put("vectors", {"question": question, "vector": vector.astype(_VECTOR).tobytes()})

    def add_answer(
        self, answer: PastAnswer, question: int, conversation: int, thread: str | None = None, people: str | None = None
    ) -> None:
        """Store an answer with its `thread` or, if it comes from version 1, its `people`."""
        row: dict[str, object] = {
            "question": question,
            "conversation": conversation,
            "thread": thread,
            "people": people,
        }
        row |= {
            name: getattr(answer, name) for name in ("id", "text", "follow_ups", "earlier_answers", "link_confidence")
        }
        row["time"], row["message"] = answer.written
        row["confirmed_time"], row["confirmed_by"] = answer.confirmed or (None, None)
        row["rejected_time"], row["rejected_by"] = answer.rejected or (None, None)
        self.database.put("answers", row)

    def remove_answers(self, condition: str, *parameters: object) -> None:
        """Remove the answers that meet an SQL condition. `update` removes the questions that are left with none."""
        if questions := self.database.column(f"SELECT question FROM answers WHERE {condition}", *parameters):
            self._bereft_questions.update(questions)
            self.database.execute(f"DELETE FROM answers WHERE {condition}", parameters)


def read_thread(database: Database, conversation: int, name: str) -> Thread:
    """A stored thread. Each post's position is its message's number."""
    query = "SELECT * FROM messages WHERE conversation = ? AND thread = ? ORDER BY number"
    rows = database.execute(query, (conversation, name)).fetchall()
    if any((row["parent"] or 0) > row["number"] for row in rows):  # its beginning was added later
        rows.sort(key=lambda row: row["time"] or 0)
    kept: set[int] = set()
    for row in reversed(rows):
        if row["withheld"] != DELETED or row["number"] in kept:  # a deleted one only holds its replies in place
            kept.update((row["number"], row["parent"]))
    thread, posts = Thread(name), dict[int, Post]()
    for row in (row for row in rows if row["number"] in kept):
        message = {**row, "position": row["number"], "is_target": bool(row["is_target"])}
        message["excluded"] = row["withheld"] == EXCLUDED
        post = Post(message, row["number"], row["text"][row["address_length"] :], posts.get(row["parent"]))
        post.is_orphan = post.parent is None and bool(row["is_orphan"] or row["parent"] is not None)
        if thread.posts and post.parent is None and not post.is_orphan and not name.startswith(PARSED_THREAD):
            post.parent = thread.posts[-1]  # the platform put it in this thread, so it starts none
        posts[row["number"]] = post
        thread.posts.append(post)
    return thread


def read_vectors(database: Database, width: int) -> tuple[np.ndarray, np.ndarray]:
    """The questions' numbers, and their vectors, shaped [questions, width]."""
    numbers, data = [], bytearray()
    for number, vector in database.execute("SELECT question, vector FROM vectors ORDER BY question"):
        numbers.append(number)
        data += vector
    return np.array(numbers, np.int64), np.frombuffer(data, _VECTOR).reshape(len(numbers), width)


def answers_to(database: Database, question: int, include_private: bool) -> Iterator[PastAnswer]:
    """A question's answers, oldest first."""
    text = database.value("SELECT text FROM questions WHERE number = ?", question)
    query = """SELECT answers.*, name FROM answers JOIN conversations ON number = conversation
               WHERE question = ? AND (is_served OR ?) ORDER BY message"""
    return (_as_answer(row, text) for row in database.execute(query, (question, include_private)).fetchall())


def _as_answer(row: sqlite3.Row, question: str) -> PastAnswer:
    return PastAnswer(
        conversation=row["name"],
        id=row["id"],
        text=row["text"],
        written=Moment(row["time"], row["message"]),
        question=question,
        follow_ups=row["follow_ups"],
        earlier_answers=row["earlier_answers"],
        link_confidence=row["link_confidence"],
        confirmed=None if row["confirmed_by"] is None else Moment(row["confirmed_time"], row["confirmed_by"]),
        rejected=None if row["rejected_by"] is None else Moment(row["rejected_time"], row["rejected_by"]),
    )
