import json
from pathlib import Path

import pytest

from transformers_mpdrg.chat.loading import read_messages


def write(path, content):
    if not isinstance(content, str | bytes):
        content = json.dumps(content)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


@pytest.fixture(scope="session")
def samples():
    """Small model-written chats, one for each format."""
    return Path(__file__).parent / "samples"


@pytest.fixture
def read(tmp_path):
    """Write text, bytes or a JSON value to a file, and read it as a chat."""

    def write_and_read(content, name="chat.txt", **options):
        return list(read_messages(write(tmp_path / name, content), **options))

    return write_and_read


@pytest.fixture
def folder(tmp_path):
    """Make a folder from a dict of paths to text, bytes or JSON values."""

    def write_folder(files):
        for name, content in files.items():
            write(tmp_path / "export" / name, content)
        return tmp_path / "export"

    return write_folder


@pytest.fixture(scope="session")
def safety():
    """Model-written exports with private conversations and several names for each person."""
    return Path(__file__).parent / "safety"
