import numpy as np
import pytest

import rankcore
from rankcore._util.memory import watch_peak

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.data import DataLoader, Dataset, TensorDataset  # noqa: E402

from rankcore.torch import Evaluator, collect_losses  # noqa: E402

BATCH = 256


def cnn(seed):
    torch.manual_seed(seed)
    layers = []
    for inputs, outputs in (3, 16), (16, 32), (32, 32):
        layers += [nn.Conv2d(inputs, outputs, 3, 2, 1), nn.BatchNorm2d(outputs), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(32, 10)).eval()


def images(n):
    torch.manual_seed(0)
    return TensorDataset(torch.rand(n, 3, 32, 32), torch.randint(10, (n,)))


class Folder(Dataset):
    """JPEG files of 64 pixels a side, read at 32."""

    def __init__(self, root, n):
        image, rng = pytest.importorskip("PIL.Image"), np.random.default_rng(0)
        self.open, self.paths = image.open, [root / f"{row}.jpg" for row in range(n)]
        for path in self.paths:
            image.fromarray(rng.integers(256, size=(8, 8, 3), dtype=np.uint8)).resize((64, 64)).save(path)

    def __len__(self):
        return len(self.paths)

    def __getitem__(self, row):
        with self.open(self.paths[row]) as image:
            return torch.from_numpy(np.array(image.resize((32, 32)))).permute(2, 0, 1) / 255, row % 10


@torch.inference_mode()
def plain_pass(model, batches):
    return torch.cat(
        [nn.functional.cross_entropy(model(inputs), targets, reduction="none") for inputs, targets in batches]
    )


def test_sixteen_cnns_on_an_image_folder(race, tmp_path):
    models, dataset = [cnn(seed) for seed in range(16)], Folder(tmp_path, 1024)

    def usual():
        return np.column_stack([plain_pass(model, DataLoader(dataset, BATCH)) for model in models])

    losses = race(lambda: collect_losses(models, dataset), usual, "a DataLoader pass for each model", 3, 2)
    np.testing.assert_array_equal(losses, usual())


@pytest.mark.parametrize("stored", [False, True])
def test_tensors_in_memory(race, tmp_path_factory, stored):
    models, dataset = [cnn(seed) for seed in range(16)], images(4096)

    @torch.inference_mode()
    def bare():
        for model in models:
            for inputs in dataset.tensors[0].split(BATCH):
                model(inputs)

    def collect():
        return collect_losses(models, dataset, out=tmp_path_factory.mktemp("store") if stored else None)

    race(collect, bare, "the bare forward passes")


def test_scoring_a_candidate_on_a_hundredth(race):
    model, dataset = cnn(9), images(50_000)
    coreset = rankcore.select(collect_losses([cnn(seed) for seed in range(4)], dataset), 500)
    evaluator, batches = (
        Evaluator(dataset, coreset),
        list(zip(*(each.split(BATCH) for each in dataset.tensors), strict=True)),
    )
    race(lambda: evaluator(model), lambda: plain_pass(model, batches).mean(), "the full set as tensors", 30, 3)


def test_memory_with_a_store(record, tmp_path):
    models, peaks = [nn.Linear(8, 10) for _ in range(16)], []
    for n in 10_000, 200_000, 2_000_000:  # The first is a warm-up.
        dataset = TensorDataset(torch.ones(1, 8).expand(n, 8), torch.ones(1, dtype=torch.int64).expand(n))
        peak = watch_peak()
        losses = collect_losses(models, dataset, out=tmp_path / str(n), batch_size=4096)
        peaks.append(peak())
    if None in peaks:
        pytest.skip("peak memory is measured on Linux only")
    small, large, matrix = (size / 2**20 for size in (*peaks[1:], losses.nbytes))
    record(f"{small:9.1f} MiB at 200,000 examples, {large:.1f} MiB at 2,000,000 (a matrix of {matrix:.0f} MiB)")
