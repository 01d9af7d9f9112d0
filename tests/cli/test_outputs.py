"""No verb replaces, or reads again, what it was given to read."""

import os
from pathlib import Path

import pytest

from mpdrg.cli import main

CHAT = "id,speaker,text,reply_to\n1,ana,wifi drops,[]\n2,bo,which card?,1\n"


@pytest.fixture(autouse=True)
def export(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkdir("export")
    Path("export/chat.csv").write_text(CHAT)
    os.symlink("export/chat.csv", "link.csv")


@pytest.mark.parametrize(
    "command",
    [
        "view export/chat.csv -o export/chat.csv",
        "view export/chat.csv -o link.csv",
        "view export/*.csv -o export/../export/chat.csv",
        "view export -o link.csv",
        "convert export -o export/chat.csv",
        "convert other.csv --corrections link.csv -o link.csv",
        "evaluate links --predictions other.csv --references link.csv -o link.csv",
    ],
)
def test_an_input_is_not_replaced(command, capsys):
    assert main([*command.split(), "--overwrite"]) == 1
    assert "The output" in capsys.readouterr().err
    assert Path("export/chat.csv").read_text() == CHAT


def test_an_output_in_the_input_folder_is_not_read_again(capsys):
    command = ["convert", "export", "-o", "export/all.jsonl", "--overwrite"]
    assert [main(command), main(command)] == [0, 1]
    assert "lies inside the input export" in capsys.readouterr().err
    assert len(Path("export/all.jsonl").read_text().splitlines()) == 2


def test_a_page_can_live_beside_its_export():
    command = ["view", "export", "-o", "export/threads.html", "--overwrite"]
    assert [main(command), main(command)] == [0, 0]
