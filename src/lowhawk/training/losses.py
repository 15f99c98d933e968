"""What the networks are asked to get right."""

from __future__ import annotations

import torch
from torch import Tensor
from torch.nn import functional

from lowhawk.runtime import views

FIRST_LOGIT = -4.6
"""A score of 1%. From even odds, the background would swamp the first steps."""
_TINY = 1e-6
SHUT_OUT = -1e4
_BOX_CELLS = 9
_NEAR_CELLS = 12


def overlaps(found: Tensor, truth: Tensor) -> tuple[Tensor, Tensor]:
    """IoU and generalised IoU of (..., 4) corners, with gradients."""
    shared = (torch.minimum(found[..., 2:], truth[..., 2:]) - torch.maximum(found[..., :2], truth[..., :2])).clamp(0)
    hull = torch.maximum(found[..., 2:], truth[..., 2:]) - torch.minimum(found[..., :2], truth[..., :2])
    shared_area, hull_area = _area(shared), _area(hull) + _TINY
    sides = (found[..., 2:] - found[..., :2]).clamp(0), truth[..., 2:] - truth[..., :2]
    union = _area(sides[0]) + _area(sides[1]) - shared_area + _TINY
    return shared_area / union, shared_area / union - 1 + union / hull_area


def _area(sides: Tensor) -> Tensor:
    return sides[..., 0] * sides[..., 1]


def boxes_at(maps: Tensor, cells: Tensor, stride: float) -> Tensor:
    """The finder's (batch, k, 4) boxes at (batch, k) flat `cells`."""
    columns = maps.shape[3]
    dx, dy, log_w, log_h = maps.flatten(2)[:, 1:].gather(2, cells[:, None].expand(-1, 4, -1)).unbind(1)
    corners = views.cell_box(cells % columns, cells // columns, stride, dx, dy, log_w.clamp(-4, 6), log_h.clamp(-4, 6))
    return torch.stack(corners, -1)


def finder_loss(maps: Tensor, boxes: Tensor, counts: Tensor, stride: float, box_scale: float) -> tuple[Tensor, Tensor]:
    """Each target competes with its picture's background, in a softmax over cells.

    Args:
        maps: (batch, 5, rows, columns), the finder's output.
        boxes: (batch, slots, 4) targets, in the pixels that `stride` is in.
        counts: (batch, slots) 1 for a target, and 0 for a slot that only repeats one.

    Returns:
        The loss, and each picture's (batch, cells) logits with the targets' cells shut out.
    """
    rows, columns = maps.shape[2:]
    centres, sides = (boxes[..., :2] + boxes[..., 2:]) / (2 * stride), (boxes[..., 2:] - boxes[..., :2]) / stride
    across = (torch.arange(columns, device=maps.device) + 0.5 - centres[..., :1])[..., None, :]
    down = (torch.arange(rows, device=maps.device) + 0.5 - centres[..., 1:])[..., None]

    def distance(unit: Tensor) -> Tensor:
        return ((across / unit[..., 0, None, None]) ** 2 + (down / unit[..., 1, None, None]) ** 2).flatten(2)

    wanted = (-0.5 * distance((sides / 7).clamp(0.35))).softmax(2)
    covered = distance((sides / 2).clamp(0.6) + 0.5) < 1
    anyones, logits = covered.any(1), maps[:, 0].flatten(1)
    others = anyones[:, None] & ~covered & (wanted < 1e-3)
    chances = torch.where(others, SHUT_OUT, logits[:, None]).log_softmax(2)
    place = -(wanted * chances.masked_fill(others, 0)).sum(2)

    weights, cells = wanted.topk(min(_BOX_CELLS, rows * columns))
    _, fit = overlaps(boxes_at(maps, cells.flatten(1), stride).view(*cells.shape, 4), boxes[:, :, None])
    shape = ((1 - fit) * weights).sum(2) / weights.sum(2)
    return ((place + box_scale * shape) * counts).sum() / counts.sum(), logits.detach().masked_fill(anyones, SHUT_OUT)


def zoom_loss(values: Tensor, truth: Tensor, is_target: Tensor) -> Tensor:
    """Fit the box in windows around targets, and predict the box's IoU in every window.

    Args:
        values: (n, 5), the zoom network's output.
        truth: (n, 4) the nearest target, from -1 to 1 across the window.
        is_target: (n,) whether the window was made for that target, or for a decoy.
    """
    iou, fit = overlaps(values[:, 1:], truth)
    misfit = 1 - fit + 0.5 * (values[:, 1:] - truth).abs().sum(1)
    shape = (misfit * is_target).sum() / is_target.sum()
    return 2 * shape + functional.binary_cross_entropy_with_logits(values[:, 0], iou.detach())


def dense_loss(
    maps: Tensor,
    cells: Tensor,
    stride: float,
    boxes: Tensor,
    owners: Tensor,
    labels: Tensor,
    is_counted: Tensor,
    box_scale: float,
) -> tuple[Tensor, Tensor]:
    """Cells near an object's centre learn its box, and a score that is high only where that box is good.

    The best of them is asked for its IoU, and the rest for less, by their fit, distance and own belief.

    Args:
        maps: (batch, 4 + classes, places), the network's output.
        cells: (2, places) the column and row of each place.
        boxes: (n, 4) objects, in the pixels that `stride` is in.
        owners: (n,) the picture that each is in, and `labels` its class.
        is_counted: (batch, places) False where a cell may find an object that has no label.

    Returns:
        The loss, and each cell's (batch, places) share of it for its scores.
    """
    logits, (batch, _, places) = maps[:, 4:], maps.shape
    centres, sides = (boxes[:, :2] + boxes[:, 2:]) / (2 * stride), (boxes[:, 2:] - boxes[:, :2]) / stride
    spread = (sides / 10).clamp(0.45)
    distance = (((cells + 0.5 - centres[..., None]) / spread[..., None]) ** 2).sum(1)
    distance, near = distance.topk(_NEAR_CELLS, largest=False)
    dx, dy, log_w, log_h = maps[owners[:, None], :4, near].unbind(-1)
    found = views.cell_box(cells[0, near], cells[1, near], stride, dx, dy, log_w.clamp(-4, 8), log_h.clamp(-4, 8))
    iou, fit = overlaps(torch.stack(found, -1), boxes[:, None])
    with torch.no_grad():
        slots = (owners * logits.shape[1] + labels)[:, None] * places + near
        merit = (-0.35 * (distance - distance[:, :1])).exp() * (iou + 0.05) ** 2
        merit *= logits.flatten()[slots].sigmoid().clamp(_TINY) ** 0.25
        merit /= merit.amax(1, keepdim=True)
        # A cell that two objects want goes to the one that it suits better.
        shared = owners[:, None] * places + near
        best = maps.new_zeros(batch * places).scatter_reduce_(0, shared.flatten(), merit.flatten(), "amax")
        merit *= merit >= best[shared]
        wanted = maps.new_zeros(logits.numel())
        wanted.scatter_reduce_(0, slots.flatten(), (merit * iou.amax(1, keepdim=True)).flatten(), "amax")
        wanted = wanted.view(logits.shape)
    misses = functional.binary_cross_entropy_with_logits(logits, wanted, reduction="none")
    score = (misses * (logits.sigmoid() - wanted) ** 2 * (is_counted[:, None] | (wanted > 0.2))).sum(1)
    shape = ((1 - fit) * merit / (merit.sum(1, keepdim=True) + _TINY)).sum()
    return (2 * score.sum() + box_scale * shape) / max(len(boxes), batch), score.detach()


def imitation_loss(logits: Tensor, boxes: Tensor, taught_logits: Tensor, taught_boxes: Tensor) -> Tensor:
    """Believe in the places that a teacher does, and give its numbers for the boxes there.

    Logits are (batch, classes, places), and are compared by a softmax over the places (Shu et al., 2021).
    """
    belief = taught_logits.softmax(2)
    place = (belief * (taught_logits.log_softmax(2) - logits.log_softmax(2))).sum(2).mean()
    gaps = functional.smooth_l1_loss(boxes, taught_boxes, reduction="none", beta=0.1).sum(1)
    return place + (belief.mean(1) * gaps).sum(1).mean()
