"""What only an engine's HTTP server knows: the caller's trace, the tenant, the route, refusals."""

import asyncio
import contextlib
import functools
import hashlib
import os
import re
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from time import monotonic
from typing import Any

from ._engine import Engine
from ._hooks import Hooks
from ._lines import known

_CHAT = ("/chat/completions", "/chat/completions/batch")
# By the end of the path, since a server may be mounted under a prefix. The first match wins.
_OPERATIONS = {
    "chat": (*_CHAT, "/v2/chat", "/v1/messages", "/v1/responses"),
    "text_completion": ("/completions", "/generate"),
    "embeddings": ("/embeddings", "/embed", "/encode", "/pooling"),
    "classify": ("/classify",),
    "score": ("/score",),
    "rerank": ("/rerank",),
    "transcription": ("/audio/transcriptions",),
    "translation": ("/audio/translations",),
}
# Longer than any valid trace header. Headers come from clients.
MAX_HEADER = 512
_MAX_TENANT = 128
_SECRET_HEADER = re.compile(
    b"authoriz|authentic|auth$|cookie|key|token|secret|passw|credential|session|signature|jwt"
    b"|assertion|bearer|oidc-data"
)
# HTTP's schemes, the prefixes of well-known API keys, and a JSON Web Token.
_SECRET_VALUE = re.compile(b"(?i:bearer|basic) |sk-|sk_|gsk_|hf_|eyJ")
# Every API has its reply's id before any text.
_REPLY_ID = re.compile(rb'"id": ?"([\w.-]{1,128})"')
_REPLY_HEAD = 256

Message = dict[str, Any]
Send = Callable[[Message], Awaitable[None]]


class Call:
    """One HTTP request, which may become any number of the engine's."""

    def __init__(self, scope: Message, tenant_header: bytes) -> None:
        self.arrived = monotonic()
        # Starlette's request.state, where a server may leave the response's id.
        self.state: dict[str, Any] = scope.setdefault("state", {})
        path, headers = scope["path"].rstrip("/"), dict(reversed(list(scope["headers"])))
        self.path: str = path
        self.operation = next((op for op, ends in _OPERATIONS.items() if path.endswith(ends)), None)
        tenant = _tenant(tenant_header, headers.get(tenant_header, b""))
        self._fields = known({"operation": self.operation, "tenant": tenant})
        for name in ("traceparent", "tracestate"):
            if 0 < len(value := headers.get(name.encode(), b"")) <= MAX_HEADER:
                self._fields[name] = value.decode("latin-1")
        self._claimed = False
        self._status = 500  # unless the server answers
        self._error_in_stream = False
        self._reply_id: str | None = None
        self._listener: Callable[[str], None] | None = None

    def claim(self) -> dict[str, Any]:
        """Say that the engine has taken a request, and return arguments for its start_request."""
        self._claimed = True
        return self._fields

    def when_named(self, listener: Callable[[str], None]) -> None:
        """Give a function the reply's id, once there is one."""
        self._listener = None if self._reply_id else listener
        if self._reply_id:
            listener(self._reply_id)

    def watch(self, send: Send, hooks: Hooks) -> Send:
        """Return a `send` that looks at a reply's start, and on for as long as it may refuse."""

        # Not a coroutine, which would cost several times as much for each streamed token.
        def watched(message: Message) -> Awaitable[None]:
            if self._listener or not self._claimed:
                with hooks:
                    self._read(message)
            return send(message)

        return watched

    def report_refusal(self, engine: Engine) -> None:
        """Report the call, if it was answered with an error and never reached the engine."""
        if self._claimed or (self._status < 400 and not self._error_in_stream):
            return
        request = engine.start_request(at=self.arrived, **self._fields)
        if self._status < 400:
            request.reject("error_in_reply")
        elif self._status < 500 or self._status == 503:
            request.reject(str(self._status))
        else:
            request.fail(str(self._status))

    def _read(self, message: Message) -> None:
        self._status = message.get("status", self._status)
        head = bytes(message.get("body", b"")[:_REPLY_HEAD])
        self._error_in_stream |= head.startswith((b'data: {"error"', b"event: error"))
        if not self._reply_id and (found := _REPLY_ID.search(head)):
            self._reply_id = found[1].decode()
            if self._listener:
                self.when_named(self._listener)


_current: ContextVar[Call | None] = ContextVar("otelllm_call", default=None)

#: Returns the HTTP request that the running task serves, if there is one.
current_call = _current.get


def watch_http(app_class: Any, hooks: Hooks) -> None:
    """Watch every application of an ASGI class, such as FastAPI, from outside its middleware.

    Refusals go to the engine of the hooks that were given last.
    """
    inner = getattr(app_class.__call__, "otelllm_inner", app_class.__call__)
    tenant_header = os.environ.get("OTELLLM_TENANT_HEADER", "").strip().lower().encode()

    @functools.wraps(inner)
    async def serve(app: Any, scope: Message, receive: Any, send: Send) -> None:
        call = None
        if hooks.on and scope.get("method") == "POST" and "otelllm" not in scope:
            with hooks:
                call = Call(scope, tenant_header)
        if call is None:
            await inner(app, scope, receive, send)
            return
        scope["otelllm"] = True  # for an application that is mounted in this one
        token = _current.set(call)
        try:
            await inner(app, scope, receive, call.watch(send, hooks) if call.operation else send)
        except (asyncio.CancelledError, GeneratorExit):
            call.claim()  # given up, not refused
            raise
        finally:
            with contextlib.suppress(ValueError):  # closed by the garbage collector, elsewhere
                _current.reset(token)
            with hooks:
                if call.operation and hooks.engine:
                    call.report_refusal(hooks.engine)

    serve.otelllm_inner = inner  # type: ignore[attr-defined]
    app_class.__call__ = serve


def _tenant(header: bytes, value: bytes) -> str | None:
    """Return a tenant as the proxy would: its digest, if it may be a credential or is no name."""
    name = value.decode(errors="replace")
    is_name = len(value) <= _MAX_TENANT and name.isprintable() and "\ufffd" not in name
    if value and (not is_name or _SECRET_HEADER.search(header) or _SECRET_VALUE.match(value)):
        return f"sha256:{hashlib.sha256(value).hexdigest()[:12]}"
    return name or None
