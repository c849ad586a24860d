"""What a Python inference engine calls to say what it did.

    with otelllm.Engine("my-model") as engine, engine.start_request(prompt_tokens=12) as request:
        request.queued()
        with engine.start_step() as step:
            step.schedule(request, 12)
            step.output(request)
            step.finish(request)

Start the program with `otelllm run`, which makes traces and metrics of those calls.

A call only takes a note, which a background thread sends. So none but Engine.close and window
waits, and a bad value is dropped and counted, not raised. An Engine and a Request are safe from any
thread or task; a Step is used by one at a time. Times are readings of time.monotonic(), and default
to now.
"""

from ._engine import Engine
from ._fingerprint import Fingerprint
from ._request import Request
from ._step import Step
from ._window import window

__all__ = ["Engine", "Fingerprint", "Request", "Step", "window"]
