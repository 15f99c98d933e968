"""Files that give class numbers their names: one name to a line, or Ultralytics' YAML."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from lowhawk.data.cells import read_rows, read_text
from lowhawk.data.coco_names import COCO_NAMES
from lowhawk.data.labels import Category, Labels, counted, numbered
from lowhawk.data.same_classes import renamed
from lowhawk.errors import LowhawkError
from lowhawk.files import MEGABYTE

YAML_SUFFIXES = (".yaml", ".yml")
Names = Mapping[int, str]


def read_yaml(path: Path) -> dict[str, Any]:
    """A small mapping whose values all stay text, so that a class called `no` or `007` keeps its name."""
    import yaml

    if len(text := read_text(path)) > MEGABYTE:
        raise LowhawkError(f"{path}: is over the limit of 1 MB for YAML. Check the path.")
    try:
        if any(isinstance(token, yaml.AliasToken) for token in yaml.scan(text, yaml.BaseLoader)):
            raise LowhawkError(f"{path}: uses YAML aliases (*name), which are not read. Write the values out.")
        content = yaml.load(text, yaml.BaseLoader)
    except (yaml.YAMLError, ValueError, OverflowError, RecursionError) as error:
        raise LowhawkError(f"{path}: is not valid YAML ({' '.join(str(error).split())}). Repair it.") from error
    return content if isinstance(content, dict) else {}


def read_names(path: Path) -> Names:
    """Names by number, from 0. A blank line keeps its number, as in lists with gaps. "coco" stands for COCO's 80."""
    if str(path) == "coco" and not path.is_file():
        return dict(enumerate(COCO_NAMES))
    if path.suffix.lower() not in YAML_SUFFIXES:
        lines = [line.strip() for line in read_text(path).splitlines()]
        if lines[:1] == [""] and any(lines):
            raise LowhawkError(f"{path}: starts with a blank line. Remove it, or name class 0 there.")
        return {number: name for number, name in enumerate(lines) if name}
    names = read_yaml(path).get("names")
    pairs = list(names.items() if isinstance(names, dict) else enumerate(names) if isinstance(names, list) else ())
    if not pairs or not all(str(number).isdecimal() and isinstance(name, str) for number, name in pairs):
        raise LowhawkError(f"{path}: has no `names` with a name for each class number. Add them.")
    return {int(number): name.strip() for number, name in pairs}


def with_names(labels: Labels, names: Names, source: object) -> Labels:
    """Name the classes that have only a number."""
    if all(category.name or category.id is None for category in labels.classes):
        return labels
    for at, (name, number) in enumerate(labels.classes):
        if not name and number is not None and number not in names:
            raise LowhawkError(
                f"{labels.place_of(labels.objects.labels, at)}: class {number} is not in {source}, which names "
                f"{counted(len(names), 'class', 'classes')} from 0. Give the list that these numbers follow."
            )
    own = [Category(name or names.get(number)) for name, number in labels.classes]  # type: ignore[arg-type]
    classes, numbers = numbered([*(Category(names[number]) for number in sorted(names)), *own])
    return labels.with_classes(classes, numbers[len(names) :]).replace(names=names)


def with_table_names(labels: Labels, path: Path) -> Labels:
    """Name the classes by a CSV file of each number or Open Images id and its name."""
    names = {cells[0]: cells[1] for _, cells in read_rows(path) if len(cells) > 1 and cells[1]}
    for at, (name, number) in enumerate(labels.classes):
        if not name and number is not None and str(number) not in names:
            raise LowhawkError(
                f"{labels.place_of(labels.objects.labels, at)}: class {number} is not in {path}. "
                "Add a row with that number, then its name."
            )
    return renamed(labels, names)


def names_file(classes: Sequence[Category]) -> bytes:
    if broken := [str(category) for category in classes if len(str(category).splitlines()) != 1]:
        raise LowhawkError(f"The class {broken[0]!r} has a line break, which a list of names can't hold. Rename it.")
    return "".join(f"{category}\n" for category in classes).encode(errors="backslashreplace")
