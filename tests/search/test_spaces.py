import itertools
import pickle
import subprocess
import sys

import numpy as np
import pytest

from rankcore.search.spaces import (
    SPACES,
    Cell101,
    Cell201,
    MacroSpace,
    NasBench101Space,
    NasBench201Space,
    SupernetSpace,
    sample_distinct,
)

CONV3, CONV1, POOL = "conv3x3-bn-relu", "conv1x1-bn-relu", "maxpool3x3"
EVERY_SPACE = {name: make() for name, make in SPACES.items()} | {"macro with a cell": MacroSpace(cell=True)}


@pytest.fixture(params=EVERY_SPACE)
def space(request):
    return EVERY_SPACE[request.param]


def samples(space, count, seed=0):
    rng = np.random.default_rng(seed)
    return [space.sample(rng) for _ in range(count)]


def test_samples_are_seeded_values_that_survive_text_genes_and_pickling(space):
    archs = samples(space, 50)
    assert archs == samples(space, 50) != samples(space, 50, seed=1)
    for arch in archs:
        assert {space.parse(str(arch)), space.from_genes(space.genes(arch)), pickle.loads(pickle.dumps(arch))} == {arch}
    encodings = np.stack([space.encode(arch) for arch in archs])
    assert len(np.unique(encodings, axis=0)) == len(set(archs)) > 45
    assert (encodings.sum(1) == len(space.gene_sizes)).all()


def test_a_mutation_is_a_valid_near_neighbour_with_another_key(space):
    rng, changes = np.random.default_rng(0), []
    parent = space.sample(rng)
    for _ in range(100):
        child = space.mutate(parent, rng)
        assert child in space and space.key(child) != space.key(parent)
        changes.append(np.not_equal(space.genes(child), space.genes(parent)).sum())
        parent = child
    assert np.median(changes) <= 3


def test_networks_take_any_resolution_and_cost_what_pytorch_counts(space):
    torch = pytest.importorskip("torch")
    from torch.utils.flop_counter import FlopCounterMode

    for arch, side in zip(samples(space, 12), itertools.cycle([8, 9, 14, 19])):
        network = space.build(arch, 2, 7).eval()
        with FlopCounterMode(display=False) as counter:
            assert network(torch.ones(1, 2, side, side)).shape == (1, 7)
        assert network(torch.ones(2, 2, 8, 13)).shape == (2, 7)
        assert isinstance(network[-1], torch.nn.Linear)
        assert 2 * space.cost(arch, 2, 7, side) == counter.get_total_flops()
        assert space.cost(arch, 2, 7, measure="parameters") == sum(part.numel() for part in network.parameters())


def test_only_building_needs_torch():
    script = """
import sys; sys.modules["torch"] = None
from rankcore.search.spaces import SPACES, sample_distinct
for make in SPACES.values():
    arch, = sample_distinct(make(), 1, max_cost=1e9)
make().build(arch, 1, 2)
"""
    error = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert "pip install torch" in error.splitlines()[-1]


def test_foreign_text_and_values_are_refused(space):
    arch = samples(space, 1)[0]
    for text in "", "resnet", str(arch)[:-1], f"{arch}?":
        with pytest.raises(ValueError, match=r"looks like|must be one of|slots"):
            space.parse(text)
    with pytest.raises(ValueError, match="`parse` reads"):
        space.cost(str(arch))
    with pytest.raises(ValueError, match="a gene must be"):
        space.from_genes(space.gene_sizes)


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("macro", "plain-relu-max-mean-d1w8k3-d1w17k3-d1w32k3", "stage_2_width"),
        ("macro", "plain-relu-max-mean-d1w8k3-d1w16k3", "3 stages"),
        ("macro with a cell", f"plain-relu-max-mean-d1w8k3-d1w16k3-d1w32k3:{Cell201(('none',) * 6)}", "no path"),
        ("nasbench201", "|none~0|+|none~0|none~1|+|none~0|none~1|", "6 operations"),
        ("nasbench201", "|none~0|+|none~1|none~0|+|none~0|none~1|none~2|", "looks like"),
        ("nasbench101", f"{POOL}|0-1", "no path"),
        ("nasbench101", f"{POOL}|0-2,2-1", "point forward"),
        ("nasbench101", f"{POOL},{POOL},{POOL}|0-1,0-2,0-3,0-4,1-2,1-3,1-4,2-3,2-4,3-4", "at most 9 edges"),
        ("nasbench101", ",".join([POOL] * 6) + "|0-7", "at most 5 operations"),
        ("supernet", "skip-e9k3-skip-skip-skip-skip", "an operation must be"),
    ],
)
def test_an_invalid_architecture_is_refused_with_its_cause(name, text, message):
    with pytest.raises(ValueError, match=message):
        EVERY_SPACE[name].parse(text)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("macro", {"kernels": (4,)}),
        ("macro", {"widths": ()}),
        ("macro", {"depths": (1, 1)}),
        ("macro", {"blocks": ("dense",)}),
        ("nasbench201", {"cells": 0}),
        ("nasbench101", {"width": 4}),
        ("supernet", {"expansions": 3}),
    ],
)
def test_bad_options_are_named(name, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        SPACES[name](**options)


def test_isomorphic_cells_share_a_key():
    space = NasBench101Space()
    key = space.key(space.parse(f"{CONV3},{POOL}|0-1,0-2,1-3,2-3"))
    assert key == space.key(space.parse(f"{POOL},{CONV1},{CONV3}|0-1,0-2,0-3,1-4,3-4"))
    assert key != space.key(space.parse(f"{CONV3},{POOL}|0-1,1-2,2-3"))
    space = NasBench201Space()
    assert len({space.key(space.from_genes(genes)) for genes in itertools.product(range(5), repeat=6)}) == 6466


def test_the_smallest_cell_can_grow():
    space = NasBench101Space()
    assert space.mutate(space.parse("|0-1"), np.random.default_rng(0)).pruned().ops


def test_the_inception_like_cell_has_its_published_size():
    space = NasBench101Space(width=128, cells=3)
    cell = space.parse(f"{CONV1},{CONV3},{CONV3},{CONV3},{POOL}|0-1,0-2,0-3,0-5,1-6,2-6,3-4,4-6,5-6")
    assert space.cost(cell, measure="parameters") == 2_694_282


def test_cells_agree_with_the_nasbench201_table(data_folder):
    table, space = np.load(data_folder / "nasbench201.npz"), NasBench201Space(width=16, cells=5)
    cells = [space.parse(text) for text in table["arch_str"].tolist()]
    assert np.array_equal([space.genes(cell) for cell in cells], table["ops"])
    keys = [space.key(cell) for cell in cells]
    assert len(set(keys)) == len(set(zip(keys, table["iso_class"], strict=True))) == 6466
    for name, classes in ("cifar10", 10), ("cifar100", 100):
        counts = np.array([space.cost(cell, 3, classes, measure="parameters") for cell in cells[::13]])
        listed = np.round(table[f"{name}_params_m"][::13] * 1e6)
        # A few rows of the table hold a count that no cell has, between those of two cells.
        possible = np.isin(listed, counts)
        assert possible.mean() > 0.98 and np.array_equal(counts[possible], listed[possible])
    assert np.array_equal([space.can_learn(cell) for cell in cells], table["cifar100_test_acc"] > 1.5)


def test_keys_are_the_nasbench101_hashes(data_folder):
    table, space = dict(np.load(data_folder / "nasbench101.npz")), NasBench101Space()
    for row, digest in zip(table["hash_rows"], table["hash_md5"], strict=True):
        size = table["n_vertices"][row]
        cell = Cell101.from_matrix(table["adjacency"][row, :size, :size], table["op_names"][table["ops"][row, :size]])
        assert space.key(cell) == space.key(space.from_genes(space.genes(cell))) == digest.tobytes().hex()


def test_the_macro_space_spans_the_sizes_of_the_demo_networks():
    space = MacroSpace()
    sizes = [space.cost(arch, 1, 10, measure="parameters") for arch in samples(space, 300)]
    assert min(sizes) < 10_000 and max(sizes) > 190_000 and 15_000 < np.median(sizes) < 90_000


@pytest.mark.parametrize("diverse", [False, True])
def test_a_pool_is_distinct_within_budget_and_extendable(space, diverse):
    budget = np.median([space.cost(arch) for arch in samples(space, 21)])
    pool = sample_distinct(space, 8, max_cost=budget, diverse=diverse)
    assert len(set(map(space.key, pool))) == 8
    assert all(space.cost(arch) <= budget and space.can_learn(arch) for arch in pool)
    assert pool[:3] == sample_distinct(space, 3, max_cost=budget, diverse=diverse)


def test_a_diverse_pool_has_more_distant_nearest_neighbours(space):
    def spacing(diverse):
        codes = np.stack([space.encode(arch) for arch in sample_distinct(space, 16, diverse=diverse)])
        return np.sort(np.abs(codes[:, None] - codes).sum(2))[:, 1].mean()

    assert spacing(True) > 1.1 * spacing(False)


def test_an_exhausted_space_is_reported():
    two_paths = SupernetSpace(stages=1, depth=1, expansions=(1,), kernels=(3,))
    with pytest.raises(ValueError, match="only 2 of 3"):
        sample_distinct(two_paths, 3)
    with pytest.raises(ValueError, match="the cheapest seen costs"):
        sample_distinct(two_paths, 1, max_cost=5)
    one_network = MacroSpace(2, (1,), (8,), (3,), ("plain",), ("relu",), ("max",), ("mean",))
    with pytest.raises(ValueError, match="no neighbour"):
        one_network.mutate(samples(one_network, 1)[0], np.random.default_rng(0))
