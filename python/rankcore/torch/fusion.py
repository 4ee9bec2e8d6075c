"""A supernet's path as a network for inference alone, in which each batch norm is part of its convolution."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rankcore.search.spaces.networks import Graph

# On a CPU, each new batch size has its convolutions compiled anew, which takes longer than a few idle examples do.
BATCH_STEP = 32
PREFIX_BYTES = 160 << 20


@dataclass(frozen=True, slots=True)
class Step:
    """A layer: "conv", "relu", "pool", "linear", or the "fork" and "join" around a residual block."""

    kind: str
    shape: tuple[int, ...] = ()
    layout: tuple[Any, ...] = ()


class Prefix(NamedTuple):
    """The first parts of a path, fused, and their output on the calibration images."""

    steps: tuple[Step, ...]
    tensors: tuple[Tensor, ...]
    features: Tensor


class FusedPath(nn.Module):
    """One module with one buffer, since a search pays for each module and tensor in every call."""

    weights: Tensor

    def __init__(self, steps: tuple[Step, ...], tensors: Sequence[Tensor]) -> None:
        super().__init__()
        self.register_buffer("weights", torch.cat([tensor.reshape(-1) for tensor in tensors]))
        self.steps, self.sizes = steps, tuple(tensor.numel() for tensor in tensors)

    def forward(self, images: Tensor) -> Tensor:
        features = skipped = _channels_last(images)
        if images.is_cpu and (idle := -len(images) % BATCH_STEP):
            features = _channels_last(nn.functional.pad(features, (0, 0, 0, 0, 0, 0, 0, idle)))
        tensors = iter(self.weights.split_with_sizes(self.sizes))
        for step in self.steps:
            match step.kind:
                case "conv":
                    weight = next(tensors).view(step.shape)
                    features = torch.conv2d(_channels_last(features), weight, next(tensors), *step.layout)
                case "relu":
                    features = features.relu_()
                case "fork":
                    skipped = features
                case "join":
                    features = features.add_(skipped)
                case "pool":
                    features = features.mean((2, 3))
                case "linear":
                    features = nn.functional.linear(features, next(tensors).view(step.shape), next(tensors))
        return features[: len(images)]


class Fuser:
    """Paths that begin alike share the calibration of that beginning, as far as `PREFIX_BYTES` hold all of a length.

    A prefix is known by a hash of the images and of its weights, so further training cannot make one stale.
    """

    def __init__(self) -> None:
        self._prefixes: dict[bytes, Prefix] = {}
        self._bytes = 0

    def fused(self, parts: Iterable[Iterable[nn.Module]], choices: int, images: Tensor) -> FusedPath:
        """One pass measures each batch norm. `parts` are the stem, and then each slot with what follows it."""
        prefix, digest = Prefix((), (), images), hashlib.sha256()
        # On an accelerator, fetching the weights would take longer than the pass.
        shares = images.is_cpu and images.dtype == torch.float32 and not torch.is_autocast_enabled("cpu")
        for length, part in enumerate(parts):
            layers = list(_flat(part))
            shares = shares and choices**length * prefix.features.nbytes <= PREFIX_BYTES
            if not shares:
                prefix = _extended(prefix, layers)
                continue
            for tensor in [*([] if length else [images]), *_weights(layers)]:
                digest.update(repr(tensor.shape).encode())
                digest.update(tensor.detach().contiguous().numpy().data)
            digest.update(b"|")  # A slot that is skipped has no weights.
            prefix = self._prefixes.get(key := digest.digest()) or self._kept(key, _extended(prefix, layers))
        return FusedPath(prefix.steps, prefix.tensors).eval()

    def _kept(self, key: bytes, prefix: Prefix) -> Prefix:
        if self._bytes + prefix.features.nbytes > PREFIX_BYTES:
            self._prefixes, self._bytes = {}, 0
        if prefix.features.nbytes <= PREFIX_BYTES:
            self._prefixes[key] = prefix
            self._bytes += prefix.features.nbytes
        return prefix


def _flat(part: Iterable[Any]) -> Iterator[Any]:
    """It relies on the supernet's layout, which has an identity beside each block."""
    for layer in part:
        if isinstance(layer, Graph):
            block: Any = layer.nodes[0]
            yield from ("fork", *block.edges[0], "join")
        else:
            yield layer


def _weights(layers: Iterable[Any]) -> Iterator[Tensor]:
    for layer in layers:
        if isinstance(layer, nn.Conv2d | nn.BatchNorm2d | nn.Linear):
            yield from (layer.weight,) if layer.bias is None else (layer.weight, layer.bias)


def _extended(prefix: Prefix, part: list[Any]) -> Prefix:
    """It relies on a norm after each convolution, and leaves the prefix's features as they are."""
    steps, tensors, layers = list(prefix.steps), list(prefix.tensors), iter(part)
    features = skipped = prefix.features
    for layer in layers:
        if isinstance(layer, nn.Conv2d):
            norm, weight = next(layers), layer.weight
            layout: tuple[Any, ...] = layer.stride, layer.padding, layer.dilation, layer.groups
            gain, bias = norm.weight, norm.bias
            mean, variance = bias.new_zeros(2, len(bias))
            features = torch.conv2d(_channels_last(features), weight, None, *layout)
            features = nn.functional.batch_norm(features, mean, variance, gain, bias, True, 1.0, norm.eps)
            gain = gain * variance.add_(norm.eps).rsqrt_()
            steps.append(Step("conv", weight.shape, layout))
            tensors += [weight * gain.view(-1, 1, 1, 1), bias - mean * gain]
        elif isinstance(layer, nn.ReLU):
            steps.append(Step("relu"))
            features = features.relu_()
        elif isinstance(layer, nn.Linear):
            steps += [Step("pool"), Step("linear", layer.weight.shape)]
            tensors += [layer.weight.clone(), layer.bias.clone()]
        elif layer == "fork":
            steps.append(Step(layer))
            skipped = features
        elif layer == "join":
            steps.append(Step(layer))
            features = features.add_(skipped)
    return Prefix(tuple(steps), tuple(tensors), features)


def _channels_last(features: Tensor) -> Tensor:
    """With few channels, the other layout costs each convolution two reorderings."""
    return features.contiguous(memory_format=torch.channels_last)
