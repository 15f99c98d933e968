"""Each year's rules of the DAC System Design Contest, or a user's own."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec

from lowhawk.data.documents import read_toml
from lowhawk.errors import LowhawkError
from lowhawk.files import PathLike


class ContestRules(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """How entries are run and scored. docs/ranking.md has the formulas.

    Attributes:
        energy: "relative" to the other entries' by `log_base`, "absolute" for a run of `frames`, or "none".
        clock: From reading "files" to the last result, or only the entry's "callback" on decoded frames.
        results: An XML file for "each" frame, or "one" for all.
    """

    name: str = "custom"
    min_fps: Annotated[float, msgspec.Meta(gt=0, le=1e9)] = 10
    energy: Literal["relative", "absolute", "none"] = "relative"
    log_base: Annotated[float, msgspec.Meta(gt=1, le=1e9)] = 2
    energy_weight: Annotated[float, msgspec.Meta(ge=0, le=1e3)] = 0.2
    min_iou: Annotated[float, msgspec.Meta(ge=0, le=1)] = 0.7
    frames: Annotated[int, msgspec.Meta(ge=1, le=10**12)] = 52_500
    pixels: Literal["continuous", "inclusive"] = "continuous"
    batch: Annotated[int, msgspec.Meta(ge=1, le=100_000)] = 500
    clock: Literal["files", "callback"] = "files"
    results: Literal["each", "one"] = "one"

    def real_iou(self, iou: float, fps: float) -> float:
        return iou * min(fps / self.min_fps, 1)

    def total_score(self, iou: float, fps: float, joules: float, mean_joules: float) -> float:
        """`joules` is for a run of `frames`, and `mean_joules` the mean of that over the ranked entries."""
        if self.energy == "relative":
            energy_score = max(0, 1 + self.energy_weight * math.log(mean_joules / joules, self.log_base))
            return self.real_iou(iou, fps) * (1 + energy_score)
        accuracy = max(0.1, 1 - 5 * max(0, self.min_iou - iou))
        return 100 / math.log2(joules) * self.real_iou(accuracy, fps)


_YEARS: dict[str, dict[str, Any]] = {
    "dac2018-gpu": {"min_fps": 20, "log_base": 10, "results": "each"},
    "dac2018-fpga": {"min_fps": 5, "results": "each"},
    "dac2019-fpga": {"results": "each"},
    "dac2020-fpga": {"pixels": "inclusive"},
    "dac2021-fpga": {"pixels": "inclusive", "min_fps": 30, "energy": "absolute"},
    "dac2022-fpga": {"pixels": "inclusive", "min_fps": 30, "energy": "absolute", "batch": 1000, "clock": "callback"},
}
NAMES = tuple(_YEARS)


def find_rules(rules: PathLike) -> ContestRules:
    """A year's rules by name, or those in a TOML file."""
    if isinstance(rules, str) and rules in _YEARS:
        return rules_from({"base": rules, "name": rules}, rules)
    if not os.path.isfile(rules):
        raise LowhawkError(
            f"There are no rules called {os.fspath(rules)!r}. Give a TOML file, or one of: {', '.join(NAMES)}."
        )
    table = read_toml(Path(rules))  # A contest's own file has them as a table.
    return rules_from(
        {"name": Path(rules).stem} | (table["rules"] if isinstance(table.get("rules"), dict) else table), rules
    )


def rules_from(table: dict[str, Any], place: object) -> ContestRules:
    """`base` names the year whose rules the other keys change."""
    if (base := table.get("base")) not in (None, *NAMES):
        raise LowhawkError(f"{place}: base is {base!r}. Choose from: {', '.join(NAMES)}.")
    fields = _YEARS.get(base or "", {}) | {key: value for key, value in table.items() if key != "base"}
    try:
        return msgspec.convert(fields, ContestRules, strict=False)
    except msgspec.ValidationError as error:
        keys = ", ".join(ContestRules.__struct_fields__)
        raise LowhawkError(f"{place}: {error}. Correct it. The keys are base, {keys}.") from error
