"""What the networks of every design share in training."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.errors import LowhawkError
from lowhawk.networks.modules import ModuleRunner, NetworkModule
from lowhawk.networks.recipes import Augmentation, Recipe
from lowhawk.runtime.model_file import Weights
from lowhawk.runtime.pipelines import Pipeline, own_pipeline
from lowhawk.training.examples import Example, balanced_shares
from lowhawk.training.optimiser import Optimiser

_ROUNDED_FROM = 0.88
_MOST_USEFUL_THREADS = 8


def find_device(name: str) -> torch.device:
    """The device that "auto", "cpu", "cuda" or "cuda:N" stands for. A GPU that is asked for must be there."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    choices = ["auto", "cpu", *(["cuda"] if count else []), *(f"cuda:{index}" for index in range(count))]
    if name not in choices:
        cause = "PyTorch finds no such GPU" if name.startswith("cuda") else "there is no such device"
        raise LowhawkError(f"The device is {name!r}, but {cause}. Choose from: {', '.join(choices)}.")
    return torch.device(("cuda" if count else "cpu") if name == "auto" else name)


class Learner(ABC):
    """Holds the networks, their optimisers and the examples. Use it as a context manager.

    A step's work is shared with a second thread. At these sizes, two jobs on half the cores each get
    through more than one after the other on all of them. A step depends on the seed and its number alone.
    """

    def __init__(self, recipe: Recipe, examples: Sequence[Example], seed: int, device: torch.device) -> None:
        self._recipe, self._examples, self._seed, self._device = recipe, examples, seed, device
        self._cumulative_shares = balanced_shares(examples, recipe.balance).cumsum()
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(seed)
            self.modules = {name: NetworkModule(network) for name, network in recipe.design.networks.items()}
            for module in self.modules.values():  # The first guesses are mild.
                module.get_parameter("parts.head.conv.weight").mul_(0.1)
                module.get_parameter("parts.head.conv.bias").zero_()
                module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimisers = {
            name: Optimiser(module, recipe.learning_rate, recipe.weight_decay) for name, module in self.modules.items()
        }

    def __enter__(self) -> Learner:
        self._threads = torch.get_num_threads()
        half = max(1, min(self._threads // 2, _MOST_USEFUL_THREADS))
        torch.set_num_threads(half)
        self._second_thread = ThreadPoolExecutor(1, "lowhawk-train", torch.set_num_threads, (half,))
        return self

    def __exit__(self, *_: object) -> None:
        self._second_thread.shutdown()
        torch.set_num_threads(self._threads)

    def step(self, number: int, progress: float) -> float:
        """Learn from batch `number`, and return the loss."""
        is_gentle = progress >= 1 - self._recipe.gentle_share
        settings = self._recipe.gentle if is_gentle else self._recipe.augmentation
        return self._learn(np.random.default_rng((self._seed, number)), settings, is_gentle, progress)

    def start_from(self, weights: Mapping[str, Weights]) -> None:
        """Take the float weights of a model with the same layers."""
        for name, pictures in self._sample(np.random.default_rng(self._seed)).items():
            self.modules[name].adopt(weights[name], self._tensor(pictures))

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a checkpoint holds, once the last step has ended. Copying into them restores one."""
        self._settle()
        tensors: dict[str, Tensor] = {}
        for name, module in self.modules.items():
            tensors |= module.state_dict(prefix=f"{name}.")
            tensors |= {f"{name}.optimiser.{at}": tensor for at, tensor in enumerate(self._optimisers[name].state())}
        return tensors

    def pipeline(self) -> Pipeline:
        """The networks as they stand, as a detector."""
        self._settle()
        return own_pipeline(self._recipe.design, {name: ModuleRunner(own.eval()) for name, own in self.modules.items()})

    @abstractmethod
    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float: ...

    @abstractmethod
    def _sample(self, rng: Generator) -> dict[str, np.ndarray]:
        """A usual batch of pictures for each network."""

    def _settle(self) -> object:
        """Wait for any work that the last step left on the second thread."""
        return None

    def _descend(self, name: str, progress: float) -> None:
        self._optimisers[name].step(progress)
        if progress >= _ROUNDED_FROM:
            self.modules[name].round_first_layer()

    def _draw(self, count: int, rng: Generator) -> list[int]:
        indices: list[int] = self._cumulative_shares[:-1].searchsorted(rng.random(count)).tolist()
        return indices

    def _floats(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float32)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device)
