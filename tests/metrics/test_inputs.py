import gzip

import pytest

from transformers_mpdrg.metrics.inputs import read_responses


@pytest.mark.parametrize(
    ("name", "content", "expected"),
    [
        ("a.txt", "a\rb\n\nc ||| d\u2028e\n".encode(), ["a\rb", "", "c ||| d\u2028e"]),
        ("a.txt", b"a\r\n\r\n", ["a", ""]),
        ("a.txt", b"a\rb\r", ["a", "b"]),
        ("a.txt", "é\nb".encode("utf-16"), ["é", "b"]),
        ("a.txt", "é\nb".encode("utf-8-sig"), ["é", "b"]),
        ("a.txt", b'{"a": 1}\n[ok] then\n', ['{"a": 1}', "[ok] then"]),
        ("a.txt", b'{"response": "a\\nb", "text": "no"}\n\n{"text": ""}\n', ["a\nb", ""]),
        ("a.out", b'[\n "a",\n {"response": "b"}\n]', ["a", "b"]),
        ("a.jsonl.gz", gzip.compress(b'"a"\n"b"\n', mtime=0), ["a", "b"]),
    ],
)
def test_responses_are_read(tmp_path, name, content, expected):
    (tmp_path / name).write_bytes(content)
    assert read_responses(tmp_path / name) == expected


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'{"text": "a"}\n{"text": "b', "line 2: not a JSON object"),
        (b'{"output": "a"}\n{"output": "b"}', "line 1: no text under"),
        (b'{"text": "a"}\n{"text": null}', "line 2: no text under"),
        (b"PAR1\x00\x00\x01", "not a text file"),
    ],
)
def test_bad_files_are_refused(tmp_path, content, problem):
    (tmp_path / "a.txt").write_bytes(content)
    with pytest.raises(ValueError, match=problem):
        read_responses(tmp_path / "a.txt")
