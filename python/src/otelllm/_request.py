"""The handle of a request."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from time import monotonic
from typing import TYPE_CHECKING, Literal

from ._lines import fields

if TYPE_CHECKING:
    from ._engine import Engine

Outcome = Literal["stop", "length"]
Cause = Literal["slots", "kv", "adapter", "remote_kv", "grammar", "model_load", "paused", "client"]


class Request:
    """One sequence, from Engine.start_request. Calls after its first ending are ignored.

    Leaving its `with` block ends it: as an error after an exception, as an abort after a
    cancellation, and otherwise as abandoned, unless it or a step has given it an outcome.
    """

    __slots__ = ("_engine", "id")

    def __init__(self, engine: "Engine", id: str) -> None:
        self._engine = engine
        self.id = str(id)

    def queued(self, *, at: float | None = None) -> None:
        """Record that it has joined the scheduler's queue."""
        self._say("queued", at)

    def waiting(self, cause: Cause | None, *, at: float | None = None) -> None:
        """Say why it waits, until it is next scheduled or has an output. None takes that back."""
        self._say("waiting", at, cause=cause)

    def scheduled(self, *, at: float | None = None) -> None:
        """Record that it runs, in an engine without steps."""
        self._say("scheduled", at)

    def preempted(self, *, at: float | None = None) -> None:
        """Record that it has been evicted, in an engine without steps."""
        self._say("preempted", at)

    def output(self, tokens: int | None = 1, *, at: float | None = None) -> None:
        """Record tokens put out outside any step. None is a chunk of unknown size."""
        self._say("output", at, new=tokens)

    @contextmanager
    def stage(self, name: str) -> Iterator[None]:
        """Time a part of its work, such as "tokenize" or "kv_transfer"."""
        start = monotonic()
        try:
            yield
        finally:
            self.add_stage(name, start, monotonic())

    def add_stage(self, name: str, start: float, end: float) -> None:
        """Record a stage that is over."""
        self._engine._send(
            {"type": "stage", "id": self.id, "name": name, "t_start": start, "t_end": end}
        )

    def update(
        self,
        *,
        aliases: Sequence[str] | None = None,
        response_id: str | None = None,
        tenant: str | None = None,
        prompt_tokens: int | None = None,
        cached_tokens: int | None = None,
        estimated: bool | None = None,
        corrupted: bool | None = None,
        at: float | None = None,
    ) -> None:
        """Add to what is known of it. `corrupted` says that its logits held a NaN."""
        self._say("update", **fields(locals(), {"cached_tokens": "cached"}))

    def finish(
        self,
        outcome: Outcome = "stop",
        *,
        reason: str | None = None,
        output_tokens: int | None = None,
        at: float | None = None,
    ) -> None:
        """Record that it ran to its end. What the steps now open put out for it still counts.

        `reason` is the engine's own word for the ending, and `output_tokens` the total.
        """
        more = {"finish": outcome, "finish_reason": reason, "output_tokens": output_tokens}
        self._say("finish", at, after_step=self._engine._stream.latest_step, **more)

    def abort(self, *, output_tokens: int | None = None, at: float | None = None) -> None:
        """End it at once, because its client has left."""
        self._say("abort", at, output_tokens=output_tokens)

    def reject(self, error_type: str | None = None, *, at: float | None = None) -> None:
        """End it as refused. Give a class such as "prompt_too_long", never a message."""
        self._say("reject", at, reason=error_type)

    def fail(self, error_type: str | None = None, *, at: float | None = None) -> None:
        """End it at once, by the engine's fault. Give a class, never a message."""
        self._say("error", at, reason=error_type)

    def end(self, *, at: float | None = None) -> None:
        """End it as abandoned, unless it has an outcome or gets one in a step now open."""
        self._say("end", at, after_step=self._engine._stream.latest_step)

    def __enter__(self) -> "Request":
        return self

    def __exit__(self, kind: type[BaseException] | None, *rest: object) -> None:
        if kind is None:
            self.end()
        elif issubclass(kind, Exception):
            self.fail(kind.__name__)
        else:  # a cancelled task, a closed generator or an interrupt
            self.abort()

    def _say(self, type_: str, at: float | None = None, **more: object) -> None:
        note = {"type": type_, "t": monotonic() if at is None else at, "id": self.id}
        for name, value in more.items():
            if value is not None:
                note[name] = value
        self._engine._send(note)


def id_of(request: Request | str) -> str:
    """Return the id of a request that is given either way."""
    return request.id if isinstance(request, Request) else str(request)
