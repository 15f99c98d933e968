"""Talking to the circuit through PYNQ."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.interface import Register
from lowhawk.fpga.manifest import REMAKE, Core, memory_path
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.architecture import INPUT


class Device:
    """One core, for batches of at `most` so many. `overlay` and `allocate` are PYNQ's, or a `SimulatedBoard`'s."""

    def __init__(
        self, overlay: Any, allocate: Callable[..., Any], folder: Path, core: Core, network: IntegerNetwork, most: int
    ) -> None:
        self._registers: Any = getattr(overlay, network.name, None)
        if self._registers is None or self._registers.read(int(Register.IDENTITY)) != core.identity:
            raise LowhawkError(f"{folder}: its bitstream is of another model or circuit. Build it again in Vivado.")
        channels, *sides = network.steps[INPUT].shape
        self.most, self._dma = most, getattr(overlay, f"{network.name}_dma")
        self._pictures = allocate((most, *sides, channels), np.uint8)
        self._answers = allocate((most, network.answer_bytes), np.uint8)
        if core.memory_bytes:
            parameters = np.frombuffer(content := read_bytes(path := memory_path(folder, network.name), 1000), np.uint8)
            if zlib.crc32(content) != core.memory_crc:
                raise LowhawkError(f"{path}: was damaged or edited after it was written. {REMAKE}")
            self._memory = allocate((max(core.memory_bytes, len(parameters)),), np.uint8)
            self._memory[: len(parameters)] = parameters
            self._memory.flush()
            self._registers.write(int(Register.MEMORY), self._memory.physical_address)

    def __call__(self, pictures: Sequence[Pixels]) -> NDArray[np.uint8]:
        """The (pictures, bytes) answers to one batch of the network's size. PYNQ's DMA driver sees to the caches."""
        dma, count = self._dma, len(pictures)
        for at, picture in enumerate(pictures):
            self._pictures[at] = picture
        self._registers.write(int(Register.BATCH), count)
        dma.recvchannel.transfer(self._answers, nbytes=count * self._answers.shape[1])
        dma.sendchannel.transfer(self._pictures, nbytes=count * pictures[0].nbytes)
        dma.sendchannel.wait()
        dma.recvchannel.wait()
        if self._registers.read(int(Register.FAULT)):
            raise LowhawkError("The DRAM refused one of the accelerator's bursts. Check m_axi's addresses in Vivado.")
        return np.array(self._answers[:count])
