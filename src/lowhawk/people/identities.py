"""One identity for each person on a site of several cameras."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from lowhawk.people.analytics import Analytics
from lowhawk.people.events import Person
from lowhawk.people.scene import Scene
from lowhawk.tracking.departures import Departures
from lowhawk.tracking.plane import Plane, Sighting, Walker
from lowhawk.tracking.track import Track
from lowhawk.tracking.tracker import Tracked

_JITTER = np.array((0.02, 0.05))
"""Of the feet across and down, in heights of the box."""
_HIDDEN_JITTER = 6.0


class Identities:
    """By the place on the ground among cameras that share a plane, and by appearance along routes.

    Someone new keeps the id of their first track. Ids that a MOT file gives are left as they are.

    Attributes:
        cameras: Those that take part. Their frames must come in order of time.
    """

    def __init__(self, scene: Scene, analytics: Mapping[str, Analytics], ids: Iterator[int]) -> None:
        self._analytics, self._ids = analytics, ids
        self._plane_of = {
            name: own.ground.plane for name, own in scene.views.items() if own.ground and own.ground.plane
        }
        self._planes = {name: Plane() for name in self._plane_of.values()}
        routes = {pair: route.seconds for route in scene.routes for pair in (route.between, route.between[::-1])}
        self._departures, self.routed = Departures(routes), {name for pair in routes for name in pair}
        self.cameras = self.routed | set(self._plane_of) if len(scene.views) > 1 else set()
        self._known: dict[str, dict[Track, int]] = defaultdict(dict)

    def name(self, frames: Sequence[Tracked], people: Sequence[Sequence[Person]]) -> list[list[Person]]:
        """The people of frames that were taken at one time, with the site's ids in place of their cameras'."""
        walkers, named = self._walkers(frames, people), []
        self._departures.forget(frames[0].time)
        for frame, own in zip(frames, people, strict=True):
            camera, ids = frame.tag.camera, {}
            for track, person in zip(frame.tracks, own, strict=True):
                walker, earlier = walkers.get(track), self._known[camera].get(track)
                found = person.track if track.is_given else walker.id if walker else earlier
                if found is None and earlier is None:
                    found = self._departures.claim(camera, frame.time, track.unit_look()) or person.track
                ids[track] = found = next(self._ids) if found is None else found
                if walker:
                    walker.id = found
            if len(set(ids.values())) < len(ids):  # Someone off the plane has kept an id that another now has.
                taken = {found for track, found in ids.items() if track in walkers}
                ids |= {
                    track: next(self._ids) for track, found in ids.items() if found in taken and track not in walkers
                }
            for track, found in ids.items() if self.routed else ():
                self._departures.note(found, camera, frame.time, track.unit_look())
            self._known[camera] = ids
            named.append([person._replace(track=found) for person, found in zip(own, ids.values(), strict=True)])
        return named

    def _walkers(self, frames: Sequence[Tracked], people: Sequence[Sequence[Person]]) -> dict[object, Walker]:
        sightings: dict[str, list[Sighting]] = defaultdict(list)
        for frame, everyone in zip(frames, people, strict=True):
            camera, ground = frame.tag.camera, self._analytics[frame.tag.camera].ground
            own = [person for person, track in zip(everyone, frame.tracks, strict=True) if not track.is_given]
            if own and ground and camera in self._plane_of:
                table = np.array([(one.x, one.y, one.height * (1 if one.score else _HIDDEN_JITTER)) for one in own])
                places, spreads = ground.metres(table[:, :2]), ground.spread(table[:, :2], table[:, 2:] * _JITTER)
                rows = np.flatnonzero(np.isfinite(spreads).all((1, 2)))
                keys = [own[row].key for row in rows.tolist()]
                sightings[self._plane_of[camera]].append(
                    Sighting(camera, frame.step, keys, places[rows], spreads[rows])
                )
        return {
            key: walker
            for plane, seen in sightings.items()
            for sighting, found in zip(seen, self._planes[plane].see(seen, frames[0].time), strict=True)
            for key, walker in zip(sighting.keys, found, strict=True)
        }
