"""Says why a request waits, where only vLLM's scheduler can know."""

from collections.abc import Container, Iterable
from itertools import islice
from typing import Any

from .._hooks import Hooks
from .._lines import known
from .._request import Cause

_BY_STATUS: dict[str, Cause] = {
    "WAITING_FOR_REMOTE_KVS": "remote_kv",
    "WAITING_FOR_FSM": "grammar",
    "WAITING_FOR_STRUCTURED_OUTPUT_GRAMMAR": "grammar",
}
# Older vLLM keeps no list of the requests that it skips, but puts them at the head of its queue.
_HEAD_OF_QUEUE = 256


class Waits:
    """Reports each change in the cause of a wait."""

    def __init__(self, scheduler: Any, hooks: Hooks, slots: int) -> None:
        self._scheduler, self._later = scheduler, hooks.later
        self._lora = scheduler.vllm_config.lora_config
        self._slots = slots
        self._may_skip = bool(self._lora or getattr(scheduler, "connector", None))
        #: Whether a review can find anything.
        self.possible = self._may_skip
        #: "PAUSED_NEW" or "PAUSED_ALL", in a pause.
        self.paused: str | None = None
        self._said: dict[str, Cause] = {}

    def added(self, request: Any, at: float) -> None:
        cause = "paused" if self.paused else _BY_STATUS.get(request.status.name)
        self._say(request.request_id, cause, at)

    def review(self, admitted: Container[str], at: float) -> None:
        """Look at the requests that the scheduler has just passed over."""
        if self.paused:
            return
        scheduler = self._scheduler
        # Being scheduled ends a wait, and so does leaving.
        self._said = {
            id_: cause
            for id_, cause in self._said.items()
            if id_ not in admitted and id_ in scheduler.requests
        }
        self.possible = self._may_skip or bool(self._said)
        skipped = getattr(scheduler, "deferred_waiting", None)
        if skipped is None:
            skipped = islice(scheduler.waiting, _HEAD_OF_QUEUE)
        requests = {*skipped, *(scheduler.requests[id_] for id_ in self._said)}
        adapters = self._adapters_if_full() if requests else None
        for request in requests:
            cause, lora = _BY_STATUS.get(request.status.name), request.lora_request
            if not cause and adapters and lora and lora.lora_int_id not in adapters:
                cause = "adapter"
            self._say(request.request_id, cause, at)

    def pause_changed(self, called: float, _result: None, pause_state: Any) -> None:
        self.paused = None if pause_state.name == "UNPAUSED" else pause_state.name
        for id_, request in self._scheduler.requests.items():
            status = request.status.name
            if self.paused == "PAUSED_ALL" or (self.paused and status != "RUNNING"):
                self._say(id_, "paused", called)
            elif self._said.get(id_) == "paused":
                self._say(id_, _BY_STATUS.get(status), called)

    def stepped(self, members: Iterable[str], at: float) -> None:
        """Repeat a pause for the members of a step that was under way, which ended their wait."""
        if self.paused == "PAUSED_ALL":
            for id_ in members:
                self._later({"type": "waiting", "t": at, "id": id_, "cause": "paused"})

    def _adapters_if_full(self) -> set[int] | None:
        """Return the running adapters, if only their limit keeps another one out."""
        running = self._scheduler.running
        if not self._lora or len(running) >= self._slots:
            return None
        adapters = {r.lora_request.lora_int_id for r in running if r.lora_request}
        return adapters if len(adapters) >= self._lora.max_loras else None

    def _say(self, id_: str, cause: Cause | None, at: float) -> None:
        if self._said.get(id_) == cause:
            return
        self._later(known({"type": "waiting", "t": at, "id": id_, "cause": cause}))
        if cause:
            self._said[id_], self.possible = cause, True
        else:
            del self._said[id_]
