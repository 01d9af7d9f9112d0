import json

import pytest
from help_chats import HELP_LINES, linked_chat
from parser_chats import HELP_CHANNEL
from tiny import tiny_chat
from tiny_checkpoints import saved_checkpoint, stock_checkpoint
from tiny_encoder import saved_encoder

from mpdrg.cli import main
from mpdrg.terminal import printable
from transformers_mpdrg.models.backbones.causal import PromptBackbone


@pytest.fixture(scope="module")
def command(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generate")
    chat = [*tiny_chat(10, conversation="a"), *tiny_chat(3, conversation="b")]
    chat[8] |= {"speaker": "U9", "speaker_name": "Zoe", "text": "\x1b]0;title\x07 two\nlines \u202e"}
    (folder / "chat.jsonl").write_text("\n".join(map(json.dumps, chat)))
    return [
        "generate",
        str(folder / "chat.jsonl"),
        "--model",
        saved_checkpoint(folder / "model"),
        "--max_new_tokens",
        "6",
    ]


@pytest.fixture
def generate(command, capsys):
    def rows(*flags):
        assert main([*command, *flags]) == 0
        return [json.loads(line) for line in capsys.readouterr().out.splitlines()]

    return rows


def test_one_reply_for_each_conversation(generate):
    rows = generate()
    assert [list(row) for row in rows] == [["conversation", "addressee_id", "speaker", "response", "probability"]] * 2
    assert [(row["conversation"], row["speaker"]) for row in rows] == [("a", "bot"), ("b", "bot")]
    assert all(0 < row["probability"] <= 1 for row in rows)


def test_addressees_and_the_cut(generate):
    every = generate("--after", "m6", "--addressee", "all")
    assert [row["addressee_id"] for row in every] == ["m3", "m4", "m5", "m6"]
    assert generate("--after", "m6", "--addressee", "m4") == [every[1]]
    (old,) = generate("--conversation", "a", "--addressee", "m0", "--speaker", "Zoe")
    assert (old["addressee_id"], old["speaker"]) == ("m0", "U9")


def test_sampling_follows_the_seed(generate):
    first, again, other = (generate("--temperature", "2", "--seed", seed) for seed in "112")
    assert first == again != other


def test_the_thread_page_reads_the_output(command, tmp_path):
    replies, page = tmp_path / "replies.jsonl", tmp_path / "page.html"
    assert main([*command, "--addressee", "all", "--speaker", "responder", "-o", str(replies)]) == 0
    assert main([*command, "-o", str(replies)]) == 1
    assert main(["view", command[1], "--replies", str(replies), "-o", str(page)]) == 0
    assert page.read_text().count("responder") == 7


def test_the_text_form_is_harmless(command, capsys):
    assert main([*command, "--conversation", "a", "--addressee", "all", "--output_format", "text"]) == 0
    lines = capsys.readouterr().out.split("\n")
    assert lines[0] == "== a ==" and lines[3] == r"[m8] Zoe: \x1b]0;title\x07 two lines \u202e"
    assert [line.partition(") ")[2] for line in lines if line.startswith("to (")] == lines[1:5]
    assert sum(line.startswith("  bot:") for line in lines) == 4
    assert printable("café 👩‍💻 שלום\x9b") == "café 👩‍💻 שלום\\x9b"


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--conversation", "c"], "no conversation 'c'"),
        (["--after", "m99"], "--after is 'm99'"),
        (["--after", "m4", "--addressee", "m5"], "no message up to --after"),
        (["--device", "abacus"], "--device is abacus"),
        (["--model", "."], "no config.json"),
        (["--model", "./absent"], "no folder ./absent"),
        (["--batch_size", "0"], "batch_size"),
        (["--min_similarity", "0.5"], "is for --memory"),
        (["--system_prompt", "Hi."], "chat template"),
    ],
)
def test_mistakes(command, capsys, flags, message):
    assert main([*command, *flags]) == 1
    assert message in capsys.readouterr().err


def test_a_mistyped_model_folder_is_named(capsys, monkeypatch):
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    assert main(["generate", str(HELP_CHANNEL), "--model", "my-bto"]) == 1
    assert "There is no folder my-bto" in capsys.readouterr().err


def test_open_questions_are_answered_from_the_chats_own_past(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    saved_encoder()
    chat = linked_chat(*HELP_LINES, ("zed", "where is the grub menu?", None))
    chat += linked_chat(("ana", "good night", None), conversation="quiet")
    (tmp_path / "chat.jsonl").write_text("\n".join(map(json.dumps, chat)))
    assert main(["generate", "chat.jsonl", "--memory", "chat.jsonl", "--addressee", "open"]) == 0
    out, err = capsys.readouterr()
    row = json.loads(out)
    assert (row["addressee_id"], row["response"], row["sources"][0]["id"]) == ("9", "hold shift while it boots", "7")
    assert "No question is open at the end of quiet." in err


@pytest.mark.parametrize(("checkpoint", "response"), [(stock_checkpoint, "one\ntwo"), (saved_checkpoint, "one")])
def test_only_a_stock_instruct_model_replies_in_whole(generate, tmp_path, monkeypatch, checkpoint, response):
    folder = checkpoint(tmp_path, "llama")
    (tmp_path / "chat_template.jinja").write_text("{% for turn in messages %}{{ turn.content }}\n{% endfor %}")
    monkeypatch.setattr(PromptBackbone, "_reply_text", lambda *_: "one\ntwo")
    assert generate("--model", folder)[0]["response"] == response
    assert generate("--model", folder, "--multiline")[0]["response"] == "one\ntwo"
