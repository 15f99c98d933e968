"""Integer formats of weights and activations."""

from __future__ import annotations

import numpy as np
from numpy.typing import NDArray

from lowhawk.runtime.architecture import INPUT, Conv, Network, Upsample


def quantise_weights(weights: NDArray[np.float32], bits: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Symmetric integers of `bits` (2 to 8), and the step of each output channel."""
    steps = np.abs(weights).max((1, 2, 3)).clip(1e-6) / np.float32(2 ** (bits - 1) - 1)
    return np.rint(weights / steps[:, None, None, None]).astype(np.int8), steps


def activation_steps(network: Network) -> dict[str, float]:
    """The value of one integer step, for the input and for each layer whose output is quantised."""
    steps = {INPUT: 1 / 255}
    for layer in network.layers:
        if isinstance(layer, Conv) and layer.ceiling and layer.output_bits:
            steps[layer.name] = layer.ceiling / (2**layer.output_bits - 1)
        elif isinstance(layer, Upsample) and layer.source in steps:
            steps[layer.name] = steps[layer.source]
    return steps
