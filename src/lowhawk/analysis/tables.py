"""A profile as text, for the terminal and the report alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from lowhawk.analysis import TITLES
from lowhawk.pages.table import Table

if TYPE_CHECKING:
    from lowhawk.analysis.profile import Profile, SliceProfile


def summary_table(profile: Profile) -> Table:
    parts = [part for part in (profile.train, profile.test) if part]
    layouts = {
        "Frames": ("frames", ","),
        "Objects": ("objects", ","),
        "Mean size ratio": ("size_ratio", ".2%"),
        "Mean brightness": ("brightness", ".1f"),
        "Mean amount of information": ("information", ".3f"),
    }
    rows = [
        [label, *("-" if (value := getattr(part, name)) is None else format(value, layout) for part in parts)]
        for label, (name, layout) in layouts.items()
    ]
    return Table("Summary", _headings(profile), rows)


def slice_tables(profile: Profile) -> Iterator[Table]:
    for trait, own in profile.slices.items():
        rows = [
            [label, *(f"{share:.1%}" for share in both)] for label, *both in zip(own.bins, *shares(own), strict=True)
        ]
        if rows:
            yield Table(f"Objects by {TITLES[trait]}", _headings(profile), rows, gap_remark(own))


def _headings(profile: Profile) -> list[str]:
    return ["", "Train", "Test"] if profile.test else []


def shares(own: SliceProfile) -> list[Sequence[float]]:
    return [[count / max(1, sum(part)) for count in part] for part in (own.train, own.test) if part is not None]


def gap_remark(own: SliceProfile) -> str:
    return (
        "" if own.gap is None else f"{own.gap:.0%} of the test objects would have to change rows for the two to match."
    )


def twin_remark(profile: Profile) -> str:
    if not profile.test or not profile.twins:
        return "No test frame has a near twin in training."
    return (
        f"{len(profile.twins):,} test frames ({len(profile.twins) / profile.test.frames:.0%}) have a near twin in "
        "training, and will flatter a model. A split by lowhawk keeps twins on one side."
    )
