"""Time `mpdrg convert` on made-up chats in several formats at two sizes, and report its peak memory.

    python benchmarks/convert.py [--messages 1000000] [--json]

Each chat is one conversation, the worst case for memory. The files go in the temporary folder, one at a time; Discord's
takes about 700 bytes a message. Needs Linux or macOS.
"""

import argparse
import json
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import IO, Any

WORDS = "the wifi drops hourly try sudo apt update kernel driver café which card reboot thanks it works now 🙂".split()  # noqa: SIM905
FIRST_ID = 10**18


def made_up_messages(count: int) -> Iterator[dict[str, Any]]:
    """Messages from 500 speakers. A third reply to one of the last 20."""
    rng = random.Random(0)
    for number in range(count):
        replies = number and rng.random() < 1 / 3
        yield {
            "id": str(FIRST_ID + number),
            "speaker": f"nick{rng.randrange(500)}",
            "text": " ".join(rng.choices(WORDS, k=rng.randint(2, 20))),
            "time": 1_700_000_000 + 3 * number,
            "reply_to": [str(FIRST_ID + max(0, number - rng.randint(1, 20)))] if replies else None,
        }


def write_irc(file: IO[str], count: int) -> None:
    for message in made_up_messages(count):
        file.write(
            f"[{time.strftime('%H:%M:%S', time.gmtime(message['time']))}] <{message['speaker']}> {message['text']}\n"
        )


def write_jsonl(file: IO[str], count: int) -> None:
    file.writelines(json.dumps(message) + "\n" for message in made_up_messages(count))


def write_discord(file: IO[str], count: int) -> None:
    file.write('{"guild": {"id": "1", "name": "Home"}, "channel": {"id": "2", "name": "help"}, "messages": [\n')
    for number, message in enumerate(made_up_messages(count)):
        name = message["speaker"]
        avatar = f"https://example.org/avatars/{name}/{'a' * 32}.png?size=512"
        role = {"id": str(FIRST_ID), "name": "Member", "color": "#3498DB", "position": 1}
        entry = {
            "id": message["id"],
            "type": "Reply" if message["reply_to"] else "Default",
            "timestamp": datetime.fromtimestamp(message["time"], UTC).isoformat(),
            "timestampEdited": None,
            "callEndedTimestamp": None,
            "isPinned": False,
            "content": message["text"],
            "author": {
                "id": name[4:],
                "name": name,
                "nickname": name,
                "isBot": False,
                "roles": [role],
                "avatarUrl": avatar,
            },
            **dict.fromkeys(("attachments", "embeds", "stickers", "reactions", "mentions", "inlineEmojis"), ()),
        }
        if message["reply_to"]:
            entry["reference"] = {"type": "Default", "messageId": message["reply_to"][0], "channelId": "2"}
        file.write((",\n" if number else "") + json.dumps(entry))
    file.write(f'\n], "messageCount": {count}}}\n')


def write_whatsapp(file: IO[str], count: int) -> None:
    for message in made_up_messages(count):
        stamp = time.strftime("%m/%d/%y, %I:%M:%S %p", time.gmtime(message["time"]))
        file.write(f"[{stamp}] {message['speaker']}: {message['text']}\n")


def write_discord_html(file: IO[str], count: int) -> None:
    file.write("<!doctype html><div class=preamble__entry>Home</div><div class=preamble__entry>help</div>")
    file.write("<div class=chatlog>")
    for message in made_up_messages(count):
        name, parents = message["speaker"], message["reply_to"] or ()
        links = (f"<span class=chatlog__reply-link onclick=scrollToMessage(event,'{id}')>hi</span>" for id in parents)
        file.write(
            f"<div class=chatlog__message-container data-message-id={message['id']}><div class=chatlog__message>"
            "<div class=chatlog__message-aside><img class=chatlog__avatar src=https://example.org/a.png></div>"
            f"<div class=chatlog__message-primary>{''.join(f'<div class=chatlog__reply>{x}</div>' for x in links)}"
            f"<div class=chatlog__header><span class=chatlog__author title={name} data-user-id={name[4:]}>{name}</span>"
            "<span class=chatlog__timestamp><a href=#a>3/15/2024 10:01 AM</a></span></div><div class=chatlog__content>"
            f"<span class=chatlog__markdown-preserve>{message['text']}</span></div></div></div></div>\n"
        )
    file.write("</div></html>")


def write_telegram_html(file: IO[str], count: int) -> None:
    file.write('<!DOCTYPE html><div class="page_wrap"><div class="page_header"><div class="text bold">help</div></div>')
    for message in made_up_messages(count):
        stamp = time.strftime("%d.%m.%Y %H:%M:%S UTC+00:00", time.gmtime(message["time"]))
        parents = message["reply_to"] or ()
        links = (f'<div class="reply_to"><a href="#go_to_message{id[1:]}">this</a></div>' for id in parents)
        file.write(
            f'<div class="message default" id="message{message["id"][1:]}"><div class="userpic_wrap"><div class='
            f'"userpic"><div class="initials">N</div></div></div><div class="body"><div class="date" title="{stamp}">'
            f'11:00</div><div class="from_name">{message["speaker"]}</div>{"".join(links)}'
            f'<div class="text">{message["text"]}</div></div></div>\n'
        )
    file.write("</div></html>")


WRITERS = {
    "irc": write_irc,
    "jsonl": write_jsonl,
    "discord": write_discord,
    "whatsapp": write_whatsapp,
    "discord_html": write_discord_html,
    "telegram_html": write_telegram_html,
}


def measure(format: str, count: int) -> dict[str, Any]:
    """Convert one made-up chat in a process of its own, and check that every message came out."""
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder, "chat"), Path(folder, "out.jsonl")
        with open(source, "w", encoding="utf-8") as file:
            WRITERS[format](file, count)
        start = time.perf_counter()
        process = subprocess.Popen([sys.executable, "-m", "mpdrg", "convert", source, "-o", target])
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            raise SystemExit(f"Converting {format} failed.")
        with open(target, "rb") as output:
            if (written := sum(1 for _ in output)) != count:
                raise SystemExit(f"Converting {format} gave {written:,} messages, not {count:,}.")
        return {
            "format": format,
            "messages": count,
            "input_mb": round(source.stat().st_size / 1e6, 1),
            "seconds": round(seconds, 2),
            "cpu_seconds": round(usage.ru_utime + usage.ru_stime, 2),
            "peak_rss_mb": round(usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e6),
        }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--messages", type=int, default=1_000_000, help="the larger size; the smaller is a quarter")
    parser.add_argument("--json", action="store_true", help="print JSON in place of a table")
    args = parser.parse_args()
    if args.messages < 4:
        parser.error("--messages must be at least 4")
    results = [measure(format, count) for format in WRITERS for count in (args.messages // 4, args.messages)]
    if args.json:
        print(json.dumps(results, indent=2))
        return
    for row in (list(results[0]), *(result.values() for result in results)):
        print("".join(f"{cell:>14}" for cell in row))


if __name__ == "__main__":
    main()
