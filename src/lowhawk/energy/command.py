"""An external meter, through a command that prints watts."""

from __future__ import annotations

import contextlib
import itertools
import math
import os
import re
import shlex
import shutil
import signal
import statistics
import subprocess
import threading
import time
from collections.abc import Callable

from lowhawk.energy.sensor import SAMPLED, Sensor, SensorError, SensorInfo, Trace

_READING = re.compile(rb"\s*(\d+\.?\d*(?:[eE][+-]?\d+)?|\.\d+)\s*(m?W)?\s*")
_PAUSE_SECONDS = 0.2
_PATIENCE_SECONDS = 10.0
_FIRST_READINGS = 3


class CommandSensor(Sensor):
    """The command prints a line for each reading. If it ends, it is run again. No shell is involved."""

    is_polled = False

    def __init__(self, command: str) -> None:
        try:
            self._arguments = shlex.split(command)
        except ValueError as error:
            raise SensorError(f"its command can't be split into words ({error}). Check its quotes.") from error
        if not self._arguments or not shutil.which(self._arguments[0]):
            raise SensorError("its program is not found. Give one that prints watts, as in command:./read-meter.")
        self._process: subprocess.Popen[bytes] | None = None
        self._stopping, self._lock, self._times = threading.Event(), threading.Lock(), list[float]()
        # Only the program's name is kept, as its arguments may hold a smart plug's password.
        rails = (os.path.basename(self._arguments[0]),)
        super().__init__(
            SensorInfo("command", SAMPLED, "whatever the external meter feeds", rails, _PAUSE_SECONDS), float
        )
        trace = Trace(self.info)
        self.start(trace)
        self._wait(trace, lambda: len(self._times) >= _FIRST_READINGS)
        self._end()
        if trace.failure:
            raise SensorError(trace.failure)
        period = statistics.median(later - earlier for earlier, later in itertools.pairwise(self._times))
        self.info = SensorInfo("command", SAMPLED, self.info.covers, rails, round(period, 3))

    def start(self, trace: Trace) -> None:
        self._stopping.clear()
        self._reader = threading.Thread(target=self._follow, args=(trace,), name="lowhawk-meter-command", daemon=True)
        self._reader.start()
        self._wait(trace, lambda: math.isfinite(trace.last_time))

    def stop(self, trace: Trace) -> None:
        end = time.perf_counter()
        try:
            self._wait(trace, lambda: trace.last_time >= end)
        finally:
            self._end()

    def _wait(self, trace: Trace, is_done: Callable[[], bool]) -> None:
        deadline = time.perf_counter() + _PATIENCE_SECONDS
        while not is_done() and not trace.failure:
            if time.perf_counter() > deadline:
                trace.failure = (
                    f"{self.info.rails[0]} printed too little in {_PATIENCE_SECONDS:g} s. Have it flush each line."
                )
            time.sleep(0.005)

    def _end(self) -> None:
        with self._lock:
            self._stopping.set()
            self._kill()
        self._reader.join(_PATIENCE_SECONDS)

    def _kill(self) -> None:
        """The command and whatever it started."""
        if self._process and self._process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                if hasattr(os, "killpg"):
                    os.killpg(self._process.pid, signal.SIGKILL)
                self._process.kill()

    def _follow(self, trace: Trace) -> None:
        try:
            while not self._stopping.is_set():
                self._run_once(trace)
                self._stopping.wait(_PAUSE_SECONDS)
        except (OSError, SensorError) as error:
            if not self._stopping.is_set():
                trace.failure = f"{self.info.rails[0]} {error}"

    def _run_once(self, trace: Trace) -> None:
        with self._lock:
            if self._stopping.is_set():
                return
            pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
            self._process = process = subprocess.Popen(self._arguments, start_new_session=True, **pipes)  # type: ignore[call-overload]
        with process:
            for line in iter(lambda: process.stdout.readline(200), b""):
                if reading := _READING.fullmatch(line):
                    trace.add(float(reading[1]) / (1000 if reading[2] == b"mW" else 1))
                    self._times = [*self._times[-_FIRST_READINGS:], trace.last_time]
                elif line.strip():
                    self._kill()
                    raise SensorError(
                        f"printed {line.decode(errors='replace').strip()[:40]!r}. Print only watts, as 4.2."
                    )
        if process.returncode:
            raise SensorError(f"ended with status {process.returncode}. Check that it runs by itself.")
