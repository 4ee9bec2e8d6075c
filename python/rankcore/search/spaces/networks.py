"""PyTorch modules from the spaces' descriptions of their layers."""

import functools
from typing import assert_never

import torch
from torch import Tensor, nn

from rankcore.search.spaces import layers

ACTIVATIONS = {"relu": nn.ReLU, "silu": nn.SiLU, "tanh": nn.Tanh}


def module_of(layer: layers.Layer) -> nn.Module:
    """A flat `Sequential`, so that `network[-1]` is the last layer and `network[:-1]` gives its features."""
    return nn.Sequential(*_modules(layer))


def _modules(layer: layers.Layer) -> list[nn.Module]:
    match layer:
        case tuple():
            return [module for part in layer for module in _modules(part)]
        case layers.Conv(inputs, outputs, kernel, stride, groups):
            return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)]
        case layers.Norm(channels):
            return [nn.BatchNorm2d(channels)]
        case layers.Activation(name):
            return [ACTIVATIONS[name]()]
        case layers.Pool(kind, halve):
            pool = nn.MaxPool2d if kind == "max" else functools.partial(nn.AvgPool2d, count_include_pad=False)
            return [pool(2, ceil_mode=True) if halve else pool(3, 1, 1)]
        case layers.Flatten(side):
            return [nn.AdaptiveAvgPool2d(side), nn.Flatten()]
        case layers.Linear(inputs, outputs):
            return [nn.Linear(inputs, outputs)]
        case layers.FirstChannels(count):
            return [FirstChannels(count)]
        case layers.Zero():
            return [Zero()]
        case layers.Graph():
            return [Graph(layer)]
    assert_never(layer)


class FirstChannels(nn.Module):
    def __init__(self, count: int) -> None:
        super().__init__()
        self.count = count

    def forward(self, features: Tensor) -> Tensor:
        return features[:, : self.count]


class Zero(nn.Module):
    def forward(self, features: Tensor) -> Tensor:
        return torch.zeros_like(features)


class Node(nn.Module):
    def __init__(self, node: layers.Node) -> None:
        super().__init__()
        self.sources = [source for source, _ in node.edges]
        self.edges = nn.ModuleList(module_of(edge) for _, edge in node.edges)
        self.concatenate = node.join == "concatenate"
        self.then = module_of(node.then)

    def forward(self, earlier: list[Tensor]) -> Tensor:
        parts = [edge(earlier[source]) for source, edge in zip(self.sources, self.edges, strict=True)]
        output: Tensor = self.then(torch.cat(parts, 1) if self.concatenate else functools.reduce(torch.add, parts))
        return output


class Graph(nn.Module):
    def __init__(self, graph: layers.Graph) -> None:
        super().__init__()
        self.nodes = nn.ModuleList(map(Node, graph.nodes))

    def forward(self, features: Tensor) -> Tensor:
        outputs = [features]
        for node in self.nodes:
            outputs.append(node(outputs))
        return outputs[-1]
