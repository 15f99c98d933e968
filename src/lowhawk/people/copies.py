"""What `watch` writes of every frame, if it is asked to: tracks as MOT rows, and video."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import BinaryIO

import simplejpeg

from lowhawk.data.formats.mot import track_rows
from lowhawk.errors import LowhawkError
from lowhawk.files import atomic_writer, check_output, growing_file
from lowhawk.media.pictures import Pixels
from lowhawk.people.analytics import Analytics
from lowhawk.people.drawing import blur, draw_frame
from lowhawk.people.site import Settled
from lowhawk.people.sources import Source

_HIDDEN_SCORE = 0.001
"""In MOT files, a 0 in that place can mean that the row doesn't count."""


class Copies(ExitStack):
    """`tracks` and `draw` are each a file for one camera, or a folder for several."""

    def __init__(self, sources: Sequence[Source], tracks: Path | None, draw: Path | None, blurs: bool) -> None:
        super().__init__()
        self._is_live, self._blurs = sources[0].address is not None, blurs
        self._track_paths, self._film_paths = _paths(sources, tracks, ".txt"), _paths(sources, draw, ".mp4")
        if draw and not all(own.address or own.files for own in sources):
            raise LowhawkError("--draw needs pictures to draw on. Give the video as well as its detections.")
        self._files: dict[str, BinaryIO] = {}
        self._films: dict[str, tuple[Callable[[Pixels, float | None], None], float, Counter[tuple[str, str]]]] = {}

    def add(self, settled: Settled, analytics: Analytics) -> None:
        sight, frame = settled.sight, settled.frame
        if path := self._track_paths.get(sight.camera):
            if sight.camera not in self._files:
                writer = growing_file(path, keep_earlier=True) if self._is_live else atomic_writer(path)
                self._files[sight.camera] = self.enter_context(writer)
            ids, scores = [own.track for own in settled.people], [max(own, _HIDDEN_SCORE) for own in frame.scores]
            self._files[sight.camera].write(track_rows(sight.frame, ids, frame.corners, scores))
            if self._is_live:
                self._files[sight.camera].flush()
        if path := self._film_paths.get(sight.camera):
            self._film(path, settled, analytics)

    def _film(self, path: Path, settled: Settled, analytics: Analytics) -> None:
        from lowhawk.media.film import film_writer

        sight = settled.sight
        if sight.camera not in self._films:
            self._films[sight.camera] = (
                self.enter_context(film_writer(path, is_live=self._is_live)),
                sight.time,
                Counter(),
            )
        add, start, counts = self._films[sight.camera]
        counts.update((event.name or "", event.kind) for event in settled.events)
        pixels = simplejpeg.decode_jpeg(sight.jpeg)
        if self._blurs:
            blur(pixels, [*sight.private, *settled.frame.corners])
        draw_frame(pixels, settled, analytics, counts)
        add(pixels, sight.time - start)


def _paths(sources: Sequence[Source], place: Path | None, suffix: str) -> Mapping[str, Path]:
    if place is None:
        return {}
    if len(sources) > 1 and place.suffix.lower() == suffix:
        raise LowhawkError(f"{place}: can hold one camera's, and the scene has {len(sources)}. Give a folder.")
    paths = {own.camera: place if len(sources) == 1 else place / f"{own.camera}{suffix}" for own in sources}
    for path in paths.values():
        check_output(path, suffix, (given for own in sources for given in own.paths))
    return paths
