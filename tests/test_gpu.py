"""The PyTorch path. Its logic runs on CPU tensors everywhere, and on CUDA where there is a GPU."""

import json
import threading

import cv2
import numpy as np
import pytest
import torch
from helpers import draw_shapes, film
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import lowhawk
from lowhawk.boxes import paired_iou
from lowhawk.errors import LowhawkError
from lowhawk.gpu import pictures as on_device
from lowhawk.gpu.batches import TorchBatches
from lowhawk.media.jpegs import read_plain
from lowhawk.media.listing import NamedFile
from lowhawk.media.pictures import read_picture, resize
from lowhawk.networks.outlines import find_outline
from lowhawk.networks.recipes import Augmentation
from lowhawk.runtime import views
from lowhawk.training import learner
from lowhawk.training.augment import Stock
from lowhawk.training.cutouts import Cutout
from lowhawk.training.device_painter import DevicePainter
from lowhawk.training.examples import Example
from lowhawk.training.painter import HostPainter, whole
from lowhawk.training.scenes import Scenes
from lowhawk.training.targets import target_views

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def on(device, model="aerial", **options):
    return lowhawk.Detector(model, device=device, backend="torch", **options)


def best(detector, source):
    return np.array([result.boxes.xyxy[0] for result in detector.stream(source)])


def smooth(rng, width, height):
    return cv2.resize(rng.integers(0, 256, (6, 8, 3), np.uint8), (width, height), interpolation=cv2.INTER_CUBIC)


def planes(pixels):
    return on_device.less_grey(torch.from_numpy(pixels).permute(2, 0, 1)[None])


@given(st.integers(8, 900), st.integers(8, 500), st.integers(4, 200), st.integers(4, 200))
def test_scaling_is_opencvs(width, height, to_width, to_height):
    pixels = np.random.default_rng(width).integers(0, 256, (height, width, 3), np.uint8)
    scaled = on_device.network_input(on_device.resize(planes(pixels), to_width, to_height), torch.float32)[0]
    assert np.abs(scaled.numpy() - resize(pixels, to_width, to_height)).max() <= 2


@given(*[st.floats(-20, 120)] * 2, *[st.floats(3, 80)] * 2)
def test_windows_are_opencvs_and_grey_beyond_the_frame(x, y, half_w, half_h):
    pixels, zoom = smooth(np.random.default_rng(0), 100, 80), find_outline("aerial").recipe.design.zoom
    transform = views.window_transform((x, y, half_w, half_h), zoom)
    views.sample(pixels, transform, expected := np.empty((zoom.height, zoom.width, 3), np.uint8))
    window = on_device.sample(planes(pixels), torch.tensor([[transform]]), zoom.width, zoom.height)[0, :, 0]
    assert np.abs(on_device.network_input(window, torch.float32).numpy() - expected).max() <= 4


def test_real_frames_get_the_cpus_boxes(real_data, device):
    files = sorted((real_data / "dac").glob("*.jpg"))[: 60 if device == "cpu" else None]
    fits = paired_iou(best(on(device), files), best(lowhawk.Detector("aerial", precision="float"), files))
    assert np.median(fits) > (0.99 if device == "cpu" else 0.97)
    assert (fits > 0.8).mean() > 0.97


def test_frames_of_mixed_sizes_and_kinds_share_a_batch(flight, tmp_path, detector, device):
    for number, (size, suffix) in enumerate(
        [((640, 360), "jpg"), ((1920, 1080), "jpg"), ((500, 400), "png"), ((640, 360), "png"), ((427, 240), "jpg")] * 3
    ):
        Image.open(flight / f"{number % 12}.jpg").resize(size).save(tmp_path / f"{number}.{suffix}", quality=95)
    fast = on(device)
    for _ in range(3):  # The later passes replay graphs, on canvases that held other sizes.
        assert np.sort(paired_iou(best(fast, tmp_path), best(detector, tmp_path)))[2] > 0.85
    alone = np.array([fast(read_picture(tmp_path / f"{number}.png")).xyxy[0] for number in (2, 3, 7)])
    assert paired_iou(alone, best(fast, tmp_path)[[2, 3, 7]]).min() > 0.9


def test_many_objects_get_the_cpus_boxes(shapes, shapes_model, device):
    runs = on(device, shapes_model.model), lowhawk.Detector(shapes_model.model, precision="float")
    pairs = list(zip(*(own.stream(shapes) for own in runs), strict=True))
    alike = [(ours.boxes, theirs.boxes) for ours, theirs in pairs if len(ours.boxes) == len(theirs.boxes) > 0]
    assert len(alike) > 20
    assert sum(len(ours.boxes) != len(theirs.boxes) for ours, theirs in pairs) <= 2
    fits = [(paired_iou(a.xyxy[:, None], b.xyxy) * (a.labels[:, None] == b.labels)).max(1) for a, b in alike]
    assert np.quantile(np.concatenate(fits), 0.05) > 0.9
    assert {
        int(own)
        for result in on(device, shapes_model.model, classes=["square"]).stream(shapes)
        for own in result.boxes.labels
    } == {0}


@pytest.mark.parametrize("head", ["yolo", "ssd"])
def test_anchored_heads_get_the_cpus_boxes(flight, tmp_path, device, head):
    recipe = {"backbone": "aerial", "neck": "pyramid", "head": head, "numbers": "float"}
    model = lowhawk.train(flight, tmp_path / "m.onnx", recipe=recipe, steps=40, device=device).model
    assert np.median(paired_iou(best(on(device, model), flight), best(lowhawk.Detector(model), flight))) > 0.95


def test_jpegs_that_need_care_are_left_to_the_cpu(flight, tmp_path, detector, device):
    clearest = max(detector.stream(flight), key=lambda own: own.boxes.scores[0]).path
    upright, data = Image.open(clearest), clearest.read_bytes()
    (turned := Image.Exif())[274], (plain := Image.Exif())[274] = 6, 1
    upright.transpose(Image.Transpose.ROTATE_90).save(tmp_path / "turned.jpg", exif=turned, quality=95)
    upright.save(tmp_path / "tagged.jpg", exif=plain, quality=95)
    upright.save(tmp_path / "progressive.jpg", progressive=True, quality=95)
    upright.save(tmp_path / "rgb.jpg", keep_rgb=True, quality=95)
    upright.convert("CMYK").save(tmp_path / "cmyk.jpg", quality=95)
    upright.convert("L").save(tmp_path / "grey.jpg", quality=95)
    upright.save(tmp_path / "png.jpg", "PNG")
    for name, content in {"cut": data[: len(data) // 2], "empty": b"", "header": data[:200] + data[-2:]}.items():
        (tmp_path / f"{name}.jpg").write_bytes(content)
    names = sorted(path.name for path in tmp_path.iterdir())
    assert [name for name in names if read_plain(NamedFile(tmp_path, name))] == ["grey.jpg", "tagged.jpg"]
    for ours, theirs in zip(on(device).stream(tmp_path), detector.stream(tmp_path), strict=True):
        assert ours.error == theirs.error
        assert ours.error or paired_iou(ours.boxes.xyxy, theirs.boxes.xyxy) > 0.85, ours.file_name


def test_a_jpeg_that_the_decoder_refuses_costs_only_itself(frames, device):
    data = (frames / "5.jpg").read_bytes()
    (frames / "5.jpg").write_bytes(data[: data.index(b"\xff\xda") + 14] + data[-2:])
    assert [result.file_name for result in on(device).stream(frames) if result.error] == ["5.jpg"]


def test_video_keeps_its_lock_and_its_drawing(flight, tmp_path, detector, device):
    video = film(flight, tmp_path / "flight.mp4")
    for lock in (True, False):
        ours, theirs = ([own.boxes for own in run.stream(video, lock=lock)] for run in (on(device), detector))
        assert np.median([paired_iou(a.xyxy, b.xyxy) for a, b in zip(ours, theirs, strict=True) if a and b]) > 0.9
    seen = {}
    list(on(device).stream(flight, on_frame=lambda result, pixels: seen.update({result.path: pixels})))
    assert len(seen) == 12
    assert all(np.abs(pixels - read_picture(path).astype(int)).mean() < 3 for path, pixels in seen.items())


def test_a_full_device_gets_smaller_batches_and_then_a_message(flight, monkeypatch):
    expected, draw, room = best(on("cpu"), flight), TorchBatches._draw, 2

    def cramped(self, canvases, *rest):
        if len(canvases) > room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        draw(self, canvases, *rest)

    monkeypatch.setattr(TorchBatches, "_draw", cramped)
    small = on("cpu")
    assert best(small, flight) == pytest.approx(expected, abs=0.05)
    assert small.batches.size == 2
    room = 0
    with pytest.raises(LowhawkError, match=r"The GPU is out of memory\. Stop what else runs on it"):
        best(small, flight)


@needs_gpu
def test_a_gpu_with_little_memory_still_gives_the_boxes(flight):
    files, total = sorted(flight.glob("*.jpg")) * 30, torch.cuda.mem_get_info()[1]
    expected = best(on("cuda"), files)
    torch.cuda.empty_cache()
    torch.cuda.set_per_process_memory_fraction((torch.cuda.memory_reserved() + 600e6) / total)
    try:
        small = on("cuda")
        assert paired_iou(best(small, files), expected).min() > 0.9
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)
    assert small.batches.size < 256


def test_threads_may_share_a_detector(flight, device):
    shared, pixels, found = on(device), [read_picture(path) for path in sorted(flight.glob("*.jpg"))], []
    threads = [threading.Thread(target=lambda: found.append([shared(own).xyxy for own in pixels])) for _ in range(3)]
    for step in (threading.Thread.start, threading.Thread.join):
        list(map(step, threads))
    assert np.array(found) == pytest.approx(np.array([[shared(own).xyxy for own in pixels]] * 3), abs=1e-3)


def test_the_commands_name_their_back_end(cli, flight, tmp_path, device):
    options = "--device", device, "--backend", "torch", "--json"
    summary = json.loads(cli("detect", flight, "--model", "aerial", *options).stdout)
    assert (summary["frames"], summary["precision"]) == (12, "float16" if device == "cuda" else "float")
    assert summary["backend"].startswith("torch on NVIDIA" if device == "cuda" else "torch")
    run = json.loads(cli("bench", "aerial", flight, "--repeats", 1, *options).stdout)
    assert run["iou"] == pytest.approx(lowhawk.bench("aerial", flight, repeats=1).iou, abs=0.02)
    assert (run["joules"] is not None) == (device == "cuda")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
@pytest.mark.parametrize("command", ["detect", "bench", "watch", "train", "distill"])
def test_a_gpu_that_is_not_there_is_never_replaced_by_the_cpu(cli, flight, tmp_path, command):
    (tmp_path / "s.toml").write_text("[lines.a]\npoints = [[0, 9], [9, 9]]")
    arguments = {
        "detect": (flight, "--model", "aerial"),
        "bench": ("aerial", flight),
        "watch": (flight, "--model", "thermal", "--scene", "s.toml", "--fps", 5),
        "train": (flight, "--out", "m.onnx"),
        "distill": (flight, "--out", "m.onnx", "--teacher", "thermal"),
    }
    done = cli(command, *arguments[command], "--device", "cuda")
    assert (done.returncode, "PyTorch finds no" in done.stderr) == (2, True)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"device": "gpu"}, "--device can't be 'gpu'. Choose from: cpu, cuda"),
        ({"device": "cuda", "backend": "openvino"}, "openvino doesn't run on CUDA"),
        ({"device": "cpu", "backend": "onnxruntime:CUDA"}, "runs on a GPU, and --device is cpu"),
        ({"backend": "torch", "tail": "onnxruntime"}, "has no --tail"),
        ({"backend": "torch", "precision": "int8"}, "Choose from: auto, float"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(LowhawkError, match=message):
        lowhawk.Detector("aerial", **options)


def painted_alike(examples, stock, own, windows, size, device, most=None):
    ours, theirs = DevicePainter(examples, stock, torch.device(device), most or 99), HostPainter(examples, stock)
    for _ in range(3):
        gaps = (ours(own)(windows, *size).cpu().float() - theirs(own)(windows, *size)).abs().flatten(1)
        assert gaps.mean(1).max() < 2.5  # The CPU blends a patch's rim, and the device cuts it.
        assert (gaps > 24).float().mean(1).max() < 0.02


@pytest.mark.parametrize("seed", range(4))
def test_the_device_paints_the_views_of_one_target_that_the_cpu_does(device, seed):
    rng, design = np.random.default_rng(seed), find_outline("aerial").recipe.design
    box = lowhawk.Boxes([(100, 100, 140, 160)])
    examples = [Example.of(smooth(rng, *size), box, design) for size in [(640, 360), (400, 384), (640, 200)]]
    stock = Stock([Cutout(smooth(rng, w, h), smooth(rng, w, h)[..., 0] | 128) for w, h in [(40, 80), (70, 50)]])
    frames = rng.integers(3, size=8)
    given = frames, np.array([examples[at].box for at in frames]), np.array([examples[at].size for at in frames])
    own, targets = target_views(*given, stock, (384, 256), Augmentation(pasted=5, repainting=0.9), rng)
    assert len(own.patches.views) > 3
    painted_alike(examples, stock, own, whole(own, 2), (192, 128), device)
    window = views.zoom_window(*np.moveaxis(targets.boxes[:, :2], 2, 0))
    painted_alike(
        examples,
        stock,
        own,
        np.array(views.window_transform(window, design.zoom)).transpose(2, 3, 0, 1),
        (64, 64),
        device,
    )


def test_the_device_paints_the_crowds_that_the_cpu_does(device):
    rng, design = np.random.default_rng(0), find_outline("many").recipe.design
    drawn = [draw_shapes(rng) for _ in range(30)]
    examples = [Example.of(own, lowhawk.Boxes([box for _, box in objects]), design) for own, objects in drawn]
    scenes = Scenes(examples, 0.6, rng)
    own, _ = scenes.draw([(at, None) for at in range(12)], (160, 128), Augmentation(pasted=6), rng)
    assert len(set(own.patches.cutouts >= len(scenes.stock.cutouts) - 64)) == 2
    painted_alike(examples, scenes.stock, own, whole(own), (160, 128), device)


def test_frames_that_do_not_all_fit_on_the_device_take_turns():
    rng, design = np.random.default_rng(0), find_outline("many").recipe.design
    examples = [Example.of(smooth(rng, 384, 288), lowhawk.Boxes([(9, 9, 50, 50)]), design) for _ in range(9)]
    scenes = Scenes(examples, 0.6, rng)
    ours, theirs = DevicePainter(examples, scenes.stock, torch.device("cpu"), 4), HostPainter(examples, scenes.stock)
    for _ in range(10):
        own, _ = scenes.draw([(at, None) for at in rng.integers(9, size=4)], (64, 64), Augmentation(), rng)
        assert (ours(own)(whole(own), 64, 64).float() - theirs(own)(whole(own), 64, 64)).abs().mean() < 1


def test_training_learns_from_the_devices_views(flight, tmp_path, monkeypatch, device):
    if device == "cpu":
        monkeypatch.setattr(learner, "HostPainter", on_cpu_tensors)
    steps, recipe = (
        (300, {"base": "aerial"})
        if device == "cuda"
        else (60, {"base": "aerial", "batch": 8, "crops": 24, "decoys": 8})
    )
    summary = lowhawk.train(flight, tmp_path / "m.onnx", recipe=recipe, steps=steps, device=device)
    assert summary.device.startswith(device)
    assert lowhawk.bench(summary.model, flight, repeats=1).iou > (0.5 if device == "cuda" else 0.25)


def on_cpu_tensors(examples, stock):
    return DevicePainter(examples, stock, torch.device("cpu"), len(examples))


@needs_gpu
@pytest.mark.parametrize("recipe", ["aerial-fpga", "ict-cas", "tgiif", "skynet", "ultranet"])
def test_recipes_that_round_or_shrink_train_on_a_gpu(flight, tmp_path, recipe):
    summary = lowhawk.train(flight, tmp_path / "m.onnx", recipe=recipe, steps=40, device="cuda")
    assert len(best(on("cuda", summary.model), flight)) == 12


@needs_gpu
def test_a_gpu_training_of_many_objects_can_be_taken_further(shapes, shapes_model, tmp_path):
    assert shapes_model.device == "cuda:0"
    further = lowhawk.train(shapes, tmp_path / "m.onnx", start_from=shapes_model.model, steps=60, validation=0.2)
    assert min(shapes_model.ap50, further.ap50) > 0.8
