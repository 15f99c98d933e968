"""Pairs of people who stay close."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from scipy.spatial import KDTree

from lowhawk.people.events import Event, Moment
from lowhawk.people.ground import Ground
from lowhawk.people.scene import Distancing

_LULL_SECONDS = 1.0


@dataclass(slots=True)
class _Spell:
    start: float
    end: float = 0.0
    frames: int = 0
    total_metres: float = 0.0
    has_warned: bool = False


class DistanceWatch:
    """Warns once for each spell, with the pair's mean distance."""

    def __init__(self, camera: str, rule: Distancing, ground: Ground) -> None:
        self._camera, self._rule, self._ground = camera, rule, ground
        self._spells: dict[tuple[int, int], _Spell] = {}

    def see(self, moment: Moment) -> list[Event]:
        events, time = [], moment.time
        for pair, metres in self._close_pairs(moment):
            spell = self._spells.get(pair) or self._spells.setdefault(pair, _Spell(time))
            spell.end, spell.frames, spell.total_metres = time, spell.frames + 1, spell.total_metres + metres
            if not spell.has_warned and (held := round(time - spell.start, 4)) >= self._rule.seconds:
                spell.has_warned, mean = True, round(spell.total_metres / spell.frames, 2)
                events.append(Event(time, self._camera, "distancing", None, *pair, held, mean))
        self._spells = {pair: spell for pair, spell in self._spells.items() if time - spell.end <= _LULL_SECONDS}
        return events

    def _close_pairs(self, moment: Moment) -> list[tuple[tuple[int, int], float]]:
        if len(moment.people) < 2:
            return []
        people = sorted((person.track, person.x, person.y) for person in moment.people)
        places = self._ground.metres([own[1:] for own in people])
        rows = np.flatnonzero(~np.isnan(places[:, 0]))
        pairs, at = rows[KDTree(places[rows]).query_pairs(self._rule.metres, output_type="ndarray")], places.tolist()
        return [((people[a][0], people[b][0]), math.dist(at[a], at[b])) for a, b in pairs.tolist()]
