"""Reports what was read of vLLM's scheduler. This runs later, on the writer's thread."""

from collections.abc import Container, Iterable
from typing import Any

from .._engine import Engine
from .._profiler import Profiler
from .._request import Cause
from .._step import Step
from .requests import describe, fingerprint, guess_parent

# Far more than any pipeline holds; bounds the steps whose results never come.
_MAX_IN_FLIGHT = 256

#: Of a step: the outputs that may not be one plain token, the members with no output, each
#: draft's tokens proposed and accepted, and the streaming sessions that have ended only a turn.
Outcome = tuple[list[Any], Iterable[str], dict[str, tuple[int, int]], Container[str]]


class Steps:
    """Makes the API's calls for one scheduler."""

    def __init__(self, engine: Engine, caches: bool) -> None:
        self._engine, self._caches = engine, caches
        self._profiler = Profiler()
        self._profiled = 0  # the number of the latest step that a worker profiles
        # Async scheduling and pipelines plan several steps before the first one ends.
        self._in_flight: dict[int, tuple[Step, dict[str, int]]] = {}
        # The open requests, with the tokens whose KV comes from elsewhere for their next admission.
        self._open: dict[str, int] = {}
        self._kv_usage: float | None = None
        # The steps in flight that run the encoder, with the request to blame.
        self._encoding: dict[int, str | None] = {}
        # When the device became free for the step that is first in flight.
        self._free_since = 0.0

    def queued(self, request: Any, at: float) -> None:
        id_, facts = request.request_id, describe(request, at)
        facts |= guess_parent(id_)
        if self._caches:
            facts["fingerprint"] = fingerprint(request)
        self._open[id_] = 0
        handle = self._engine.start_request(id_, prompt_tokens=request.num_prompt_tokens, **facts)
        handle.queued(at=at)

    def transferring(self, id_: str, tokens: int) -> None:
        if id_ in self._open:
            self._open[id_] = tokens

    def aborted(self, ids: list[str], at: float) -> None:
        for id_ in ids:
            self._open.pop(id_, None)
            self._engine.request(id_).abort(at=at)

    def aborted_all_but(self, left: set[str], at: float) -> None:
        self.aborted([id_ for id_ in self._open if id_ not in left], at)

    def failed(self, id_: str, error_type: str, at: float) -> None:
        self._open.pop(id_, None)
        if error_type == "invalid_grammar":  # the client's fault
            self._engine.request(id_).reject(error_type, at=at)
        else:
            self._engine.request(id_).fail(error_type, at=at)

    def kv_usage(self, share: float, at: float) -> None:
        if share != self._kv_usage:
            self._kv_usage = share
            self._engine.kv_usage(min(max(share, 0.0), 1.0), at=at)

    def started(
        self,
        number: int,
        start: float,
        planned: float,
        tokens: dict[str, int],
        total_tokens: int,
        admitted: dict[str, tuple[int, Any]],
        preempted: Iterable[str] | None,
    ) -> None:
        step = self._engine.start_step(number=number, at=start)
        step.add_phase("schedule", start, planned)
        # A member that is not running is either admitted here, or has ended and will be silent.
        step._decode_vouched(tokens)
        for id_ in preempted or ():
            step.preempt(id_)
        beyond_one_each = total_tokens - len(tokens)
        for id_, (computed, prefill_stats) in admitted.items():
            self._admit(step, id_, computed, prefill_stats)
            step.schedule(id_, tokens[id_])
            beyond_one_each -= tokens[id_] - 1
        if beyond_one_each:
            for id_, count in tokens.items():
                if count != 1 and id_ not in admitted:
                    step.schedule(id_, count)

        if not self._in_flight:
            self._free_since = planned
        self._in_flight[number] = step, tokens
        self._in_flight.pop(number - _MAX_IN_FLIGHT, None)
        self._encoding.pop(number - _MAX_IN_FLIGHT, None)
        if self._profiler.is_due(number):
            self._profiled = number
        if self._profiled in self._in_flight:
            # The profiler holds up the steps that overlap its own, too.
            for overlapping, _ in self._in_flight.values():
                overlapping.profiled()

    def limited(self, number: int, limit: Cause) -> None:
        self._in_flight[number][0].limit(limit)

    def encodes(self, number: int, request: str | None) -> None:
        self._encoding[number] = request

    def finished(
        self, number: int | None, end: float, outcome: Outcome, stats: Any, kv_usage: float
    ) -> None:
        prefix = stats and stats.prefix_cache_stats
        external = getattr(stats, "connector_prefix_cache_stats", None)
        if number in self._in_flight:
            step, members = self._in_flight.pop(number)
            if number in self._encoding:
                # A worker only launches the encoder, so its part of the step is not known.
                request = self._encoding.pop(number)
                self._engine.evidence("encoder", self._free_since, end, request=request)
            self._free_since = end
        elif (prefix and (prefix.queries or prefix.reset)) or (external and external.queries):
            step, members = self._engine.start_step(at=end), {}
        else:  # an engine that waits for remote KV blocks spins through empty steps
            self.kv_usage(kv_usage, end)
            return
        if prefix:
            step.lookups("prefix", prefix.queries, prefix.hits)
            if prefix.reset:
                step.cache_reset()
        if external:
            step.lookups("external", external.queries, external.hits)
        self._kv_usage = kv_usage
        step.kv_usage(min(max(kv_usage, 0.0), 1.0))
        cut_short = self._put_out(step, members, outcome)
        step.end(at=end)
        for id_, reason in cut_short:
            if reason == "turn":
                self._engine.request(id_).waiting("client", at=end)
            elif reason == "abort":
                self.aborted([id_], end)
            else:  # the only failure inside a step
                self.failed(id_, "grammar_rejected_token", end)

    def _admit(self, step: Step, id_: str, computed: int, prefill_stats: Any) -> None:
        if prefill_stats:  # newer vLLM, at a first admission
            cached = prefill_stats.num_local_cached_tokens
            transferred = prefill_stats.num_external_cached_tokens
        else:
            transferred = min(self._open.get(id_, 0), computed)
            cached = computed - transferred
        step.cached(id_, cached)
        if transferred:
            step.transferred(id_, transferred)
            self.transferring(id_, 0)

    def _put_out(self, step: Step, members: Container[str], outcome: Outcome) -> list[Any]:
        """Report the outputs, and return each request that stops unfinished, with the reason."""
        outputs, silent, drafts, between_turns = outcome
        cut_short = []
        for id_ in silent:
            step.output(id_, 0)
        for output in outputs:
            if (id_ := output.request_id) in members:
                step.output(id_, len(output.new_token_ids))
                if id_ in drafts:
                    step.draft(id_, *drafts[id_])
            if output.finish_reason is None:
                continue
            reason = "turn" if id_ in between_turns else str(output.finish_reason)
            if reason in ("abort", "error", "turn"):
                cut_short.append((id_, reason))
                continue
            self._open.pop(id_, None)
            if reason == "length":
                step.finish(id_, "length")
            else:
                step.finish(id_, reason=None if reason == "stop" else reason)
        return cut_short
