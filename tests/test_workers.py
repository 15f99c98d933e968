import itertools
import threading
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lowhawk.workers import ordered_map


@given(st.integers(0, 300), st.integers(1, 5))
def test_order_is_kept_though_work_finishes_out_of_order(count, threads):
    def work(item):
        time.sleep(0.001 * (item % 37 == 0))
        return -item

    assert list(ordered_map(work, range(count), threads)) == [-item for item in range(count)]


def test_an_endless_source_is_read_only_a_little_ahead_and_threads_end_with_the_loop():
    source, before = itertools.count(), threading.active_count()
    results = ordered_map(abs, source, 2)
    assert list(itertools.islice(results, 1000))[-1] == 999
    results.close()
    assert next(source) < 1100
    assert threading.active_count() == before


def test_even_two_items_use_two_threads():
    meeting = threading.Barrier(2, timeout=30)
    assert sorted(ordered_map(lambda _: meeting.wait(), range(2), 2)) == [0, 1]


@pytest.mark.parametrize("in_source", [True, False])
def test_an_error_comes_after_all_the_outcomes_before_it(in_source):
    def fragile(item):
        return item + 0 // (item - 205)

    work, items = (abs, map(fragile, range(300))) if in_source else (fragile, range(300))
    outcomes = []
    with pytest.raises(ZeroDivisionError):
        outcomes.extend(ordered_map(work, items, 2))
    assert outcomes == list(range(205))
