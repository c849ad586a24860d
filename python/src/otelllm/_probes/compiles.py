"""The compiles of Triton and of torch.compile, if the engine has imported them."""

import math
import sys
from collections.abc import Callable
from time import monotonic
from typing import Any

from .._log import Guard


class Compiles(Guard):
    """Tells of each compile as it ends, by calling `ended` with its seconds."""

    def __init__(self, ended: Callable[[float], None]) -> None:
        super().__init__("the evidence for compile")
        self._ended, self._has_triton, self._dynamo_began = ended, False, math.inf

    def search(self) -> None:
        """Hook the compilers that are there. One that is still being imported is left for later."""
        triton = getattr(sys.modules.get("triton.knobs"), "compilation", None)
        if triton and not self._has_triton:
            # Not the JIT's hooks: with one set, Triton fails on a constant that JSON cannot hold.
            self._has_triton, triton.listener = True, self._before(triton.listener)
        dynamo = getattr(sys.modules.get("torch._dynamo.callback"), "callback_handler", None)
        # torch._dynamo.reset() clears the callbacks.
        if dynamo and self._begin_dynamo not in dynamo.start_callbacks:
            dynamo.register_start_callback(self._begin_dynamo)
            dynamo.register_end_callback(lambda *_: self._ended(monotonic() - self._dynamo_began))

    def _before(self, theirs: Callable[..., None] | None) -> Callable[..., None]:
        def listener(*args: Any, **kwargs: Any) -> None:
            if self.on:
                with self:
                    self._ended(kwargs["times"].total / 1e6)
            if theirs:
                theirs(*args, **kwargs)

        return listener

    def _begin_dynamo(self, *_: object) -> None:
        self._dynamo_began = monotonic()
