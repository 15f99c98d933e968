"""What `fpga` reports, as data and as tables."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import astuple, dataclass
from pathlib import Path

from lowhawk.fpga import costs
from lowhawk.fpga.boards import BOARDS, Resources
from lowhawk.fpga.integer import IntegerNetwork
from lowhawk.fpga.planning import Plan
from lowhawk.fpga.program import Program
from lowhawk.fpga.synthesis import SHELL
from lowhawk.fpga.verify import Verification
from lowhawk.pages.table import Table, amount
from lowhawk.runtime.architecture import Conv

_KINDS = "LUTs", "Flip-flops", "DSPs", "BRAM36"


@dataclass(frozen=True, slots=True, kw_only=True)
class LayerRow:
    """A layer, or a part that serves them all. What doesn't apply is None.

    Attributes:
        bits: Of its weights and of its inputs.
        products: How many it can do in a cycle.
        cycles: Predicted, for each run of its network.
    """

    network: str
    name: str
    bits: tuple[int, int] | None = None
    products: int | None = None
    cycles: int | None = None
    resources: Resources | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class FpgaSummary:
    """None of it was measured on hardware.

    Attributes:
        cycles_per_frame: The steady interval between frames, if each takes the most runs of every network.
            `cycles_source` is "simulated" or "predicted".
        fabric_fps: At `assumed_mhz`, and without JPEG decoding, resizing or cropping.
        bit_exact: None if it was not verified.
        fits: Whether `resources` are within `room`. `resources_source` is "yosys" or "estimated".
    """

    folder: Path
    report: Path
    board: str
    engine: str
    cycles_per_frame: int
    cycles_source: str
    predicted_cycles: int
    latency_cycles: int | None
    assumed_mhz: float
    fabric_fps: float
    bit_exact: bool | None
    verification: Verification | None
    fits: bool
    resources: Resources
    resources_source: str
    room: Resources
    layers: tuple[LayerRow, ...]
    seconds: float
    skipped: tuple[str, ...]


def part_estimates(plan: Plan) -> dict[str, Resources]:
    if isinstance(plan, Program):
        return {"engine": plan.engine, SHELL: costs.SHELL}
    return {unit.name: unit.estimate for unit in plan.units} | {SHELL: costs.SHELL}


def part_rows(network: IntegerNetwork, plan: Plan, parts: Mapping[str, Resources]) -> tuple[LayerRow, ...]:
    cycles, products = defaultdict[str, int](int), dict[str, int]()
    if isinstance(plan, Program):
        products["engine"] = plan.lanes**2
        for own, taken in zip(plan.passes, plan.pass_cycles, strict=True):
            cycles[own.stretch.layer] += taken
    else:
        for unit in plan.units:
            cycles[unit.name], products[unit.name] = unit.cycles, unit.products
    bits = {
        name: (step.layer.weight_bits or 0, network.steps[step.layer.source].span.bits)
        for name, step in network.steps.items()
        if isinstance(step.layer, Conv)
    }
    return tuple(
        LayerRow(
            network=network.name,
            name=name,
            bits=bits.get(name),
            products=products.get(name) or None,
            cycles=cycles.get(name),
            resources=parts.get(name),
        )
        for name in dict.fromkeys([*cycles, *parts])
    )


def tables(summary: FpgaSummary) -> list[Table]:
    def counts(*values: float | None) -> list[str]:
        return ["-" if value is None else f"{value:,.1f}".removesuffix(".0") for value in values]

    def row(own: LayerRow) -> list[str]:
        taken = astuple(own.resources) if own.resources else [None] * len(_KINDS)
        return [own.name, "{}x{}".format(*own.bits) if own.bits else "-", *counts(own.products, own.cycles, *taken)]

    used, has = astuple(summary.resources), astuple(BOARDS[summary.board].has)
    whole = [
        ["Used", *counts(*used)],
        ["Allowed", *counts(*astuple(summary.room))],
        ["Of the chip", *(f"{own / most:.0%}" for own, most in zip(used, has, strict=True))],
    ]
    source = "by Yosys" if summary.resources_source == "yosys" else "estimated"
    remark = "Bits are of weights by inputs. Products are for each cycle. Cycles are for each run, as predicted."
    headings, networks = (
        ("", "Bits", "Products", "Cycles", *_KINDS),
        dict.fromkeys(own.network for own in summary.layers),
    )
    layers = {name: [row(own) for own in summary.layers if own.network == name] for name in networks}
    return [
        *(Table(f"The {name} network", headings, rows, remark) for name, rows in layers.items()),
        Table(f"Resources, {source}", ("", *_KINDS), whole),
    ]


def lines(summary: FpgaSummary) -> list[str]:
    predicted = f" ({summary.predicted_cycles:,} predicted)" if summary.cycles_source == "simulated" else ""
    return [
        f"A {summary.engine} design for the {summary.board}, which {'fits' if summary.fits else 'does not fit'}: "
        f"{summary.cycles_per_frame:,} cycles for each frame, {summary.cycles_source}{predicted}.",
        f"That is {amount(summary.fabric_fps)} FPS, {summary.cycles_source} at an assumed {summary.assumed_mhz:g} MHz "
        "and leaving out JPEG decoding, resizing and cropping. It has not run on hardware.",
        *(verification_lines(summary.verification) if summary.verification else ["It was not verified: see --verify."]),
    ]


def verification_lines(checked: Verification) -> list[str]:
    if not checked.bit_exact:
        return ["It does not match the integer model."]
    frames = "1 frame" if checked.frames == 1 else f"{checked.frames:,} frames"
    return [
        f"The latency is {checked.latency_cycles:,} cycles for a frame alone, from its first word to its last answer.",
        f"All {checked.values:,} values of {frames} match the integer model, with random stalls.",
    ]
