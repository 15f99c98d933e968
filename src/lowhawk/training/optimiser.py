"""Muon for the hidden convolutions, and AdamW for the rest."""

from __future__ import annotations

from collections.abc import Sequence
from concurrent.futures import Executor

import torch
from torch import Tensor

from lowhawk.gpu.replay import Replayed
from lowhawk.networks.modules import NetworkModule

_MOMENTUM = 0.9
_ADAM_RATE = 0.25
_WARM_UP = 0.02
_DECAY_FROM = 0.3
_MOST_ROWS = 64


def rate_at(progress: float) -> float:
    """The share of the full learning rate: a short ramp, a plateau, then a straight line to nothing."""
    return max(0.01, min(progress / _WARM_UP, 1.0, (1 - progress) / (1 - _DECAY_FROM)))


class Optimiser:
    """Steps each hidden filter bank along its orthogonalised momentum (Jordan et al.'s Muon).

    PyTorch's own Muon takes only matrices, and works in bfloat16, which many CPUs merely emulate.
    Wide banks are taken 64 filters at a time, as the whole would cost more than the rest of the step.
    """

    def __init__(self, module: NetworkModule, learning_rate: float, weight_decay: float, dtype: torch.dtype) -> None:
        named, self._dtype, device = list(module.named_parameters()), dtype, module.device
        banks = {f"parts.{conv.name}.conv.weight" for conv in module.network.convs if conv.ceiling and conv.groups == 1}
        self._parameters = [value for _, value in named]
        self._filters = [value for name, value in named if name in banks]
        self._others = [value for name, value in named if name not in banks]
        self._rate, self._decay = learning_rate, weight_decay
        self._momenta = [torch.zeros_like(value) for value in self._filters]
        self._adam = torch.optim.AdamW(
            self._others, betas=(0.9, 0.99), weight_decay=0.0, foreach=True, capturable=device.type == "cuda"
        )
        for value in self._others:  # Made now, not at the first step, so that a checkpoint can fill them.
            moments = {key: torch.zeros_like(value) for key in ("exp_avg", "exp_avg_sq")}
            self._adam.state[value] = {"step": torch.zeros((), device=device), **moments}
        self._adam._warned_capturable_if_run_uncaptured = True  # Only the first step is.
        self._replayed = Replayed(lambda rate, *gradients: self._follow(gradients, rate))

    def state(self) -> list[Tensor]:
        """Every tensor that carries over between steps. Copying into them restores a checkpoint."""
        return self._momenta + [tensor for value in self._others for tensor in self._adam.state[value].values()]

    def step(self, gradients: Sequence[Tensor], progress: float, helper: Executor | None = None) -> None:
        """Follow the gradients of all the parameters. `progress` runs from 0 to 1 over the training."""
        rate = self._rate * rate_at(progress)
        if gradients[0].is_cuda:
            self._replayed(gradients[0].new_full((), rate), *gradients)
        else:
            self._follow(gradients, rate, helper)

    def _follow(self, gradients: Sequence[Tensor], rate: float | Tensor, helper: Executor | None = None) -> None:
        for value, gradient in zip(self._parameters, gradients, strict=True):
            value.grad = gradient
        banks = sorted(zip(self._filters, self._momenta, strict=True), key=lambda own: own[0].numel())
        other_half = helper.submit(self._turn, banks[-2::-2], rate) if helper else None
        self._turn(banks[::-2] if helper else banks, rate)
        self._adam.param_groups[0]["lr"] = rate * _ADAM_RATE
        self._adam.step()
        self._adam.zero_grad()
        if other_half:
            other_half.result()

    @torch.no_grad()
    def _turn(self, banks: Sequence[tuple[Tensor, Tensor]], rate: float | Tensor) -> None:
        kept = 1 - rate * self._decay
        for value, momentum in banks:
            assert value.grad is not None
            momentum.lerp_(value.grad, 1 - _MOMENTUM)
            ahead = value.grad.lerp(momentum, _MOMENTUM).permute(0, 2, 3, 1)  # The order in memory.
            value.mul_(kept)
            count = -(-len(value) // _MOST_ROWS)
            for rows, own in zip(value.permute(0, 2, 3, 1).tensor_split(count), ahead.tensor_split(count), strict=True):
                rows.sub_(_orthogonalise(own.flatten(1).to(self._dtype)).view(rows.shape).float() * rate)
            value.grad = None


def _orthogonalise(matrix: Tensor) -> Tensor:
    """Push all singular values near 1, by Newton-Schulz steps with Muon's published coefficients."""
    x: Tensor = matrix / (matrix.norm() + 1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = torch.addmm(x, torch.addmm(gram, gram, gram, beta=-4.775, alpha=2.0315), x, beta=3.4445)
    return x
