"""Each sensor, on made-up kernel files and devices that follow its documentation."""

import datetime
import os
import re
import shlex
import sys
import threading
import time

import pynvml
import pytest
from helpers import write

import lowhawk
from lowhawk import EnergyMeter, LowhawkError
from lowhawk.energy import log, sensor
from lowhawk.energy.sensor import SAMPLED, SensorError, SensorInfo, Trace

POWERCAP = "class/powercap/"


def zone(path, name, energy=0, limit=1_000_000):
    files = {"name": name, "energy_uj": energy} | ({"max_energy_range_uj": limit} if limit else {})
    return {f"{POWERCAP}{path}/{file}": value for file, value in files.items()}


def tx2(address, *rails):
    folder = f"bus/i2c/drivers/ina3221x/0-00{address}/iio:device{address}"
    return {
        f"{folder}/{file}": value
        for at, (name, milliwatts) in enumerate(rails)
        for file, value in ((f"rail_name_{at}", name), (f"in_power{at}_input", milliwatts))
    }


def orin(address, *rails):
    folder = f"bus/i2c/drivers/ina3221/1-00{address}/hwmon/hwmon{address}"
    files = {"update_interval": 1, "in7_label": "sum of shunt voltages", "in7_input": 9999}
    for at, (name, milliamps) in enumerate(rails, 1):
        files |= {f"in{at}_label": name, f"in{at}_input": 5000, f"curr{at}_input": milliamps}
    return {f"{folder}/{file}": value for file, value in files.items()}


def hwmon(number, name, **files):
    return {f"class/hwmon/hwmon{number}/{file}": value for file, value in (files | {"name": name}).items()}


def battery(name="BAT0", **files):
    return {f"class/power_supply/{name}/{file}": value for file, value in ({"status": "Discharging"} | files).items()}


KRIA = hwmon(0, "cpu_thermal", temp1_input=5) | hwmon(3, "ina260_u14", power1_input=4_250_000)


@pytest.fixture(autouse=True)
def _no_real_sensors(sysfs, monkeypatch):
    def absent():
        raise pynvml.NVMLError(pynvml.NVML_ERROR_LIBRARY_NOT_FOUND)

    monkeypatch.setattr(pynvml, "nvmlInit", absent)


@pytest.fixture
def _any_length(monkeypatch):
    """A steady fake reads right however short the block is."""
    monkeypatch.setattr("lowhawk.energy.meter.FEWEST_PERIODS", 0)


def measured(name="auto", work=lambda: time.sleep(0.02)):
    with EnergyMeter(name) as meter:
        work()
    return meter


def test_rapl_wraps(sysfs):
    sysfs(zone("intel-rapl:0", "package-0", 900_000))
    meter = measured(work=lambda: (time.sleep(0.02), sysfs(zone("intel-rapl:0", "package-0", 100_000))))
    assert (meter.joules, meter.sensor.method, meter.reason) == (pytest.approx(0.2), "counter", None)


def test_every_one_of_several_wraps_is_seen(sysfs):
    sysfs(zone("intel-rapl:0", "package-0"))
    with EnergyMeter() as meter:
        for step in range(1, 9):
            time.sleep(0.1)
            sysfs({f"{POWERCAP}intel-rapl:0/energy_uj": 700_000 * step % 1_000_000})
        time.sleep(0.02)
    assert meter.joules == pytest.approx(8 * 0.7)


def test_rapl_counts_no_zone_twice(sysfs):
    zones = {
        "intel-rapl/intel-rapl:0": "package-0",
        "intel-rapl/intel-rapl:0/intel-rapl:0:0": "core",
        "intel-rapl/intel-rapl:0/intel-rapl:0:1": "dram",
        "intel-rapl/intel-rapl:1": "psys",
        "intel-rapl/intel-rapl:2": "package-1",
        "intel-rapl-mmio/intel-rapl-mmio:0": "package-0",
    }

    def set_all(energy):
        time.sleep(0.02)
        for path, name in zones.items():
            sysfs(zone(path, name, energy))
        time.sleep(0.02)

    set_all(0)
    (sysfs({}) / POWERCAP / "intel-rapl:0").symlink_to("intel-rapl/intel-rapl:0")
    meter = measured(work=lambda: set_all(100_000))
    assert (meter.joules, meter.sensor.rails) == (pytest.approx(0.3), ("package-0", "package-0/dram", "package-1"))
    assert measured("rapl:psys", lambda: set_all(200_000)).joules == pytest.approx(0.1)


def test_a_wrap_of_unknown_range_is_no_figure(sysfs):
    sysfs(zone("intel-rapl:0", "package-0", 900, limit=None))
    meter = measured(work=lambda: sysfs({f"{POWERCAP}intel-rapl:0/energy_uj": 100}))
    assert (meter.joules, "its range is unknown" in meter.reason) == (None, True)


def test_a_counter_that_stands_still_is_no_figure(sysfs):
    sysfs(zone("intel-rapl:0", "package-0"))
    assert (measured().joules, "read 0 throughout" in measured().reason) == (None, True)


def test_an_unreadable_counter_comes_with_its_remedy(sysfs, monkeypatch):
    def guarded(path, *rest, **named):
        if path.name == "energy_uj":
            raise PermissionError
        return open(path, *rest, **named)

    sysfs(zone("intel-rapl:0", "package-0"))
    monkeypatch.setattr(sensor, "open", guarded, raising=False)  # File modes don't stop root.
    assert (measured().joules, "sudo chmod a+r" in measured().reason) == (None, True)
    assert [(own.is_present, own.info) for own in lowhawk.doctor().sensors if own.name == "rapl"] == [(True, None)]
    with pytest.raises(LowhawkError, match=r"--meter rapl: .*energy_uj is not readable"):
        EnergyMeter("rapl")


@pytest.mark.usefixtures("_any_length")
@pytest.mark.parametrize(
    ("files", "name", "watts"),
    [
        (tx2(41, ("VDD_IN", 7000), ("VDD_SYS_CPU", 2000)) | tx2(42, ("VDD_MUX", 1500)), "auto", 7),
        (tx2(41, ("VDD_IN", 7000), ("VDD_SYS_CPU", 2000)) | tx2(42, ("VDD_MUX", 1500)), "jetson:VDD_IN,VDD_MUX", 8.5),
        (tx2(40, ("POM_5V_IN", 3000), ("POM_5V_GPU", 900)), "auto", 3),
        (orin(40, ("VDD_IN", 1200), ("VDD_CPU_GPU_CV", 300), ("VDD_SOC", 200)), "auto", 6),
        (
            orin(40, ("VDD_GPU_SOC", 1000), ("VDD_CPU_CV", 400), ("VIN_SYS_5V0", 600))
            | orin(41, ("NC", 0), ("VDDQ_VDD2_1V8AO", 90)),
            "auto",
            10,
        ),
        (KRIA | battery(power_now=1), "auto", 4.25),
        (hwmon(1, "ina226", power1_input=2_000_000), "hwmon:ina226", 2),
        (
            battery(power_now=9_500_000) | battery("hid-mouse", type="Battery", scope="Device", power_now=1e6),
            "auto",
            9.5,
        ),
        (
            battery(current_now=-500_000, voltage_now=12_000_000) | battery("BAT1", status="Full", power_now=5),
            "auto",
            6,
        ),
    ],
)
def test_sensors_of_power(sysfs, files, name, watts):
    sysfs(files)
    meter = measured(name)
    assert (meter.watts, meter.joules, meter.sensor.method) == (
        *map(pytest.approx, (watts, watts * meter.seconds)),
        "sampled",
    )


@pytest.mark.usefixtures("_any_length")
@pytest.mark.parametrize("has_labels", [False, True])
def test_the_ultra96_adds_outputs_and_not_inputs(sysfs, has_labels):
    for number, (name, address) in enumerate([("irps5401", "44"), ("ir38060", "45"), ("irps5401", "43")]):
        labels = ["pout1"] if name == "ir38060" else ["pin", *(f"pout{at}" for at in range(1, 6))]
        files = {f"power{at}_input": 9_000_000 if label == "pin" else 200_000 for at, label in enumerate(labels, 1)}
        files |= {f"power{at}_label": label for at, label in enumerate(labels, 1) if has_labels}
        (sysfs(hwmon(number, name, **files)) / f"class/hwmon/hwmon{number}/device").symlink_to(f"../../6-00{address}")
    assert (measured().watts, len(measured().sensor.rails)) == (pytest.approx(2.2), 11)


@pytest.mark.usefixtures("_any_length")
def test_the_pi_pairs_rails_by_name(tmp_path, monkeypatch):
    lines = (
        " VDD_CORE_A current(7)=2.0A\n 3V3_SYS_A current(1)=0.1A\n 3V3_SYS_V volt(9)=3.3V\n VDD_CORE_V volt(15)=0.8V"
    )
    write(tmp_path, {"vcgencmd": f"#!/bin/sh\n[ $1 = pmic_read_adc ] && echo '{lines}\n EXT5V_V volt(24)=5.1V'"})
    (tmp_path / "vcgencmd").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")
    assert (measured().watts, measured().sensor.rails) == (pytest.approx(1.93), ("3V3_SYS", "VDD_CORE"))


@pytest.mark.usefixtures("_any_length")
def test_plugging_in_spoils_a_batterys_figure(sysfs):
    sysfs(battery(power_now=9_000_000))
    meter = measured(work=lambda: sysfs(battery(status="Charging")))
    assert (meter.joules, meter.reason) == (None, "battery: the battery is charging. Unplug the machine for the run.")


def test_a_block_too_short_for_its_sensor_is_no_figure(sysfs):
    sysfs(battery(power_now=9_000_000))
    assert (measured().joules, "too short for battery" in measured().reason) == (None, True)


@pytest.fixture
def gpu(monkeypatch):
    """One GPU at 30 W. Its counter is `state["millijoules"]`, and it has none while that is None."""
    state = {"millijoules": None}

    def energy(_):
        if state["millijoules"] is None:
            raise pynvml.NVMLError(pynvml.NVML_ERROR_NOT_SUPPORTED)
        return state["millijoules"]

    calls = {
        "Init": None,
        "DeviceGetCount": 1,
        "DeviceGetHandleByIndex": 7,
        "DeviceGetName": "T4",
        "DeviceGetPowerUsage": 30_000,
    }
    for name, value in calls.items():
        monkeypatch.setattr(pynvml, f"nvml{name}", lambda *_, value=value: value)
    monkeypatch.setattr(pynvml, "nvmlDeviceGetTotalEnergyConsumption", energy)
    return state


def test_a_gpu_without_a_counter_is_sampled(gpu):
    meter = measured(work=lambda: time.sleep(2))
    assert (meter.joules / meter.seconds * 2, meter.sensor.method) == (pytest.approx(60), "sampled")


def test_a_gpus_counter_adds_to_rapl_alone(gpu, sysfs):
    def work(millijoules):
        gpu["millijoules"] = millijoules
        time.sleep(0.2)
        sysfs(zone("intel-rapl:0", "package-0", 500_000))
        time.sleep(0.1)

    gpu["millijoules"] = 1000
    assert EnergyMeter(gpu=False).sensor is None
    sysfs(zone("intel-rapl:0", "package-0"))
    meter = measured(work=lambda: work(9000))
    assert (meter.joules, meter.sensor.name) == (pytest.approx(8.5), "rapl+nvml")
    assert "was reset" in measured("nvml", lambda: work(5)).reason
    sysfs(orin(40, ("VDD_IN", 1000), ("VDD_SOC", 1)))
    assert EnergyMeter().sensor.name == "jetson"
    for name in ("jetson+nvml", "rapl+rapl", "jetson:VDD_IN,VDD_SOC"):
        with pytest.raises(LowhawkError, match="twice"):
            EnergyMeter(name)


def test_no_sensor_is_none_with_the_remedy_and_errors_pass_through():
    with pytest.raises(KeyError), EnergyMeter() as meter:
        raise KeyError
    assert (meter.joules, meter.watts, meter.sensor, "Use an external meter" in meter.reason) == (
        None,
        None,
        None,
        True,
    )


def test_power_is_integrated_between_readings():
    trace = Trace(SensorInfo("made up", SAMPLED, "", (), 0.1))
    for at, watts in ((0, 0), (2, 20), (3, 20), (9, 20)):
        trace.add(watts, at)
    assert trace.joules(1, 2.5) == 15 + 10
    for span, cause in (((2, 4), "no reading for 6 s"), ((8, 10), "don't span the run")):
        with pytest.raises(SensorError, match=cause):
            trace.joules(*span)


def python(code):
    return f"command:{shlex.join([sys.executable, '-uc', code])}"


@pytest.mark.parametrize(
    "name", ["command:echo 4.5", python("import time\nwhile 1: print('4500 mW'); time.sleep(0.02)")]
)
def test_a_command_that_prints_once_or_goes_on(name):
    assert measured(name, lambda: time.sleep(1.5 if "echo" in name else 0.5)).watts == pytest.approx(4.5)
    assert [thread.name for thread in threading.enumerate() if "meter" in thread.name] == []


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("command:echo 4.2; id", "printed '4.2; id'"),
        ("command:false", "ended with status 1"),
        ("command:no-such-program", "its program is not found"),
        ("rapl", "no RAPL package zone"),
        ("rappel", "--meter can't be 'rappel'"),
        ("none.csv", "none.csv: can't be read"),
    ],
)
def test_a_meter_that_was_asked_for_never_falls_back(name, message):
    with pytest.raises(LowhawkError, match=re.escape(message)):
        EnergyMeter(name)


def iso(at):
    return datetime.datetime.fromtimestamp(at).isoformat(" ", "milliseconds")


@pytest.mark.parametrize(
    ("headings", "row"),
    [
        ("time,watts", lambda at: f"{at},5"),
        ("Logger 3\nTimestamp;Power (mW);Note", lambda at: f"{iso(at)};5000,0;x"),
        ("timestamp,voltage_V,current_mA", lambda at: f"{round(1000 * at)},10,500"),
        ("date,time,energy_Wh", lambda at: f"{iso(at).replace(' ', ',')},{at % 1e6 * 5 / 3600:.12f}"),
    ],
)
def test_a_log_that_is_being_written(tmp_path, headings, row):
    path, done = tmp_path / "meter.csv", threading.Event()
    path.write_text(f"{headings}\n{row(time.time() - 0.04)}\n{row(time.time() - 0.02)}\n{row(time.time())[:-1]}")

    def logger():
        while not done.wait(0.02):
            path.with_suffix(".new").write_text(path.read_text().rpartition("\n")[0] + f"\n{row(time.time())}\n17")
            path.with_suffix(".new").replace(path)

    (thread := threading.Thread(target=logger)).start()
    try:
        assert measured(path, lambda: time.sleep(0.5)).watts == pytest.approx(5, rel=0.02)
    finally:
        done.set()
        thread.join()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("time,power\n{a},5\n{b},5\n", "no column whose heading gives a unit"),
        ("time,watts\n0,5\n1,5\n", "line 2: time is '0'"),
        ("time,watts\n{b},5\n{a},5\n", "line 3: its time goes back"),
        ("time,watts\n1700000000,5\n1700000001,5\n", "s old. Start the logger first"),
    ],
)
def test_bad_logs(tmp_path, text, message):
    write(tmp_path, {"m.csv": text.format(a=time.time() - 1, b=time.time())})
    with pytest.raises(LowhawkError, match=re.escape(message)):
        EnergyMeter(tmp_path / "m.csv")


def test_a_count_with_few_digits_has_a_long_period(tmp_path):
    now = time.time()
    rows = "".join(f"{now + at / 20},{int(5 * (at + 1000) / 20 / 3.6) / 1000}\n" for at in range(-100, 100))
    write(tmp_path, {"m.csv": "time,energy_Wh\n" + rows})
    assert "too short" in measured(tmp_path / "m.csv", lambda: time.sleep(0.3)).reason
    assert measured(tmp_path / "m.csv", lambda: time.sleep(1.6)).watts == pytest.approx(5, rel=0.05)


def test_a_log_that_stops_is_no_figure(tmp_path, monkeypatch):
    monkeypatch.setattr(log, "_PATIENCE_SECONDS", 0.5)
    write(tmp_path, {"m.csv": f"time,watts\n{time.time() - 0.01},5\n{time.time()},5\n"})
    meter = measured(tmp_path / "m.csv")
    assert (meter.joules, "don't span the run" in meter.reason) == (None, True)
