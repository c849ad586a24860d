"""What the scheduler's thread hands to the writer's. Times are time.monotonic()."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Sequence:
    """An open sequence. Once handed over, it is the writer's to change."""

    id: str
    arrived: float
    prompt_tokens: int
    max_tokens: int | None
    lora: str | None
    trace_headers: Mapping[str, str]
    queued: float | None = None
    scheduled: float | None = None
    running: bool = False
    generated: int = 0


@dataclass(slots=True)
class Ending:
    """Sequences were ended from outside a step: all of them, if ids is None."""

    t: float
    ids: list[str] | None
    failed: bool


@dataclass(slots=True)
class Plan:
    """The start of a step."""

    t: float
    scheduled: dict[str, int]  # tokens to compute, by id
    admitted: dict[str, int]  # tokens found in the cache, by id
    preempted: list[str]


@dataclass(slots=True)
class Step:
    """A step that has ended."""

    t: float
    plan: Plan
    outputs: list[list[Any]]  # vLLM's EngineCoreOutput, by frontend
    drafts: dict[str, tuple[int, int]]  # tokens proposed and accepted, by id
    running: int
    waiting: int
    kv_usage: float
    prefix: tuple[int, int] | None  # tokens looked up and found


@dataclass(slots=True)
class Snapshot:
    """Every open sequence, in place of notes that were thrown away."""

    t: float
    lost: int
    sequences: list[Sequence]


Note = Sequence | Ending | Step | Snapshot
