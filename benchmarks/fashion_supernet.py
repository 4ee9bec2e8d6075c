"""The benchmarks' supernet: trained once on 40,000 Fashion-MNIST images, and evaluated on the other 30,000."""

import os
import time

import numpy as np
import safetensors.torch
import torch
from torch import nn
from torch.utils.data import TensorDataset

from rankcore._util.atomic import replacing
from rankcore.search.spaces import SupernetSpace, sample_distinct
from rankcore.torch import Fidelity, Supernet, train
from rankcore.torch.candidates import CandidateLosses
from rankcore.torch.data import open_dataset
from rankcore.torch.supernet import calibration_images
from rankcore.torch.training import seeded

FOLDER = os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist")
# With a third stage the shared layers do nearly all the work, and the paths differ by little more than luck.
SPACE = SupernetSpace(width=8, stages=2, depth=3, expansions=(1, 2), kernels=(1, 3, 5))
FIDELITY = Fidelity(steps=6000, batch_size=128)
BATCH_SIZE = 512
CANDIDATES, PER_FILE = 2000, 100


def in_patches(dataset):
    """14 x 14 pixels as 7 x 7 patches of 4 channels: nothing is lost, and a pass is far cheaper."""
    images, labels = dataset.tensors
    return TensorDataset(nn.functional.pixel_unshuffle(images, 2), labels)


class FashionSupernet:
    def __init__(self, cache):
        data = open_dataset(FOLDER, resolution=14, with_test=True)
        training, self.evaluation = in_patches(data.train), in_patches(data.evaluation)
        self.images = calibration_images(training, FIDELITY, 256)
        with seeded(0):
            self.supernet = Supernet(SPACE, channels=4, classes=10)
        weights = cache / "supernet.safetensors"
        if not weights.exists():
            train(self.supernet.to(memory_format=torch.channels_last), training, FIDELITY, progress=None)
            self.supernet.to(memory_format=torch.contiguous_format)
            cache.mkdir(parents=True, exist_ok=True)
            with replacing(weights) as file:
                file.write(safetensors.torch.save(self.supernet.state_dict()))
        self.supernet.load_state_dict(safetensors.torch.load_file(weights))
        self.cache = cache
        self.errors = CandidateLosses(self.model, self.evaluation, "error", batch_size=BATCH_SIZE)

    def model(self, arch):
        return self.supernet.fused(arch, self.images)

    def pool(self):
        """The candidates, and their errors on all examples as (candidates, examples). Finished parts are cached."""
        archs, parts = sample_distinct(SPACE, CANDIDATES), []
        for start in range(0, CANDIDATES, PER_FILE):
            path = self.cache / f"errors-{start}.npz"
            if not path.exists():
                began = time.process_time()
                errors = np.array([self.errors(arch) for arch in archs[start : start + PER_FILE]], bool)
                seconds = time.process_time() - began
                with replacing(path) as file:
                    np.savez_compressed(file, errors=errors, seconds=seconds)
                print(f"Cached {start + PER_FILE:,} candidates, the last {PER_FILE} in {seconds:.1f} s", flush=True)
            parts.append(np.load(path)["errors"])
        return archs, np.concatenate(parts)
