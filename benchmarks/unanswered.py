"""Precision and recall of `mpdrg export unanswered` on the Ubuntu IRC corpus: python benchmarks/unanswered.py test

The corpus's own links say which threads have only one writer. `unanswered_labels.json` lists those of them that ask for
help; it is model-labelled. `--unlabelled` prints all such threads, to label them again.
"""

import argparse
import json
import os
from pathlib import Path

import transformers_mpdrg as mp
from transformers_mpdrg.answers.questions import unanswered_questions
from transformers_mpdrg.answers.threads import find_threads
from transformers_mpdrg.linking.parser import DiscourseParser

LABELS = Path(__file__).with_name("unanswered_labels.json")


def key(message):
    return f"{message['conversation'][:13]}:{message['id']}"


def lone_threads(annotated):
    """The threads in which nobody else wrote, by their first message. Some began before the annotated lines."""
    return {
        key(thread.posts[0].message): [post.message for post in thread.posts]
        for thread in find_threads(annotated)
        if len({post.speaker for post in thread.posts}) == 1 and not any(post.is_orphan for post in thread.posts)
    }


def question_marks(chat):
    """The baseline: in each thread with one writer, the first message that has a question mark."""
    for messages in lone_threads(chat).values():
        yield from [message for message in messages if "?" in message["text"]][:1]


def print_scores(name, rows, thread_of, annotated_keys):
    found = [thread_of.get(key(row)) for row in rows if key(row) in annotated_keys]
    right = [thread for thread in found if thread is not None]
    recall = len(set(right)) / len(set(thread_of.values()))
    print(f"| {name} | {len(found)} | {len(right) / len(found):.0%} | {recall:.0%} |")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("split", choices=("dev", "test"))
    parser.add_argument("--unlabelled", action="store_true", help="print the threads with one writer, and stop")
    args = parser.parse_args()
    chat = mp.load_chat(Path(os.environ["MPDRG_DATA"], "ubuntu-irc", args.split), quiet=True).to_list()
    annotated = [message for message in chat if message["reply_to"] is not None]
    threads = lone_threads(annotated)
    if args.unlabelled:
        for name, messages in threads.items():
            print(name, " | ".join(message["text"] for message in messages))
        return

    asking = json.loads(LABELS.read_text())[args.split]
    thread_of = {key(message): name for name in asking for message in threads[name]}
    hidden = ({**message, "reply_to": None, "reply_source": None, "thread": None} for message in chat)
    parsed = list(DiscourseParser().stream(hidden, keep_predicted=True))
    ways = {
        "A question mark, given links": question_marks(annotated),
        "The export, given links": unanswered_questions(annotated),
        "A question mark, parsed links": question_marks(parsed),
        "The export, parsed links": unanswered_questions(parsed),
        "The same, `--min_confidence 0.5`": unanswered_questions(parsed, 0.5),
    }
    print(f"{len(threads)} threads have one writer, and {len(asking)} of them ask for help.\n")
    print("| Way | Rows | Precision | Recall |\n|---|---|---|---|")
    for name, rows in ways.items():
        print_scores(name, rows, thread_of, set(map(key, annotated)))


if __name__ == "__main__":
    main()
