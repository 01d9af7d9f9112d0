"""One process on each node prepares the data, and the others outwait their group's timeout."""

import time
from datetime import timedelta

import pytest
import torch
from processes import run_ranks
from runs import EXAMPLES, before_call, skip_the_curve

from mpdrg.cli import main
from mpdrg.verbs.train import read_settings
from transformers_mpdrg.core.errors import InputError
from transformers_mpdrg.data import cache
from transformers_mpdrg.recipes import run
from transformers_mpdrg.recipes.settings import build_options
from transformers_mpdrg.runs.distributed import waiting

TINY = str(EXAMPLES / "recipes" / "tiny.yaml")


def prepare_twice(folder):
    settings, reading = read_settings(TINY, ["--use_cpu", f"--output_dir={folder}", "--validation_share=0"])
    options, args = build_options(settings)
    reads, makes = before_call(run, "load_chat", 0, None), before_call(cache, "make_examples", 0, None)
    fingerprints = {run.build_trainer(options, args, reading).rounds.table.fingerprint for _ in range(2)}
    options.train_file = [f"{folder}/missing.log"]
    with pytest.raises((InputError, OSError), match="missing.log"):
        run.build_trainer(options, args, reading)
    return len(reads), len(makes), fingerprints


def test_one_process_a_node_prepares_and_a_second_run_only_reads(tmp_path, monkeypatch):
    monkeypatch.setenv("MPDRG_CACHE", str(tmp_path / "cache"))
    first, second = run_ranks(prepare_twice, str(tmp_path / "run"))
    assert (first[:2], second[:2]) == ((3, 1), (0, 0))
    assert first[2] == second[2] and len(first[2]) == 1


def outwait_the_timeout(folder):
    _, args = build_options(read_settings(TINY, ["--use_cpu", f"--output_dir={folder}"])[0])
    args.distributed_state.wait_for_everyone()
    torch.distributed.distributed_c10d._set_pg_timeout(timedelta(seconds=4))
    waiting.SECONDS_BETWEEN_MEETINGS = 0.1
    return waiting.once_on_each_node(lambda: time.sleep(5 * args.process_index) or args.process_index)


def test_a_node_waits_for_a_slower_one_past_the_groups_timeout(tmp_path):
    assert run_ranks(outwait_the_timeout, str(tmp_path), nodes=2) == [0, 1]


def pilot(folder):
    skip_the_curve()
    return main(["train", TINY, "--pilot", "--use_cpu", f"--output_dir={folder}", "--shard_size=32", "--window=3"])


def test_a_pilot_runs_on_two_processes(tmp_path):
    assert run_ranks(pilot, str(tmp_path / "run")) == [0, 0]
    assert " 2 steps" in (tmp_path / "run-pilot" / "forecast.md").read_text()
