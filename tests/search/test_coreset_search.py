import collections
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from rankcore import Coreset
from rankcore.search import Choices, Strategy
from rankcore.search.coreset_loop import plan, search_on_coreset
from tests.support import FIXTURES, ROOT

SPACE = Choices({"skill": range(20), "twin": range(6)})
ARCHS = [SPACE.config(skill=skill, twin=twin) for skill in range(20) for twin in range(6)]
N = 2000
PLAN = {"queries": 120, "size": 100, "probes": 8, "rounds": 2, "shortlist": 12, "finalists": 3}
FIXTURE = FIXTURES / "coreset_search_v1"
TINY = {"queries": 8, "size": 5, "probes": 2, "rounds": 2, "shortlist": 2, "finalists": 1}


class Errors:
    """0/1 errors that grow rarer with skill. Notes its calls, and call number `stop_at` is interrupted."""

    def __init__(self, n=N, stop_at=None):
        rng = np.random.default_rng(0)
        difficulty = rng.normal(size=n)
        self.table = {arch: difficulty + rng.normal(0, 0.4, n) > arch["skill"] / 20 for arch in ARCHS}
        self.calls, self.stop_at = [], stop_at

    def __call__(self, arch, coreset):
        if len(self.calls) == self.stop_at:
            raise KeyboardInterrupt
        self.calls.append((arch, None if coreset is None else tuple(coreset.indices)))
        return self.table[arch] if coreset is None else self.table[arch][coreset.indices]

    def mean(self, arch):
        return self.table[arch].mean()


def search(losses, strategy="random", **changes):
    return search_on_coreset(SPACE, losses, strategy, **PLAN | changes)


def test_it_nearly_always_finds_the_best():
    errors = Errors()
    means = sorted(map(errors.mean, ARCHS))
    places = [means.index(errors.mean(search(errors, seed=seed).best.arch)) for seed in range(10)]
    assert places.count(0) >= 8 and max(places) <= 2


def test_it_makes_the_planned_evaluations():
    errors = Errors()
    outcome = search(errors)
    assert [each.value for each in outcome.finalists] == sorted(errors.mean(each.arch) for each in outcome.finalists)
    assert {each.arch for each in outcome.results} == set(ARCHS) and not outcome.failures
    sizes = collections.Counter(N if rows is None else len(rows) for _, rows in errors.calls)
    assert sizes == {N: 8 + 2 * 3, 600: 2 * 12, 100: 112 + 32}
    assert len(set(errors.calls)) == len(errors.calls)


def test_the_default_strategy_climbs_on_coreset_scores():
    outcome = search_on_coreset(SPACE, Errors(), **PLAN | {"queries": 50})
    assert np.mean([each.arch["skill"] for each in outcome.results[-20:]]) > 13
    assert outcome.best.arch["skill"] >= 18


def test_finalists_join_the_probes(monkeypatch):
    matrices, select = [], plan.select
    monkeypatch.setattr(plan, "select", lambda matrix, *a, **k: matrices.append(matrix) or select(matrix, *a, **k))
    search(Errors())
    assert [each.shape[1] for each in matrices] == [8, 8, 11, 11]
    assert matrices[-1][:, 8:].mean() < matrices[0].mean() - 0.05


def test_no_decision_depends_on_a_coresets_level(monkeypatch):
    def outcome():
        found = search(Errors(), rounds=3, selection={"method": "uniform"})
        return found.finalists, np.array([each.value for each in found.results])

    finalists, estimates = outcome()
    levels, score = collections.defaultdict(lambda: 64.0 * len(levels)), Coreset.score
    monkeypatch.setattr(Coreset, "score", lambda self, losses: score(self, losses) + levels[self.seed])
    moved_finalists, moved_estimates = outcome()
    assert len(levels) == 6 and moved_finalists == finalists
    np.testing.assert_allclose(moved_estimates, estimates, atol=1e-9)


def test_higher_is_better_and_costs():
    errors = Errors()
    assert search(lambda *call: 1 - errors(*call), higher_is_better=True).best.arch["skill"] >= 18
    assert search(errors, cost=lambda arch: arch["skill"], cost_weight=0.1).best.arch["skill"] == 0
    errors.calls.clear()
    limited = search(errors, cost=lambda arch: arch["skill"], max_cost=4)
    assert len(limited.results) == 30 and max(arch["skill"] for arch, _ in errors.calls) == 4


def test_a_set_smaller_than_the_coreset_and_a_space_smaller_than_the_probes():
    errors = Errors(n=5)
    assert search(errors).best.value == min(map(errors.mean, ARCHS))
    assert {each.arch for each in search(Errors(), among=ARCHS[:3]).finalists} == set(ARCHS[:3])


def test_failures_in_any_stage_are_recorded_and_cannot_win():
    errors = Errors()

    def losses(arch, coreset):
        if arch["twin"] == 0:
            raise MemoryError("too wide")
        values = errors(arch, coreset).astype(float)
        if coreset is None:
            return values * np.nan if arch["skill"] == 19 else values
        return values[1:] if arch["twin"] == 1 else values

    with pytest.warns(UserWarning, match="evaluations failed"):
        outcome = search(losses)
    causes = {each.error.split(": ")[1][:16] for each in outcome.failures}
    assert causes == {"too wide", "the model diverg", "losses must give"}
    assert len(outcome.results) == 120 and 15 < outcome.best.arch["skill"] < 19
    with pytest.raises(ValueError, match=r"two probes, and 0 succeeded.*ZeroDivisionError"):
        search(lambda *_: 1 / 0)


class Counting(Strategy):
    def __init__(self):
        self.turn = 0

    def __repr__(self):
        return "Counting"

    def propose(self, history, rng):
        self.turn += 7
        return ARCHS[self.turn % len(ARCHS) :]


@pytest.mark.parametrize("strategy", [lambda: "evolution", Counting], ids=["stateless", "stateful"])
def test_a_search_stopped_at_every_evaluation_loses_and_repeats_none(tmp_path, strategy):
    whole, calls, changes = Errors(200), [], TINY | {"verify": False, "queries": 10, "finalists": 2, "shortlist": 3}
    expected = search(whole, strategy(), **changes)
    for _ in whole.calls[1:]:
        with pytest.raises(KeyboardInterrupt):
            search(part := Errors(200, stop_at=1), strategy(), journal=tmp_path, **changes)
        calls += part.calls
    part = Errors(200)
    assert search(part, strategy(), journal=tmp_path, **changes) == expected
    assert calls + part.calls == whole.calls


def test_every_result_has_its_candidates_number():
    outcome = search(Errors())
    assert all(outcome.results[each.number].arch == each.arch for each in [outcome.best, *outcome.finalists])


@pytest.mark.parametrize(
    ("losses", "changes", "message"),
    [
        (lambda _: Errors(N + 1), {}, "has 2,001 losses, not 2,000"),
        (lambda errors: lambda *call: 1 - errors(*call), {}, "another function for losses"),
        (lambda errors: lambda *call: errors(*call)[::-1], {}, "differs on"),
        (lambda errors: lambda arch, rows: errors(arch, rows) | (arch["skill"] > 17), {}, "gives 1, not"),
        (lambda errors: errors, {"cost": lambda arch: 9 * arch["skill"]}, "another cost function"),
        (lambda errors: errors, {"among": ARCHS[:60]}, "another among"),
    ],
)
def test_other_losses_costs_and_lists_are_refused(tmp_path, losses, changes, message):
    usual = {"journal": tmp_path, "cost": lambda arch: arch["skill"], "max_cost": 50}
    expected = search(Errors(), **usual)
    with pytest.raises(ValueError, match=message):
        search(losses(Errors()), **usual | changes)
    assert search(errors := Errors(), **usual) == expected and len(errors.calls) == 2


@pytest.mark.parametrize("shape", [lambda losses: losses.shape, lambda _: ()], ids=["of examples", "of the model"])
def test_noisy_losses_and_costs_resume(tmp_path, shape):
    errors, rng = Errors(), np.random.default_rng(0)

    def losses(*call):
        return (exact := errors(*call)) + rng.normal(0, 0.01, shape(exact))

    first, again = (search(losses, journal=tmp_path, cost=lambda _: rng.uniform(1, 2)) for _ in range(2))
    assert first == again


@pytest.mark.parametrize("stage", ["probes", "round 1"])
def test_a_typo_stops_the_search_early_and_the_mended_program_finishes_it(tmp_path, stage):
    errors, calls = Errors(), []

    def mistyped(arch, coreset):
        return errors(arch, None) if coreset is None and stage != "probes" else calls.append(arch) or coreset.indeces

    with pytest.raises(ValueError, match=f"every evaluation in {stage} .*AttributeError"):
        search(mistyped, journal=tmp_path, probes=12)
    assert len(calls) == 10
    assert search(errors, journal=tmp_path, probes=12) == search(errors, probes=12)


def test_mended_candidates_of_a_finished_search_can_win(tmp_path):
    errors = Errors()
    with pytest.warns(UserWarning, match="evaluations failed"):
        broken = search(lambda arch, rows: errors(arch, rows) if arch["skill"] < 15 else 1 / 0, journal=tmp_path)
    mended = search(errors, journal=tmp_path)
    assert broken.best.arch["skill"] < 15 and mended.best.arch["skill"] >= 18
    assert not mended.failures and len(mended.results) == 120
    assert search(errors, journal=tmp_path) == mended


def test_a_journal_of_version_1_opens_whole(tmp_path):
    folder, errors = shutil.copytree(FIXTURE, tmp_path / "run"), Errors(40, stop_at=2)
    outcome = search(errors, journal=folder, **TINY)
    assert [rows for _, rows in errors.calls] in ([None], [None, None])
    assert len(outcome.results) == 8 and len(outcome.coresets) == 2
    assert [each.value for each in outcome.finalists] == sorted(errors.mean(each.arch) for each in outcome.finalists)
    for other in {"size": 6}, {"seed": 1}, {"label": "other data"}:
        with pytest.raises(ValueError, match="made with another"):
            search(errors, journal=folder, **TINY | other)
    content = (file := folder / "probes-0.npy").read_bytes()
    for damaged in b"", content[:-9], content[:-40] + bytes(40):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"probes-0\.npy is damaged"):
            search(errors, journal=folder, **TINY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queries": 9}, "raise queries"),
        ({"probes": 1}, "probes must be from 2"),
        ({"finalists": 13}, "raise shortlist"),
        ({"shortlist_size": 50}, "shortlist_size must be from 100"),
        ({"selection": {"methd": "uniform"}}, "not 'methd'"),
        ({"selection": {"method": "best"}}, "method must be one of"),
        ({"objective": None}, "no objective"),
        ({"finalist": 3}, "no option 'finalist'"),
        ({"journal": Path(__file__).parent}, "name a new folder"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals_come_before_any_evaluation(changes, message):
    with pytest.raises(ValueError, match=message):
        search(Errors(5, stop_at=0), **changes)


def test_a_fused_path_is_the_subnet_and_owns_its_weights():
    torch = pytest.importorskip("torch")
    from rankcore.search.spaces import SupernetSpace, sample_distinct
    from rankcore.torch.supernet import Supernet

    torch.manual_seed(0)
    space, images, others = SupernetSpace(stages=2, kernels=(1, 5)), torch.rand(20, 1, 9, 9), torch.rand(5, 1, 12, 12)
    supernet = Supernet(space, 1, 4).requires_grad_(False)
    for parameter in supernet.parameters():
        parameter += torch.randn_like(parameter) / 3
    archs = sample_distinct(space, 4)
    before = [tensor.clone() for tensor in (images, *supernet.state_dict().values())]
    fused, expected = [supernet.fused(a, images) for a in archs], [supernet.subnet(a, images)(others) for a in archs]
    assert all(map(torch.equal, before, (images, *supernet.state_dict().values())))
    for parameter in supernet.parameters():
        parameter.zero_()
    torch.testing.assert_close([model(others) for model in fused], expected, atol=1e-4, rtol=1e-4)


def test_a_candidate_that_is_built_at_random_is_the_same_each_time():
    torch = pytest.importorskip("torch")
    from rankcore.torch import CandidateLosses

    data = torch.utils.data.TensorDataset(torch.arange(60.0).view(20, 3) / 60, torch.arange(20) % 2)
    losses = CandidateLosses(lambda arch: torch.nn.Linear(3, 2), data)
    full = losses("a")
    for rows in [7, 2], [3, 19]:
        np.testing.assert_allclose(losses("a", Coreset(np.array(rows), np.full(2, 0.5), 20)), full[rows], rtol=1e-6)
    assert not np.allclose(losses("b"), full)
    with pytest.raises(TypeError, match="from an architecture to a model"):
        CandidateLosses(torch.nn.Linear(3, 2), data)
    with pytest.raises(TypeError, match="batch_sise"):
        CandidateLosses(torch.nn.Linear, data, batch_sise=4)
    with pytest.raises(ValueError, match="loss must be"):
        CandidateLosses(torch.nn.Linear, data, "accuracy")


@pytest.mark.slow
def test_the_example_runs():
    pytest.importorskip("torch")
    example = runpy.run_path(str(ROOT / "examples/search_supernet.py"))
    outcome = example["outcome"]
    assert outcome.best.value == pytest.approx(example["losses"](outcome.best.arch).mean())
    assert outcome.best.value < np.quantile([each.value for each in outcome.results[:10]], 0.25)
