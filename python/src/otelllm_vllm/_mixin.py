"""The hooks in the scheduler, and the wall between them and our own faults."""

import contextlib
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from ._log import warn_off
from ._watcher import Watcher

if TYPE_CHECKING:
    from vllm.v1.core.sched.scheduler import Scheduler as _Base
else:
    _Base = object


class TelemetryMixin(_Base):  # type: ignore[misc]  # vLLM's types are not installed
    """Reports what the scheduler after it in the list of bases does.

        class Watched(TelemetryMixin, MyScheduler): ...

    Arguments, results and exceptions pass through unchanged. A fault of the
    mixin's own turns telemetry off, with one warning.
    """

    __watcher: Watcher | None = None

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        try:
            self.__watcher = Watcher(self)
        except Exception as fault:
            warn_off(fault)

    def add_request(self, request: Any, *args: Any, **kwargs: Any) -> Any:
        result = super().add_request(request, *args, **kwargs)
        self.__tell(Watcher.added, request)
        return result

    def finish_requests(
        self,
        request_ids: str | Iterable[str] | None,
        finished_status: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        ids = None
        if isinstance(request_ids, str):
            ids = [request_ids]
        elif request_ids is not None:
            request_ids = ids = list(request_ids)  # an iterator can be read only once
        result = super().finish_requests(request_ids, finished_status, *args, **kwargs)
        self.__tell(Watcher.finished, ids, finished_status)
        return result

    def schedule(self, *args: Any, **kwargs: Any) -> Any:
        self.__tell(Watcher.before_schedule)
        output = super().schedule(*args, **kwargs)
        self.__tell(Watcher.after_schedule, output)
        return output

    def update_from_output(
        self, scheduler_output: Any, model_runner_output: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self.__tell(Watcher.before_update, scheduler_output, model_runner_output)
        result = super().update_from_output(scheduler_output, model_runner_output, *args, **kwargs)
        self.__tell(Watcher.after_update, scheduler_output, result)
        return result

    def shutdown(self, *args: Any, **kwargs: Any) -> Any:
        self.__tell(lambda watcher: watcher.writer.close())
        return super().shutdown(*args, **kwargs)

    def __tell(self, hook: Callable[..., None], *args: Any) -> None:
        watcher = self.__watcher
        if watcher is None:
            return
        try:
            hook(watcher, *args)
        except Exception as fault:
            self.__watcher = None
            with contextlib.suppress(Exception):
                watcher.writer.give_up(fault)
