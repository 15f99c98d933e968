import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowhawk import Boxes
from lowhawk.boxes import paired_iou

whole_boxes = st.tuples(*[st.integers(0, 20)] * 2, *[st.integers(1, 20)] * 2).map(
    lambda box: (box[0], box[1], box[0] + box[2], box[1] + box[3])
)


@given(whole_boxes, whole_boxes)
def test_iou_equals_counting_pixels(first, second):
    masks = np.zeros((2, 40, 40), bool)
    for mask, (x1, y1, x2, y2) in zip(masks, (first, second), strict=True):
        mask[y1:y2, x1:x2] = True
    assert paired_iou(first, second) == pytest.approx(masks.all(0).sum() / masks.any(0).sum())


def test_two_boxes_without_area_have_iou_zero():
    assert paired_iou((1, 1, 1, 1), (1, 1, 1, 1)) == 0


def test_selection_keeps_the_arrays_together():
    boxes = Boxes([[0, 0, 1, 1], [0, 0, 2, 2], [0, 0, 3, 3]], [0.2, 0.9, 0.5], [4, 5, 6])
    assert boxes[boxes.scores > 0.3].labels.tolist() == [5, 6]
    assert boxes.best().xyxy.tolist() == [[0, 0, 2, 2]]
    assert [box.labels[0] for box in boxes] == [4, 5, 6]


def test_empty_is_valid():
    assert Boxes().best().xyxy.shape == (0, 4)


@pytest.mark.parametrize("arguments", [([[1, 2, 3]],), ([[1, 2, 3, 4]], [0.1, 0.2])])
def test_wrong_shapes_are_refused(arguments):
    with pytest.raises(ValueError, match="shape"):
        Boxes(*arguments)
