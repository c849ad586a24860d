"""Whether a GPU that the process uses is held below its clock by heat or power.

It calls NVIDIA's libraries itself, so that it needs no package, and works with any framework.
"""

import ctypes
import os
import threading
import time
from typing import Any

# A call to NVML can block for long, so it has a thread of its own.
POLL_SECONDS = 0.25
# nvmlClocksEventReasons: heat in software and hardware, and the hardware's brakes; the power cap.
HEAT, POWER_CAP = 0x08 | 0x20 | 0x40 | 0x80, 0x04
# The share of its top clock under which a GPU is throttled. Any long prefill reaches the power cap,
# where a healthy H200 runs at about 0.76.
HOT_SHARE, CAPPED_SHARE = 0.75, 0.6
_SM_CLOCK = 1


class Devices:
    """Watches the GPUs on which the process has a CUDA context. It never starts CUDA."""

    def __init__(self) -> None:
        self.throttled = False
        self._cuda: Any = None
        self._fault: Exception | None = None

    def search(self) -> None:
        """Start to watch once the engine has loaded CUDA. Raises what stopped the watch."""
        if self._fault:
            raise self._fault
        if self._cuda is None and (cuda := _loaded_cuda()):
            self._cuda = cuda
            threading.Thread(target=self._watch, name="otelllm-nvml", daemon=True).start()

    def _watch(self) -> None:
        try:
            while not (buses := self._buses_in_use()):
                time.sleep(POLL_SECONDS)
            nvml = _load_nvml()
            _call(nvml.nvmlInit_v2)
            while True:
                self.throttled = any(_is_throttled(nvml, bus) for bus in buses)
                time.sleep(POLL_SECONDS)
                buses = self._buses_in_use()
        except Exception as fault:
            self.throttled, self._fault = False, fault

    def _buses_in_use(self) -> list[bytes]:
        """Return PCI addresses, since CUDA and NVML number the devices differently."""
        cuda, buses = self._cuda, []
        count, device, flags, active = (ctypes.c_int() for _ in range(4))
        if cuda.cuDeviceGetCount(ctypes.pointer(count)):  # the engine has not initialised CUDA
            return []
        for ordinal in range(count.value):
            _call(cuda.cuDeviceGet, ctypes.pointer(device), ordinal)
            state = ctypes.pointer(flags), ctypes.pointer(active)
            _call(cuda.cuDevicePrimaryCtxGetState, device, *state)
            if active.value:
                bus = ctypes.create_string_buffer(32)
                _call(cuda.cuDeviceGetPCIBusId, bus, len(bus), device)
                buses.append(bus.value)
        return buses


def _is_throttled(nvml: Any, bus: bytes) -> bool:
    device, reasons = ctypes.c_void_p(), ctypes.c_ulonglong()
    clock, top = ctypes.c_uint(), ctypes.c_uint()
    _call(nvml.nvmlDeviceGetHandleByPciBusId_v2, bus, ctypes.pointer(device))
    # Drivers before 535 have only this name for nvmlDeviceGetCurrentClocksEventReasons.
    _call(nvml.nvmlDeviceGetCurrentClocksThrottleReasons, device, ctypes.pointer(reasons))
    if not reasons.value & (HEAT | POWER_CAP):
        return False
    _call(nvml.nvmlDeviceGetClockInfo, device, _SM_CLOCK, ctypes.pointer(clock))
    _call(nvml.nvmlDeviceGetMaxClockInfo, device, _SM_CLOCK, ctypes.pointer(top))
    return clock.value < (HOT_SHARE if reasons.value & HEAT else CAPPED_SHARE) * top.value


def _call(function: Any, *arguments: object) -> None:
    if status := function(*arguments):
        raise OSError(f"{function.__name__} returned {status}")


def _loaded_cuda() -> Any:
    # Without a driver, which this file shows, dlopen would search the disk each time.
    if not os.path.exists("/dev/nvidiactl"):
        return None
    try:
        return ctypes.CDLL("libcuda.so.1", mode=os.RTLD_NOLOAD)
    except OSError:
        return None


def _load_nvml() -> Any:
    return ctypes.CDLL("libnvidia-ml.so.1")
