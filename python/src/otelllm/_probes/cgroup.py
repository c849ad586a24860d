"""The time for which a CPU quota has stopped the process."""

import functools
import os
from collections.abc import Iterator
from pathlib import Path

MEMBERSHIP, ROOT = Path("/proc/self/cgroup"), Path("/sys/fs/cgroup")

# The counter in cpu.stat of cgroup v2 and of v1, and the seconds in its unit.
_COUNTERS = {b"throttled_usec": 1e-6, b"throttled_time": 1e-9}


class Quota:
    """Reads the cgroups above the process that have a quota. With none, a poll costs nothing."""

    def __init__(self) -> None:
        self._limits: list[Path] | None = None
        #: The seconds so far, by the file that counts them.
        self.totals: dict[Path, float] = {}

    def search(self) -> None:
        """Find the quotas, which can be set and lifted while the process runs."""
        if self._limits is None:
            self._limits = [limit for limit in _limit_files() if limit.exists()]
        stats = [limit.with_name("cpu.stat") for limit in self._limits if _is_set(limit)]
        self.totals = {s: self.totals[s] if s in self.totals else _total(s) for s in stats}

    def throttled(self) -> float:
        """Return the seconds since the last call. They are summed over the CPUs."""
        most = 0.0
        for stat, before in self.totals.items():
            total = self.totals[stat] = _total(stat)
            most = max(most, total - before)
        return most


def _limit_files() -> Iterator[Path]:
    """Yield where a quota may be. In a container, only the top of the path is mounted."""
    for line in MEMBERSHIP.read_text().splitlines() if MEMBERSHIP.exists() else ():
        _, controllers, path = line.split(":", 2)
        group = Path(path.lstrip("/"))
        for folder in (group, *group.parents):
            if not controllers:
                yield ROOT / folder / "cpu.max"
            elif "cpu" in controllers.split(","):
                yield ROOT / "cpu" / folder / "cpu.cfs_quota_us"


def _is_set(limit: Path) -> bool:
    return not limit.read_bytes().startswith((b"max", b"-1"))


@functools.cache
def _opened(path: Path) -> int:
    # It stays open, because after each system call the writer may wait 5 ms for the GIL.
    return os.open(path, os.O_RDONLY)


def _total(stat: Path) -> float:
    words = os.pread(_opened(stat), 4096, 0).split()
    counters = zip(words[::2], words[1::2], strict=True)
    return sum(int(value) * _COUNTERS[name] for name, value in counters if name in _COUNTERS)
