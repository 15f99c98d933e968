import contextlib
import json
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
import torch
from circuits import EVERY_LAYER, MANY, conv, head, random_model
from conftest import lacking
from helpers import write
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import LowhawkError
from lowhawk.boxes import paired_iou
from lowhawk.fpga import job
from lowhawk.fpga.boards import BOARDS, Resources, total
from lowhawk.fpga.coding import packed, products_in_a_dsp, unpacked
from lowhawk.fpga.device import Device
from lowhawk.fpga.integer import interval
from lowhawk.fpga.interface import HEAD_STEP
from lowhawk.fpga.lowering import check_design, lower
from lowhawk.fpga.manifest import read_folder
from lowhawk.fpga.planning import choose_plans
from lowhawk.fpga.scans import LOOPS, Scan
from lowhawk.fpga.simulation import SimulatedBoard, Simulator
from lowhawk.fpga.tools import tool_versions
from lowhawk.media.pictures import read_picture
from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.numbers import activation_grids
from lowhawk.networks.outlines import find_outline
from lowhawk.runtime.architecture import INPUT, Anchored, Flatten, Network
from lowhawk.runtime.fitting import Canvas

Z1 = BOARDS["pynq-z1"]


@pytest.fixture(scope="module")
def _tools():
    if not all(tool_versions().values()):
        lacking("needs Verilator and Yosys on the PATH: `lowhawk doctor` says how to install them")


@pytest.fixture(scope="module")
def every_layer(tmp_path_factory):
    return random_model(EVERY_LAYER, tmp_path_factory.mktemp("model") / "every.onnx")


@pytest.fixture(scope="module")
def many(tmp_path_factory):
    return random_model(MANY, tmp_path_factory.mktemp("model") / "many.onnx")


@pytest.fixture(scope="module")
def small(_tools, many, flight, tmp_path_factory):
    """Through both tools. Tests must not change its folder."""
    out = tmp_path_factory.mktemp("a folder") / "small"
    return lowhawk.build_accelerator(many, out, board="pynq-z1", verify=flight, frames=4, min_fps=15_000)


@pytest.fixture(scope="module")
def bundled(tmp_path_factory):
    out = tmp_path_factory.mktemp("bundled")
    return lowhawk.build_accelerator("aerial-fpga", out, board="pynq-z1", min_fps=300, estimate=True).folder


def integer_networks(model):
    file = lowhawk.read_model(model)
    return lower(file.card.design, file.all_weights())


def untrained(recipe):
    design = find_outline(recipe).recipe.design
    return lower(design, {name: NetworkModule(own).eval().weights() for name, own in design.networks.items()})


def test_every_integer_layer_is_the_float_layer_rounded(every_layer, flight):
    """Each layer gets the integer model's own inputs, as one value that rounds the other way changes all after it."""
    network, weights = EVERY_LAYER.network, lowhawk.read_model(every_layer).float_weights("anchored")
    outputs = integer_networks(every_layer)[0].outputs(Canvas(96, 64).draw(read_picture(flight / "0.jpg"))[0])
    steps = {name: grid.step for name, grid in activation_grids(network).items()}
    for own in network.convs:
        real = {name: torch.tensor(outputs[name] * steps[name]).permute(2, 0, 1)[None] for name in own.sources}
        filters, bias = (torch.tensor(weights[f"{own.name}.{key}"]).double() for key in ("weight", "bias"))
        wanted = torch.conv2d(real[own.source], filters, bias, own.stride, own.padding, 1, own.groups)[0]
        wanted = wanted + real[own.plus][0] if own.plus else wanted
        if own.ceiling:
            wanted = wanted.clamp(-own.ceiling * own.signed, own.ceiling) / steps[own.name]
        else:
            wanted = wanted.unflatten(0, (5, -1)).transpose(0, 1).flatten(0, 1) / HEAD_STEP
        assert len(np.unique(outputs[own.name])) > 1, own.name
        assert np.abs(wanted.permute(1, 2, 0).numpy() - outputs[own.name]).max() < 0.55, own.name


@pytest.mark.parametrize("name", ["every_layer", "many"])
def test_the_driver_gives_the_detector_s_boxes_for_each_kind_of_head(name, request, flight, tmp_path):
    model = request.getfixturevalue(name)
    lowhawk.build_accelerator(model, tmp_path, board="ultra96", min_fps=1, estimate=True)
    runs = (own.stream(flight) for own in (lowhawk.Detector(tmp_path, backend="numpy"), lowhawk.Detector(model)))
    gaps = [np.abs(a.boxes.xyxy[0] - b.boxes.xyxy[0]).max() for a, b in zip(*runs, strict=True)]
    assert np.median(gaps) < 1


@pytest.mark.parametrize("model", ["aerial-fpga", "aerial"])
def test_the_bundled_models_drivers_agree_with_their_detectors(model, real_data, tmp_path):
    frames = sorted((real_data / "dac").glob("*0.jpg"))
    lowhawk.build_accelerator(model, tmp_path, board="ultra96", min_fps=1, estimate=True)
    runs = [list(own.stream(frames)) for own in (lowhawk.Detector(tmp_path, backend="numpy"), lowhawk.Detector(model))]
    overlaps = paired_iou(*([result.boxes.xyxy[0] for result in run] for run in runs))
    assert np.median(overlaps) > 0.95
    assert overlaps.mean() > 0.92


@pytest.mark.usefixtures("_tools")
def test_both_cores_of_the_bundled_model_match_on_real_frames(bundled, real_data):
    checked = lowhawk.verify_accelerator(bundled, real_data / "dac", frames=3)
    assert (checked.mismatch, checked.bit_exact, checked.frames) == (None, True, 3)
    assert checked.cycles_per_frame < min(125e6 / 300, checked.latency_cycles)


def test_bench_and_detect_take_the_folder_as_a_model(bundled, flight, cli):
    run = json.loads(cli("bench", bundled, flight, "--backend", "numpy", "--repeats", 1, "--json").stdout)
    assert (run["backend"], run["frames"]) == ("the integer model on the CPU", 12)
    assert cli("detect", flight, "--model", bundled, "--backend", "numpy", "--out", "r.json").returncode == 0
    assert json.loads(cli("evaluate", flight, "r.json", "--json").stdout)["iou"] == pytest.approx(run["iou"], abs=1e-3)
    assert "Choose from: auto, board" in cli("bench", bundled, flight, "--backend", "openvino").stderr
    assert "Leave out --precision" in cli("bench", bundled, flight, "--precision", "float").stderr


def test_a_board_is_driven_through_pynq_and_refuses_another_bitstream(small, flight, tmp_path, monkeypatch):
    folder, other = Path(shutil.copytree(small.folder, tmp_path / "copy")), tmp_path / "other"
    lowhawk.build_accelerator(
        random_model(MANY, tmp_path / "m.onnx", seed=1), other, board="pynq-z1", estimate=True, min_fps=1
    )
    with contextlib.closing(SimulatedBoard(Simulator(folder, read_folder(folder)[0], "dense"))) as board:
        pynq = SimpleNamespace(Overlay=lambda path: board.overlay(), allocate=board.allocate)
        monkeypatch.setitem(sys.modules, "pynq", pynq)
        with pytest.raises(LowhawkError, match=r"lowhawk\.bit: is missing\. Run `vivado"):
            lowhawk.Detector(folder)
        for own in (folder, other):
            write(own, {"lowhawk.bit": "", "lowhawk.hwh": ""})
        runs = [list(lowhawk.Detector(folder, backend=name, threads=5).stream(flight)) for name in ("auto", "numpy")]
        assert [own.boxes.xyxy.tolist() for own in runs[0]] == [own.boxes.xyxy.tolist() for own in runs[1]]
        with pytest.raises(LowhawkError, match="bitstream is of another model"):
            lowhawk.Detector(other)


def test_the_accelerator_refuses_a_lock_that_it_lacks_the_logits_for(bundled, flight):
    with pytest.raises(LowhawkError, match="The lock needs every cell"):
        lowhawk.Detector(bundled, backend="numpy").stream(flight, lock=True)


@given(
    st.tuples(st.integers(4, 9), st.integers(4, 9), st.integers(1, 3)),
    st.sampled_from([(1, 1, 0), (3, 1, 1), (3, 2, 1), (2, 2, 0), (4, 4, 0), (3, 1, 0)]),
    st.booleans(),
    st.integers(1, 2),
)
def test_a_scan_s_jumps_visit_every_window_and_end_at_the_next_frame(sizes, window, is_channelwise, repeat):
    (height, width, words), (kernel, stride, padding) = sizes, window
    scan = Scan(
        height=height,
        width=width,
        words=words,
        kernel=(kernel, kernel),
        stride=(stride, stride),
        padding=padding,
        again=words,
        is_channelwise=is_channelwise,
        repeat=repeat,
    )
    settings = scan.settings()
    address = settings["first_address"]
    for place in np.ndindex(scan.counts[::-1]):
        row, _, column, again, down, across, word = place
        y, x = row * stride + down - padding, column * stride + across - padding
        assert address == (y * width + x) * words + (again if is_channelwise else word)
        unfinished = (loop for loop, at in zip(LOOPS, place[::-1], strict=True) if at < settings[f"last_{loop}"])
        address += settings[f"jump_{next(unfinished, 'frame')}"]
    assert address == settings["first_address"] + height * width * words


@given(st.integers(1, 8), st.integers(2, 8), st.sampled_from([24, 26]), st.randoms())
def test_products_that_share_a_dsp_never_meet(input_bits, weight_bits, dsp_bits, random):
    count, apart = products_in_a_dsp(input_bits, weight_bits, dsp_bits), input_bits + weight_bits
    weights = np.array([[random.choice([2**weight_bits - 1, random.getrandbits(weight_bits)]) for _ in range(count)]])
    (wide,), x = packed(weights, apart), 2**input_bits - 1
    product = np.frombuffer((wide * x).to_bytes(8, "little"), np.uint8)
    assert wide < 2**dsp_bits <= 2**weight_bits - 1 << apart * count
    assert unpacked(product[None], count, apart).tolist() == (weights * x).tolist()


@pytest.mark.parametrize(
    ("model", "board", "options"),
    [
        ("every_layer", "pynq-z1", {"min_fps": 40_000}),
        ("every_layer", "ultra96", {"engine": "shared", "min_fps": 1}),
        ("many", "pynq-z1", {"engine": "shared", "min_fps": 2_500}),
    ],
)
@pytest.mark.usefixtures("_tools")
def test_the_verilog_matches_in_every_bit_and_takes_the_predicted_cycles(
    model, board, options, request, flight, tmp_path
):
    path = request.getfixturevalue(model)
    made = lowhawk.build_accelerator(path, tmp_path, board=board, verify=flight, frames=7, estimate=True, **options)
    assert (made.verification.mismatch, made.bit_exact, made.verification.frames) == (None, True, 7)
    assert made.engine == options.get("engine", "streaming")
    assert made.cycles_per_frame == pytest.approx(made.predicted_cycles, rel=0.05)
    assert made.fabric_fps > 0.95 * options["min_fps"]


@pytest.mark.usefixtures("_tools")
def test_a_layer_with_more_weights_than_the_engine_holds_goes_in_several_passes(flight, tmp_path):
    layers = (
        conv("stem", INPUT, 8, (4, 4), 8, stride=8, padding=0),
        conv("wide", "stem", 520, (4, 4), 1),
        conv("depthwise", "wide", 520, (4, 4), groups=520),
        conv("narrow", "depthwise", 12, (4, 4)),
        conv("sum", "depthwise", 12, (4, 4), plus="narrow"),
        head("head", "sum", 5),
        Flatten("guesses", "head"),
    )
    design = Anchored(Network(32, 32, layers), "yolo", (((8, 8),),))
    model = random_model(design, tmp_path / "wide.onnx")
    options = {"engine": "shared", "min_fps": 1, "estimate": True, "verify": flight, "frames": 2}
    made = lowhawk.build_accelerator(model, tmp_path / "out", board="pynq-z1", **options)
    tap, _ = json.loads((made.folder / "accelerator.json").read_text())["cores"]["anchored"]["taps"]
    assert [own["layer"] for own in tap["stretches"]].count("sum") == 2
    assert (made.verification.mismatch, made.bit_exact) == (None, True)


def test_yosys_counts_each_layer_near_the_estimate(small, many):
    expected = choose_plans(integer_networks(many), Z1, "auto", 125e6 / 15_000, Z1.room)[0].estimate
    assert (small.bit_exact, small.fits, small.resources_source, small.cycles_source) == (
        True,
        True,
        "yosys",
        "simulated",
    )
    assert small.resources.lut == sum(own.resources.lut for own in small.layers)
    assert small.resources.lut == pytest.approx(expected.lut, rel=0.3)
    assert small.resources.dsp == expected.dsp
    assert any(own.products > 1.5 * own.resources.dsp > 0 for own in small.layers if own.products)


def test_the_report_says_what_its_figures_are(small, show, tmp_path):
    shutil.copy(small.report, tmp_path)
    text = show().inner_text("body")
    for words in (
        "simulated at an assumed 125 MHz",
        "leaving out JPEG decoding",
        "not run on hardware",
        "stem",
        "Yosys",
    ):
        assert words in text


def test_one_flipped_weight_in_the_verilog_fails_the_check(small, flight, cli, tmp_path):
    path = Path(shutil.copytree(small.folder, tmp_path / "edited")) / "lowhawk_dense.v"
    text = path.read_text()
    start = text.index("rom_style", text.index("module \\lowhawk_dense.part2_down "))
    word = re.compile(r"\[1\] = \d+'h\w*(\w);").search(text, start)
    path.write_text(f"{text[: word.start(1)]}{int(word[1], 16) ^ 4:x}{text[word.end(1) :]}")
    done = cli("fpga", "edited", "--verify", flight, "--json")
    assert (done.returncode, json.loads(done.stdout)["bit_exact"]) == (2, False)
    assert re.search(
        r"For 0.jpg, the dense network's layer down gave \d+ at row \d+, column \d+, channel \d+, where", done.stderr
    )


@pytest.mark.usefixtures("_tools")
def test_a_changed_prior_fails_the_check_even_where_it_never_wins(every_layer, flight, tmp_path):
    lowhawk.build_accelerator(every_layer, tmp_path, board="pynq-z1", engine="shared", min_fps=1, estimate=True)
    text = (path := tmp_path / "lowhawk_anchored.v").read_text()
    word = re.compile(r"\[0\] = \d+'h\w*(\w);").search(text, text.index('rom_style = "block"'))
    path.write_text(f"{text[: word.start(1)]}{int(word[1], 16) ^ 1:x}{text[word.end(1) :]}")
    assert "near with its prior gave" in lowhawk.verify_accelerator(tmp_path, flight, frames=1).mismatch


def test_a_circuit_s_identity_changes_with_all_that_its_bitstream_depends_on(many, tmp_path):
    def identity(**options):
        lowhawk.build_accelerator(many, tmp_path, **{"board": "pynq-z1", "min_fps": 1, "estimate": True} | options)
        return read_folder(tmp_path)[0].cores["dense"].identity

    changes = {}, {"mhz": 100}, {"board": "ultra96"}, {"min_fps": 5000}, {"engine": "shared"}, {}
    assert len({identity(**own) for own in changes}) == len(changes) - 1


def test_damaged_weights_for_the_dram_are_refused_before_they_are_used(many, tmp_path):
    lowhawk.build_accelerator(many, tmp_path, board="pynq-z1", engine="shared", min_fps=1, estimate=True)
    core, network = read_folder(tmp_path)[0].cores["dense"], integer_networks(many)[0]
    (path := tmp_path / "lowhawk_dense.bin").write_bytes(path.read_bytes()[:-8])
    overlay = SimpleNamespace(dense=SimpleNamespace(read=lambda offset: core.identity), dense_dma=None)
    with pytest.raises(LowhawkError, match=r"lowhawk_dense\.bin: was damaged"):
        Device(overlay, np.zeros, tmp_path, core, network, 1)


def test_the_driver_gives_the_same_boxes_from_the_verilog_as_from_numpy(small, frames):
    (frames / "3.jpg").write_bytes(b"")
    simulated, exact = (
        list(lowhawk.Detector(small.folder, backend=on).stream(frames)) for on in ("verilator", "numpy")
    )
    assert [bool(own.error) for own in simulated] == [at == 3 for at in range(12)]
    assert sum(len(own.boxes) for own in exact) > 12
    assert [own.boxes.xyxy.tolist() for own in simulated] == [own.boxes.xyxy.tolist() for own in exact]


@pytest.mark.usefixtures("_sandbox")
def test_the_folder_is_a_contest_entry(bundled, flight, tmp_path):
    main = Path(shutil.copytree(bundled, tmp_path / "entry")) / "main.py"
    main.write_text(main.read_text().replace('BACKEND = "board"', 'BACKEND = "numpy"'))
    trials = [lowhawk.check_entry(entry, flight, "dac2022-fpga") for entry in (main.parent, "aerial-fpga")]
    assert trials[0].missed == 0
    assert trials[0].iou == pytest.approx(trials[1].iou, abs=0.1)


def test_the_driver_needs_only_what_the_docs_install_on_a_board(bundled, flight):
    code = (
        "import sys, lowhawk, lowhawk.contest.answering, lowhawk.media.formats\n"
        "before = {*sys.stdlib_module_names, 'sitecustomize'}\n"
        f"assert len(list(lowhawk.Detector({str(bundled)!r}, backend='numpy').stream({str(flight)!r}))) == 12\n"
        "print(*{name.partition('.')[0] for name in sys.modules} - before)"
    )
    used = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = {name for name in used if not name.startswith(("_", "cython"))}
    listed = "lowhawk numpy cv2 PIL msgspec simplejpeg google platformdirs pillow_heif typing_extensions"
    assert ours <= set(listed.split())


@pytest.mark.parametrize(("board", "engine"), [("pynq-z1", "streaming"), ("ultra96", "shared")])
def test_the_vivado_script_connects_each_port_of_each_core_once(board, engine, many, tmp_path):
    for model in (many, "aerial-fpga"):  # Nothing of the first may stay in the folder.
        lowhawk.build_accelerator(model, tmp_path, board=board, engine=engine, min_fps=1, mhz=100, estimate=True)
    script = (tmp_path / "build.tcl").read_text()
    assert sorted(path.name for path in tmp_path.glob("*.v")) == ["lowhawk_finder.v", "lowhawk_zoom.v"]
    assert len(list(tmp_path.glob("*.bin"))) == 2 * (engine == "shared")
    for name in ("finder", "zoom"):
        ports = re.search(rf"module lowhawk_{name}\((.*?)\);", (tmp_path / f"lowhawk_{name}.v").read_text(), re.S)[1]
        buses = {re.sub(r"(?<=axi)_.*|(?<=axis)_.*", "", port) for port in re.findall(r"\w+", ports)}
        assert sorted(re.findall(rf" {name}/(\w+)", script)) == sorted(buses)
    slaves = int(re.search(r"NUM_SI (\d) CONFIG.NUM_MI 1\} \[add_ip smartconnect memory", script)[1])
    assert re.findall(r"memory/S0(\d)", script) == list(map(str, range(slaves)))
    assert "FREQMHZ 100" in script


@pytest.mark.parametrize(("board", "most"), [("pynq-z1", 80_000), ("ultra96", 60_000)])
def test_the_solver_fits_the_bundled_model_in_its_cycles(board, most):
    networks, room = integer_networks("aerial-fpga"), BOARDS[board].room
    plans = choose_plans(networks, BOARDS[board], "auto", None, room)
    assert interval(networks, [own.cycles for own in plans]) <= most
    assert not total(own.estimate for own in plans).over(room)


def test_weights_that_the_chip_cannot_hold_go_to_the_shared_engine():
    networks = untrained({"backbone": "tiny-yolo", "width": 0.5})
    assert choose_plans(networks, Z1, "auto", None, Z1.room)[0].parameters
    with pytest.raises(LowhawkError, match=r"needs [\d,.]+ \w+ of .* the layer body32\w*\. Try --engine shared"):
        choose_plans(networks, Z1, "streaming", None, Z1.room)
    with pytest.raises(LowhawkError, match=r"shared engine needs [\d.]+ BRAM36 of 9\. The layer \w+ has the longest"):
        choose_plans(networks, Z1, "shared", None, replace(Z1.room, bram36=9))


@pytest.mark.usefixtures("_tools")
def test_a_circuit_that_turns_out_too_large_is_planned_again(many, tmp_path, monkeypatch):
    def thrice_the_luts(circuit, board, sizes):
        return {name: Resources(lut=3 * luts) for name, luts in sizes.items()}

    monkeypatch.setattr(job, "synthesise", thrice_the_luts)
    monkeypatch.setitem(BOARDS, "pynq-z1", replace(Z1, has=Resources(12_000, 24_000, 8, 20)))
    made = lowhawk.build_accelerator(many, tmp_path, board="pynq-z1", engine="streaming")
    assert made.fits
    assert 7_000 < made.resources.lut <= 9_600


@pytest.mark.parametrize(
    ("recipe", "words"),
    [
        ("deepz", "the layer stem is in float, and"),
        ("hwac", "the layer stem is in float16, and"),
        ("traix", "the layer stem has 16 bits, and the limit is 8"),
        ({"base": "skynet", "bits": {"body4": [4, 4]}}, "the layer join8 joins maps of different bit widths"),
    ],
)
def test_what_the_accelerator_cannot_run_is_refused_with_the_layer(recipe, words):
    with pytest.raises(LowhawkError, match=f"^m.onnx: {words}.* --recipe aerial-fpga"):
        check_design(find_outline(recipe).recipe.design, "m.onnx")


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"board": "zed"}, "Choose from: pynq-z1, ultra96"),
        ({"engine": "both"}, "Choose from: auto"),
        ({"mhz": 0}, "--mhz is 0"),
        ({"min_fps": float("nan")}, "--min-fps is nan"),
        ({"min_fps": 1e6}, "The fastest circuit that fits .* Lower --min-fps"),
        ({"frames": 0}, "--frames is 0"),
    ],
)
def test_bad_options_are_refused_and_nothing_is_written(options, words, many, tmp_path):
    with pytest.raises(LowhawkError, match=words):
        lowhawk.build_accelerator(many, tmp_path / "out", **{"board": "pynq-z1", "estimate": True} | options)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("files", [{}, {"accelerator.json": {"my": "settings"}, "main.py": "mine"}])
def test_a_folder_of_other_files_is_left_alone(files, many, frames):
    write(frames, files)
    with pytest.raises(LowhawkError, match="is no empty folder"):
        lowhawk.build_accelerator(many, frames, board="pynq-z1", estimate=True)


def test_missing_tools_are_named_with_how_to_get_them(many, flight, cli, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent))
    start = "fpga", many, "--board", "pynq-z1", "--out", "out"
    assert re.search("needs yosys, .* apt install", cli(*start).stderr.replace("`", ""))
    assert "needs verilator" in cli(*start, "--estimate", "--verify", flight).stderr
    assert re.search(r"FPGA tool yosys +not installed: .*apt install", cli("doctor").stdout)
    made = json.loads(cli(*start, "--estimate", "--json").stdout)
    assert (made["bit_exact"], made["fits"], made["cycles_source"]) == (None, True, "predicted")


def test_a_folder_that_does_not_belong_together_is_refused(small, tmp_path):
    folder = Path(shutil.copytree(small.folder, tmp_path / "copy"))
    with pytest.raises(LowhawkError, match="no pynq package"):
        lowhawk.Detector(folder)
    manifest = json.loads((path := folder / "accelerator.json").read_text())
    for change, words in (
        ({"format_version": 9}, "Upgrade"),
        ({"cores": 1}, "is damaged"),
        ({"board": "z2"}, "is damaged .there is no board 'z2'"),
        ({"model": ""}, "not the model"),
    ):
        path.write_bytes(msgspec.json.encode(manifest | change))
        with pytest.raises(LowhawkError, match=words):
            lowhawk.Detector(folder, backend="numpy")


def test_a_stored_folder_still_opens_and_gives_its_boxes():
    detector = lowhawk.Detector(Path(__file__).parent / "stored" / "accelerator-v1", backend="numpy")
    boxes = detector((np.arange(32 * 64 * 3) * 7 % 256).astype(np.uint8).reshape(32, 64, 3))
    assert boxes.xyxy[0] == pytest.approx([0.0, 30.34, 5.21, 32.0], abs=0.01)
