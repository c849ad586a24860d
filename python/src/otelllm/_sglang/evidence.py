"""Tells of the work that holds up SGLang's batches, but is not their tokens."""

import importlib
from typing import Any

from .._hooks import Evidence, Hooks, only


class Delays:
    """Times a rank's grammar masks, encoder and adapter loads, and finds whose they are."""

    def __init__(self, scheduler: Any, hooks: Hooks) -> None:
        #: The requests of the batch that was launched last.
        self.reqs: list[Any] = []
        self._grammar = Evidence("grammar", hooks)
        self._encoder = Evidence("encoder", hooks)
        self._adapter = Evidence("adapter_load", hooks)
        with self._grammar.guard():
            self._grammar.wrap(_module("sampling.grammar_mask"), "build_grammar_mask", self._masked)
            if not scheduler.spec_algorithm.is_none():
                pipeline = _module("sampling.sampling_pipeline")
                self._grammar.wrap(pipeline, "build_verify_grammar_mask", self._masked)
        with self._encoder.guard():
            self._encoder.wrap(_module("managers.mm_utils"), "embed_mm_inputs", self._encoded)
        with self._adapter.guard():
            if scheduler.enable_lora:
                manager = scheduler.tp_worker.model_runner.lora_manager
                self._adapter.wrap(manager, "load_lora_adapter", self._read)
                self._adapter.wrap(manager.memory_pool, "load_lora_weight_to_buffer", self._copied)

    def _masked(self, called: float, mask: Any, *_: Any, **__: Any) -> None:
        if mask is not None:
            self._grammar.since(called, only([req.rid for req in self.reqs if req.grammar]))

    def _encoded(self, called: float, *_: Any, **__: Any) -> None:
        self._encoder.since(called, only([req.rid for req in self.reqs if req.multimodal_inputs]))

    def _read(self, called: float, *_: Any, **__: Any) -> None:
        self._adapter.since(called)

    def _copied(self, called: float, _result: None, uid: str | None, *_: Any, **__: Any) -> None:
        users = (req.rid for req in self.reqs if uid and req.lora_id == uid)
        self._adapter.since(called, next(users, None))


def _module(name: str) -> Any:
    return importlib.import_module(f"sglang.srt.{name}")
