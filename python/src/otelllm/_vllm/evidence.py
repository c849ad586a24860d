"""Tells of the work that holds up vLLM's steps, but is not their tokens."""

import importlib
from collections.abc import Collection
from typing import Any

from .._hooks import Evidence, Hooks


def watch_grammar_masks(scheduler: Any, hooks: Hooks) -> None:
    evidence = Evidence("grammar", hooks)

    def built(called: float, _masks: Any, _requests: Any, ids: Collection[str], *_: Any) -> None:
        evidence.since(called, ids)

    with evidence:
        evidence.wrap(scheduler.structured_output_manager, "grammar_bitmask", built)


class AdapterLoads:
    """Times a worker's reading of LoRA adapters, and its copying of them to the device."""

    def __init__(self, worker: Any, hooks: Hooks) -> None:
        #: The requests that the step under way admits. Only they can bring a new adapter.
        self.admitted: Collection[Any] = ()
        self._worker = worker
        self._evidence = Evidence("adapter_load", hooks)

    def watch(self, *_: Any, **__: Any) -> None:
        """Hook the worker's manager of adapters, which exists once the model is loaded."""
        with self._evidence:
            self._evidence.wrap(self._worker.model_runner.lora_manager, "add_adapter", self._added)

    def _added(self, called: float, _result: bool, lora_request: Any) -> None:
        users = [new.req_id for new in self.admitted if new.lora_request == lora_request]
        self._evidence.since(called, users[:1])


class Compiles:
    """Follows the monitor with which newer vLLM warns of a kernel that compiles while it serves."""

    def __init__(self, hooks: Hooks) -> None:
        #: The kernel that has been compiled in the worker's current call.
        self.kernel: str | None = None
        self._evidence = Evidence("compile", hooks)
        with self._evidence:
            try:
                monitor = importlib.import_module("vllm.utils.jit_monitor")
            except ModuleNotFoundError:
                return
            self._evidence.wrap(monitor, "_handle_jit_event", before=self._noticed)

    def report(self, called: float) -> None:
        """Give the whole of the worker's call: the monitor does not time a compile."""
        kernel, self.kernel = self.kernel, None
        self._evidence.since(called, where=kernel)

    def _noticed(self, *, backend: str, fn_name: str, **_: Any) -> None:
        if backend != "Triton":  # every Engine times those
            self.kernel = f"{fn_name} ({backend})"
