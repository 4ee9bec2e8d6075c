"""A network whose paths share their weights, so that one training serves every candidate."""

import copy
import weakref
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from rankcore._util.arguments import whole_number
from rankcore.search.spaces import SinglePath, SupernetSpace
from rankcore.search.spaces.networks import module_of
from rankcore.search.spaces.supernet import along
from rankcore.torch.examples import MapDataset
from rankcore.torch.fusion import Fuser
from rankcore.torch.training import Fidelity, seeded
from rankcore.torch.training_batches import batch_of, resized

CALIBRATION_BATCH = 256
FIRST_GAIN = 0.1
# They are kept outside the supernets, so that no copy or pickle of one holds what its fuser has cached.
_FUSERS: weakref.WeakKeyDictionary[nn.Module, Fuser] = weakref.WeakKeyDictionary()


class Supernet(nn.Module):
    """A network that holds every path of a space. `train` gives it single-path training; evaluate a `subnet` of it.

    Args:
        space: The choices for each layer.
        channels: The number of channels of an image.
        classes: The number of outputs.
    """

    def __init__(self, space: SupernetSpace, channels: int, classes: int) -> None:
        super().__init__()
        shared, slots = space.parts(channels, classes)
        self.space = space
        self.shared: Any = nn.ModuleList(map(module_of, shared))
        self.slots: Any = nn.ModuleList(nn.ModuleList(map(module_of, slot)) for slot in slots)
        for choice in (choice for slot in self.slots for choice in list(slot.children())[1:]):
            # A block that starts near the identity does not disturb the other paths while it is still untrained.
            last_norm = [module for module in choice.modules() if isinstance(module, nn.BatchNorm2d)][-1]
            nn.init.constant_(last_norm.weight, FIRST_GAIN)

    def _path(self, genes: Sequence[int]) -> list[nn.Module]:
        return [module for part in along(genes, self.shared, self.slots) for module in part]

    def forward(self, images: Tensor) -> Tensor:
        """Run one uniformly drawn path. It is refused in eval mode.

        Args:
            images: A batch shaped (batch, channels, height, width).

        Returns:
            That path's logits.
        """
        if not self.training:
            raise ValueError("a supernet takes random paths: evaluate `supernet.subnet(architecture, images)` instead")
        for module in self._path(torch.randint(len(self.space.operations), (len(self.slots),)).tolist()):
            images = module(images)
        return images

    def subnet(self, arch: SinglePath, images: Tensor) -> nn.Module:
        """Copy one path, and measure its batch-norm statistics anew, since the supernet's own mix all paths.

        Args:
            arch: The path.
            images: The training images to measure on, from `calibration_images`.

        Returns:
            A network in eval mode, with the layout of `space.build`.
        """
        _check_calibration(images)
        network = copy.deepcopy(nn.Sequential(*self._path(self.space.genes(arch))))
        update_bn(images.tensor_split(-(-len(images) // CALIBRATION_BATCH)), network, next(network.parameters()).device)
        return network.eval()

    def fused(self, arch: SinglePath, images: Tensor) -> nn.Module:
        """Make the function of `subnet` with each batch norm folded into its convolution, which is quicker.

        On the CPU, paths that begin alike share the calibration of that beginning, for which a supernet keeps up to 160
        MiB.

        Args:
            arch: The path.
            images: The training images to measure on. They form one batch, where `subnet` takes 256 at a time.

        Returns:
            A network in eval mode, which cannot be trained.
        """
        _check_calibration(images)
        stem, *rest = along(self.space.genes(arch), list(self.shared), self.slots)
        parts = [stem, *([*choice, *after] for choice, after in zip(rest[::2], rest[1::2], strict=True))]
        with torch.no_grad():
            fuser = _FUSERS.setdefault(self, Fuser())
            return fuser.fused(parts, len(self.space.operations), images.to(stem[0].weight.device))


def _check_calibration(images: Tensor) -> None:
    if len(images) < 2:
        raise ValueError(f"recalibrating batch norm needs at least 2 images, not {len(images)}")


def calibration_images(dataset: MapDataset, fidelity: Fidelity, count: int = 256) -> Tensor:
    """Draw a fixed sample of training images, on which a supernet's paths measure their batch norms.

    Args:
        dataset: The training set.
        fidelity: The supernet's fidelity, which sets the fraction to draw from and the resolution.
        count: The most images to draw.

    Returns:
        A tensor shaped (images, channels, height, width).
    """
    rows = fidelity.rows(dataset)[: whole_number("count", count, 2, 2**24)]
    with seeded(0):
        return resized(batch_of(dataset, rows)[0], fidelity.resolution)
