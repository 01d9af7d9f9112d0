"""A bot that answers from a chat's own past: python examples/chat_bot.py MEMORY [MODEL] < lines of `name: text`.

MEMORY is a folder written by `mpdrg index`, or a chat export. With an instruct MODEL, the bot puts the past answers in
its own words. For a real platform, call `Bot.on_message` from its client's handler, and post what comes back.
"""

import argparse
import sys
import time
from collections import defaultdict, deque

from transformers import pipeline

from transformers_mpdrg import DiscourseParser

HISTORY = 100  # the pipeline reads no more messages than this
LEARN_EVERY = 20  # messages


class Bot:
    def __init__(self, memory, model=None, name="bot"):
        self.look_up = pipeline("multi-party-response", memory=memory)
        self.memory = self.look_up.memory
        self.reword = pipeline("multi-party-response", model=model, memory=self.memory) if model else None
        self.parser = DiscourseParser.from_pretrained().live()
        self.name = name
        self.channels = defaultdict(lambda: deque(maxlen=HISTORY))
        self.unlearned = []

    def on_message(self, channel, message):
        """Take in a message, the bot's own included. Returns a reply, or None to stay silent."""
        row = self.parser.add({**message, "conversation": channel})
        history = self.channels[channel]
        history.append(row)
        if row["speaker"] != self.name:  # it must not learn from itself
            self.unlearned.append(row)
        if len(self.unlearned) == LEARN_EVERY:
            self.memory.add(self.unlearned)
            self.unlearned = []
        request = {"messages": history, "speaker": self.name, "addressee": "open"}
        reply = self.look_up(request)
        if not reply or not reply["sources"]:
            return None
        return self.reword(request) if self.reword else reply  # the slow model runs only when the bot will speak


def main(memory, model=None):
    bot = Bot(memory, model)
    for number, line in enumerate(sys.stdin):
        speaker, _, text = line.strip().partition(": ")
        reply = bot.on_message("general", {"id": number, "speaker": speaker, "text": text, "time": time.time()})
        if reply:
            source = reply["sources"][0]
            print(f"{bot.name}, to line {reply['addressee_id']}: {reply['response']!r} (from message {source['id']})")
            # A platform sends the bot's post back as a message of its own.
            post = {"id": f"after-{number}", "speaker": bot.name, "text": reply["response"], "time": time.time()}
            bot.on_message("general", {**post, "reply_to": reply["addressee_id"]})


if __name__ == "__main__":
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("memory")
    arguments.add_argument("model", nargs="?")
    main(**vars(arguments.parse_args()))
