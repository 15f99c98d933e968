"""One of lowhawk's models on PyTorch, rebuilt from the architecture and weights in its file."""

from __future__ import annotations

import threading
from collections.abc import Mapping, Sequence

import torch

from lowhawk.errors import check_choice
from lowhawk.gpu.batches import TorchBatches
from lowhawk.gpu.devices import find_device, refusing_a_full_device
from lowhawk.gpu.replay import Replayed
from lowhawk.networks.modules import ModuleRunner, NetworkModule
from lowhawk.runtime.model_file import ModelFile
from lowhawk.runtime.runners import FULL_REMEDY, Array, Engine, Runner, Runners


class TorchEngines(Runners):
    """Frames that stand alone go through `batches`. Those that need the one before, or can't wait, go one by one."""

    def __init__(self, model: ModelFile, device_name: str, precision: str) -> None:
        design, device = model.card.design, find_device(device_name)
        is_gpu = device.type == "cuda"
        # Half floats would tip the roundings that narrow layers were trained with.
        choices = [design.precision] if design.is_coarse else ["float16", "float"] if is_gpu else ["float", "float16"]
        check_choice("--precision", precision, ("auto", *choices))
        self.precision = choices[0] if precision == "auto" else precision
        dtype, turn = torch.float16 if self.precision == "float16" else torch.float32, threading.Lock()
        with refusing_a_full_device(FULL_REMEDY):
            modules = {
                name: NetworkModule.shipped(network, model.float_weights(name), device).to(dtype)
                for name, network in design.networks.items()
            }
            self.batches = TorchBatches(design, modules, turn)
        self._runners = {name: _TakingTurns(module, turn) for name, module in modules.items()}
        self.description, self.engine = "torch", Engine("torch", self.precision)
        if is_gpu:
            card = torch.cuda.get_device_properties(device)
            self.description, self.gpu = f"torch on {card.name}", f"GPU-{card.uuid}"

    def runners(self) -> Mapping[str, Runner]:
        return self._runners


class _TakingTurns(ModuleRunner):
    def __init__(self, module: NetworkModule, turn: threading.Lock) -> None:
        super().__init__(module)
        self._turn, self._output = turn, Replayed(self._output)

    def __call__(self, batch: Array) -> Sequence[Array]:
        with self._turn, refusing_a_full_device(FULL_REMEDY):
            return super().__call__(batch)
