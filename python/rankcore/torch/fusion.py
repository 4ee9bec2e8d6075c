"""A supernet's path as a network for inference alone, in which each batch norm is part of its convolution."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rankcore.search.spaces.networks import Graph


class NormedConv(nn.Module):
    """A convolution, and after it a batch norm with the given statistics."""

    weight: Tensor
    bias: Tensor

    def __init__(self, conv: Any, norm: Any, mean: Tensor, variance: Tensor) -> None:
        super().__init__()
        gain = norm.weight * (variance + norm.eps).rsqrt()
        self.register_buffer("weight", conv.weight * gain[:, None, None, None])
        self.register_buffer("bias", norm.bias - mean * gain)
        self.layout = conv.stride, conv.padding, conv.dilation, conv.groups

    def forward(self, features: Tensor) -> Tensor:
        return torch.conv2d(_channels_last(features), self.weight, self.bias, *self.layout)


class Residual(nn.Sequential):
    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = super().forward(features)  # type: ignore[no-untyped-call]
        return change.add_(features)


def fuse(path: Iterable[Any], features: Tensor) -> tuple[list[nn.Module], Tensor]:
    """The fused layers and their output, from one pass that measures each batch norm on `features`.

    It relies on the supernet's layout: a norm after each convolution, and an identity beside each block.
    """
    fused: list[nn.Module] = []
    layers = iter(path)
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            norm = next(layers)
            mean, variance = torch.zeros_like(norm.bias), torch.zeros_like(norm.bias)
            features = nn.functional.batch_norm(
                layer(_channels_last(features)), mean, variance, norm.weight, norm.bias, True, 1.0, norm.eps
            )
            fused.append(NormedConv(layer, norm, mean, variance))
        elif isinstance(layer, Graph):
            block: Any = layer.nodes[0]
            body, change = fuse(block.edges[0], features)
            features = change.add_(features)
            fused.append(Residual(*body))
        else:
            fused.append(nn.ReLU(inplace=True) if isinstance(layer, nn.ReLU) else copy.deepcopy(layer))
            features = fused[-1](features)
    return fused, features


def _channels_last(features: Tensor) -> Tensor:
    """With few channels, the other layout costs each convolution two reorderings."""
    return features.contiguous(memory_format=torch.channels_last)
