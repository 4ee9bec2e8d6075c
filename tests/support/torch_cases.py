"""Small models and datasets for the tests of loss collection."""

import random

import numpy as np
import torch
from torch import nn
from torch.utils import data

N = 100


def tensors(seed=0):
    generator = torch.Generator().manual_seed(seed)
    return data.TensorDataset(torch.randn(N, 4, generator=generator), torch.randint(6, (N,), generator=generator))


def network(seed):
    with torch.random.fork_rng(()):
        torch.manual_seed(seed)
        return nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(), nn.Linear(8, 6))


def networks(count=3):
    return [network(seed) for seed in range(count)]


@torch.no_grad()
def plain_losses(models):
    inputs, targets = tensors().tensors
    return np.column_stack(
        [nn.functional.cross_entropy(each.eval()(inputs), targets, reduction="none") for each in models]
    )


class Counted(data.Dataset):
    def __init__(self, dataset):
        self.dataset, self.reads = dataset, 0

    def __len__(self):
        return len(self.dataset)

    def __getitem__(self, row):
        self.reads += 1
        return self.dataset[row]


class Augmented(Counted):
    """Draws from all three global generators, though not for the first examples."""

    def __init__(self):
        super().__init__(tensors())

    def __getitem__(self, row):
        inputs, target = super().__getitem__(row)
        if row >= 20:
            inputs = inputs + torch.rand(4) + np.random.random() + random.random()  # noqa: NPY002
        return inputs, target


class Poisoned(nn.Module):
    """Gives one NaN logit, on example 70."""

    def forward(self, inputs):
        logits = torch.zeros(len(inputs), 6)
        logits[inputs[:, 0] == tensors()[70][0][0], 3] = torch.nan
        return logits
