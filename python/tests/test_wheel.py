"""The built wheel, as a user gets it: in a new environment, with no Go and no checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from fakes import warnings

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
import importlib.metadata, threading, otelllm_vllm
for entry in importlib.metadata.distribution("otelllm").entry_points:
    entry.load()()
    print(entry.group)
assert threading.active_count() == 1
"""
    assert "vllm.general_plugins" in run(venv, "python", "-c", program).split()


def test_a_window_that_cannot_be_had_is_empty(monkeypatch, caplog):
    monkeypatch.setenv("PATH", "")
    assert otelllm.window() == otelllm.window() == {}
    assert len(warnings(caplog)) == 1
