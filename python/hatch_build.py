"""Builds the otelllm command with Go, and puts it in the wheel.

GOOS and GOARCH choose another platform than this one.
"""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

# The command links no C library, so one Linux wheel serves for both glibc and musl.
PLATFORM_TAGS = {
    ("linux", "amd64"): "manylinux_2_17_x86_64.musllinux_1_1_x86_64",
    ("linux", "arm64"): "manylinux_2_17_aarch64.musllinux_1_1_aarch64",
    ("linux", "ppc64le"): "manylinux_2_17_ppc64le.musllinux_1_1_ppc64le",
    ("linux", "s390x"): "manylinux_2_17_s390x.musllinux_1_1_s390x",
    ("darwin", "amd64"): "macosx_12_0_x86_64",
    ("darwin", "arm64"): "macosx_12_0_arm64",
    ("windows", "amd64"): "win_amd64",
    ("windows", "arm64"): "win_arm64",
}


class CommandHook(BuildHookInterface):  # type: ignore[misc]  # hatchling is only in the build's environment
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        checkout = Path(self.root).parent
        if not (checkout / "go.mod").exists():
            raise SystemExit("otelllm is built from a whole checkout, not from python/ alone.")
        if not shutil.which("go"):
            raise SystemExit("Building otelllm needs Go on PATH. A built wheel needs none.")
        system, machine = subprocess.check_output(
            ["go", "env", "GOOS", "GOARCH"], cwd=checkout, text=True
        ).split()
        if (system, machine) not in PLATFORM_TAGS:
            raise SystemExit(f"There is no otelllm wheel for {system}/{machine}.")

        self._stage = Path(tempfile.mkdtemp())
        command = self._stage / ("otelllm.exe" if system == "windows" else "otelllm")
        subprocess.run(
            ["go", "build", "-trimpath", "-ldflags=-s -w", "-o", command, "./cmd/otelllm"],
            cwd=checkout,
            env=os.environ | {"CGO_ENABLED": "0"},
            check=True,
        )
        build_data["shared_scripts"][str(command)] = command.name
        build_data["extra_metadata"][str(checkout / "LICENSE")] = "LICENSE"
        build_data["tag"] = f"py3-none-{PLATFORM_TAGS[system, machine]}"
        build_data["pure_python"] = False

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        shutil.rmtree(self._stage)
