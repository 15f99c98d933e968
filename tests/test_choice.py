import pytest

from lowhawk.networks.recipes import RECIPES
from lowhawk.runtime import choice

DESIGN = RECIPES["aerial"].design


@pytest.fixture
def race(tmp_path, monkeypatch):
    """Runs the race on back ends whose runners move a fake clock on by their cost."""
    monkeypatch.setenv("LOWHAWK_CACHE", str(tmp_path / "cache"))
    ticks = []
    monkeypatch.setattr(choice.time, "perf_counter", lambda: sum(ticks))
    return lambda **costs: choice.fastest_backend(
        DESIGN, list(costs), lambda name: {"finder": lambda: ticks.append(costs[name])}
    )


@pytest.mark.parametrize(("costs", "winner"), [({"a": 1, "b": 2}, "a"), ({"a": 2, "b": 1}, "b")])
def test_the_faster_wins_and_is_remembered(race, costs, winner):
    assert race(**costs) == winner
    assert race(a=costs["b"], b=costs["a"]) == winner


def test_a_cache_that_cannot_be_written_is_done_without(race, tmp_path):
    (tmp_path / "cache").write_text("a file, not a folder")
    assert (race(a=2, b=1), race(a=1, b=2)) == ("b", "a")
