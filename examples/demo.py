"""`make demo`: train on the bundled chat with its links hidden, then thread it and reply to it.

Flags go to `mpdrg train`, so `python examples/demo.py --num_em_rounds 4` trains longer.
"""

import argparse
import json
import sys
from pathlib import Path

import transformers_mpdrg as mp
from mpdrg.cli import main as mpdrg

EXAMPLES = Path(__file__).parent
CHAT = EXAMPLES / "data" / "help-channel.log"
LAST_OF_CONTEXT = "20"
CAVEAT = """\
The links are mostly the work of the parser that ships with the package, and this tidy, model-written chat flatters it.
Two hundred examples teach BART the shape of a chat message and little else, so expect replies that echo the context
and differ little between addressees. docs/results.md shows what longer runs on real logs learn."""


def run(*words):
    if status := mpdrg([str(word) for word in words]):
        sys.exit(status)


def show_links(parsed):
    by_id = {message["id"]: message for message in parsed}
    for message in parsed.select(range(int(LAST_OF_CONTEXT) + 1)):
        if message["kind"] != "system":
            parent = by_id[message["reply_to"][-1]] if message["reply_to"] else None
            link = f"-> {parent['id']:>2} {parent['speaker']}" if parent else "new thread"
            said = f"{message['speaker']}: {message['text']}"
            print(f"{message['id']:>3}  {said:<62.62}  {link:<16}{message['reply_confidence']:4.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("--output_dir", type=Path, default=Path("runs/demo"), help="an earlier demo there is replaced")
    args, train_flags = parser.parse_known_args()
    folder = args.output_dir
    model, page = folder / "model", folder / "threads.html"
    unlinked, parsed, baseline, replies = (folder / f"{n}.jsonl" for n in ("chat", "parsed", "previous", "replies"))
    if model.exists():
        print(f"Replacing the earlier demo in {folder}.")

    print("1. Training by EM, with the chat's links hidden\n", flush=True)
    run("train", EXAMPLES / "recipes" / "demo.yaml", "--output_dir", model, "--overwrite_output_dir", *train_flags)

    print("\n2. Who replies to what\n", flush=True)
    truth = mp.load_chat(CHAT, quiet=True)
    mp.save_chat(({**message, "reply_to": None, "reply_source": None} for message in truth), unlinked, overwrite=True)
    run("parse", unlinked, "--model", model, "--prune_mass", 0.9, "--prune_top_k", 3, "-o", parsed, "--overwrite")
    run("parse", unlinked, "--parser", "previous", "-o", baseline, "--overwrite")
    predictions = [mp.load_chat(file, quiet=True) for file in (parsed, baseline)]
    show_links(predictions[0])
    ours, previous = (mp.link_metrics(chat, truth)["link_f1"] for chat in predictions)
    print(f"\nLink F1 on all {len(truth)} lines: {ours:.1f}. Always answering the previous message: {previous:.1f}.")

    print("\n3. A reply to each of the last messages\n", flush=True)
    request = ["--after", LAST_OF_CONTEXT, "--addressee", "all", "--speaker", "oakley"]
    run("generate", parsed, "--model", model, *request, "-o", replies, "--overwrite")
    for reply in map(json.loads, replies.read_text(encoding="utf-8").splitlines()):
        print(f"{reply['speaker']}, to {reply['addressee_id']:>2}: {reply['response']!r}")

    print(f"\n{CAVEAT}\n", flush=True)
    run("view", parsed, "--replies", replies, "--title", CHAT.name, "-o", page, "--overwrite")


if __name__ == "__main__":
    main()
