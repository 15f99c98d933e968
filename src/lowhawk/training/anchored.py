"""The YOLO, SSD and cell heads in training."""

from __future__ import annotations

import numpy as np
import torch
from msgspec.structs import replace
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional

from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.recipes import AnchoredRecipe, Augmentation
from lowhawk.runtime import views
from lowhawk.training import losses
from lowhawk.training.anchors import cluster_anchors
from lowhawk.training.one_target import Batch, OneTargetLearner

_MATCHED = 8
_NEGATIVES_FOR_EACH = 3
_LARGEST_CODE = 8.0
_LEVEL_WEIGHT = 0.2


class AnchoredLearner(OneTargetLearner):
    """The few anchors that are nearest a target in place and shape learn its box, and a score by how well they do."""

    _recipe: AnchoredRecipe
    _likes_bfloat16 = True

    def _study(self) -> None:
        super()._study()
        self._slots: dict[tuple[int, int], Tensor] = {}
        if self._recipe.clustering:
            design, boxes = self._recipe.design, np.array([example.box for example in self._usual])
            sides = (boxes[:, 2:] - boxes[:, :2]) / views.WORKING_SCALE
            grids = np.split(cluster_anchors(sides, sum(map(len, design.anchors))).round(2), len(design.anchors))
            anchors = tuple(tuple(map(tuple, own.tolist())) for own in grids)
            self._recipe = replace(self._recipe, design=replace(design, anchors=anchors))

    def _set_heads(self) -> None:
        self._set_prior(module := self.modules["anchored"])
        for head in (conv for conv in module.network.convs if not conv.ceiling):
            module.get_parameter(f"parts.{head.name}.conv.bias").view(5, -1)[0] = losses.FIRST_LOGIT

    def _learn(self, rng: Generator, settings: Augmentation, is_gentle: bool, progress: float) -> float:
        def part(module: NetworkModule, rng: Generator, parts: int) -> tuple[Tensor, tuple[Batch, Tensor]]:
            batch = self._batch(self._recipe.batch // parts, rng, settings, is_gentle, progress)
            output, imitation = self._run("anchored", module, batch.pictures)
            loss, best = self._loss(output[:, :, 0], batch)
            return loss + imitation, (batch, best)

        loss, notes = self._in_parts("anchored", rng, progress, part)
        for batch, best in notes if self._recipe.mining else ():
            self._remember(batch, best)
        return loss

    def _sample(self, rng: Generator) -> dict[str, Tensor]:
        return {"anchored": self._usual_batch(32, rng).pictures}

    def _loss(self, values: Tensor, batch: Batch) -> tuple[Tensor, Tensor]:
        """Of (views, 5, guesses) outputs. Also gives each view's best box, in working pixels."""
        recipe, size = self._recipe, (batch.pictures.shape[2], batch.pictures.shape[1])
        if size not in self._slots:
            self._slots[size] = self._floats(views.anchor_slots(recipe.sized(*size).design))
        slots, logits = self._slots[size] * views.WORKING_SCALE, values[:, 0]

        def boxes_at(pictures: Tensor, places: Tensor) -> Tensor:
            codes = values[pictures[:, None], 1:, places].clamp(-_LARGEST_CODE, _LARGEST_CODE).unbind(-1)
            return torch.stack(views.anchor_box(recipe.design.coding, slots[:, places].unbind(), codes), -1)

        boxes, is_present = batch.targets
        truth, owners = self._floats(boxes[is_present]), self._tensor(is_present.nonzero()[0])
        merit, places = _matches(truth, slots)
        found = boxes_at(owners, places)
        iou, fit = losses.overlaps(found, truth[:, None])
        misfit = 1 - fit if recipe.box_loss == "giou" else _offset_error(found, truth[:, None])
        shape = (misfit * merit / merit.sum(1, keepdim=True)).sum()
        if recipe.score_loss == "softmax":
            score = _rivalry_error(logits, owners, places, merit, iou.detach())
        else:
            wanted, scores = torch.zeros_like(logits).flatten(), merit * (0.3 + 0.7 * iou.detach())
            wanted.scatter_reduce_(0, (owners[:, None] * logits.shape[1] + places).flatten(), scores.flatten(), "amax")
            score = _score_error(logits, wanted.view(logits.shape), recipe.score_loss)
        best = boxes_at(torch.arange(len(values), device=self._device), logits.argmax(1, keepdim=True))
        return (score + recipe.box_scale * shape) / len(truth), best[:, 0].detach()


def _matches(truth: Tensor, slots: Tensor) -> tuple[Tensor, Tensor]:
    """For (n, 4) targets, how well their best anchors suit them, from 1 down, and those anchors' places."""
    centres, sides = (truth[:, :2, None] + truth[:, 2:, None]) / 2, truth[:, 2:, None] - truth[:, :2, None] + 1e-3
    shared = torch.minimum(sides, slots[2:4]).prod(1)
    likeness = shared / (sides.prod(1) + slots[2:4].prod(0) - shared)
    distance = (((centres - slots[:2]) / torch.maximum(0.4 * slots[4], sides / 8)) ** 2).sum(1)
    merit, places = (2 * likeness.log() - distance / 2).topk(min(_MATCHED, slots.shape[1]))
    return (merit - merit[:, :1]).exp(), places


def _offset_error(found: Tensor, truth: Tensor) -> Tensor:
    sides, true_sides = found[..., 2:] - found[..., :2], truth[..., 2:] - truth[..., :2] + 1
    shift = (found[..., :2] + found[..., 2:] - truth[..., :2] - truth[..., 2:]) / (2 * true_sides)
    errors = torch.cat((shift, ((sides + 1) / true_sides).log() / 2), -1)
    return functional.smooth_l1_loss(errors, torch.zeros_like(errors), reduction="none", beta=0.1).sum(-1)


def _rivalry_error(logits: Tensor, owners: Tensor, places: Tensor, merit: Tensor, iou: Tensor) -> Tensor:
    """Each target's guesses should beat its view's background, the more so where their boxes are good.

    A softmax leaves the logits' level free. A second term sets it, so that the best guess's score tells its IoU.
    """
    background = logits.index_put((owners[:, None], places), logits.new_tensor(losses.SHUT_OUT)).logsumexp(1)
    own, wanted = logits[owners[:, None], places], merit * (0.1 + iou) ** 2
    chances = torch.cat((own, background[owners, None]), 1).log_softmax(1)[:, :-1]
    best, at = own.max(1, keepdim=True)
    level = functional.binary_cross_entropy_with_logits(best, iou.gather(1, at), reduction="sum")
    return _LEVEL_WEIGHT * level - (wanted / wanted.sum(1, keepdim=True) * chances).sum()


def _score_error(logits: Tensor, wanted: Tensor, kind: str) -> Tensor:
    misses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    if kind == "focal":  # A quarter is the factor at even odds, so the box keeps its weight beside it.
        return (4 * misses * (logits.sigmoid() - wanted) ** 2).sum()
    if kind == "hard-negatives":
        negatives = misses[wanted == 0]
        count = min(len(negatives), _NEGATIVES_FOR_EACH * (wanted.numel() - len(negatives)))
        return misses[wanted > 0].sum() + negatives.topk(count).values.sum()
    return misses.sum()
