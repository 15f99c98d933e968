"""Number formats, shrinking and cutting, on networks with random weights."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import lowhawk
from lowhawk import LowhawkError
from lowhawk.networks.modules import ModuleRunner, NetworkModule
from lowhawk.networks.numbers import quantise_weights, with_numbers
from lowhawk.networks.outlines import find_outline
from lowhawk.networks.packing import pack
from lowhawk.networks.shrinking import decomposable
from lowhawk.runtime.architecture import Pool, with_networks
from lowhawk.runtime.backends import installed_backends, start_runner
from lowhawk.runtime.floats import in_float
from lowhawk.runtime.model_file import ModelCard
from lowhawk.training.pruning import prune
from lowhawk.training.striding import stride_pools
from lowhawk.training.tucker import decompose

PICTURES = torch.from_numpy(np.random.default_rng(0).integers(0, 256, (16, 8, 8, 3), np.uint8))
PICTURES = torch.nn.functional.interpolate(PICTURES.permute(0, 3, 1, 2), (64, 64), mode="bilinear").permute(0, 2, 3, 1)
ONE = PICTURES[:1].contiguous().numpy()
SHALLOW = {"backbone": "patch 32, conv 64"}
ALL_LAYERS = [
    {"base": "skynet", "width": 0.25},
    {"base": "tgiif", "width": 0.12},
    {"backbone": "aerial", "neck": "pyramid"},
]


def settled(keys):
    """A design and its module, whose norms have seen the pictures."""
    design = find_outline(keys | {"size": [64, 64]}).recipe.design
    torch.manual_seed(0)
    module = NetworkModule(design.main, is_aware=design.precision == "int16")
    for norm in module.modules():
        norm.momentum = 1.0
    with torch.no_grad():
        module(PICTURES)
    return design, module.eval()


def packed(design, weights):
    card = ModelCard(classes=("target",), design=design, training=lowhawk.read_model("aerial").card.training)
    return pack(card, {"anchored": weights})


def gap(first, second):
    first, second = np.asarray(first), np.asarray(second)
    return np.abs(first - second).mean() / np.abs(first - first.mean()).mean()


def output(network, weights):
    return NetworkModule.frozen(network, weights, torch.device("cpu"))(PICTURES)


@given(st.integers(1, 16), st.integers(0, 99))
def test_weights_use_their_bits_and_stay_on_their_grid(bits, seed):
    integers, steps = quantise_weights(np.random.default_rng(seed).normal(size=(4, 3, 3, 3)).astype(np.float32), bits)
    assert np.abs(integers).max() == max(1, 2 ** (bits - 1) - 1)
    assert bits > 1 or integers.all()
    assert np.array_equal(quantise_weights(integers * steps[:, None, None, None], bits)[0], integers)


@pytest.mark.parametrize("backend", installed_backends())
@pytest.mark.parametrize("bits", [(1, 1), (1, 5), (2, 2), (4, 4), (8, 5), (6, 12), (16, 16)], ids=str)
def test_the_file_computes_what_was_trained_at_any_width(bits, backend):
    design, module = settled(SHALLOW | {"bits": {"*": bits}})
    weights = module.weights()
    assert len(np.unique(weights["body4.weight"][0].round(6))) <= 2 ** bits[0]
    assert len(module.activations(PICTURES)["body4"].unique()) <= 2 ** bits[1]
    (ours,) = start_runner(backend, packed(design, weights).network("anchored"), 1)(ONE)
    assert gap(ModuleRunner(module)(ONE)[0], ours) < 0.02


@pytest.mark.parametrize("backend", installed_backends())
@pytest.mark.parametrize("keys", ALL_LAYERS, ids=range(3))
def test_every_kind_of_layer_exports_in_float_and_half(keys, backend):
    for numbers, most in (("float", 1e-3), ("float16", 0.05)):
        design, module = settled(keys | {"numbers": numbers})
        network = packed(design, module.weights()).network("anchored")
        for form in (network, in_float(network)):
            assert gap(ModuleRunner(module)(ONE)[0], start_runner(backend, form, 1)(ONE)[0]) < most


def test_a_stride_gives_what_its_pool_gave_on_smooth_pictures():
    design, module = settled(
        {"backbone": "conv 16, pool, conv 16, pool, conv 16", "neck": "bypass", "numbers": "float"}
    )
    network, weights = stride_pools(design.main, module.weights(), PICTURES, 2)
    # The second pool stays, as the bypass reads the map before it.
    assert [own.name for own in network.layers if isinstance(own, Pool)] == ["pool4"]
    assert network.output == design.main.output
    assert gap(output(design.main, module.weights()), output(network, weights)) < 0.5


def with_copies(keys):
    """A float network in which the second half of each hidden layer's channels repeats the first."""
    design, module = settled(keys | {"numbers": "float"})
    weights = module.weights()
    for conv in design.main.convs[:-1]:
        for key in ("weight", "bias"):
            own = weights[f"{conv.name}.{key}"]
            own[len(own) // 2 :] = own[: len(own) // 2]
    return design, weights


def test_pruning_finds_the_channels_that_others_can_stand_in_for():
    design, weights = with_copies({"backbone": "patch 32, conv 32, down 64"})
    network, fewer = prune(design.main, weights, PICTURES, 2.0, None)
    assert design.macs / network.macs == pytest.approx(2, rel=0.2)
    assert gap(output(design.main, weights), output(network, fewer)) < 0.02


@pytest.mark.parametrize("backend", installed_backends())
def test_tucker_finds_a_low_rank_and_its_linear_layers_quantise(backend):
    design, weights = with_copies({"backbone": "patch 64, conv 64, down 64"})
    network, factors = decompose(design.main, weights, PICTURES, 1.7)
    assert design.macs / network.macs >= 1.7
    assert gap(output(design.main, weights), exact := output(network, factors)) < 0.05
    integer = with_numbers(with_networks(design, {"anchored": network}), "int8")
    graph = packed(integer, factors).network("anchored")
    for form in (graph, in_float(graph)):
        assert gap(exact[:1], start_runner(backend, form, 1)(ONE)[0]) < 0.15


@pytest.mark.parametrize("keys", ALL_LAYERS, ids=range(3))
def test_both_shrink_the_graph_through_sums_joins_and_depthwise_layers(keys):
    design, module = settled(keys | {"numbers": "float"})
    network, weights = design.main, module.weights()
    before = output(network, weights)
    if decomposable(network):
        network, weights = decompose(network, weights, PICTURES, 1.1)
    network, weights = prune(network, weights, PICTURES, 1.3, None)
    smaller = packed(with_networks(design, {"anchored": network}), weights)
    assert len(smaller.content) < 0.85 * len(packed(design, module.weights()).content)
    assert gap(before, output(network, weights)) < 0.9  # Unrelated outputs would be 1.4 apart.


@pytest.mark.parametrize("numbers", ["int8", "float16"])
def test_the_last_layers_run_on_another_back_end(numbers):
    design, module = settled({"base": "sdu-legend", "width": 0.06, "depth": 0.25, "numbers": numbers})
    model, (first, second) = packed(design, module.weights()), (installed_backends() * 2)[:2]
    whole, cut = (lowhawk.Detector(model, backend=first, tail=tail) for tail in (None, f"{second}:CPU"))
    assert cut.backend == f"{first} (the last 2 layers on {second}:CPU)"
    assert cut(ONE[0]).xyxy == pytest.approx(whole(ONE[0]).xyxy, abs=0.5)


def test_the_command_cuts_a_bundled_model(cli, flight):
    tail = "--tail", "onnxruntime", "--tail-layers", 2
    assert "the last 2 layers on onnxruntime" in cli("bench", "aerial", flight, "--repeats", 1, *tail).stdout


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tail": "onnxruntime", "tail_layers": 3}, "just one map must pass the cut. .* choose from: 1, 2, "),
        ({"tail_layers": 1}, "no meaning without --tail"),
        ({"tail": "gpu"}, "no back end 'gpu'"),
        ({"tail": "onnxruntime:Azure"}, "device can't be 'Azure'. Choose from: CPU"),
        ({"backend": "onnxruntime:Abacus"}, "device can't be 'Abacus'"),
        ({"precision": "float16"}, "Choose from: auto, int8, float"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(LowhawkError, match=message):
        lowhawk.Detector("aerial", **options)


def test_a_model_of_few_bits_is_never_run_in_float_and_has_no_lock():
    design, module = settled(SHALLOW | {"bits": {"*": [2, 2]}})
    with pytest.raises(LowhawkError, match=r"Choose from: auto, int8\."):
        lowhawk.Detector(model := packed(design, module.weights()), precision="float")
    with pytest.raises(LowhawkError, match="The lock needs a zoom network"):
        lowhawk.Detector(model).stream([], lock=True)
