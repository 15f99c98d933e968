"""The circuits' parts on their own, in Amaranth's simulator."""

import numpy as np
from amaranth.hdl import Module, Signal
from amaranth.sim import Simulator
from hypothesis import given, settings
from hypothesis import strategies as st

from lowhawk.fpga.coding import packed, products_in_a_dsp
from lowhawk.fpga.rtl.arithmetic import dot_products
from lowhawk.fpga.rtl.parts import Stream, queued, regrouped
from lowhawk.fpga.rtl.window import WINDOW_LATENCY, Ring, windows
from lowhawk.fpga.scans import Scan

seeds = st.integers(0, 2**32)


def simulate(m, bench):
    m.d.sync += Signal().eq(1)  # A part without registers would have no clock.
    simulator = Simulator(m)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()


def pump(m, source, out, words, count, seed):
    """The first `count` words that come out, with both ends stalling at random."""
    rng, waiting, received = np.random.default_rng(seed), list(words), []
    sends, takes = rng.choice([0.2, 0.7, 1.0], 2)

    async def bench(context):
        is_offered = False
        for _ in range(30 * (count + len(words)) + 50):
            is_offered = bool(waiting) and (is_offered or rng.random() < sends)
            context.set(source.valid, int(is_offered))
            context.set(source.data, waiting[0] if waiting else 0)
            context.set(out.ready, int(rng.random() < takes))
            _, _, taken, given, word = await context.tick().sample(source.fires, out.fires, out.data)
            if taken:
                is_offered = False
                waiting.pop(0)
            received.extend([word] * given)
            if len(received) == count:
                return

    simulate(m, bench)
    return received


@settings(max_examples=25)
@given(st.integers(1, 12), st.integers(1, 12), seeds)
def test_regrouping_keeps_every_bit_in_order(before, after, seed):
    m, source, bits = Module(), Stream.of(before), np.random.default_rng(seed).integers(2, size=3 * before * after)
    wanted = packed(bits.reshape(-1, after), 1)
    assert (
        pump(m, source, regrouped(m, source, after), packed(bits.reshape(-1, before), 1), len(wanted), seed) == wanted
    )


@settings(max_examples=20)
@given(
    st.tuples(st.integers(3, 6), st.integers(3, 5), st.integers(1, 2)),
    st.sampled_from([(1, 1, 0), (3, 1, 1), (3, 2, 1), (2, 2, 0), (3, 3, 0), (3, 1, 0)]),
    st.booleans(),
    seeds,
)
def test_windows_are_those_of_the_padded_map_frame_after_frame(sizes, window, is_unrolled, seed):
    (height, width, words), (kernel, stride, padding) = sizes, window
    rows, maps = kernel if is_unrolled else 1, np.random.default_rng(seed).integers(256, size=(3, *sizes))
    square = {"kernel": (kernel, kernel), "stride": (stride, stride), "padding": padding}
    scan = Scan(height=height, width=width, words=words, rows_at_once=rows, **square)
    padded = np.pad(maps, ((0, 0), (padding, padding), (padding, padding), (0, 0)), constant_values=99)
    views = np.lib.stride_tricks.sliding_window_view(padded, (kernel, kernel), (1, 2))[:, ::stride, ::stride]
    wanted = packed(views.transpose((0, 1, 2, 5, 3, 4) if is_unrolled else (0, 1, 2, 4, 5, 3)).reshape(-1, rows), 8)
    m, source, room = Module(), Stream.of(8), Signal()
    ring = Ring(scan.ring_words, False, tuple(row * scan.row_words for row in range(rows)))
    read = windows(m, source, ring, scan.settings(), 99, room)
    out = queued(m, read.data, read.valid, room, WINDOW_LATENCY)
    assert pump(m, source, out, maps.ravel().tolist(), len(wanted), seed) == wanted


@settings(max_examples=40)
@given(st.integers(1, 8), st.integers(1, 8), st.integers(1, 5), st.integers(0, 5), st.booleans(), seeds)
def test_products_are_exact_at_every_width_in_dsps_and_luts(input_bits, weight_bits, count, on_dsps, is_full, seed):
    rng, m, found = np.random.default_rng(seed), Module(), []
    x = rng.integers((2**input_bits - 1) * is_full, 2**input_bits, count)
    codes = rng.integers((2**weight_bits - 1) * is_full, 2**weight_bits, (5, count))
    inputs = [Signal(input_bits, init=int(own)) for own in x]
    filters = [[Signal(weight_bits, init=int(own)) for own in row] for row in codes]
    sums = dot_products(m, inputs, filters, on_dsps, products_in_a_dsp(input_bits, weight_bits, 24))

    async def bench(context):
        for _ in range(max(own.age for own in sums)):
            await context.tick()
        found.extend(context.get(own.value) for own in sums)

    simulate(m, bench)
    if weight_bits == 1:
        assert found == ((2 * codes - 1) @ x + (2**input_bits - 1) * (1 - codes).sum(1)).tolist()
    else:
        assert found == ((codes - 2 ** (weight_bits - 1)) @ x).tolist()
