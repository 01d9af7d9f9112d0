"""The loop of a bot in a group chat: python examples/chat_bot.py MODEL < lines of the form `name: text`.

For a real platform, call `Bot.on_message` from its client's handler, and post what comes back as a reply.
"""

import sys
import time
from collections import defaultdict, deque

from transformers import pipeline

import transformers_mpdrg  # noqa: F401  (registers the pipelines)

HISTORY = 100  # the pipeline chooses among no more messages than this


class Bot:
    def __init__(self, model, name="bot", min_probability=0.3):
        self.respond = pipeline("multi-party-response", model=model)
        self.name, self.min_probability = name, min_probability
        self.channels = defaultdict(lambda: deque(maxlen=HISTORY))

    def on_message(self, channel, message):
        """Remember a message, the bot's own included. Returns a reply, or None to stay silent."""
        history = self.channels[channel]
        history.append(message)
        if message["speaker"] == self.name:
            return None
        reply = self.respond({"messages": history, "speaker": self.name, "time": message["time"]})
        answered = any(m["speaker"] == self.name and m.get("reply_to") == reply["addressee_id"] for m in history)
        return reply if reply["response"] and reply["probability"] >= self.min_probability and not answered else None


def main(model, lines):
    bot = Bot(model)
    for number, line in enumerate(lines):
        speaker, _, text = line.strip().partition(": ")
        reply = bot.on_message("general", {"id": number, "speaker": speaker, "text": text, "time": time.time()})
        if reply:
            print(f"{bot.name}, to line {reply['addressee_id']}: {reply['response']!r}")
            # A platform sends the bot's post back as a message of its own.
            post = {"id": f"after-{number}", "speaker": bot.name, "text": reply["response"], "time": time.time()}
            bot.on_message("general", {**post, "reply_to": reply["addressee_id"]})


if __name__ == "__main__":
    main(sys.argv[1], sys.stdin)
