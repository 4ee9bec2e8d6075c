"""Every kind of file that the product writes, with what is slow about its content made once."""

import contextlib
import functools
import json
import zlib
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pytest

import rankcore
from rankcore import bench
from rankcore._methods.request import Request
from rankcore.inputs.files import read_losses
from rankcore.search import Choices, Search, plot_search
from rankcore.search.coreset_loop import search_on_coreset
from rankcore.search.spaces import NasBench101Space, sample_distinct
from rankcore.search.tables import conversion
from rankcore.search.tables.nasbench101 import read_records
from rankcore.store.reader import LossStore
from tests.support.search_cases import SPACE, height, nasbench101_record
from tests.support.synthetic import cross_entropies

VERSIONS = 3
LOSSES = cross_entropies(1500, 6)


class Whole(NamedTuple):
    """A file that is replaced whole. `write(folder, version)` writes it, and `read(path)` gives its content."""

    write: Callable
    read: Callable = lambda path: path.read_bytes()
    read_by_product: bool = False


def coresets():
    return [rankcore.select(LOSSES, 300 + 300 * version, method="uniform") for version in range(VERSIONS)]


def coreset(scratch, patch):
    made = coresets()
    return Whole(lambda folder, version: made[version].save(folder / "coreset.npz"), rankcore.load, True)


def export(scratch, patch):
    made = coresets()
    return Whole(lambda folder, version: made[version].export(folder / "coreset.csv"))


def table_cache(scratch, patch):
    space, sources = NasBench101Space(), [scratch / f"{version}.tfrecord" for version in range(VERSIONS)]
    for version, source in enumerate(sources):
        cells = sample_distinct(space, 3, seed=version)
        source.write_bytes(b"".join(nasbench101_record(space, cell, 108, 0.9, 0.8) for cell in cells))

    def write(folder, version):
        patch.setattr(conversion, "cache_folder", lambda _: folder)
        conversion.converted(scratch, [sources[version]], lambda _, bar: read_records(sources[version], bar), False)

    def uncached(*_):
        raise ValueError("it would be converted again")

    def read(path):
        patch.setattr(conversion, "cache_folder", lambda _: path.parent)
        for source in sources:
            with contextlib.suppress(ValueError):
                found = conversion.converted(scratch, [source], uncached, False)
                return found.benchmark.name, found.codes.tolist(), {k: v.tolist() for k, v in found.columns.items()}
        return uncached()

    return Whole(write, read, True)


def autoencoder_cache(scratch, patch):
    pytest.importorskip("cmaes")
    torch_on_one_thread()
    from rankcore.search.strategies.hep_enas import stored
    from rankcore.search.strategies.hep_enas.codec import codec_for

    tokens = codec_for(SPACE).tokens
    made = [stored.Pretrained(stored.Autoencoder(tokens, 4), stored.Quality(v, 1, 1)) for v in range(VERSIONS)]

    def read(path):
        if (found := stored.read(path, "name", tokens, 4)) is None:
            raise ValueError("it would be pretrained again")
        return found.quality, [weights.numpy().tobytes() for weights in found.autoencoder.parameters()]

    return Whole(lambda folder, version: stored.write(folder / "a.safetensors", "name", made[version]), read, True)


def probe_file(scratch, patch):
    torch_on_one_thread()
    from rankcore.torch import Fidelity, probe_file
    from rankcore.torch.data import Splits
    from rankcore.torch.probes import Probes

    splits = Splits([], [], ("a", "b"), np.arange(1500) % 2, np.arange(1500).astype(str))
    trained = Probes(LOSSES, (), tuple("abcdef"), np.ones(6, int), np.ones(6, int), None)
    patch.setattr(probe_file, "train_probes", lambda *_, **__: trained)

    def write(folder, version):
        options = {"loss": f"loss {version}", "margin_loss": None, "threads": 1}
        probe_file.write_probes(folder / "probes.npz", splits, "macro", {}, 6, Fidelity(), **options)

    def read(path):
        table = read_losses(path)
        return table.loss_kind, table.losses.tobytes(), table.example_ids.tobytes(), table.labels.tobytes()

    return Whole(write, read, True)


def report(scratch, patch):
    pytest.importorskip("jinja2")
    pytest.importorskip("matplotlib")
    from rankcore.assessment.report import page

    request = Request.checked(LOSSES, method="uniform")
    made = page.examine(
        request, 50, sizes=[], baselines=[], labels=None, costs=None, groups=None, splits=4, progress=False
    )
    patch.setattr(page, "examine", lambda *_, **__: made)
    patch.setattr(page, "_template", functools.cache(page._template))
    patch.setattr(page, "_figures", lambda _: dict.fromkeys(["all", "scores", "margins", "cost"]))
    patch.setattr(page, "_inline_svg", lambda *_: "<svg></svg>" * 1000)
    return Whole(lambda folder, v: page.write_report(LOSSES, 50, folder / "report.html", title=f"version {v}"))


def search_plot(scratch, patch):
    pytest.importorskip("matplotlib")
    (search := Search(SPACE, "random", queries=5)).run(height)
    return Whole(lambda folder, version: plot_search(search, folder / "search.png", value=f"version {version}"))


def timings(scratch, patch):
    from rankcore.bench import report

    made = [[bench.Measurement("uniform", bench.Case(100, 4, 5), "ok", 1.0 + v)] * 100 for v in range(VERSIONS)]
    return Whole(lambda folder, v: report.save(made[v], folder / "times.json"), lambda p: json.loads(p.read_text()))


WHOLE = [coreset, export, table_cache, autoencoder_cache, probe_file, report, search_plot, timings]


# Jobs that resume. Each gives `run(folder, begin)`, which returns the result, and calls `begin(name)` as it starts on a
# piece of paid work. By then it must have saved the piece before.


def journal():
    def run(folder, begin):
        with Search(SPACE, "evolution", queries=25, verify=False, journal=folder / "search.jsonl") as search:
            search.run(lambda config: begin(str(config)) or height(config))
        return [(str(each.arch), each.value) for each in search.results]

    return run


def coreset_search():
    space = Choices({"column": range(6), "shift": range(3)})
    plan = {"queries": 8, "size": 5, "probes": 2, "call_cost": 30}

    def run(folder, begin):
        def losses(arch, coreset):
            rows = np.arange(100) if coreset is None else coreset.indices
            begin((str(arch), zlib.crc32(rows.tobytes())))
            return LOSSES[rows, arch["column"]] + arch["shift"]

        outcome = search_on_coreset(space, losses, "random", journal=folder / "search", verify=False, **plan)
        return [(str(each.arch), each.value) for each in [*outcome.results, *outcome.finalists]]

    return run


def loss_store(memory=0):
    torch = torch_on_one_thread()
    from rankcore.torch import collect_losses

    dataset = torch.utils.data.TensorDataset(torch.arange(1500), torch.arange(1500) % 3)
    models = {name: torch.nn.Embedding.from_pretrained(torch.tensor(LOSSES[:, [i]])) for i, name in enumerate("abc")}

    def run(folder, begin):
        def forward(model, batch):
            if memory == 0 or model is models["a"]:  # Probes that share a pass have one batch in hand.
                begin((id(model), int(batch[0][0])))
            return model(batch[0]), batch[1]

        options = {"forward": forward, "loss_kind": "own", "batch_size": 300, "verify": False, "memory": memory}
        collect_losses(models, dataset, lambda outputs, _: outputs[:, 0], out=folder / "store", **options)
        table = LossStore(folder / "store").table()
        return table.losses.tolist(), table.labels.tolist(), table.probe_names

    return run


def loss_store_in_one_pass():
    return loss_store(memory=2**30)


def trained_probes():
    torch = torch_on_one_thread()
    from rankcore.torch import Fidelity, probe_trainer, train_probes

    class Linear(Choices):
        def build(self, arch, channels, classes):
            return torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, classes, bias=arch["bias"]))

        def cost(self, arch, *_, **__):
            return 1

    images, labels = torch.tensor(LOSSES.ravel()[: 16 * 64]).view(16, 1, 8, 8), torch.arange(16) % 2
    data, train = [torch.utils.data.TensorDataset(images, labels) for _ in range(2)], probe_trainer.train

    def run(folder, begin):
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(probe_trainer, "train", lambda net, *a, **k: begin(repr(net)) or train(net, *a, **k))
            probes = train_probes(Linear({"bias": [False, True]}), *data, 2, Fidelity(steps=1), out=folder / "probes")
        return probes.losses.tolist()

    return run


RESUMING = [journal, coreset_search, loss_store, loss_store_in_one_pass, trained_probes]


def torch_on_one_thread():
    """PyTorch's own pool of threads does not survive a fork."""
    torch = pytest.importorskip("torch")
    torch.set_num_threads(1)
    return torch
