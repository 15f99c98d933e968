"""An entry's process: talking to it, and holding it to its limits."""

from __future__ import annotations

import contextlib
import json
import os
import re
import select
import signal
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

from lowhawk.contest.settings import Limits
from lowhawk.files import MEGABYTE

CRASHED, TIMED_OUT, OVER_LIMIT, NONSENSE = "crashed", "timed out", "over its limits", "returned nonsense"
_LOG_BYTES, _MOST_OUTPUT_BYTES = 100_000, 50 * MEGABYTE
_WATCH_SECONDS = 0.05
_PRIVATE_MEMORY = re.compile(rb"(?:RssAnon|RssShmem|VmSwap):\s*(\d+)")


class EntryError(Exception):
    """An entry's failure. `status` may be published. The message may quote the entry, which has seen hidden frames."""

    def __init__(self, status: str, message: str) -> None:
        super().__init__(message)
        self.status = status


class Program:
    """A context manager. `log` ends with what the program wrote to standard error, or printed that was no reply."""

    def __init__(self, command: Sequence[str], environment: Mapping[str, str], limits: Limits) -> None:
        self._limits, self._pending, self.log = limits, bytearray(), bytearray()
        self._ended, self._excess = threading.Event(), ""
        # Polling finds an excess a little late. These bound what one process can do meanwhile. The shell counts in
        # kilobytes and in blocks of 512 bytes.
        caps = f"ulimit -c 0; ulimit -d {2000 * limits.memory_mb + 2_000_000}; ulimit -f {2000 * limits.memory_mb}"
        self._command, self._environment = ["/bin/sh", "-c", f'{caps}; exec "$@"', "sh", *command], environment

    def __enter__(self) -> Program:
        pipe = subprocess.PIPE
        self._process = subprocess.Popen(
            self._command,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            bufsize=0,
            env=self._environment,
            start_new_session=True,
        )
        self._input, self._output, errors = map(
            _number, (self._process.stdin, self._process.stdout, self._process.stderr)
        )
        os.set_blocking(self._input, False)
        self._threads = [threading.Thread(target=self._watch), threading.Thread(target=self._keep_log, args=(errors,))]
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._kill()
        self._ended.set()
        for thread in self._threads:
            thread.join()
        with self._process:
            pass

    def ask(self, request: bytes, key: str, seconds: float) -> Any:
        """Send a line, if there is one, and return `key` of the next JSON object that has it."""
        deadline, unsent, received = time.perf_counter() + seconds, memoryview(request), 0
        while True:
            while not unsent and (end := self._pending.find(b"\n")) >= 0:
                line = bytes(self._pending[: end + 1])
                del self._pending[: end + 1]
                if 0 <= (start := line.find(b"{")) < line.find(key.encode()):  # Progress dots may come before it.
                    try:
                        return json.loads(line[start:])[key]
                    except (ValueError, KeyError, RecursionError):
                        raise EntryError(NONSENSE, f"It printed {line[:80]!r}, which is no JSON with {key}.") from None
                self._note(line)
            if (left := deadline - time.perf_counter()) <= 0:
                raise EntryError(
                    TIMED_OUT, f'It gave no line with "{key}" within {seconds:g} s. Is its output flushed?'
                )
            readable, writable, _ = select.select([self._output], [self._input] if unsent else [], [], left)
            try:
                unsent = unsent[os.write(self._input, unsent) :] if writable else unsent
                block = os.read(self._output, 1 << 16) if readable else None
            except BrokenPipeError:
                block = b""
            if block == b"":
                raise self._end()
            self._pending += block or b""
            if (received := received + len(block or b"")) > _MOST_OUTPUT_BYTES:
                raise EntryError(NONSENSE, f"It printed over {_MOST_OUTPUT_BYTES // MEGABYTE} MB without a reply.")

    def _end(self) -> EntryError:
        self._threads[1].join(1)
        if self._excess or re.search(rb"MemoryError|bad_alloc", self.log[-2000:]):
            return EntryError(OVER_LIMIT, self._excess or f"It ran out of its {self._limits.memory_mb:,} MB.")
        last = self.log.decode(errors="replace").strip().rpartition("\n")[2][-200:]
        with contextlib.suppress(subprocess.TimeoutExpired):
            self._process.wait(1)
        status = f" with status {self._process.returncode}" if self._process.returncode else ""
        return EntryError(CRASHED, f"It ended{status} before its last reply" + (f", saying: {last}" if last else "."))

    def _note(self, text: bytes) -> None:
        self.log += text
        del self.log[:-_LOG_BYTES]

    def _keep_log(self, errors: int) -> None:
        while block := os.read(errors, 1 << 16):
            self._note(block)

    def _watch(self) -> None:
        limits = self._limits
        while not self._ended.wait(_WATCH_SECONDS):
            sizes = list(_kilobytes(str(self._process.pid)))
            if len(sizes) > limits.processes + 2:  # Two are bubblewrap's.
                self._excess = f"It ran over {limits.processes} processes."
            elif 1024 * sum(sizes) > limits.memory_mb * MEGABYTE:
                self._excess = f"It used over {limits.memory_mb:,} MB."
            if self._excess:
                self._kill()

    def _kill(self) -> None:
        """Everything in a sandbox dies with it."""
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)


def _number(pipe: IO[bytes] | None) -> int:
    assert pipe is not None
    return pipe.fileno()


def _kilobytes(process: str) -> Iterator[int]:
    """The memory of a process and of each of its descendants, without the files that they map."""
    pending = [process]
    while pending:
        folder = Path("/proc", pending.pop())
        with contextlib.suppress(OSError):
            yield sum(map(int, _PRIVATE_MEMORY.findall((folder / "status").read_bytes())))
            for thread in os.listdir(folder / "task"):
                with contextlib.suppress(OSError):
                    pending += (folder / "task" / thread / "children").read_text().split()
