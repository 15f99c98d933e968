"""What the networks of every design share in training."""

from __future__ import annotations

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
import torch
from msgspec.structs import replace
from numpy.random import Generator
from torch import Tensor

from lowhawk.gpu.devices import upload
from lowhawk.networks.modules import ModuleRunner, NetworkModule
from lowhawk.networks.recipes import Augmentation, Recipe
from lowhawk.runtime.architecture import Design, with_networks
from lowhawk.runtime.model_file import ModelFile, Weights
from lowhawk.runtime.pipelines import Pipeline, own_pipeline
from lowhawk.training import losses
from lowhawk.training.augment import Stock
from lowhawk.training.device_painter import DevicePainter
from lowhawk.training.examples import Example, balanced_shares
from lowhawk.training.mining import Mistakes
from lowhawk.training.optimiser import Optimiser
from lowhawk.training.painter import HostPainter, Painter
from lowhawk.training.pruning import prune
from lowhawk.training.striding import stride_pools
from lowhawk.training.team import Team
from lowhawk.training.tucker import decompose

_ROUNDED_FROM = 0.88
_MOST_USEFUL_THREADS = 8
_SHRINKING_BATCHES = 3
_Noted = TypeVar("_Noted")
Gradients = Sequence[Tensor]


def has_bfloat16(device: torch.device) -> bool:
    """Whether it has the instructions. Without them PyTorch emulates the type, which is slower than float."""
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return bool(torch.cpu._is_avx512_bf16_supported())


class _AtOnce(Executor):
    def submit(self, work: Callable[..., _Noted], /, *arguments: Any, **named: Any) -> Future[_Noted]:
        (done := Future[_Noted]()).set_result(work(*arguments, **named))
        return done


def painter_for(examples: Sequence[Example], stock: Stock, device: torch.device) -> Painter:
    return HostPainter(examples, stock) if device.type == "cpu" else DevicePainter(examples, stock, device)


class Learner(ABC):
    """Holds the networks, their optimisers and the examples. Use it as a context manager.

    On a CPU, a step's work is shared with a second thread. At these sizes, two jobs on half the cores each get
    through more than one after the other on all of them. A step depends on the seed and its number alone.
    """

    _likes_bfloat16 = False
    _stock: Stock

    def __init__(
        self, recipe: Recipe, examples: Sequence[Example], seed: int, device: torch.device, team: Team
    ) -> None:
        self.team, self._parts = team, 2 if device.type == "cpu" and team.size == 1 else 1
        self._recipe, self._examples, self._seed, self._device = recipe, examples, seed, device
        self._cumulative_shares = balanced_shares(examples, recipe.balance).cumsum()
        self._mistakes, self._teachers = Mistakes(len(examples)), dict[str, NetworkModule]()
        self._dtype = torch.bfloat16 if self._likes_bfloat16 and has_bfloat16(device) else torch.float32
        self._sizes = np.array([example.size for example in examples])
        self._study()
        self._painter = painter_for(examples, self._stock, device)
        self.become(self._recipe.design)

    @property
    def design(self) -> Design:
        return self._recipe.design

    def become(self, design: Design) -> None:
        """Start afresh with these networks."""
        self._recipe = recipe = replace(self._recipe, design=design)
        with torch.random.fork_rng(devices=[]), torch.no_grad():
            torch.manual_seed(self._seed)
            self.modules = {name: NetworkModule(own, is_aware=recipe.aware) for name, own in design.networks.items()}
            for module in self.modules.values():
                for head in (conv for conv in module.network.convs if not conv.ceiling):  # The first guesses are mild.
                    module.get_parameter(f"parts.{head.name}.conv.weight").mul_(0.1)
                    module.get_parameter(f"parts.{head.name}.conv.bias").zero_()
                module.to(self._device, memory_format=torch.channels_last)  # type: ignore[call-overload]
            self._set_heads()
        self._optimisers = {
            name: Optimiser(module, recipe.learning_rate, recipe.weight_decay, self._dtype)
            for name, module in self.modules.items()
        }
        self._twins: dict[str, NetworkModule] = {}

    def __enter__(self) -> Learner:
        self._threads = torch.get_num_threads()
        each = max(1, min(self._threads // self._parts, _MOST_USEFUL_THREADS)) if self._device.type == "cpu" else 1
        torch.set_num_threads(each)
        self._second_thread: Executor = _AtOnce()
        if self._parts > 1:
            self._second_thread = ThreadPoolExecutor(1, "lowhawk-train", torch.set_num_threads, (each,))
        return self

    def __exit__(self, *_: object) -> None:
        self._second_thread.shutdown()
        torch.set_num_threads(self._threads)

    def step(self, number: int, progress: float) -> float:
        """Learn from batch `number`, and return the loss."""
        is_gentle = progress >= 1 - self._recipe.gentle_share
        settings = self._recipe.gentle if is_gentle else self._recipe.augmentation
        return self._learn(np.random.default_rng((self._seed, number, self.team.rank)), settings, is_gentle, progress)

    def start_from(self, weights: Mapping[str, Weights]) -> None:
        """Take the float weights of a model with the same layers."""
        for name, pictures in self._sample(np.random.default_rng(self._seed)).items():
            self.modules[name].adopt(weights[name], pictures)
        self.team.follow(self.state().values())

    def learn_from(self, teacher: ModelFile) -> None:
        """Also imitate the outputs of a model with the same head."""
        self._teachers = {
            name: NetworkModule.frozen(network, teacher.float_weights(name), self._device)
            for name, network in teacher.card.design.networks.items()
        }

    def shrink(self) -> None:
        """Go on with the smaller networks that the recipe asks for."""
        self.team.follow(self.state().values())  # Each has its own norms, and all must prune alike.
        recipe, weights, networks = self._recipe, self.weights(), self.design.networks
        samples = [self._sample(np.random.default_rng((self._seed, 0, at))) for at in range(_SHRINKING_BATCHES)]
        for name, network in networks.items():
            pictures, own = torch.cat([sample[name] for sample in samples]).cpu(), weights[name]
            if recipe.strided_pools:
                network, own = stride_pools(network, own, pictures, recipe.strided_pools)
            if recipe.tucker > 1:
                network, own = decompose(network, own, pictures, recipe.tucker)
            if recipe.prune > 1 or recipe.prune_parameters:
                network, own = prune(network, own, pictures, recipe.prune, recipe.prune_parameters)
            networks[name], weights[name] = network, own
        self.become(with_networks(self.design, networks))
        self.start_from(weights)

    def weights(self) -> dict[str, Weights]:
        self._settle()
        return {name: module.eval().weights() for name, module in self.modules.items()}

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a checkpoint holds, once the last step has ended. Copying into them restores one."""
        self._settle()
        tensors = {"mistakes": torch.from_numpy(self._mistakes.table)}
        for name, module in self.modules.items():
            tensors |= module.state_dict(prefix=f"{name}.")
            tensors |= {f"{name}.optimiser.{at}": tensor for at, tensor in enumerate(self._optimisers[name].state())}
        return tensors

    def pipeline(self) -> Pipeline:
        """The networks as they stand, as a detector."""
        self._settle()
        return own_pipeline(self._recipe.design, {name: ModuleRunner(own.eval()) for name, own in self.modules.items()})

    @abstractmethod
    def _study(self) -> None:
        """Take from the examples what every step will need, `_stock` among it."""

    @abstractmethod
    def _set_heads(self) -> None:
        """Give new networks a sensible first guess."""

    @abstractmethod
    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float: ...

    @abstractmethod
    def _sample(self, rng: Generator) -> dict[str, Tensor]:
        """A usual batch of pictures for each network."""

    def _settle(self) -> object:
        """Wait for any work that the last step left on the second thread."""
        return None

    def _run(self, name: str, module: NetworkModule, pictures: Tensor) -> tuple[Tensor, Tensor | float]:
        """A network's output in training, and the loss for how far it is from any teacher's."""
        with torch.autocast(self._device.type, torch.bfloat16, enabled=self._dtype == torch.bfloat16):
            output, taught = module.train()(pictures), self._teachers[name](pictures) if self._teachers else None
        if taught is None:
            return output, 0.0
        return output, self._recipe.imitation * losses.imitation_loss(*self._parted(output), *self._parted(taught))

    def _parted(self, output: Tensor) -> tuple[Tensor, Tensor]:
        """(batch, classes, places) logits, and (batch, 4, places) numbers for the boxes."""
        return output.flatten(2)[:, :1], output.flatten(2)[:, 1:]

    def _gradients(self, name: str, loss: Tensor) -> tuple[Tensor, Gradients]:
        return loss.detach(), torch.autograd.grad(loss, list(self.modules[name].parameters()))

    def _in_parts(
        self,
        name: str,
        rng: Generator,
        progress: float,
        part: Callable[[NetworkModule, Generator, int], tuple[Tensor, _Noted]],
    ) -> tuple[float, list[_Noted]]:
        """One step, in which each thread finds the gradients of its `part` of so many. Gives the loss and the notes."""
        module = self.modules[name]

        def work(own: NetworkModule, rng: Generator) -> tuple[Tensor, Gradients, _Noted]:
            loss, noted = part(own, rng, self._parts)
            return *self._gradients(name, loss), noted

        if self._parts == 1:
            loss, gradients, noted = work(module, rng)
            value = loss.item()
            self._descend(name, gradients, progress)
            return value, [noted]
        if name not in self._twins:
            # It shares the weights, but has running statistics of its own, so that the threads never race.
            self._twins[name] = copy.deepcopy(module, {id(value): value for value in module.parameters()})
        own_rng, other_rng = rng.spawn(2)
        second = self._second_thread.submit(work, self._twins[name], other_rng)
        (loss, gradients, noted), (other_loss, others, other_noted) = work(module, own_rng), second.result()
        self._descend(name, list(map(torch.add, gradients, others)), progress, self._second_thread)
        return (loss + other_loss).item() / 2, [noted, other_noted]

    def _descend(self, name: str, gradients: Gradients, progress: float, helper: Executor | None = None) -> None:
        self.team.average(gradients)
        self._optimisers[name].step(gradients, progress, helper)
        if progress >= _ROUNDED_FROM:
            self.modules[name].round_first_layer()

    def _draw(self, count: int, rng: Generator) -> list[int]:
        indices: list[int] = self._cumulative_shares[:-1].searchsorted(rng.random(count)).tolist()
        return indices

    def _floats(self, values: np.ndarray) -> Tensor:
        return upload(values, self._device, torch.float32)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return upload(values, self._device)
