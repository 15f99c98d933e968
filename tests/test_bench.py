import dataclasses
import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import pytest
from helpers import label, write
from test_energy import KRIA, hwmon

import lowhawk
from lowhawk import LowhawkError
from lowhawk.measure import timing
from lowhawk.measure.costs import _interval
from lowhawk.runtime.detector import Detector

QUICK = {"repeats": 1, "seconds": 0.01}
STORED = Path(__file__).parent / "stored"


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_energy_idle_power_and_battery_life(flight, sysfs, monkeypatch):
    sysfs(KRIA | hwmon(3, "ina260_u14", power1_input=2_000_000))
    warm_up = timing.Timing._warm_up
    monkeypatch.setattr(timing.Timing, "_warm_up", lambda *given: (sysfs(KRIA), warm_up(*given)))
    run = lowhawk.bench("aerial", flight, repeats=2, seconds=0.01, battery_wh=10, battery_fps=5)
    assert (run.watts, run.idle_watts, run.sensor.name, run.energy_reason) == (
        *map(pytest.approx, (4.25, 2)),
        "hwmon",
        None,
    )
    assert (run.mj_per_frame, run.joules) == pytest.approx((4250 / run.fps, 12 * 4.25 / run.fps))
    assert run.passes * 12 / run.fps > 2 * 10 * run.sensor.period_seconds * 0.5
    assert run.fps_interval[0] < run.fps < run.fps_interval[1]
    assert run.mj_per_frame_interval[0] < run.mj_per_frame < run.mj_per_frame_interval[1]
    assert run.battery.hours == pytest.approx(10 / (2 + 2.25 * 5 / run.fps))
    assert "reaches only" in lowhawk.bench("aerial", flight, battery_wh=10, battery_fps=1e6, **QUICK).battery.reason


def test_the_interval_is_students():
    assert _interval([99, 100, 101]) == pytest.approx((100 - 2.484, 100 + 2.484), abs=0.04)


def test_without_a_sensor_the_command_says_why(cli, flight):
    run = json.loads(cli("bench", "aerial", flight, "--battery-wh", 50, "--repeats", 1, "--json").stdout)
    assert (run["joules"], run["watts"], run["mj_per_frame"], run["battery"]["hours"]) == (None,) * 4
    assert "Use an external meter" in run["energy_reason"]
    found = json.loads(cli("doctor", "--json").stdout)
    assert (found["meter"], found["meter_reason"], bool(found["backends"]["onnxruntime"])) == (
        None,
        run["energy_reason"],
        True,
    )
    assert "Sensor rapl" in cli("doctor").stdout


def test_the_record_knows_its_data_by_content(flight, frames, detector, tmp_path):
    run = lowhawk.bench("aerial", flight, out="run.json", **QUICK)
    record = lowhawk.read_run("run.json")
    assert record.run == run
    assert record.per_frame.boxes[3] == pytest.approx(next(detector.stream(flight / "3.jpg")).boxes.xyxy[0], abs=1e-3)
    for suffix in ("jpg", "xml"):
        (frames / f"0.{suffix}").rename(frames / f"last.{suffix}")
    assert lowhawk.bench("aerial", frames, **QUICK).data_sha256 == run.data_sha256
    write(frames, {"1.xml": label((1, 1, 9, 9))})
    assert lowhawk.bench("aerial", frames, **QUICK).data_sha256 != run.data_sha256


@pytest.mark.parametrize("name", ["run-v1.json", "run-v2.json"])
def test_stored_records_open_whole_and_rank(name):
    stored, record = json.loads((STORED / name).read_text()), lowhawk.read_run(STORED / name)
    opened = json.loads(json.dumps(dataclasses.asdict(record.run)))
    assert all(opened[field] == value for field, value in stored.items() if field != "per_frame")
    assert lowhawk.rank(STORED / name, "dac2018-fpga").entries[0].iou == pytest.approx(stored["iou"])


def test_a_stored_record_of_many_objects_opens_whole():
    stored, record = json.loads((STORED / "run-v3.json").read_text()), lowhawk.read_run(STORED / "run-v3.json")
    opened = json.loads(json.dumps(dataclasses.asdict(record.run))) | {"per_frame": record.per_frame}
    assert {field: opened[field] for field in stored} == stored


def test_a_newer_record_is_refused(tmp_path):
    write(tmp_path, {"run.json": {"format_version": 4}})
    with pytest.raises(LowhawkError, match="Upgrade lowhawk"):
        lowhawk.read_run("run.json")


@pytest.mark.parametrize(("year", "is_decoded"), [("2020", False), ("2022", True)])
def test_rules_set_the_batch_the_clock_and_the_xml(flight, tmp_path, monkeypatch, year, is_decoded):
    batches, stream = [], Detector.stream

    def watched(detector, frames, **options):
        batches.append(own := [])
        return stream(detector, (own.append(frame.content is not None) or frame for frame in frames), **options)

    monkeypatch.setattr(Detector, "stream", watched)
    write(tmp_path, {"small.toml": f'base = "dac{year}-fpga"\nbatch = 5'})
    run = lowhawk.bench("aerial", flight, rules="small.toml", repeats=1, seconds=1e-9)
    assert batches[1:] == [[is_decoded] * count for count in (5, 5, 2)]
    root = ElementTree.parse("results.xml").getroot()
    assert (float(root.findtext("runtime")), root.find("energy")) == (pytest.approx(12 / run.fps), None)
    assert lowhawk.evaluate(flight, "results.xml", pixels="inclusive").iou == pytest.approx(run.iou, abs=0.02)


def test_2018_has_a_file_for_each_frame_which_never_replaces_labels(frames, tmp_path):
    for _ in range(2):
        lowhawk.bench("aerial", frames, rules="dac2018-gpu", out="run.json", **QUICK)
    root = ElementTree.parse("run-xml/11.xml").getroot()
    assert [
        element.tag for element in root.iter()
    ] == "annotation filename size width length object name bndbox xmin xmax ymin ymax".split()
    shutil.copytree(frames, "labels")
    for place in (frames, frames / "new", "labels"):
        with pytest.raises(LowhawkError, match="Give --xml"):
            lowhawk.bench("aerial", frames, rules="dac2018-gpu", xml=place)


def test_its_report(flight, show):
    run = lowhawk.bench("aerial", flight, report="report.html", **QUICK)
    page = show()
    assert f"{run.iou:.4f}" in page.text_content("section")
    assert f"In {round(12 * (1 - run.hit_rate))} of 12 frames" in page.text_content("#hard")
    assert (page.locator(".heat").count(), page.locator("#hard image").count() > 0) == (2, True)  # Of over one bin.
