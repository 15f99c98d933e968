"""From a source's frames to sights."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import simplejpeg

from lowhawk.errors import DamagedInputError, LowhawkError
from lowhawk.media import sources
from lowhawk.media.pictures import Pixels
from lowhawk.people.replay import Replay
from lowhawk.people.sights import Sight
from lowhawk.people.sources import Source
from lowhawk.runtime.detector import Detector
from lowhawk.skips import Skips
from lowhawk.tracking.appearance import describe
from lowhawk.tracking.tracker import MOST_BOXES

_USUAL_FPS = 30


@dataclass(frozen=True, slots=True)
class Looking:
    """What all cameras share.

    Attributes:
        is_drawn: Whether each sight holds its picture, to be drawn on once it is settled.
        is_shown: The same for the live page. With neither, a picture is dropped at once.
    """

    detector: Detector | None
    motion_gate: bool
    is_drawn: bool
    is_shown: bool
    skips: Skips

    def recording(self, source: Source, replay: Replay | None, start: float) -> Iterator[Sight]:
        if replay and not source.files:
            assert source.fps is not None
            for at, found in zip(range(replay.last_frame), replay.frames(source.fps), strict=False):
                if found:
                    yield Sight(source.camera, start + at / source.fps, at + 1, *found)
            return
        last = None
        for sight in self._replayed(source, replay) if replay else self.detected(source, source.files):
            if source.fps:
                sight.time = (sight.frame - 1) / source.fps
            elif sight.time < 0:
                raise LowhawkError(f"{source.files[0].path}: has no timestamps. Give --fps, the frames in a second.")
            if last is None or sight.time > last:  # Some recorders give two frames one time.
                last, sight.time = sight.time, start + sight.time
                yield sight
        self.skips.refuse_if(last is None, source.files[0].path)

    def detected(self, source: Source, frames: sources.Source) -> Iterator[Sight]:
        """Times are the source's own, or -1 if it has none."""
        assert self.detector is not None
        pictures: dict[int, Pixels] = {}
        results = self.detector.stream(
            frames, motion_gate=self.motion_gate, on_frame=lambda result, pixels: pictures.update({id(result): pixels})
        )
        for count, result in enumerate(results, 1):
            if result.error:
                self.skips.add(result.error)
                continue
            time = -1.0 if result.time is None else result.time
            boxes = result.boxes[:MOST_BOXES] if len(result.boxes) > MOST_BOXES else result.boxes
            sight = Sight(source.camera, time, result.frame or count, boxes, dropped=result.dropped)
            yield self._with_picture(sight, pictures.pop(id(result)))

    def _replayed(self, source: Source, replay: Replay) -> Iterator[Sight]:
        count, is_whole = 0, True
        boxes = replay.frames(source.fps or _USUAL_FPS)
        for count, frame, found in zip(itertools.count(1), sources.frames(source.files), boxes):
            if not found and not isinstance(frame.content, DamagedInputError):
                continue
            try:
                pixels = frame.load()
            except DamagedInputError as error:
                self.skips.add(str(error))
                is_whole = False
                continue
            assert found is not None
            yield self._with_picture(
                Sight(source.camera, -1 if frame.time is None else frame.time, count, *found), pixels
            )
        if is_whole and count < replay.last_frame:
            self.skips.add(
                f"{source.detections}: its rows after frame {count:,}, where the video ends. Check that they match."
            )

    def _with_picture(self, sight: Sight, pixels: Pixels) -> Sight:
        sight.size, sight.looks = (pixels.shape[1], len(pixels)), describe(pixels, sight.boxes.xyxy)
        if self.is_drawn:
            sight.jpeg = simplejpeg.encode_jpeg(pixels, 92, colorsubsampling="420", fastdct=True)
        if self.is_shown:
            sight.pixels = pixels
        return sight
