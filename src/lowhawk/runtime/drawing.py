"""Copies of a run's frames with their boxes: a picture for each picture, and a video for each video."""

from __future__ import annotations

import re
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from lowhawk.errors import LowhawkError
from lowhawk.files import check_output, check_output_folder
from lowhawk.media.draw import draw_boxes, drawn_name, save_jpeg
from lowhawk.media.listing import VIDEO_SUFFIXES, NamedFile
from lowhawk.media.pictures import Pixels
from lowhawk.runtime.streaming import Result


class Drawings(ExitStack):
    """Use it as a context manager, and as `Detector.stream`'s `on_frame`.

    `place` is a folder, or an .mp4 file for one video or stream. `files` is empty for a stream.
    """

    def __init__(self, place: Path, files: Sequence[NamedFile], classes: Sequence[str]) -> None:
        super().__init__()
        self._place, self._classes, self._is_live = place, classes if len(classes) > 1 else (), not files
        self._is_file = place.suffix.lower() in VIDEO_SUFFIXES and not place.is_dir()
        if not self._is_file:
            check_output_folder(place)
        elif len(files) > 1 or not all(file.is_video for file in files):
            raise LowhawkError(f"{place}: can hold one video, and the source is pictures or several. Give a folder.")
        else:
            check_output(place, ".mp4", [file.path for file in files])
        self._filming: NamedFile | None = None

    def __call__(self, result: Result, pixels: Pixels) -> None:
        drawn, name = draw_boxes(pixels, result.boxes, self._classes), result.file_name or ""
        if result.frame is None:
            save_jpeg(self._place / drawn_name(name, is_video=False), drawn)
            return
        if result.file != self._filming:
            from lowhawk.media.film import film_writer

            self.close()
            name = re.sub(r"\W+", "-", name).strip("-") if self._is_live else name
            path = self._place if self._is_file else self._place / drawn_name(name, is_video=True)
            self._filming, self._add = result.file, self.enter_context(film_writer(path, is_live=self._is_live))
        self._add(drawn, result.time)
