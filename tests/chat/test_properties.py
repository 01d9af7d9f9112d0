import gzip
import io
import json
import zipfile
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from transformers_mpdrg.chat.errors import ChatError
from transformers_mpdrg.chat.loading import read_messages
from transformers_mpdrg.chat.readers import READERS
from transformers_mpdrg.chat.saving import write_messages
from transformers_mpdrg.core.schema import COLUMNS

SAMPLES = Path(__file__).parent / "samples"
FILES = sorted(path.relative_to(SAMPLES).as_posix() for path in SAMPLES.rglob("*.*"))
seeded = settings(
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=40,
    suppress_health_check=list(HealthCheck),
)
any_text = st.text(st.characters(exclude_categories=()), max_size=12)
ids = st.sampled_from(["0", "1", "2", "1~2", " 1", 1, 2.0, "7.0", "nan", "[1]", 1234567890123456789, None])
scalars = st.none() | st.booleans() | st.integers() | st.floats() | any_text | ids
json_values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["id", "text", "type"]), inner),
    max_leaves=3,
)
messages = st.fixed_dictionaries(
    {"speaker": any_text, "text": any_text},
    optional={
        "conversation": st.sampled_from(["a", "b", "a~2", " a"]),
        "id": ids,
        "speaker_name": any_text,
        "time": st.floats(0, 2e9),
        "kind": st.sampled_from(["message", "system"]),
        "reply_to": ids | st.lists(ids, max_size=3),
        "reply_source": st.sampled_from(["given", "parser", None]),
        "reply_confidence": st.floats(0, 1),
        "thread": ids,
        "is_target": st.booleans(),
    },
)


def check(chat, read):
    """The table's promises hold, and converting again changes nothing."""
    conversations = [(name, list(rows)) for name, rows in groupby(chat, lambda message: message["conversation"])]
    assert len(conversations) == len(dict(conversations))
    for _, rows in conversations:
        earlier = []
        for message in rows:
            assert tuple(message) == COLUMNS
            assert message["id"] and message["id"] not in earlier
            assert (message["reply_to"] or []) == [id for id in earlier if id in (message["reply_to"] or [])]
            assert message["kind"] == "message" or message["reply_to"] == []
            earlier.append(message["id"])
    text = io.StringIO()
    write_messages(chat, text)
    assert read(text.getvalue(), "again.jsonl", quiet=True) == chat


def read_or_refuse(read, content, **options):
    chat = []
    with suppress(ChatError):
        chat = read(content, quiet=True, **options)
    if chat:
        check(chat, read)


@pytest.mark.parametrize("pseudonyms", [False, True])
def test_every_sample_round_trips(read, pseudonyms):
    check(list(read_messages(SAMPLES, pseudonyms=pseudonyms)), read)


@settings(seeded, max_examples=3 * seeded.max_examples)
@given(st.lists(messages, min_size=1, max_size=6))
def test_any_chat_round_trips(read, chat):
    check(list(read_messages(chat, quiet=True)), read)


@pytest.mark.parametrize("name", FILES)
def test_any_format_may_be_forced_on_any_file(read, name):
    for format in READERS:
        read_or_refuse(read, (SAMPLES / name).read_bytes(), format=format)


def zipped(content):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo("chat.txt"), content, zipfile.ZIP_DEFLATED)
    return buffer.getvalue()


def as_parquet(content):
    import pyarrow.csv
    import pyarrow.parquet

    buffer = io.BytesIO()
    options = pyarrow.csv.ParseOptions(newlines_in_values=True)
    pyarrow.parquet.write_table(pyarrow.csv.read_csv(io.BytesIO(content), parse_options=options), buffer)
    return buffer.getvalue()


PACKINGS = [
    zipped,
    as_parquet,
    lambda content: gzip.compress(content, mtime=0),
    lambda content: content.decode().encode("utf-16"),
]


@pytest.mark.parametrize(
    ("name", "pack"), [*((name, bytes) for name in FILES), *(("table.csv", pack) for pack in PACKINGS)]
)
@seeded
@given(st.randoms(use_true_random=True))
def test_damaged_bytes_give_a_chat_or_our_error(read, name, pack, random):
    content = pack((SAMPLES / name).read_bytes())
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(content) + 1)
        insert = random.choice(
            [b"", random.randbytes(1), bytes(random.choices(b'"\n\r\0,:9[{-', k=random.randint(1, 3)))]
        )
        content = (
            content[:at] + insert + (content[at + random.choice([0, 1, 1, 20]) :] if random.random() < 0.85 else b"")
        )
    read_or_refuse(read, content)


def slots(value):
    """Every list or object in a JSON value, with each of its keys."""
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from slots(value[key])


@pytest.mark.parametrize("name", [name for name in FILES if ".json" in name])
@seeded
@given(st.randoms(use_true_random=True), st.lists(json_values, min_size=1, max_size=3))
def test_wrong_json_values_give_a_chat_or_our_error(read, name, random, replacements):
    text = (SAMPLES / name).read_text("utf-8")
    values = [json.loads(part) for part in (text.splitlines() if name.endswith("l") else [text])]
    for replacement in replacements:
        holder, key = random.choice(list(slots(values)))
        holder[key] = replacement
    read_or_refuse(read, "\n".join(map(json.dumps, values)))


@pytest.mark.parametrize(
    "start", ["", "[10:00] <a> ", "[10:00] ", "30/01/24, 10:00 - ", "30/01/24, 10:00 - a: ", "user,text,time\na,b,"]
)
@pytest.mark.parametrize("unit", [" ", "1", "<", "1/", "a ", "[", '"', "(a@"])
def test_long_repetitive_lines_finish(read, start, unit):
    read_or_refuse(read, start + unit * 30_000 + "!", pseudonyms=unit == "(a@")
