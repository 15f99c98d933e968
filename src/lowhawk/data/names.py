"""Pairing files that go together by name: a picture, its label, its result."""

from __future__ import annotations

import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from typing import Generic, TypeVar

Value = TypeVar("Value")


def stem_of(name: str) -> str:
    """A path without its suffix, in the one Unicode form and with the one kind of slash that names compare in."""
    folder, slash, base = unicodedata.normalize("NFC", name).replace("\\", "/").rpartition("/")
    return folder + slash + (base.rpartition(".")[0] or base)


class NameIndex(Generic[Value]):
    """Finds the values whose stems fit a stem best: the same, or else sharing the longest end of its path.

    So `images/a/1` finds `labels/a/1` and not `labels/b/1`. Letter case counts only between equals.
    """

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._exact: dict[str, list[Value]] = defaultdict(list)
        self._by_end: dict[str, list[Value]] = defaultdict(list)
        for stem, value in entries:
            self._exact[stem].append(value)
            for end in _ends(stem):
                self._by_end[end].append(value)

    def find(self, stem: str) -> list[Value]:
        """The best fits. More than one means that the name is ambiguous."""
        return self._exact.get(stem) or next((self._by_end[end] for end in _ends(stem) if end in self._by_end), [])


def _ends(stem: str) -> list[str]:
    parts = stem.casefold().split("/")
    return ["/".join(parts[start:]) for start in range(len(parts))]
