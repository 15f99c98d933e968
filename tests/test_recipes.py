import json
import re

import numpy as np
import onnx
import pytest
from helpers import write
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import LowhawkError
from lowhawk.data.synthetic import draw_flight
from lowhawk.media.pictures import read_picture
from lowhawk.networks.outlines import catalogue, find_outline
from lowhawk.networks.parts import BACKBONES, HEADS, NECKS
from lowhawk.runtime import views
from lowhawk.runtime.architecture import Pool
from lowhawk.training.anchored import AnchoredLearner
from lowhawk.training.anchors import cluster_anchors
from lowhawk.training.checkpoint import read_checkpoint

ENTRIES = "ict-cas deepz sdu-legend tgiif systems-ethz ismart2 traix hwac lilou qiu skynet ultranet".split()
SMALL = {"backbone": "patch 16, down 32, conv 32, down 32, conv 32"}


@pytest.fixture(scope="module")
def listed():
    return {own.name: own for own in lowhawk.recipes().recipes}


@pytest.mark.parametrize("name", ENTRIES)
def test_every_entry_trains_exports_runs_and_is_benchmarked(name, listed, flight, tmp_path):
    summary = lowhawk.train(flight, tmp_path / "m.onnx", recipe=name, steps=2, size=(128, 64))
    onnx.checker.check_model(onnx.load(summary.model), full_check=True)
    assert (summary.recipe, summary.precision) == (name, listed[name].precision)
    assert summary.parameters <= 1.25 * listed[name].parameters
    run = lowhawk.bench(summary.model, flight, repeats=1, seconds=0.01)
    assert (run.frames, run.missed) == (12, 0)
    assert listed[name].left_open


def test_the_command_lists_them_without_pytorch(cli):
    done = cli("recipes", "--json", before="import sys; sys.modules['torch'] = sys.modules['onnx'] = None")
    rows = {own["name"]: own for own in json.loads(done.stdout)["recipes"]}
    assert set(rows) == {"aerial", "aerial-fpga", "many", *ENTRIES}
    assert rows["aerial"]["macs"] == lowhawk.read_model("aerial").card.design.macs
    assert "Layers: stem" in cli("recipes", "qiu").stdout


def test_sizes_are_the_published_ones(listed):
    ethz, tgiif = listed["systems-ethz"], listed["tgiif"]
    assert (ethz.weight_bytes, ethz.macs, len(ethz.layers)) == (
        pytest.approx(64 * 1024, rel=0.25),
        pytest.approx(154e6, rel=0.25),
        18,
    )
    assert tgiif.unshrunk_parameters / tgiif.parameters == pytest.approx(14.2, rel=0.25)
    assert tgiif.unshrunk_macs / tgiif.macs == pytest.approx(10, rel=0.25)
    assert listed["ultranet"].macs == pytest.approx(200e6, rel=0.01)
    sdu = find_outline("sdu-legend").recipe.design.network
    assert (len(sdu.layers), sum(isinstance(own, Pool) for own in sdu.layers), sdu.tail) == (27, 4, 2)


@pytest.mark.parametrize(
    "keys",
    [
        {"head": "yolo", "score_loss": "focal", "mining": 0.3, "bits": {"*": [4, 4]}},
        {"head": "ssd", "neck": "short-extras", "score_loss": "hard-negatives", "prune": 1.5, "tucker": 1.3},
    ],
    ids=["yolo", "ssd"],
)
def test_each_head_learns_with_methods_on_top(keys, tmp_path):
    draw_flight(tmp_path / "train", 40, seed=1)
    recipe = SMALL | keys | {"augmentation": {"pasted": 0}}
    assert lowhawk.train(tmp_path / "train", tmp_path / "m.onnx", recipe=recipe, steps=350, validation=0.25).iou > 0.4


def test_a_file_builds_on_a_base_and_may_take_the_head_for_many_objects(shapes, tmp_path, cli):
    write(tmp_path, {"mine.toml": '\ufeffbase = "ultranet"\r\nhead = "many"\r\nwidth = 0.5\r\ngentle.degrees = 1\r\n'})
    recipe = find_outline(tmp_path / "mine.toml").recipe
    assert (recipe.gentle.degrees, recipe.gentle.pasted, recipe.design.main.convs[-2].channels) == (1, 2, 32)
    assert cli("train", shapes, "--recipe", "mine.toml", "--steps", 2, "--out", "m.onnx").returncode == 0
    card = lowhawk.read_model(tmp_path / "m.onnx").card
    assert (card.classes, card.training.recipe) == (("disc", "square"), "mine")
    assert {conv.weight_bits for conv in card.design.main.convs} == {4}
    with pytest.raises(LowhawkError, match=r'ultranet finds one target: .* head = "many"'):
        lowhawk.train(shapes, tmp_path / "n.onnx", recipe="ultranet", steps=1)


@given(
    st.sampled_from(list(BACKBONES)),
    st.sampled_from(list(NECKS)),
    st.sampled_from(list(HEADS)),
    st.floats(0.1, 0.6),
    st.floats(0.25, 2),
)
def test_any_parts_fit_together_or_are_refused(backbone, neck, head, width, depth):
    try:
        design = find_outline({"backbone": backbone, "neck": neck, "head": head, "width": width, "depth": depth})
    except LowhawkError as error:
        message = str(error)
    else:
        network, message = design.recipe.design.main, "Change either."
        shapes = network.shapes()
        assert len(shapes) == len(network.layers) + 1
        assert all(shapes[conv.plus] == shapes[conv.name] for conv in network.convs if conv.plus)
        if head in ("yolo", "ssd"):
            assert views.anchor_slots(design.recipe.design).shape == (5, network.output.width)
    assert message.endswith("Change either.")


def test_depth_adds_and_drops_layers_and_keeps_the_strides():
    networks = [find_outline({"base": "ultranet", "depth": depth}).recipe.design.main for depth in (0.5, 1, 1.5)]
    assert [len(own.convs) for own in networks] == [6, 9, 13]
    assert len({own.output for own in networks}) == 1


def test_anchors_find_the_sizes_in_the_labels():
    rng = np.random.default_rng(0)
    sides = np.repeat([[40.0, 20], [6, 12], [90, 90]], [50, 30, 40], 0) * rng.uniform(0.9, 1.1, (120, 2))
    assert cluster_anchors(sides, 3) == pytest.approx(np.array([[6, 12], [40, 20], [90, 90]]), rel=0.05)


def test_a_run_that_is_cut_after_shrinking_resumes_to_the_same_weights(flight, tmp_path, monkeypatch):
    given = {"recipe": SMALL | {"prune": 2, "tucker": 1.5, "mining": 0.5}, "steps": 8, "size": (128, 64)}
    whole, step = lowhawk.train(flight, tmp_path / "a.onnx", **given), AnchoredLearner.step

    def stop(self, number, progress):
        if number == 6:
            raise KeyboardInterrupt
        return step(self, number, progress)

    with monkeypatch.context() as patch:
        patch.setattr("lowhawk.training.loop._CHECKPOINT_SECONDS", -1)
        patch.setattr(AnchoredLearner, "step", stop)
        with pytest.raises(KeyboardInterrupt):
            lowhawk.train(flight, tmp_path / "b.onnx", **given)
    assert read_checkpoint(tmp_path / "b.onnx.checkpoint").shrunk.parameters == whole.parameters
    resumed = lowhawk.train(flight, tmp_path / "b.onnx", **given, resume=True)
    first, second = (lowhawk.read_model(own.model).float_weights("anchored") for own in (whole, resumed))
    assert all(np.array_equal(first[key], second[key]) for key in first)


def test_maps_smaller_than_a_kernel_learn_the_same_every_time(flight, tmp_path):
    recipe = {"backbone": "patch 16, down 32, fire 32", "head": "ssd", "neck": "extras", "size": [64, 64]}
    models = [lowhawk.train(flight, tmp_path / f"{at}.onnx", recipe=recipe, steps=10).model for at in range(3)]
    first, *others = (lowhawk.read_model(own).float_weights("anchored") for own in models)
    assert all(np.array_equal(first[key], own[key]) for own in others for key in first)


def test_a_model_to_start_from_takes_new_settings_but_no_other_design(flight, tmp_path):
    given = {"data": flight, "out": tmp_path / "m.onnx", "start_from": "aerial", "steps": 1}
    model = lowhawk.train(**given, recipe={"base": "aerial", "mining": 0.5}).model
    assert lowhawk.read_model(model).card.training.settings["mining"] == 0.5
    for recipe in ("skynet", {"base": "aerial", "prune": 2}):
        with pytest.raises(LowhawkError, match=r"has the design of aerial, not \w+, and keeps its layers"):
            lowhawk.train(**given, recipe=recipe)


def test_a_student_comes_nearer_its_teacher_and_inherits_its_record(flight, tmp_path):
    def gap(**given):
        recipe = {"base": "aerial", "width": 0.5, "imitation": 30}
        model = lowhawk.train(flight, tmp_path / "m.onnx", recipe=recipe, steps=40, **given).model
        pairs = [
            lowhawk.Detector(own).using(lambda run: run.survey(frame, keep=True).logits) for own in (model, "aerial")
        ]
        return 1 - np.corrcoef(*(own.ravel() for own in pairs))[0, 1]

    frame, teacher = read_picture(flight / "0.jpg"), lowhawk.read_model("aerial")
    assert gap() > gap(teacher="aerial")
    record = lowhawk.read_model(tmp_path / "m.onnx").card.training
    assert (record.imitated, record.credits) == (teacher.fingerprint, teacher.card.training.credits)
    with pytest.raises(LowhawkError, match="outputs can't be compared"):
        lowhawk.train(flight, tmp_path / "n.onnx", recipe="ultranet", teacher="aerial", steps=1)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ('base = "skinet"', "base can't be 'skinet'. Choose from: " + ", ".join(catalogue())),
        ('base = "skynet"\nwidht = 2', "no key 'widht'. Did you mean width? Choose from: base, about"),
        ('base = "aerial"\nscore_loss = "focal"', "With a zoom head, there is no key 'score_loss'"),
        ('base = "skynet"\nscore_loss = "focus"', "Choose from: cross-entropy, focal, hard-negatives, softmax."),
        ('base = "skynet"\nnumbers = "fp16"', "Choose from: int8, float16, float."),
        ('base = "skynet"\nneck = "fpn"', "neck can't be 'fpn'. Choose from: none, pyramid"),
        ('base = "skynet"\ngentle.degree = 1', "In gentle, there is no key 'degree'"),
        ('base = "skynet"\nwidth = nan', "width can't be nan"),
        ('base = "skynet"\nsize = [300, 160]', "size can't be [300, 160]"),
        ('base = "skynet"\nbits = {conv1 = [4, 4]}', "No layer's name fits 'conv1' in bits. They are: stem"),
        ('base = "skynet"\nbits = {stem = [0, 17]}', "are 0/17. Give widths from 1 to 16"),
        ('base = "skynet"\nnumbers = "float"\nbits = {stem = [4, 4]}', "bits are widths of integers"),
        ('base = "sdu-legend"\nwidth = 8', "parameters, and the limit is 100,000,000"),
        ('backbone = "resnet"', "backbone can't have 'resnet' there. Choose from: aerial"),
        ('backbone = "conv 8' + ", pool" * 6 + '"', "a stride of 64, and the limit is 32"),
        ('backbone = "conv 8"\nneck = "pyramid"', "A pyramid needs a map of stride 16"),
        ('base = "skynet"\n[bits]\nwidth = 0.5', "other keys go above [bits]"),
        ('base = "skynet"\ngentle.degrees = "x"', "gentle.degrees can't be 'x'"),
        ('base = "skynet"\ntail = 30', "tail is 30, and there are 13 layers"),
        ('base = "aerial"\nstrided_pools = 2', "only 0 can go"),
        ('backbone = ["pool", "conv 8"]', "or after one of those, pool"),
        ('base = "skynet"\nhead = ["ssd"]', "head can't be ['ssd']"),
        ("width = 2", "Give a backbone, or a base"),
        ("base = skynet", "is not valid TOML"),
    ],
    ids=lambda own: own[-20:],
)
def test_a_mistake_in_a_file_is_refused_with_the_choices(tmp_path, text, message):
    with pytest.raises(LowhawkError, match=r"r\.toml: .*" + re.escape(message)):
        lowhawk.recipes(write(tmp_path, {"r.toml": text}) / "r.toml")


def test_a_cell_head_learns_to_find_the_target_and_adds_its_prior(tmp_path):
    from lowhawk.data.synthetic import draw_flight

    draw_flight(tmp_path / "flight", 60, seed=3)
    keys = {"backbone": "aerial-fpga", "neck": "pyramid", "head": "cell", "score_loss": "softmax", "box_loss": "giou"}
    trained = lowhawk.train(tmp_path / "flight", tmp_path / "m.onnx", recipe=keys, steps=250, validation=0.25)
    prior = lowhawk.read_model(trained.model).float_weights("anchored")["prior.map"]
    assert trained.iou > 0.3
    assert prior[0].min() < -1
    assert not prior[1:].any()
