"""NVIDIA GPUs, through NVML."""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Any

from lowhawk.energy.sensor import COUNTER, SAMPLED, AbsentError, Sensor, SensorError, SensorInfo

_COUNTER_SECONDS = 0.1
_AVERAGE_SECONDS = 1.0  # From Ampere on, the power that NVML gives is a mean over this long.


def find(which: str = "") -> Sensor:
    """Every GPU, or those whose NVML numbers `which` lists, as in "0,2", or the one with this UUID."""
    import pynvml

    try:
        pynvml.nvmlInit()
        count = pynvml.nvmlDeviceGetCount()
        if which.startswith("GPU-"):  # CUDA and NVML number the GPUs differently.
            which = str(pynvml.nvmlDeviceGetIndex(pynvml.nvmlDeviceGetHandleByUUID(which)))
    except pynvml.NVMLError as error:
        raise AbsentError(f"no NVIDIA driver ({error})") from error
    numbers = sorted(set(which.split(","))) if which else list(map(str, range(count)))
    if not count:
        raise AbsentError("no NVIDIA GPU")
    if not all(number.isdecimal() and int(number) < count for number in numbers):
        raise SensorError(f"there is no GPU {which!r}. Give numbers from 0 to {count - 1}.")

    def checked(call: Callable[[Any], Any], arguments: list[Any]) -> list[Any]:
        try:
            return list(map(call, arguments))
        except pynvml.NVMLError as error:
            raise SensorError(f"NVML can't measure this GPU ({error}). Use an external meter.") from error

    handles = checked(pynvml.nvmlDeviceGetHandleByIndex, list(map(int, numbers)))
    rails = tuple(checked(pynvml.nvmlDeviceGetName, handles))
    covers = "the GPU" + "s" * (len(rails) > 1) + " alone, with whatever else runs there"
    try:
        last = checked(pynvml.nvmlDeviceGetTotalEnergyConsumption, handles)
    except SensorError:  # Before Volta there is no counter.
        info = SensorInfo("nvml", SAMPLED, covers, rails, _AVERAGE_SECONDS)
        return Sensor(info, lambda: sum(checked(pynvml.nvmlDeviceGetPowerUsage, handles)) / 1e3, _COUNTER_SECONDS)

    def joules() -> float:
        now = checked(pynvml.nvmlDeviceGetTotalEnergyConsumption, handles)
        if any(new < old for new, old in zip(now, last, strict=True)):
            raise SensorError("NVML's counter was reset, as when the driver is loaded again. Measure again.")
        last[:] = now
        return float(sum(now) / 1e3)

    return Sensor(SensorInfo("nvml", COUNTER, covers, rails, _COUNTER_SECONDS), joules, poll_seconds=5.0)


def wait_for_gpus() -> None:
    """PyTorch returns before its kernels have run. Other libraries' callers must wait themselves."""
    if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
        torch.cuda.synchronize()
