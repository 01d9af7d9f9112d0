import multiprocessing
import os
import select
import subprocess
import sys

import numpy as np
import pytest
from parser_chats import help_channel

from transformers_mpdrg.core.mentions import Roster
from transformers_mpdrg.parsing import parallel
from transformers_mpdrg.parsing.network.decoding import BLOCK
from transformers_mpdrg.parsing.network.labels import without_link
from transformers_mpdrg.parsing.network.structure import StructureModel


@pytest.mark.parametrize("one_long_thread", [False, True])
def test_workers_give_exactly_what_one_process_gives(monkeypatch, one_long_thread):
    monkeypatch.setenv("MPDRG_LAZY_IMPORT", "1")  # or each worker imports torch
    monkeypatch.setattr(parallel, "_CHUNK", 2 * BLOCK)
    rows = [{**without_link(row), "id": str(at)} for at, row in enumerate(help_channel() * 13)]
    if one_long_thread:  # two branches that parted too long ago for a worker to know that they are one thread
        rows = [row for row in rows if row["kind"] == "message"]
        for at in range(2, 2000):
            rows[at]["reply_to"] = [rows[at - 2]["id"]]
        rows[1]["reply_to"] = [rows[0]["id"]]
    model = StructureModel.from_pretrained()
    for found, expected in zip(parallel.rank_in_parallel(model, rows, 2), model.rank(rows), strict=True):
        assert found.ids == expected.ids and np.array_equal(found.log_probs, expected.log_probs)


def test_a_killed_worker_changes_no_link(monkeypatch, caplog):
    monkeypatch.setenv("MPDRG_LAZY_IMPORT", "1")
    monkeypatch.setattr(parallel, "_CHUNK", 2 * BLOCK)
    rows = [{"id": str(at), "speaker": f"p{at % 7}", "text": f"word{at % 11}"} for at in range(9 * BLOCK)]
    others = set(multiprocessing.active_children())

    def killing_a_worker():
        for at, row in enumerate(rows):
            if at == 5 * BLOCK:
                for worker in list(set(multiprocessing.active_children()) - others)[:1]:
                    worker.kill()
            yield row

    model = StructureModel.from_pretrained()
    for found, expected in zip(parallel.rank_in_parallel(model, killing_a_worker(), 2), model.rank(rows), strict=True):
        assert found.ids == expected.ids and np.array_equal(found.log_probs, expected.log_probs)
    assert "A worker was killed" in caplog.text


def test_workers_end_with_a_parent_that_is_killed():
    program = """
import itertools, time
from transformers_mpdrg import DiscourseParser
from transformers_mpdrg.parsing import parallel
parallel._CHUNK = 2 * parallel.BLOCK
rows = DiscourseParser().stream(({"id": str(at), "speaker": "a", "text": ""} for at in itertools.count()), workers=2)
print(next(rows)["id"], flush=True)
time.sleep(600)
"""
    environment = os.environ | {"MPDRG_LAZY_IMPORT": "1"}
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment) as parent:
        assert parent.stdout.readline() == b"0\n"
        parent.kill()
        # The workers and their resource tracker share the pipe, so it ends only when they all have.
        assert select.select([parent.stdout], [], [], 120)[0] and parent.stdout.read() == b""


def test_speakers_who_share_a_first_word_are_told_apart():
    roster = Roster()
    for number in range(1000):
        roster.add(f"User {number}")
    assert [mention.speaker for mention in roster.mentioned("User 12: ask User 120")] == ["User 12", "User 120"]
