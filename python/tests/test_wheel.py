"""The built wheel, as a user gets it: in a new environment, with no Go and no checkout."""

import json
import os
import shutil
import struct
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest
from fakes import warnings
from wandb.proto.wandb_internal_pb2 import Record

import otelllm

PACKAGE = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """Return the bin folder of an environment that holds only the wheel."""
    home = tmp_path_factory.mktemp("venv")
    subprocess.run([sys.executable, "-m", "build", "-qw", "-o", home, PACKAGE], check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", home], check=True)
    (wheel,) = home.glob("otelllm-*.whl")
    pip = [sys.executable, "-m", "pip", "--python", home / "bin/python"]
    subprocess.run([*pip, "install", "-q", "--no-index", wheel], check=True)
    return home / "bin"


def run(venv, *command, **env):
    env |= {"PATH": str(venv), "HOME": os.getcwd()}
    return subprocess.run(command, env=env, check=True, stdout=subprocess.PIPE, text=True).stdout


RUN = ("otelllm", "run", "--metrics-addr", "127.0.0.1:0")


def test_the_minimal_engine_is_explained(venv):
    shutil.copy(PACKAGE / "examples/minimal.py", ".")
    run(venv, *RUN, "--traces-out", "traces.jsonl", "--", "python", "minimal.py")
    request = json.loads(run(venv, "otelllm", "explain", "traces.jsonl", "--json"))
    assert request["outcome"] == "length"
    assert 0.02 <= request["ttft_s"] <= request["e2e_s"] - 0.08


def test_the_plugins_load_without_their_engines_and_do_nothing(venv):
    program = """
import importlib.metadata, threading
for entry in importlib.metadata.distribution("otelllm").entry_points:
    entry.load()()
    print(entry.group)
assert threading.active_count() == 1
"""
    groups = run(venv, "python", "-c", program).split()
    assert {"vllm.general_plugins", "sglang.srt.plugins"} <= set(groups)


def history(path):
    """Yield each dict that an offline run has logged. Its file is a LevelDB log of records."""
    log, at, record = path.read_bytes(), 7, b""
    while at + 7 <= len(log):
        if (left_in_block := -at % 32768) and left_in_block < 7:
            at += left_in_block
            continue
        _checksum, size, kind = struct.unpack_from("<IHB", log, at)
        record, at = record + log[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):  # a whole record, or its last part
            items, record = Record.FromString(record).history.item, b""
            if items:
                yield {i.key or ".".join(i.nested_key): json.loads(i.value_json) for i in items}


def test_the_training_loop_logs_to_an_offline_run(venv):
    shutil.copy(PACKAGE / "examples/training_loop.py", ".")
    wandb = {"WANDB_MODE": "offline", "WANDB_ERROR_REPORTING": "false"}
    # This adds wandb, and no otelllm.
    libraries = sysconfig.get_path("purelib")
    run(venv, *RUN, "--", "python", "training_loop.py", PYTHONPATH=libraries, **wandb)

    (folder,) = Path("wandb").glob("offline-run-*")
    first, second, last = history(next(folder.glob("*.wandb")))
    for figures, tokens in ((first, 5), (second, 6)):
        assert figures["otelllm/requests/outcome/length"] == figures["otelllm/requests/count"] == 8
        assert figures["otelllm/requests/output_tokens/sum"] == 8 * tokens
        assert figures["otelllm/steps/count"] == tokens
        assert figures["otelllm/steps/batch_size/mean"] == 8
        assert figures["otelllm/requests/ttft_s/p99"] >= 0.01
    table = json.loads((folder / "files" / last["otelllm/requests.path"]).read_text())
    column = table["columns"].index("output_tokens")
    assert sorted(row[column] for row in table["data"]) == [5] * 8 + [6] * 8


def test_a_window_that_cannot_be_had_is_empty(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    assert otelllm.window(source="absent.jsonl") == otelllm.window("x", source="absent.jsonl") == {}
    assert len(warnings(caplog)) == 1
