"""What the frontend, the scheduler and the ranks all read of SGLang."""

import importlib
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from .._engine import Engine
from .._hooks import Hooks
from .._request import Request


def module(name: str = "runtime_context") -> Any:
    """Return a module of SGLang's: by default, that of its resolved arguments and our ranks."""
    return importlib.import_module(f"sglang.srt.{name}")


def connect(hooks: Hooks, owner: object, dp_rank: int | None, **more: Any) -> Engine:
    """Start the stream of one of SGLang's parts."""
    return hooks.connect(owner, module().get_serving().served_model_name, dp_rank or 0, **more)


def is_health_check(id_: str) -> bool:
    """Return whether /health made the request. SGLang's own metrics leave those out too."""
    return id_.startswith("HEALTH_CHECK")


def end(request: Request, reason: Mapping[str, Any], tokens: int | None, at: float) -> None:
    """End a request for a finish reason of SGLang's, which calls every failure an abort."""
    kind, status = reason["type"], int(reason.get("status_code") or 0)
    if kind in ("stop", "length"):
        request.finish(kind, output_tokens=tokens, at=at)
    elif status < HTTPStatus.BAD_REQUEST:
        request.abort(output_tokens=tokens, at=at)
    # With 503, a full queue refuses a request, and a timeout breaks one off.
    elif status < 500 or (status == HTTPStatus.SERVICE_UNAVAILABLE and not tokens):
        request.reject(str(status), at=at)
    else:
        request.fail(str(status), at=at)
