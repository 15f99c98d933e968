"""Folders of label pictures, whose pixels are class numbers."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from lowhawk.data.class_names import read_names
from lowhawk.data.labels import Labels, Picture, from_shapes, some
from lowhawk.data.pairing import with_media
from lowhawk.errors import LowhawkError, refuse
from lowhawk.evaluation.inputs import ClassChoice, Inputs
from lowhawk.media.formats import read_class_numbers
from lowhawk.media.listing import list_media
from lowhawk.metrics.semantic import SemanticScoring, pixel_pairs
from lowhawk.objects import Ints
from lowhawk.progress import Progress
from lowhawk.workers import ordered_map, usable_cores

_VOID = 255


def read_label_pictures(
    truth: Path, results: Sequence[Path], names: Path | None, choice: ClassChoice, progress: Progress
) -> tuple[Inputs, list[SemanticScoring]]:
    if choice.only or choice.renames:
        raise LowhawkError("--class and --rename have no meaning under the semantic protocol. Leave them out.")
    ignored = choice.ignored
    labels = from_shapes(truth, "label-pictures", [(Picture(file.name, file.path), []) for file in list_media(truth)])
    sides = [_paired(labels, path) for path in results]

    def count(at: int) -> list[Ints]:
        true, counts = read_class_numbers(origin := labels.pictures[at].origin), []
        for file in (side.pictures[at].file for side in sides):
            assert file is not None
            if (found := read_class_numbers(file.path)).shape != true.shape:
                sizes = "{1}x{0}, but {origin} is {3}x{2}".format(*found.shape, *true.shape, origin=origin)
                raise LowhawkError(f"{file.path}: is {sizes}. Scale it to match, by the nearest neighbour.")
            counts.append(pixel_pairs(true, found))
        return counts

    counts = []
    for own in ordered_map(count, range(len(labels.pictures)), usable_cores()):
        counts.append(own)
        progress.update("Comparing", len(counts), len(labels.pictures))
    pairs = list(zip(*counts, strict=True))
    values = [set().union(*(part[:, at].tolist() for part in own)) for own in pairs for at in (0, 1)]
    known = read_names(names) if names else {}
    # Black and white masks use 255 for their one class. Elsewhere it marks pixels that don't count.
    if values[0] <= {0, _VOID} and _VOID not in known and len(known) <= 2:
        for part in (part for own in pairs for part in own):
            part[:, :2][part[:, :2] == _VOID] = 1
        values = [{1 if value == _VOID else value for value in own} for own in values]
    elif _VOID in values[0] and _VOID not in known:
        labels = labels.noting(f"{truth}: pixels of value {_VOID} are void, and don't count.")
    elif values[0] <= {0, 1} and all(own <= {0, _VOID} for own in values[1::2]):
        for part in (part for own in pairs for part in own):
            part[:, 1] = part[:, 1] > 0
        values.append({1})
    used = sorted(set().union(*values) - ({_VOID} - known.keys()))
    if names and (nameless := [value for value in used if value not in known and str(value) not in ignored]):
        raise LowhawkError(f"{names}: has no name for the pixel values {some(nameless)}. Add lines, from value 0.")
    classes = {value: known.get(value, str(value)) for value in used}
    if unknown := [name for name in ignored if name not in (*classes.values(), *known.values())]:
        raise LowhawkError(
            f"--ignore-class: there is no class {unknown[0]!r}. The classes are: {some([*classes.values()], 30)}."
        )
    if len(set(classes.values())) < len(classes):
        raise LowhawkError(f"{names}: gives two pixel values one name. Give each its own.")
    classes = {value: name for value, name in classes.items() if name not in ignored}
    return Inputs(labels, sides), [SemanticScoring(own, classes) for own in pairs]


def _paired(truth: Labels, results: Path) -> Labels:
    files = list_media(results)
    if not truth.path.is_dir() and not results.is_dir():
        return truth.replace(path=results, pictures=[truth.pictures[0]._replace(file=files[0])])
    paired = with_media(truth, files, refuse)
    for picture in (picture for picture in paired.pictures if picture.file is None):
        raise LowhawkError(f"{picture.origin}: has no picture of its name in {results}. Add one.")
    return paired.replace(path=results)
