import json
from pathlib import Path

import pytest

from transformers_mpdrg.chat.loading import read_messages


@pytest.fixture(scope="session")
def samples():
    """Small model-written chats, one for each format."""
    return Path(__file__).parent / "samples"


@pytest.fixture
def read(tmp_path):
    """Write text, bytes or a JSON value to a file, and read it as a chat."""

    def write_and_read(content, name="chat.txt", **options):
        if not isinstance(content, str | bytes):
            content = json.dumps(content)
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return list(read_messages(path, **options))

    return write_and_read
