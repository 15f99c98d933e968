"""The find-then-zoom networks in training: one step teaches both."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from lowhawk.boxes import Floats, paired_iou
from lowhawk.errors import LowhawkError
from lowhawk.networks.modules import ModuleRunner, NetworkModule
from lowhawk.networks.recipes import Recipe, whole_cells
from lowhawk.runtime import views
from lowhawk.runtime.find_zoom import FindZoomPipeline
from lowhawk.training import losses
from lowhawk.training.augment import View, random_view
from lowhawk.training.cutouts import cut_out
from lowhawk.training.examples import Example, balanced_shares
from lowhawk.training.optimiser import Optimiser
from lowhawk.training.prior import position_prior

_CUTOUTS = 1000


def find_device(name: str) -> torch.device:
    """The device that "auto", "cpu", "cuda" or "cuda:N" stands for. A GPU that is asked for must be there."""
    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    choices = ["auto", "cpu", *(["cuda"] if count else []), *(f"cuda:{index}" for index in range(count))]
    if name not in choices:
        cause = "PyTorch finds no such GPU" if name.startswith("cuda") else "there is no such device"
        raise LowhawkError(f"The device is {name!r}, but {cause}. Choose from: {', '.join(choices)}.")
    return torch.device(("cuda" if count else "cpu") if name == "auto" else name)


class Learner:
    """Holds the networks, their optimiser and the examples. A step's data depend on the seed and step alone."""

    def __init__(self, recipe: Recipe, examples: Sequence[Example], seed: int, device: torch.device) -> None:
        self.recipe, self._examples, self._seed, self._device = recipe, examples, seed, device
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(seed)
            self.modules = {name: NetworkModule(network) for name, network in recipe.design.networks.items()}
        finder = recipe.design.finder
        self._stride = views.WORKING_SCALE * finder.width / finder.output.width
        shares = balanced_shares(examples, recipe.balance)
        self._cumulative_shares = shares.cumsum()
        drawn = self._draw(min(_CUTOUTS, 2 * len(examples)), np.random.default_rng(seed)).tolist()
        cutouts = {index: cut_out(examples[index]) for index in set(drawn)}
        self._cutouts = [cutout for index in drawn if (cutout := cutouts[index])]
        with torch.no_grad():
            for module in self.modules.values():
                module.get_parameter("parts.head.conv.weight").mul_(0.1)
                module.get_parameter("parts.head.conv.bias").zero_()
            self.modules["zoom"].get_parameter("parts.head.conv.bias")[1:5] = torch.tensor([-0.5, -0.5, 0.5, 0.5])
            prior = recipe.prior_weight * position_prior([examples[index] for index in drawn], finder)
            self.modules["finder"].stored_map("prior")[0] = torch.from_numpy(prior)
        for module in self.modules.values():
            module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        self._optimiser = Optimiser(self.modules.values(), recipe.learning_rate, recipe.weight_decay)

    def state(self) -> dict[str, Tensor]:
        """Every tensor that a checkpoint holds. Copying into them restores one."""
        tensors = {f"optimiser.{index}": tensor for index, tensor in enumerate(self._optimiser.state())}
        for name, module in self.modules.items():
            tensors |= module.state_dict(prefix=f"{name}.")
        return tensors

    def pipeline(self) -> FindZoomPipeline:
        """The networks as they stand, as a detector."""
        runners = {name: ModuleRunner(module.eval()) for name, module in self.modules.items()}
        return FindZoomPipeline(self.recipe.design, runners)

    def step(self, number: int, progress: float) -> float:
        """Learn from one batch, and return the loss."""
        for module in self.modules.values():
            module.train()
        loss, _ = self.forward(number, gentle=progress >= 1 - self.recipe.gentle_share)
        loss.backward()  # type: ignore[no-untyped-call]
        self._optimiser.step(progress)
        return loss.item()

    def forward(self, number: int, *, gentle: bool) -> tuple[Tensor, dict[str, Tensor]]:
        """The loss on batch `number`, and the pictures that each network saw."""
        recipe, finder = self.recipe, self.recipe.design.finder
        rng = np.random.default_rng((self._seed, number))
        share, settings = (1.0, recipe.gentle) if gentle else (recipe.view_share, recipe.augmentation)
        width, height = whole_cells(finder.width * share), whole_cells(finder.height * share)
        size = width * views.WORKING_SCALE, height * views.WORKING_SCALE
        batch = [
            random_view(self._examples[index], self._cutouts, size, settings, rng)
            for index in self._draw(recipe.batch, rng)
        ]
        canvases = np.empty((len(batch), height, width, 3), np.uint8)
        for view, canvas in zip(batch, canvases, strict=True):
            view.draw_whole(canvas)
        pictures = torch.from_numpy(canvases).to(self._device)
        maps = self.modules["finder"](pictures)
        boxes = self._floats(np.concatenate([view.boxes for view in batch]))
        owners = torch.tensor([index for index, view in enumerate(batch) for _ in view.boxes], device=self._device)
        finder_loss, background = losses.finder_loss(maps, boxes, owners, self._stride)

        # Gumbel noise makes this a draw in proportion to the finder's belief, and so varies the decoys.
        cells = (background + self._floats(rng.gumbel(size=background.shape))).topk(recipe.decoys).indices
        decoys = losses.boxes_at(maps.detach(), torch.arange(len(batch), device=self._device), cells, self._stride)
        crops, zoom_loss = self._zoom_forward(batch, decoys.nan_to_num().cpu().numpy().astype(np.float64), rng)
        return finder_loss + zoom_loss, {"finder": pictures, "zoom": crops}

    def _zoom_forward(self, batch: Sequence[View], decoys: Floats, rng: Generator) -> tuple[Tensor, Tensor]:
        zoom, count = self.recipe.design.zoom, self.recipe.crops
        # The first crop of a view is of its own target, whose label is true to the pixel.
        picks = [view.boxes[[0, *rng.integers(len(view.boxes), size=count - 1)]] for view in batch]
        nearest = [
            view.boxes[paired_iou(found[:, None], view.boxes).argmax(1)]
            for view, found in zip(batch, decoys, strict=True)
        ]
        guesses = np.concatenate((_jitter(np.array(picks), rng), decoys), 1)
        windows = np.stack(views.zoom_window(*np.moveaxis(guesses, -1, 0)), -1)
        canvases = np.empty((*windows.shape[:2], zoom.height, zoom.width, 3), np.uint8)
        for view, its_windows, its_canvases in zip(batch, windows.tolist(), canvases, strict=True):
            for window, canvas in zip(its_windows, its_canvases, strict=True):
                view.draw_window(window, zoom, canvas)
        truth = (np.concatenate((picks, nearest), 1) - np.tile(windows[..., :2], 2)) / np.tile(windows[..., 2:], 2)
        is_target = np.tile(np.arange(windows.shape[1]) < count, len(batch))
        crops = torch.from_numpy(canvases).flatten(0, 1).to(self._device)
        values = self.modules["zoom"](crops).flatten(1)
        return crops, losses.zoom_loss(values, self._floats(truth.reshape(-1, 4)), self._floats(is_target))

    def _draw(self, count: int, rng: Generator) -> np.ndarray:
        return self._cumulative_shares[:-1].searchsorted(rng.random(count))

    def _floats(self, values: np.ndarray) -> Tensor:
        return torch.from_numpy(values).to(self._device, torch.float32)


def _jitter(boxes: Floats, rng: Generator) -> Floats:
    """(..., 4) boxes as a finder might guess them: mostly near, and at times well off."""
    centres, sides = (boxes[..., :2] + boxes[..., 2:]) / 2, boxes[..., 2:] - boxes[..., :2] + 1
    error = rng.uniform(0.3, 1.5, (*boxes.shape[:-1], 1))
    centres = centres + (0.1 * sides + 1.5) * error * rng.normal(size=sides.shape)
    sides = sides * np.exp(error * (0.16 * rng.normal(size=sides.shape) + 0.16 * rng.normal(size=error.shape)))
    return np.concatenate((centres - sides / 2, centres + sides / 2), -1)
