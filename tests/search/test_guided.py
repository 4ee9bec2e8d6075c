import numpy as np
import pytest

from rankcore.search import Objective, Search
from rankcore.search.predictors.cells import IDENTITY, INPUT, OUTPUT, cell_graph
from rankcore.search.predictors.features import Features
from rankcore.search.predictors.neighbours import Neighbours
from rankcore.search.spaces import NasBench101Space, NasBench201Space
from rankcore.search.tables import open_table
from tests.support.search_cases import SPACE, height, size

stats = pytest.importorskip("scipy.stats")
process = pytest.importorskip("rankcore.search.predictors.gaussian_process")


def test_posterior_agrees_with_scikit_learn():
    oracle = pytest.importorskip("sklearn.gaussian_process")
    rng = np.random.default_rng(0)
    known, targets, asked = rng.normal(size=(20, 3)), rng.normal(size=20), rng.normal(size=(5, 3))
    kernel = process.Kernel(1.5, 0.1, np.array([0.3, 1, 2]))
    theirs = 1.5 * oracle.kernels.Matern(1 / kernel.stretch, nu=2.5) + 1 + oracle.kernels.WhiteKernel(0.1)
    fitted = oracle.GaussianProcessRegressor(theirs, alpha=process.LEAST_NOISE, optimizer=None).fit(known, targets)
    mean, deviation = fitted.predict(asked, return_std=True)
    posterior = process.Posterior(kernel, known, targets, np.zeros(20))
    np.testing.assert_allclose(posterior.predict(asked), [mean, deviation], atol=1e-6)
    gain = stats.norm(mean[0] - targets.max(), deviation[0]).expect(lb=0)
    assert posterior.improvement(asked)[0] == pytest.approx(gain, rel=1e-4)

    with_pending = process.Posterior(kernel, np.vstack([known, asked]), targets, np.zeros(25)).predict(asked)
    np.testing.assert_allclose(with_pending[0], mean, atol=1e-6)
    assert (with_pending[1] < deviation).all()


def test_the_fit_finds_the_feature_that_matters():
    features = np.random.default_rng(0).normal(size=(60, 4))
    stretch = process.fit_kernel(features, np.sin(2 * features[:, 2]), np.array([0, 0, 1, 1])).stretch
    assert stretch[2] > 2 * np.delete(stretch, 2).max()


def test_a_cell_graph_leaves_out_dead_edges():
    cell = NasBench201Space().parse(
        "|nor_conv_3x3~0|+|skip_connect~0|none~1|+|none~0|none~1|nor_conv_1x1~2|",
    )
    assert cell_graph(cell) == ((INPUT, IDENTITY, IDENTITY + 1, OUTPUT), ((0, 1), (1, 2), (2, 3)))


def test_isomorphic_cells_differ_only_in_their_genes():
    space = NasBench101Space()
    features = Features(space)
    texts = "conv3x3-bn-relu,maxpool3x3|0-1,0-2,1-3,2-3", "maxpool3x3,conv3x3-bn-relu|0-1,0-2,1-3,2-3"
    one, other = features([space.parse(text) for text in texts])
    assert set(features.group_of[one != other]) == {0}


def test_neighbours_are_valid_and_move_edges():
    space = NasBench101Space()
    near = Neighbours(space)(space.parse("maxpool3x3,maxpool3x3|0-1,0-2,1-3,2-3"), np.random.default_rng(0))
    assert all(cell in space for cell in near)
    assert space.parse("maxpool3x3,maxpool3x3|0-1,1-2,1-3,2-3") in near


def test_a_long_search_still_chooses_well():
    search, rng = Search(SPACE), np.random.default_rng(0)
    for arch in dict.fromkeys(SPACE.sample(rng) for _ in range(400)):
        if height(arch) < -3:
            search.add(arch, height(arch))
    assert np.median([height(search.ask().arch) for _ in range(5)]) > -3


def test_reaches_the_top_of_nasbench201(data_folder):
    table = open_table(data_folder / "nasbench201.npz", "cifar100")
    assert Search(table.space, queries=50).run(table.query).value > 73.3


@pytest.fixture
def early_batches(monkeypatch):
    """Batches start at 10, 16, 25 and 38 results."""
    monkeypatch.setattr("rankcore.search.strategies.guided.SINGLE_RESULTS", 10)
    monkeypatch.setattr("rankcore.search.strategies.guided.BATCH_GROWTH", 1.5)


def test_a_batch_costs_one_posterior(early_batches, monkeypatch):
    sizes, search = [], Search(SPACE, queries=50)

    def posterior(kernel, features, *rest):
        sizes.append(len(features))
        return process.Posterior(kernel, features, *rest)

    monkeypatch.setattr("rankcore.search.strategies.guided.Posterior", posterior)
    search.run(height)
    assert sizes == [8, 9, 10, 16, 25, 38]
    late = np.median([result.value for result in search.results[38:]])
    assert late > np.quantile([height(SPACE.from_number(number)) for number in range(0, 3125, 7)], 0.8)


@pytest.mark.parametrize("objective", [Objective(), Objective(cost=size, max_cost=17, pareto=True)])
def test_resumes_within_a_batch_with_trials_pending(early_batches, tmp_path, objective):
    def advance(search, asked):
        """Keeps three trials pending, tells them out of order, and fails some."""
        history = search.history
        while history.asked < asked:
            search.ask()
            if len(history.pending) > 3:
                trial = list(history.pending.values())[history.asked % 3]
                search.tell(trial, height(trial.arch) if trial.number % 7 else np.nan)

    whole = Search(SPACE, objective=objective)
    advance(whole, 34)
    for asked in 13, 14, 19, 22, 30, 34:
        with Search(SPACE, objective=objective, journal=tmp_path / "journal.jsonl") as resumed:
            for _ in resumed.history.pending:
                resumed.ask()
            advance(resumed, asked)
    assert (resumed.results, resumed.history.pending) == (whole.results, whole.history.pending)


def test_batches_use_up_a_list(early_batches):
    among = list(map(SPACE.from_number, range(0, 3125, 70)))
    search = Search(SPACE, queries=99, among=among)
    search.run(height)
    assert sorted(map(str, among)) == sorted(str(result.arch) for result in search.results)
