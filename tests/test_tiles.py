import itertools

import cv2
import numpy as np
import pytest
from helpers import draw_shapes
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import Boxes
from lowhawk.runtime.tiles import starts, tiled


def seen_in_tiles(objects, size=(1152, 640), score=lambda share: 0.9, whole=False, min_score=0.3):
    """Each object is one bit of the pixels, so a view finds exactly its part of it. The whole frame may be blind."""
    frame = np.zeros((size[1], size[0], 3), np.uint8)
    for bit, (x, y, w, h) in enumerate(objects):
        frame[y : y + h, x : x + w, 0] |= 1 << bit

    def pipeline(view, least):
        parts = [cv2.boundingRect(view[..., 0] & (1 << bit)) for bit in range(len(objects))]
        rows = [
            ((x, y, x + w, y + h), score(w * h / own[2] / own[3]))
            for (x, y, w, h), own in zip(parts, objects, strict=True)
            if w
        ]
        boxes = Boxes(*zip(*rows, strict=True)) if whole or view.shape != frame.shape else Boxes()
        return boxes[boxes.scores >= least]

    found = tiled(pipeline, frame, (640, 640), min_score).xyxy
    return sorted((x1, y1, x2 - x1, y2 - y1) for x1, y1, x2, y2 in found.tolist())


@pytest.mark.parametrize("whole_score", [0.6, 0.2])
def test_a_person_on_a_seam_is_one_whole_box_even_if_the_sliver_scores_higher(whole_score):
    assert starts(1152, 640) == [0, 512]
    person = (625, 100, 50, 120)
    assert seen_in_tiles([person], score=lambda share: whole_score if share == 1 else 0.95) == [person]


@pytest.mark.parametrize("shift", [0, 430, 500])
@pytest.mark.parametrize("whole", [False, True])
def test_a_child_in_front_of_an_adult_stays(shift, whole):
    people = [(100 + shift, 100, 100, 300), (120 + shift, 280, 50, 110)]
    assert seen_in_tiles(people, whole=whole) == people


@given(st.integers(0, 1100), st.integers(0, 1100), st.integers(10, 400), st.integers(10, 400), st.booleans())
def test_any_object_anywhere_is_one_whole_box(x, y, width, height, whole):
    assert seen_in_tiles([(x, y, width, height)], (1500, 1500), whole=whole) == [(x, y, width, height)]


@given(st.integers(1, 9000), st.integers(64, 2000))
def test_tiles_cover_the_frame_and_overlap(length, side):
    own = starts(length, side)
    assert (own[0], own[-1]) == (0, max(0, length - side))
    assert all(b - a <= 0.8 * side + 1 for a, b in itertools.pairwise(own))


def test_tiles_find_what_is_too_small_in_the_whole_frame(shapes_model):
    pixels, objects = draw_shapes(
        np.random.default_rng(3), (960, 640), [(n % 2, 60 + 75 * n, 50 + 47 * n) for n in range(12)]
    )
    truth = [Boxes([box for _, box in objects], None, [kind for kind, _ in objects])]
    plain, by_tiles = (
        lowhawk.average_precision(truth, [lowhawk.Detector(shapes_model.model, tile=tile)(pixels)], classes="ab").ap50
        for tile in (None, "auto")
    )
    assert plain < 0.5 < 0.9 < by_tiles


@pytest.mark.parametrize(
    ("model", "tile", "message"), [("aerial", 640, "finds one target"), (None, "0.5", "64 pixels or more")]
)
def test_refusals(shapes_model, model, tile, message):
    with pytest.raises(lowhawk.LowhawkError, match=message):
        lowhawk.Detector(model or shapes_model.model, tile=tile)
