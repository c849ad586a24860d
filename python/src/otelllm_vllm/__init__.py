"""Tells `otelllm ingest` what vLLM's scheduler does.

    vllm serve MODEL --scheduler-cls otelllm_vllm.Scheduler

The scheduler's thread only takes notes (_mixin). A second thread turns them
into lines of the event format (_ledger) and sends those (_writer, _link).
"""

from ._mixin import TelemetryMixin
from ._scheduler import Scheduler

__all__ = ["Scheduler", "TelemetryMixin"]
