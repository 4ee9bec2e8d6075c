"""A network whose paths share their weights, so that one training serves every candidate."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim.swa_utils import update_bn

from rankcore._util.arguments import whole_number
from rankcore.search.spaces import SinglePath, SupernetSpace
from rankcore.search.spaces.networks import module_of
from rankcore.search.spaces.supernet import along
from rankcore.torch.fusion import fuse
from rankcore.torch.training import Fidelity, seeded
from rankcore.torch.training_batches import batch_of, resized

CALIBRATION_BATCH = 256
FIRST_GAIN = 0.1


class Supernet(nn.Module):
    """Each call takes one uniformly drawn path, so `train` gives it single-path training. Evaluate a `subnet`."""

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
        if not self.training:
            raise ValueError("a supernet takes random paths: evaluate `supernet.subnet(architecture, images)` instead")
        for module in self._path(torch.randint(len(self.space.operations), (len(self.slots),)).tolist()):
            images = module(images)
        return images

    def subnet(self, arch: SinglePath, images: Tensor) -> nn.Module:
        """A copy of one path, in eval mode, with batch-norm statistics measured anew on `images`.

        The supernet's own statistics mix all paths and fit none. The copy has the layout of `space.build`.
        """
        _check_calibration(images)
        network = copy.deepcopy(nn.Sequential(*self._path(self.space.genes(arch))))
        update_bn(images.tensor_split(-(-len(images) // CALIBRATION_BATCH)), network, next(network.parameters()).device)
        return network.eval()

    def fused(self, arch: SinglePath, images: Tensor) -> nn.Module:
        """The function of `subnet`, quicker to make and to run, but without batch norms and so not for training.

        All the `images` form one batch, where `subnet` takes 256 at a time.
        """
        _check_calibration(images)
        with torch.no_grad():
            layers, _ = fuse(self._path(self.space.genes(arch)), images.to(next(self.parameters()).device))
        return nn.Sequential(*layers).eval()


def _check_calibration(images: Tensor) -> None:
    if len(images) < 2:
        raise ValueError(f"recalibrating batch norm needs at least 2 images, not {len(images)}")


def calibration_images(dataset: Any, fidelity: Fidelity, count: int = 256) -> Tensor:
    """A fixed random sample of the images that `fidelity` trains on, at its resolution."""
    rows = fidelity.rows(dataset)[: whole_number("count", count, 2, 2**24)]
    with seeded(0):
        return resized(batch_of(dataset, rows)[0], fidelity.resolution)
