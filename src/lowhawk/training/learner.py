"""The find-then-zoom networks in training: one step teaches both."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import Floats
from lowhawk.errors import LowhawkError
from lowhawk.networks.modules import ModuleRunner, NetworkModule
from lowhawk.networks.recipes import Augmentation, Recipe, whole_cells
from lowhawk.runtime import views
from lowhawk.runtime.architecture import FindZoom
from lowhawk.runtime.find_zoom import FindZoomPipeline
from lowhawk.training import losses
from lowhawk.training.augment import View, random_view
from lowhawk.training.crops import draw_crops
from lowhawk.training.cutouts import cut_out
from lowhawk.training.examples import Example, balanced_shares
from lowhawk.training.optimiser import Optimiser
from lowhawk.training.prior import position_prior

_CUTOUTS = 1000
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


class Learner:
    """Holds the networks, their optimisers and the examples. Use it as a context manager.

    The zoom network learns on a second thread, from the views and mistakes of the finder's last step.
    Two networks on half the cores each get through more than one after the other on all of them.
    Neither reads the other's weights, so a step still depends on the seed and its number alone.
    """

    def __init__(self, recipe: Recipe, examples: Sequence[Example], seed: int, device: torch.device) -> None:
        self.recipe, self._examples, self._seed, self._device = recipe, examples, seed, device
        finder = recipe.design.finder
        self._stride = views.cell_stride(finder)
        self._cumulative_shares = balanced_shares(examples, recipe.balance).cumsum()
        drawn = self._draw(min(_CUTOUTS, 2 * len(examples)), np.random.default_rng(seed))
        cutouts = {index: cut_out(examples[index]) for index in set(drawn)}
        self._cutouts = [cutout for index in drawn if (cutout := cutouts[index])]
        prior = recipe.prior_weight * position_prior([examples[index] for index in drawn], finder)
        self.modules = _new_modules(recipe.design, prior, seed, device)
        self._optimisers = {
            name: Optimiser(module, recipe.learning_rate, recipe.weight_decay) for name, module in self.modules.items()
        }
        self._zoom_step: Future[float] | None = None

    def __enter__(self) -> Learner:
        self._threads = torch.get_num_threads()
        half = max(1, min(self._threads // 2, _MOST_USEFUL_THREADS))
        torch.set_num_threads(half)
        self._zoom_thread = ThreadPoolExecutor(1, "lowhawk-zoom", torch.set_num_threads, (half,))
        return self

    def __exit__(self, *_: object) -> None:
        self._zoom_thread.shutdown()
        torch.set_num_threads(self._threads)

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a checkpoint holds, once the last step has ended. Copying into them restores one."""
        self._zoom_loss()
        tensors: dict[str, Tensor] = {}
        for name, module in self.modules.items():
            tensors |= module.state_dict(prefix=f"{name}.")
            tensors |= {f"{name}.optimiser.{at}": tensor for at, tensor in enumerate(self._optimisers[name].state())}
        return tensors

    def pipeline(self) -> FindZoomPipeline:
        """The networks as they stand, as a detector."""
        self._zoom_loss()
        runners = {name: ModuleRunner(module.eval()) for name, module in self.modules.items()}
        return FindZoomPipeline(self.recipe.design, runners)

    def step(self, number: int, progress: float) -> float:
        """Learn from batch `number`. Returns the finder's loss on it, plus the zoom network's on the one before."""
        rng = np.random.default_rng((self._seed, number))
        gentle = progress >= 1 - self.recipe.gentle_share
        settings = self.recipe.gentle if gentle else self.recipe.augmentation
        batch, pictures = self._views(rng, settings, whole=gentle)
        loss, decoys = self._find(batch, pictures, rng)
        zoom_loss = self._zoom_loss()
        self._zoom_step = self._zoom_thread.submit(self._teach_zoom, batch, decoys, settings.any_target, rng, progress)
        return self._descend("finder", loss, progress) + zoom_loss

    def _views(self, rng: Generator, settings: Augmentation, *, whole: bool) -> tuple[list[View], Tensor]:
        recipe, finder = self.recipe, self.recipe.design.finder
        share = 1.0 if whole else recipe.view_share
        width, height = whole_cells(finder.width * share), whole_cells(finder.height * share)
        size = width * views.WORKING_SCALE, height * views.WORKING_SCALE
        # Whole frames come in smaller batches, so that a step costs about the same.
        drawn = self._draw(recipe.batch // 2 if whole else recipe.batch, rng)
        batch = [random_view(self._examples[index], self._cutouts, size, settings, rng) for index in drawn]
        canvases = np.empty((len(batch), height, width, 3), np.uint8)
        for view, canvas in zip(batch, canvases, strict=True):
            view.draw_whole(canvas)
        return batch, torch.from_numpy(canvases).to(self._device)

    def _find(self, batch: Sequence[View], pictures: Tensor, rng: Generator) -> tuple[Tensor, Floats]:
        """The finder's loss, and its (views, decoys, 4) most tempting wrong boxes."""
        maps = self.modules["finder"].train()(pictures)
        boxes = self._floats(np.concatenate([view.boxes for view in batch]))
        owners = torch.tensor([index for index, view in enumerate(batch) for _ in view.boxes], device=self._device)
        loss, background = losses.finder_loss(maps, boxes, owners, self._stride)
        # Gumbel noise makes this a draw in proportion to the finder's belief, and so varies the decoys.
        noisy = background + self._floats(rng.gumbel(size=background.shape))
        cells = noisy.topk(self.recipe.decoys // len(batch)).indices
        decoys = losses.boxes_at(maps.detach(), torch.arange(len(batch), device=self._device), cells, self._stride)
        return loss, decoys.nan_to_num().cpu().numpy().astype(np.float64)

    def _teach_zoom(
        self, batch: Sequence[View], decoys: Floats, any_target: float, rng: Generator, progress: float
    ) -> float:
        recipe = self.recipe
        crops = draw_crops(batch, recipe.crops // len(batch), any_target, decoys, recipe.design.zoom, rng)
        values = self.modules["zoom"].train()(torch.from_numpy(crops.pixels).to(self._device)).flatten(1)
        loss = losses.zoom_loss(values, self._floats(crops.truth), self._floats(crops.is_target))
        return self._descend("zoom", loss, progress)

    def _descend(self, name: str, loss: Tensor, progress: float) -> float:
        value = self._optimisers[name].descend(loss, progress)
        if progress >= _ROUNDED_FROM:
            self.modules[name].round_first_layer()
        return value

    def _zoom_loss(self) -> float:
        """Wait for the zoom network's step, and return its loss."""
        return self._zoom_step.result() if self._zoom_step else 0.0

    def _draw(self, count: int, rng: Generator) -> list[int]:
        indices: list[int] = self._cumulative_shares[:-1].searchsorted(rng.random(count)).tolist()
        return indices

    def _floats(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float32)


@torch.no_grad()
def _new_modules(design: FindZoom, prior: Floats, seed: int, device: torch.device) -> dict[str, NetworkModule]:
    """Untrained networks whose first guesses are mild: any cell, and a box of half the window."""
    with torch.random.fork_rng(devices=[]):
        torch.manual_seed(seed)
        modules = {name: NetworkModule(network) for name, network in design.networks.items()}
    for module in modules.values():
        module.get_parameter("parts.head.conv.weight").mul_(0.1)
        module.get_parameter("parts.head.conv.bias").zero_()
    modules["zoom"].get_parameter("parts.head.conv.bias")[1:5] = torch.tensor([-0.5, -0.5, 0.5, 0.5])
    modules["finder"].stored_map("prior")[0] = torch.from_numpy(prior)
    for module in modules.values():
        module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return modules
