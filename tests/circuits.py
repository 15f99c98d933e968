"""Small networks with random weights, scaled so that every layer uses its whole range."""

import numpy as np
import torch

from lowhawk.networks.modules import NetworkModule
from lowhawk.networks.numbers import quantise_weights
from lowhawk.networks.packing import pack
from lowhawk.runtime.architecture import (
    INPUT,
    Anchored,
    Conv,
    Dense,
    Flatten,
    Fold,
    Join,
    Network,
    Pool,
    Prior,
    Upsample,
)
from lowhawk.runtime.model_file import ModelCard, TrainingRecord


def conv(name, source, channels, bits, kernel=3, **fields):
    fields = {"padding": kernel // 2, "weight_bits": bits[0], "output_bits": bits[1]} | fields
    return Conv(name, source, channels, kernel, **fields)


def head(name, source, channels, kernel=1):
    return conv(name, source, channels, (7, None), kernel, norm=False, ceiling=None)


EVERY_LAYER = Anchored(
    Network(
        96,
        64,
        (
            conv("stem", INPUT, 8, (8, 5), 4, stride=4, padding=0),
            conv("depthwise", "stem", 8, (5, 4), groups=8),
            conv("point", "depthwise", 12, (4, 4), 1),
            Pool("pool", "point"),
            conv("linear", "pool", 6, (3, 6), 1, signed=True),
            conv("down", "linear", 18, (4, 1), stride=2),
            conv("binary", "down", 12, (1, 3)),
            conv("signs", "binary", 12, (1, 7), 1, signed=True, ceiling=4.0),
            Upsample("up", "signs"),
            conv("merge", "pool", 12, (2, 4), 1, plus="up"),
            Fold("fold", "depthwise"),
            Join("join", "fold", ("merge",)),
            conv("mix", "join", 20, (6, 8), 1),
            conv("odd", "signs", 8, (7, 2), stride=2),
            Pool("shorter", "odd"),
            head("near", "mix", 15),
            Prior("prior", "near"),
            head("far", "shorter", 10, 3),
            Flatten("guesses", "prior", ("far",)),
        ),
    ),
    "ssd",
    (((8, 8), (12, 20), (20, 12)), ((30, 30), (50, 40))),
)
MANY = Dense(
    Network(
        64,
        32,
        (
            conv("stem", INPUT, 8, (4, 4)),
            Pool("pool", "stem"),
            conv("down", "pool", 16, (4, 4), stride=2),
            head("head", "down", 6),
        ),
        channels_last=True,
    ),
    split=1,
)


def random_model(design, path, seed=0):
    rng, ((name, network),) = np.random.default_rng(seed), design.networks.items()
    weights = NetworkModule(network).eval().weights()
    coarse = rng.integers(0, 256, (4, network.height // 4, network.width // 4, 3), np.uint8)
    pictures = torch.from_numpy(coarse.repeat(4, 1).repeat(4, 2))
    for own in network.convs:
        filters = rng.normal(size=weights[f"{own.name}.weight"].shape).astype(np.float32)
        integers, steps = quantise_weights(filters, own.weight_bits or 16)
        filters = torch.from_numpy(integers * steps[:, None, None, None])
        given = NetworkModule.frozen(network, weights, torch.device("cpu")).activations(pictures)[own.source]
        sums = torch.conv2d(given, filters, None, own.stride, own.padding, 1, own.groups)
        gain = (own.ceiling or 2) / 3 / (sums.std((0, 2, 3)) + 0.05)
        weights[f"{own.name}.weight"] = (filters * gain[:, None, None, None]).numpy()
        weights[f"{own.name}.bias"] = (
            (not own.signed) * (own.ceiling or 0) / 2.5 - sums.mean((0, 2, 3)) * gain
        ).numpy()
    for key in (key for key in weights if key.endswith("prior.map")):
        weights[key][: len(weights[key]) // 5] = -rng.random(weights[key].shape[1:])
    record = TrainingRecord(
        recipe="", settings={}, seed=0, steps=0, seconds=0, frames=0, validation_frames=0, credits=(), fingerprints=()
    )
    classes = ("one", "other") if isinstance(design, Dense) else ("target",)
    path.write_bytes(pack(ModelCard(classes=classes, design=design, training=record), {name: weights}).content)
    return path
