"""What `guided` and `hep-enas` both promise."""

import math

import numpy as np
import pytest

from rankcore.search import Choices, Objective, Search
from rankcore.search.spaces import SPACES, MacroSpace, Space
from tests.support.search_cases import SPACE, height, size

pytest.importorskip("scipy")

QUICK = {"guided": {"initial": 5}, "hep-enas": {"initial": 5, "pretraining_steps": 20, "population": 24}}


class Plane(Space):
    """It has no genes, and its two columns are in very different units."""

    def sample(self, rng):
        return tuple(rng.integers(200, size=2).tolist())

    def mutate(self, arch, rng):
        while (child := tuple(np.clip(arch + rng.integers(-9, 10, 2), 0, 199).tolist())) == arch:
            pass
        return child

    def validate(self, arch):
        pass

    def encode(self, arch):
        return np.array([arch[0] * 1e6, arch[1] * 1e-6], np.float32)

    parse = build = cost = None


def closeness(arch):
    return -math.dist(arch, (150, 40))


@pytest.fixture(scope="module", autouse=True)
def cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RANKCORE_CACHE", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(params=QUICK)
def start(request):
    if request.param == "hep-enas":
        pytest.importorskip("torch")
        pytest.importorskip("cmaes")
    return lambda space, **options: Search(space, request.param, **QUICK[request.param] | options)


@pytest.fixture(autouse=True)
def short_fits(start, monkeypatch):
    if start(SPACE).strategy.stateful:
        monkeypatch.setattr("rankcore.search.strategies.hep_enas.predictor.FIRST_STEPS", 12)
        monkeypatch.setattr("rankcore.search.strategies.hep_enas.predictor.REFIT_STEPS", 4)


def archs_of(search):
    return [result.arch for result in search.results]


@pytest.mark.parametrize("space", [*(kind() for kind in SPACES.values()), MacroSpace(cell=True), Plane()], ids=type)
def test_proposes_new_architectures_in_every_space(start, space):
    search = start(space, queries=6)
    search.run(lambda arch: len(str(arch)))
    proposals = list(search.strategy.propose(search.history, np.random.default_rng(0)))
    assert proposals
    assert all(map(search.history.is_open, proposals))


@pytest.mark.parametrize(("space", "value"), [(SPACE, height), (Plane(), closeness)])
def test_late_trials_beat_most_random_ones(start, space, value):
    search, rng = start(space, queries=30, initial=15), np.random.default_rng(1)
    search.run(value)
    late = np.median([result.value for result in search.results[20:]])
    assert late > np.quantile([value(space.sample(rng)) for _ in range(500)], 0.75)


def test_uses_up_a_small_space_with_equal_values(start):
    search = start(Choices({"a": range(3), "b": range(3)}))
    while trial := search.ask():
        search.tell(trial, 1.0)
    assert len(set(archs_of(search))) == len(search.results) == 9


def test_goes_on_with_pending_and_failed_trials(start):
    search = start(SPACE, queries=24)
    for _ in range(4):
        trials = [search.ask() for _ in range(6)]
        for trial in reversed(trials[1:]):
            search.tell(trial, height(trial.arch) if trial.number % 4 else math.nan)
    assert len({*archs_of(search), *(trial.arch for trial in search.history.pending.values())}) == 24


def test_a_resumed_search_goes_the_same_way(start, tmp_path):
    objective = Objective(cost=size, max_cost=15, pareto=True)
    whole = start(SPACE, queries=14, objective=objective)
    whole.run(height)
    for queries in 8, 14:
        with start(SPACE, queries=queries, objective=objective, journal=tmp_path / "journal.jsonl") as resumed:
            resumed.run(height)
    assert archs_of(resumed) == archs_of(whole)


def test_only_the_order_of_values_matters(start):
    plain, warped = start(SPACE, queries=12), start(SPACE, queries=12, objective=Objective(higher_is_better=False))
    plain.run(height)
    warped.run(lambda arch: 1e200 * math.exp(-height(arch)))
    assert archs_of(plain) == archs_of(warped)


def test_refuses_an_encoding_that_is_not_finite(start):
    class Broken(Plane):
        def encode(self, arch):
            return np.array([math.nan])

    with pytest.raises(ValueError, match="`encode` must give a vector of finite numbers"):
        start(Broken(), queries=7).run(closeness)


def test_refuses_bad_options(start):
    with pytest.raises(ValueError, match="initial"):
        start(SPACE, initial=1)
