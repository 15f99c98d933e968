"""Boxes must stay on their pixels through every view of a frame."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowhawk import Boxes
from lowhawk.networks.outlines import find_outline
from lowhawk.networks.recipes import Augmentation
from lowhawk.runtime import views
from lowhawk.runtime.find_zoom import FindZoomPipeline
from lowhawk.training.augment import Stock
from lowhawk.training.cutouts import cut_out
from lowhawk.training.examples import Example
from lowhawk.training.painter import HostPainter, whole
from lowhawk.training.targets import target_views

DESIGN = find_outline("aerial").recipe.design


def frame_with(box, width=640, height=360):
    frame = np.full((height, width, 3), views.GREY, np.uint8)
    frame[box[1] : box[3], box[0] : box[2]] = 214
    return frame


def bright_box(picture, ground=views.GREY):
    """The corners of the one bright rectangle, to a fraction of a pixel."""
    cover = (picture[..., 0].astype(float) - ground).clip(0)
    sides = []
    for profile in (cover.sum(0), cover.sum(1)):
        sides.append((np.average(np.arange(len(profile)) + 0.5, weights=profile), profile.sum() / profile.max() / 2))
    (x, half_w), (y, half_h) = sides
    return np.array([x - half_w, y - half_h, x + half_w, y + half_h])


def random_view(example, cutouts, size, settings, seed):
    """Its picture at half size, and its targets."""
    stock, frame = Stock(cutouts), (np.array([0]), example.box[None], np.array([example.size]))
    own, targets = target_views(*frame, stock, size, settings, np.random.default_rng(seed))
    pictures = HostPainter([example], stock)(own)(whole(own, 2), size[0] // 2, size[1] // 2)
    return pictures[0].numpy(), targets.boxes[targets.is_present]


class Perfect:
    """Stands in for a network, and reads the rectangle off its input."""

    def __init__(self, network):
        self.shape = network.output

    def __call__(self, batch):
        box, maps = bright_box(batch[0]), np.zeros(self.shape, np.float32)
        if self.shape.width == 1:
            maps[1:, 0, 0] = 2 * box / len(batch[0]) - 1
            return [maps[None]]
        centre, half = (box[:2] + box[2:]) / 16, (box[2:] - box[:2]) / 16
        column, row = centre.astype(int)
        maps[:, row, column] = 50, *(centre % 1 - 0.5), *np.log2(half)
        return [maps[None]]


@pytest.mark.parametrize("size", [(640, 360), (1920, 1082), (1081, 1920), (700, 700), (333, 251)])
def test_a_perfect_network_gives_the_box_within_half_a_pixel(size):
    box = [round(side * share) for share, side in zip((0.6, 0.2, 0.75, 0.32), size * 2, strict=True)]
    soft = cv2.blur(frame_with(box, *size), (size[0] // 100 * 2 + 1, size[1] // 100 * 2 + 1))  # Edges survive sampling.
    pipeline = FindZoomPipeline(DESIGN, {name: Perfect(network) for name, network in DESIGN.networks.items()})
    assert pipeline(soft, 0).xyxy[0] == pytest.approx(box, abs=0.5)


@given(st.integers(2, 570), st.integers(2, 290), st.integers(16, 60), st.integers(0, 99))
def test_augmented_views_keep_the_target_whole_and_under_its_box(x, y, side, seed):
    box = np.array([x, y, x + side, y + 40])
    example = Example.of(frame_with(box), Boxes([box]), DESIGN)
    canvas, boxes = random_view(example, [], (384, 256), Augmentation(degrees=0, colour=0), seed)
    assert 2 * bright_box(canvas, np.median(canvas[..., 0])) == pytest.approx(boxes[0], abs=1.1)


def test_pasted_targets_are_labelled_and_leave_the_example_alone():
    box = np.array([300, 150, 330, 200])
    example = Example.of(frame_with(box), Boxes([box]), DESIGN)
    still = Augmentation(0, 0, 0, 0, 0, pasted=3, repainting=0)
    pasted = 0
    for seed in range(10):
        canvas, boxes = random_view(example, [cut_out(example.pixels(), box)], (640, 384), still, seed)
        for x1, y1, x2, y2 in (boxes / 2).round().astype(int):
            assert canvas[y1:y2, x1:x2].mean() > 140
            canvas[max(0, y1 - 1) : y2 + 1, max(0, x1 - 1) : x2 + 1] = views.GREY
        assert canvas.max() == views.GREY
        pasted += len(boxes) - 1
    assert pasted > 5
    assert np.array_equal(example.pixels(), frame_with(box))
