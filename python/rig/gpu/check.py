"""Plants incidents in engine.py, on a GPU, and holds explain to them: check.py FOLDER [NAME...]

It needs PyTorch with CUDA, and otelllm on PATH. The recordings are left in FOLDER.
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

HERE = Path(__file__).resolve().parent
# The first finding's kind and reason. A reason of None may be any.
WANTED = {
    "healthy": None,
    "gc": ("stall", "gc"),
    "triton": ("stall", "compile"),
    "torch_compile": ("stall", "compile"),
    "long_prompt": ("prefill", None),
    "neighbour": ("slowdown", None),
    "crash": ("crash", None),
}


def diagnose(incident, folder):
    environment = os.environ | {"PYTHONPATH": str(HERE.parents[1] / "src")}
    with tempfile.TemporaryDirectory() as history:
        run = ["otelllm", "run", "--history", history, "--metrics-addr", "127.0.0.1:0"]
        run += ["--events-out", folder / f"{incident}.events.jsonl"]
        engine = [sys.executable, HERE / "engine.py", incident]
        subprocess.run([*run, "--", *engine], env=environment, timeout=300, check=False)
        explain = ["otelllm", "explain", history, "--json", "--summary"]
        return json.loads(subprocess.check_output(explain))["findings"]


def holds(wanted, findings):
    if not wanted or not findings:
        return not wanted and not findings
    kind, reason = wanted
    return findings[0]["kind"] == kind and reason in (None, findings[0].get("reason"))


def main(folder, *incidents):
    Path(folder).mkdir(parents=True, exist_ok=True)
    failed = False
    for incident in incidents or WANTED:
        findings = diagnose(incident, Path(folder))
        held = holds(WANTED[incident], findings)
        failed |= not held
        print("ok  " if held else "FAIL", incident, *(f["summary"] for f in findings), flush=True)
    sys.exit(failed)


if __name__ == "__main__":
    main(*sys.argv[1:])
