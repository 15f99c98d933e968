"""The order in which a layer reads its input. One description drives the circuit and predicts its cycles."""

from __future__ import annotations

import math
from dataclasses import dataclass

from lowhawk.fpga.integer import Step
from lowhawk.runtime.architecture import Conv, Shape, Upsample

LOOPS = "word", "across", "down", "again", "column", "repeat", "row"
"""From the innermost. The first three make one window."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Scan:
    """Over a map that is stored row by row, with `words` for each pixel.

    Attributes:
        kernel: (rows, columns), as is `stride`.
        again: How many times each window is read: once for each group of filters.
        is_channelwise: Each of those readings takes only one word of a pixel, from the word `first` on.
        repeat: How many times each row of windows is read.
        rows_at_once: 1, or all the kernel's rows.
    """

    height: int
    width: int
    words: int
    kernel: tuple[int, int] = (1, 1)
    stride: tuple[int, int] = (1, 1)
    padding: int = 0
    again: int = 1
    is_channelwise: bool = False
    first: int = 0
    repeat: int = 1
    rows_at_once: int = 1

    @classmethod
    def of(cls, step: Step, source: Shape, words: int, groups: int) -> Scan:
        """For a layer with this many `groups` of filters. A pool's and a fold's windows are 2x2."""
        layer, sizes = step.layer, {"height": source.height, "width": source.width, "words": words}
        if isinstance(layer, Upsample):
            return cls(**sizes, again=layer.factor, repeat=layer.factor)  # type: ignore[arg-type]
        kernel, stride, padding = (layer.kernel, layer.stride, layer.padding) if isinstance(layer, Conv) else (2, 2, 0)
        window = {"kernel": (kernel, kernel), "stride": (stride, stride), "padding": padding, "again": groups}
        return cls(**sizes, **window, is_channelwise=is_channelwise(step, source))  # type: ignore[arg-type]

    @property
    def row_words(self) -> int:
        return self.width * self.words

    @property
    def counts(self) -> tuple[int, ...]:
        """Of `LOOPS`."""
        rows, columns = (
            (side + 2 * self.padding - kernel) // stride + 1
            for side, kernel, stride in zip((self.height, self.width), self.kernel, self.stride, strict=True)
        )
        window = 1 if self.is_channelwise else self.words, self.kernel[1], self.kernel[0] // self.rows_at_once
        return *window, self.again, columns, self.repeat, rows

    @property
    def window_words(self) -> int:
        return math.prod(self.counts[:3])

    @property
    def cycles(self) -> int:
        """For a frame: a word is read in each, and a word is written."""
        return max(math.prod(self.counts), self.height * self.row_words)

    @property
    def ring_words(self) -> int:
        """Room for a window's rows and for those that come meanwhile, as a power of two."""
        return 1 << ((self.kernel[0] + self.stride[0]) * self.row_words - 1).bit_length()

    @property
    def delay(self) -> float:
        """How many frames after its input its output comes, at most, if it takes a whole frame's time."""
        return max(0, self.kernel[0] - self.stride[0] - self.padding) / self.height + 1 / self.counts[-1]

    def settings(self) -> dict[str, int]:
        """What the circuit needs. Stepping a loop adds its jump to the address, which also rewinds those inside it."""
        row, counts, down = self.row_words, self.counts, self.stride[0] * self.row_words
        steps = 1, self.words, row, int(self.is_channelwise), self.stride[1] * self.words, 0, down, self.height * row
        settings, gone = {f"last_{loop}": count - 1 for loop, count in zip(LOOPS, counts, strict=True)}, 0
        for loop, count, step in zip((*LOOPS, "frame"), (*counts, 1), steps, strict=True):
            settings[f"jump_{loop}"] = step - gone
            gone += (count - 1) * step
        return settings | {
            "first_address": self.first - self.padding * (row + self.words),
            "first_tail": -self.padding * row,
            "first_place": -self.padding,
            "tail_row": down,
            "tail_frame": self.height * row - (counts[-1] - 1) * down,
            "stride_y": self.stride[0],
            "stride_x": self.stride[1],
            "height": self.height,
            "width": self.width,
        }


def is_channelwise(step: Step, source: Shape) -> bool:
    """Whether each output channel comes of one input channel's window: a pool, or a depthwise convolution."""
    if isinstance(step.layer, Conv):
        return step.layer.groups > 1
    return not isinstance(step.layer, Upsample) and step.shape.channels == source.channels
