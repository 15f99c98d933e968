"""Talking to the circuit through PYNQ."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lowhawk.errors import LowhawkError
from lowhawk.files import read_bytes
from lowhawk.fpga.interface import Register, answer_bytes
from lowhawk.fpga.manifest import BITSTREAM, MEMORY, Manifest
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.architecture import Anchored, Dense


class Device:
    """Loads the bitstream, for batches of at `most` so many. `pynq` is that package, or a `SimulatedBoard`."""

    def __init__(self, pynq: Any, folder: Path, manifest: Manifest, design: Anchored | Dense, most: int) -> None:
        self._overlay = pynq.Overlay(str(folder.resolve() / BITSTREAM))
        self._registers = self._overlay.accelerator
        if self._registers.read(int(Register.IDENTITY)) != manifest.identity:
            raise LowhawkError(f"{folder}: its circuit was built for another model or engine. Build it again.")
        self._pictures = pynq.allocate((most, design.network.height, design.network.width, 3), np.uint8)
        self._answers = pynq.allocate((most, answer_bytes(design)), np.uint8)
        if manifest.memory_bytes:
            parameters = np.frombuffer(read_bytes(folder / MEMORY, manifest.memory_bytes // 10**6 + 1), np.uint8)
            self._memory = pynq.allocate((manifest.memory_bytes,), np.uint8)
            self._memory[: len(parameters)] = parameters[: manifest.memory_bytes]
            self._memory.flush()
            self._registers.write(int(Register.MEMORY), self._memory.physical_address)

    def __call__(self, pictures: Sequence[Pixels]) -> NDArray[np.uint8]:
        """The (frames, bytes) answers to one batch of the network's size. PYNQ's DMA driver sees to the caches."""
        dma, count = self._overlay.dma, len(pictures)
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
