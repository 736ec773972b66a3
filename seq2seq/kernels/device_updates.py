"""The optimizers' kernels on a PyTorch device, where all the weights of a step are updated by a few calls."""

# PyTorch's own optimizers are built on the _foreach functions, which are documented in spite of their names.
# ruff: noqa: SLF001

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import torch
from torch import Tensor

from seq2seq.kernels.device_base import DeviceBase
from seq2seq.kernels.reference import Array
from seq2seq.kernels.reference.composite import POLYNOMIALS, TINY

Tensors = Sequence[Tensor]


class DeviceUpdates(DeviceBase):
    @contextmanager
    def updating_together(self) -> Iterator[None]:
        groups: dict[tuple[Any, ...], list[list[Tensor]]] = defaultdict(list)
        self._thread.groups = groups
        try:
            yield
        finally:
            self._thread.groups = None
        for (kernel, _, *settings), calls in groups.items():
            kernel(*zip(*calls, strict=True), *settings)

    def adam(self, weights: Array, gradient: Array, mean: Array, variance: Array, *settings: float) -> None:
        self._update(_adam, None, [weights, gradient, mean, variance], settings)

    def muon(self, weights: Array, gradient: Array, momentum: Array, *settings: float) -> None:
        self._update(_muon, weights.shape, [weights, gradient, momentum], settings)

    def _update(
        self, kernel: Callable[..., None], shape: object, arrays: list[Array], settings: Sequence[float]
    ) -> None:
        """Put the call off, to join those with the same `shape` and settings, if that is allowed now."""
        groups = getattr(self._thread, "groups", None)
        if groups is None:
            kernel(*([one] for one in self.unwrap(arrays)), *settings)
        else:
            groups[kernel, shape, *settings].append(self.unwrap(arrays))


def _clipped(gradients: Tensors, scale: float, limit: float) -> list[Tensor]:
    scaled = list(torch._foreach_mul(list(gradients), scale))
    if limit < math.inf:
        torch._foreach_clamp_min_(scaled, -limit)
        torch._foreach_clamp_max_(scaled, limit)
    return scaled


def _adam(
    weights: list[Tensor],
    gradients: Tensors,
    means: list[Tensor],
    variances: list[Tensor],
    scale: float,
    limit: float,
    rate: float,
    beta1: float,
    beta2: float,
    epsilon: float,
    decay_factor: float,
) -> None:
    clipped = _clipped(gradients, scale, limit)
    torch._foreach_lerp_(means, clipped, 1 - beta1)
    torch._foreach_mul_(variances, beta2)
    torch._foreach_addcmul_(variances, clipped, clipped, 1 - beta2)
    deviations = torch._foreach_sqrt(variances)
    torch._foreach_add_(deviations, epsilon)
    torch._foreach_mul_(weights, decay_factor)
    torch._foreach_addcdiv_(weights, means, deviations, -rate)


def _muon(
    weights: list[Tensor],
    gradients: Tensors,
    momenta: list[Tensor],
    scale: float,
    limit: float,
    beta: float,
    step_size: float,
    decay_factor: float,
) -> None:
    """This is the reference's `muon`, on a stack of matrices of one shape."""
    clipped = _clipped(gradients, scale, limit)
    torch._foreach_mul_(momenta, beta)
    torch._foreach_add_(momenta, clipped)
    torch._foreach_add_(clipped, momenta, alpha=beta)
    x = torch.stack(clipped)
    is_tall = x.shape[1] > x.shape[2]
    x = x.mT if is_tall else x
    x = x / torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True).clamp_min(TINY**0.5)
    gram = torch.bmm(x, x.mT)
    eigenvalue_bound = torch.linalg.vector_norm(gram, dim=(1, 2), keepdim=True).clamp_min(TINY**0.5)
    composed = gram = gram / eigenvalue_bound
    for step, (linear, cubic, quintic) in enumerate(POLYNOMIALS):
        factor = torch.baddbmm(gram, gram, gram, beta=cubic, alpha=quintic)
        factor.diagonal(dim1=1, dim2=2).add_(linear)
        composed = factor if step == 0 else torch.bmm(factor, composed)
        if step + 1 < len(POLYNOMIALS):
            gram = torch.bmm(torch.bmm(factor, gram), factor)
    composed = composed * eigenvalue_bound.rsqrt()
    steps = torch.bmm(x.mT, composed) if is_tall else torch.bmm(composed, x)
    torch._foreach_mul_(weights, decay_factor)
    torch._foreach_add_(weights, steps.unbind(), alpha=-step_size)
