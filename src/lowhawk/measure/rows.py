"""A run as labelled lines of text, for the terminal and the report alike."""

from __future__ import annotations

from lowhawk.data.labels import some
from lowhawk.measure.record import BenchRun
from lowhawk.pages.table import amount, engine_text, figure


def bench_rows(run: BenchRun) -> dict[str, str]:
    rules = f"{run.rules} rules" if run.rules else f"{run.protocol} protocol"
    start = "file" if run.clock == "files" else "decoded frame"
    if run.iou is None:
        rows = {"AP50": f"{figure(run.ap50)} ({rules}, on boxes down to a score of 0.01)", "AP": figure(run.ap)}
        if len(classes := run.class_ap50 or {}) > 1:
            rows["By class"] = some([f"{name} {figure(own)}" for name, own in classes.items() if own is not None], 8)
    else:
        rows = {
            "Mean IoU": f"{run.iou:.4f} ({rules}, {run.pixels} pixels)",
            "Hit rate": f"{run.hit_rate:.1%} of frames at IoU 0.5 or more",
        }
    rows |= {
        "Frames": f"{run.frames:,}" + (f", of which {run.missed:,} had no box and count as 0" if run.missed else ""),
        "Speed": f"{amount(run.fps)} FPS from {start} to box{_within(run.fps_interval, run)}",
        "Run by": f"{engine_text(run.backend, run.precision, run.int8_speedup)}, threads: {run.threads}",
    }
    if run.reused_share is not None:
        rows["Motion gate"] = f"passed over {run.reused_share:.1%} of the frames"
    if run.latency_p50_ms is not None:
        rows["Latency"] = f"p50 {run.latency_p50_ms:.2f} ms, p99 {run.latency_p99_ms:.2f} ms"
    rows["Peak memory"] = "not measured" if run.peak_memory_mb is None else f"{run.peak_memory_mb:,.0f} MB"
    if run.sensor is None or run.mj_per_frame is None:
        rows["Energy"] = f"not measured. {run.energy_reason or ''}"
    else:
        idle = "not measured" if run.idle_watts is None else f"{amount(run.idle_watts)} W"
        rows["Energy"] = f"{amount(run.mj_per_frame)} mJ for each frame{_within(run.mj_per_frame_interval, run)}"
        rows["One pass"] = f"{amount(run.joules)} J"
        rows["Power"] = f"{amount(run.watts)} W in all; idle, {idle}"
        rows["Sensor"] = f"{run.sensor.name} ({run.sensor.method}): {run.sensor.covers}"
    if (life := run.battery) and life.hours is None:
        rows["Battery"] = f"no estimate. {life.reason if run.watts else 'It needs energy.'}"
    elif life:
        rows["Battery"] = (
            f"an estimated {amount(life.hours)} hours on {life.watt_hours:g} Wh at {amount(life.fps)} FPS, "
            "if it feeds only what the sensor covers"
        )
    return rows


def _within(interval: tuple[float, float] | None, run: BenchRun) -> str:
    return (
        f" (95% interval {amount(interval[0])} to {amount(interval[1])}, of {run.repeats} repeats)" if interval else ""
    )
