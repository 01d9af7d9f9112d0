"""Runs a test's function in processes of its own, forked from one that has already imported the libraries."""

import gc
import multiprocessing
import os
import pickle
import runpy
import signal
import socket
import sys
import tempfile
import time
from contextlib import suppress
from multiprocessing import forkserver
from multiprocessing.connection import wait
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import torch

TIMEOUT = 300
ENVIRONMENT = {
    "CUDA_VISIBLE_DEVICES": "",  # CUDA does not survive a fork, and merely importing some libraries starts it
    "OMP_NUM_THREADS": "1",
    "TORCHDYNAMO_DISABLE": "1",  # or DeepSpeed imports the compiler, for an optimizer that is not in use
    "PYTHONPATH": os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")])),
}
# A fork server has only imported modules, so unlike pytest's process it has no threads or locks to inherit.
CONTEXT = multiprocessing.get_context("forkserver")
CONTEXT.set_forkserver_preload(["preloaded"])


class Outcome(NamedTuple):
    """How a process ended: its exit code, what its function returned, and all that it printed."""

    code: int
    value: Any
    output: str


def _main(file, name, arguments, environment, record):
    os.setpgid(0, 0)
    gc.freeze()  # accelerate collects garbage, which would copy every inherited page
    os.environ.clear()
    os.environ.update(environment)
    tempfile.tempdir = str(record.parent)
    torch.set_num_threads(1)
    with open(record.with_suffix(".log"), "w") as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
    value = runpy.run_path(file)[name](*arguments)
    sys.stdout.flush()
    record.write_bytes(pickle.dumps(value))


def run_processes(function, arguments, environments):
    """Call `function(*arguments)` once for each set of environment variables, all at the same time."""
    with mock.patch.dict(os.environ, ENVIRONMENT):
        forkserver.ensure_running()
        inherited = dict(os.environ)
    with tempfile.TemporaryDirectory() as folder:
        records = [Path(folder, str(number)) for number in range(len(environments))]
        where = (function.__code__.co_filename, function.__name__)
        processes = [
            CONTEXT.Process(target=_main, args=(*where, arguments, inherited | environment, record))
            for environment, record in zip(environments, records, strict=True)
        ]
        deadline = time.monotonic() + TIMEOUT
        try:
            for process in processes:
                process.start()
            while (running := [p.sentinel for p in processes if p.is_alive()]) and time.monotonic() < deadline:
                wait(running, timeout=1)
                if any(process.exitcode for process in processes):
                    deadline = min(deadline, time.monotonic() + 5)  # its peers may be waiting for it
        finally:
            for process in (process for process in processes if process.pid):
                if process.is_alive():
                    with suppress(ProcessLookupError):
                        os.killpg(process.pid, signal.SIGKILL)
                    process.kill()
                process.join()
        return [
            Outcome(
                process.exitcode,
                pickle.loads(record.read_bytes()) if record.exists() else None,
                record.with_suffix(".log").read_text(errors="replace"),
            )
            for process, record in zip(processes, records, strict=True)
        ]


def run_alone(function, *arguments):
    """The `Outcome` of one process, which may well die."""
    return run_processes(function, arguments, [{}])[0]


def run_ranks(function, *arguments, nodes=1):
    """What `function` returns on each of two ranks, started as torchrun would on one node or on two."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        store = torch.distributed.TCPStore(
            "127.0.0.1", port, is_master=True, wait_for_workers=False, master_listen_fd=listener.detach()
        )
    shared = {
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(store.port),
        "TORCHELASTIC_USE_AGENT_STORE": "True",
        "GLOO_SOCKET_IFNAME": "lo",
        "WORLD_SIZE": "2",
        "LOCAL_WORLD_SIZE": str(2 // nodes),
    }
    ranks = [shared | {"RANK": str(rank), "LOCAL_RANK": str(rank if nodes == 1 else 0)} for rank in range(2)]
    outcomes = run_processes(function, arguments, ranks)
    report = "\n".join(f"rank {rank} ended with {o.code}:\n{o.output[-5000:]}" for rank, o in enumerate(outcomes))
    assert [outcome.code for outcome in outcomes] == [0, 0], report
    return [outcome.value for outcome in outcomes]
