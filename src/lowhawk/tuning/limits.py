"""What a candidate is measured for, and the limits that it must meet."""

from __future__ import annotations

import math
from dataclasses import dataclass, fields

from lowhawk.errors import LowhawkError
from lowhawk.pages.table import amount


@dataclass(frozen=True, slots=True, kw_only=True)
class Measurement:
    """Of one exported file, on this machine.

    Attributes:
        accuracy: Mean IoU or AP50 on the validation frames. It is None for a design that wasn't trained.
        sure_fps: The low end of the 95% interval of `fps`. It is what must meet a limit, as is `sure_joules`.
        joules: For each frame, if there is a sensor.
        weight_bytes: The filters at their own bit widths.
    """

    accuracy: float | None
    fps: float
    sure_fps: float
    joules: float | None
    sure_joules: float | None
    macs: int
    parameters: int
    weight_bytes: int
    size_bytes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Limits:
    min_fps: float | None = None
    max_joules: float | None = None
    max_mb: float | None = None

    def __post_init__(self) -> None:
        for field in fields(self):
            if (value := getattr(self, field.name)) is not None and not 0 < value < math.inf:
                raise LowhawkError(f"--{field.name.replace('_', '-')} is {value:g}. Give a number above 0.")

    def __bool__(self) -> bool:
        return bool(self.min_fps or self.max_joules or self.max_mb)

    def excess(self, measured: Measurement) -> float:
        """How many times too slow, hungry or large it is. It meets the limits at 1 or less."""
        return max(
            (self.min_fps or 0) / measured.sure_fps,
            (measured.sure_joules or 0) / (self.max_joules or math.inf),
            measured.size_bytes / 1e6 / (self.max_mb or math.inf),
        )

    def words(self) -> list[str]:
        forms = (
            ("at least {} FPS", self.min_fps),
            ("at most {} J a frame", self.max_joules),
            ("at most {} MB", self.max_mb),
        )
        return [form.format(amount(value) if value >= 1000 else f"{value:g}") for form, value in forms if value]
