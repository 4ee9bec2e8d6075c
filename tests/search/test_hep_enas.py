import numpy as np
import pytest

from rankcore.search import Choices, Search
from rankcore.search.spaces import NasBench101Space
from tests.support import FIXTURES
from tests.support.search_cases import SPACE, height

torch = pytest.importorskip("torch")
pytest.importorskip("cmaes")
from rankcore.search.strategies.hep_enas import flow, stored  # noqa: E402
from rankcore.search.strategies.hep_enas.codec import codec_for  # noqa: E402

FIXTURE = FIXTURES / "autoencoder_v1.safetensors"
SMALL = Choices({name: range(4) for name in "abc"})


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RANKCORE_CACHE", str(tmp_path))
    return tmp_path / "autoencoders"


def searched(space=SPACE, queries=8, **options):
    quick = {"initial": 5, "pretraining_steps": 10, "population": 16}
    search = Search(space, "hep-enas", queries=queries, **quick | options)
    search.run(height)
    return [result.arch for result in search.results], search.strategy.details()


def test_reports_what_pretraining_has_taught():
    trained, untrained = searched(SMALL, 1, pretraining_steps=120)[1], searched(SMALL, 1)[1]
    assert trained["reconstruction_accuracy"] >= 0.5 > untrained["reconstruction_accuracy"]
    assert trained["uniqueness"] > 2 * untrained["uniqueness"]
    assert trained["validity"] == 1


def test_the_cache_is_used_and_changes_nothing(monkeypatch):
    first = searched()
    monkeypatch.setattr(stored, "pretrain", None)
    assert searched() == first


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: data[:-9] + bytes([data[-9] ^ 1]) + data[-8:],
        lambda data: data.replace(b'"version":"1"', b'"version":"2"'),
        lambda data: FIXTURE.read_bytes(),
    ],
)
def test_a_damaged_or_stale_file_is_rebuilt(cache, damage):
    searched(SMALL, 1)
    (path,) = cache.iterdir()
    arguments = path, path.stem, codec_for(SMALL).tokens, 32
    path.write_bytes(damage(path.read_bytes()))
    assert stored.read(*arguments) is None
    searched(SMALL, 1)
    assert stored.read(*arguments) is not None


def test_each_space_and_size_has_its_own_file(cache):
    searched(SMALL, 1)
    searched(SMALL, 1, latent=16)
    searched(Choices({name: range(4) for name in "xyz"}), 1)
    assert len(list(cache.iterdir())) == 3


def test_reads_version_1():
    codec, archs = codec_for(SMALL), codec_for(SMALL).draws(20)
    autoencoder, quality = stored.read(FIXTURE, "fixture", codec.tokens, 4)
    assert codec.read(autoencoder.decoder(autoencoder.encode(codec.vectors(archs))[0])) == archs
    assert quality.validity == 1


def test_each_encoding_alone_gives_another_search():
    assert len({tuple(searched(queries=10, encodings=name, population=64)[0]) for name in ("both", "vae", "flow")}) == 3


def test_neither_reads_nor_changes_the_state_of_pytorch():
    expected, state, threads = searched(), torch.get_rng_state(), torch.get_num_threads()
    torch.set_default_dtype(torch.float64)
    try:
        with torch.inference_mode(), torch.device("meta"):
            assert searched() == expected
        assert torch.get_default_dtype() == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
    assert torch.equal(state, torch.get_rng_state())
    assert threads == torch.get_num_threads()


def test_flows_see_the_graph_and_not_its_numbering_or_its_batch():
    space = NasBench101Space()
    codec = codec_for(space)
    texts = (
        "conv3x3-bn-relu,maxpool3x3|0-1,0-2,1-3,2-3",
        "maxpool3x3,conv3x3-bn-relu|0-1,0-2,1-3,2-3",
        "conv3x3-bn-relu,maxpool3x3|0-1,1-2,2-3",
    )
    cells = [space.parse(text) for text in texts]
    torch.manual_seed(0)
    encoder = flow.FlowEncoder(flow.LABELS).requires_grad_(False)
    one, twin, chain = encoder(*flow.graphs_of(codec, cells, codec.vectors(cells)))
    (alone,) = encoder(*flow.graphs_of(codec, cells[:1], codec.vectors(cells[:1])))
    np.testing.assert_allclose([twin, alone], [one, one], atol=1e-5)
    assert (one - chain).abs().max() > 0.01


def test_a_search_of_nasbench101_starts_with_large_cells():
    search = Search(NasBench101Space(), "hep-enas", pretraining_steps=10)
    cells = [search.ask().arch for _ in range(40)]
    assert all(cell == cell.pruned() for cell in cells)
    assert sum(len(cell.ops) == 5 for cell in cells) >= 8


def test_of_too_many_edges_the_likeliest_are_decoded():
    space = NasBench101Space()
    cell = space.parse(",".join(["maxpool3x3"] * 5) + "|0-1,0-2,0-4,0-6,1-5,2-3,3-4,4-5,5-6")
    codec = codec_for(space)
    outputs = codec.vectors([cell])
    outputs[:, 1:42:2] += 2  # Every edge is likelier there than not.
    assert codec.read(outputs) == [cell]
