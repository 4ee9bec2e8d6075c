import base64
import collections
import json
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest

from rankcore import Coreset
from rankcore.search import Choices, Strategy
from rankcore.search.coreset_loop import search_on_coreset
from tests.support import FIXTURES, ROOT

SPACE = Choices({"skill": range(20), "twin": range(6)})
ARCHS = [SPACE.config(skill=skill, twin=twin) for skill in range(20) for twin in range(6)]
N = 2000
PLAN = {"queries": 120, "size": 100, "call_cost": 20}
TINY = {"queries": 8, "size": 5, "call_cost": 0}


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

    def pairs(self):
        """How often each pair of candidate and example was evaluated."""
        every = range(len(self.table[ARCHS[0]]))
        return collections.Counter((arch, row) for arch, rows in self.calls for row in rows or every)


def search(losses, strategy="random", **changes):
    return search_on_coreset(SPACE, losses, strategy, **PLAN | changes)


def test_it_nearly_always_finds_the_best():
    errors = Errors()
    means = sorted(map(errors.mean, ARCHS))
    places = [means.index(errors.mean(search(errors, seed=seed).best.arch)) for seed in range(10)]
    assert places.count(0) >= 8 and max(places) <= 2


@pytest.mark.parametrize("strategy", ["random", "evolution"])
def test_no_pair_is_evaluated_twice_and_size_bounds_the_work(strategy):
    outcome = search(errors := Errors(), strategy, size=20, probes=3)
    assert set(errors.pairs().values()) == {1}
    assert outcome.evaluations == len(errors.pairs()) <= 120 * 20 + (3 + 9) * N
    assert [rows for _, rows in errors.calls[:3]] == [None] * 3
    assert [each.value for each in outcome.finalists] == sorted(errors.mean(each.arch) for each in outcome.finalists)
    assert {each.arch for each in outcome.results} == set(ARCHS) and not outcome.failures
    assert all(each.value is not None for each in outcome.results)


@pytest.mark.parametrize("strategy", ["random", "evolution"])
def test_without_a_size_the_race_is_decided(strategy):
    outcome = search(errors := Errors(), strategy, size=None)
    assert outcome.decided and outcome.race.best == outcome.best.arch
    assert outcome.best.value == min(map(errors.mean, ARCHS)) and outcome.evaluations < 120 * N / 3


def test_by_default_few_candidates_get_more_examples_each():
    table = np.random.default_rng(0).random((100, 20_000)) < 0.3
    space = Choices({"row": range(100)})
    outcome = search_on_coreset(
        space, lambda arch, rows: table[arch["row"]][rows.indices if rows else slice(None)], "random", queries=100
    )
    assert 30 < outcome.evaluations / 20_000 <= 42


def test_a_field_of_near_ties_is_undecided_and_its_winner_has_its_true_mean():
    table = np.random.default_rng(0).random((len(ARCHS), N)) < 0.3
    outcome = search(lambda arch, rows: table[ARCHS.index(arch)][slice(None) if rows is None else rows.indices])
    assert not outcome.decided and outcome.best.value == table[ARCHS.index(outcome.best.arch)].mean()


def test_a_guided_search_learns_the_full_set_and_not_a_subset():
    """Each gene helps some examples and harms others, so any fixed subset has a false optimum."""
    space, rng = Choices({f"gene {place}": [-1, 1] for place in range(12)}), np.random.default_rng(0)
    effects = rng.normal(0, 1, (N, 12))
    effects += 0.06 - effects.mean(0)

    def losses(arch, coreset):
        return effects[slice(None) if coreset is None else coreset.indices] @ list(arch.values())

    best = search_on_coreset(space, losses, queries=300, size=200, call_cost=50).best
    assert best.value == losses(best.arch, None).mean()
    assert list(best.arch.values()).count(1) <= 1
    assert (effects[:200].mean(0) < 0).sum() > 1


def test_the_default_strategy_climbs_on_coreset_scores():
    outcomes = [search_on_coreset(SPACE, Errors(), **PLAN | {"queries": 50}, seed=seed) for seed in range(10)]
    assert np.mean([each.arch["skill"] for outcome in outcomes for each in outcome.results[-20:]]) > 13
    assert np.median([outcome.best.arch["skill"] for outcome in outcomes]) >= 18


def test_higher_is_better_and_costs():
    errors = Errors()
    assert search(lambda *call: 1 - errors(*call), higher_is_better=True).best.arch["skill"] >= 18
    assert search(errors, cost=lambda arch: arch["skill"], cost_weight=0.1).best.arch["skill"] == 0
    errors.calls.clear()
    limited = search(errors, cost=lambda arch: arch["skill"], max_cost=4)
    assert len(limited.results) == 30 and max(arch["skill"] for arch, _ in errors.calls) == 4


def test_a_set_smaller_than_size_and_a_space_smaller_than_the_probes():
    errors = Errors(n=5)
    assert search(errors).best.value == min(map(errors.mean, ARCHS))
    assert {each.arch for each in search(Errors(), among=ARCHS[:3], probes=8).finalists} == set(ARCHS[:3])
    assert search(Errors(), queries=1).decided


def test_failures_in_any_call_are_recorded_and_cannot_win():
    errors = Errors()

    def losses(arch, coreset):
        if arch["twin"] == 0:
            raise MemoryError("too wide")
        values = errors(arch, coreset).astype(float)
        if arch["skill"] == 19:
            return np.where((np.arange(N) if coreset is None else coreset.indices) == 7, np.nan, values)
        return values[1:] if arch["twin"] == 1 and coreset is not None else values

    with pytest.warns(UserWarning, match="candidates failed"):
        outcome = search(losses, size=None)
    causes = {each.error.split(": ")[1][:16] for each in outcome.failures}
    assert causes == {"too wide", "the model diverg", "losses must give"}
    assert len(outcome.results) == 120 and 15 < outcome.best.arch["skill"] < 19
    with pytest.raises(ValueError, match=r"no winner: first .*ZeroDivisionError"):
        search(lambda *_: 1 / 0, queries=5)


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
    whole, calls, changes = Errors(200), [], TINY | {"verify": False, "queries": 10, "probes": 2}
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


@pytest.mark.parametrize("kind", ["on all examples", "on a coreset"])
def test_a_typo_stops_the_search_early_and_the_mended_program_finishes_it(tmp_path, kind):
    errors, calls = Errors(), []

    def mistyped(arch, coreset):
        is_sound = coreset is None and kind == "on a coreset"
        return errors(arch, None) if is_sound else calls.append(arch) or coreset.indeces

    with pytest.raises(ValueError, match=f"every evaluation {kind} .*AttributeError"):
        search(mistyped, journal=tmp_path)
    assert len(calls) == 10
    assert search(errors, journal=tmp_path) == search(errors)


def test_a_finished_search_goes_on_with_more_queries_or_a_larger_size(tmp_path):
    errors = Errors()
    for changes in {"queries": 30, "size": 10}, {"size": 10}, {"size": None, "seed": 0}:
        outcome = search(errors, "evolution", journal=tmp_path, verify=False, **changes)
    assert set(errors.pairs().values()) == {1}
    assert outcome.decided and outcome.best.value == min(map(errors.mean, ARCHS))


def test_mended_candidates_of_a_finished_search_can_win(tmp_path):
    errors = Errors()
    with pytest.warns(UserWarning, match="candidates failed"):
        broken = search(lambda arch, rows: errors(arch, rows) if arch["skill"] < 15 else 1 / 0, journal=tmp_path)
    mended = search(errors, journal=tmp_path)
    assert broken.best.arch["skill"] < 15 and mended.best.arch["skill"] >= 18
    assert not mended.failures and len(mended.results) == 120
    assert search(errors, journal=tmp_path) == mended


def stored(version, tmp_path):
    return shutil.copytree(FIXTURES / f"coreset_search_v{version}", tmp_path / "run")


def told(path):
    """The value of each trial in a journal, by its architecture."""
    events = [json.loads(line) for line in path.read_text().splitlines()[1:]]
    archs = [SPACE.parse(event["arch"]) for event in events if "arch" in event]
    return {archs[event["tell"]]: event["value"] for event in events if "tell" in event}


def test_a_finished_folder_of_version_1_keeps_its_results_without_new_evaluations(tmp_path):
    folder, errors = stored(1, tmp_path), Errors(40, stop_at=2)
    in_full = told(folder / "probes.jsonl") | told(folder / "finalists-1.jsonl") | told(folder / "finalists-2.jsonl")
    expected = told(folder / "search.jsonl") | in_full
    outcome = search(errors, journal=folder, **TINY)
    assert [rows for _, rows in errors.calls] in ([None], [None, None])
    assert [(each.arch, each.value) for each in outcome.results] == list(expected.items())
    assert {each.arch: each.value for each in outcome.finalists} == in_full
    assert outcome.best.value == min(in_full.values()) and not outcome.decided
    for other in {"seed": 1}, {"label": "other data"}:
        with pytest.raises(ValueError, match="made with another"):
            search(errors, journal=folder, **TINY | other)
    content = (file := folder / "probes-0.npy").read_bytes()
    for damaged in b"", content[:-9], content[:-40] + bytes(40):
        file.write_bytes(damaged)
        with pytest.raises(ValueError, match=r"probes-0\.npy is damaged"):
            search(errors, journal=folder, **TINY)


@pytest.mark.parametrize("lost", [[], ["finalists-2*"], ["finalists*", "search.jsonl"]])
def test_a_folder_of_version_1_goes_on_in_a_race(tmp_path, lost):
    folder, errors, more = stored(1, tmp_path), Errors(40), {"queries": 30, "size": None, "verify": False}
    for file in (file for pattern in lost for file in list(folder.glob(pattern))):
        file.unlink()
    in_full = {arch for file in folder.glob("[pf]*.jsonl") for arch in told(file)}
    earlier = list(told(folder / ("probes.jsonl" if "search.jsonl" in lost else "search.jsonl")))
    outcome = search(errors, journal=folder, **TINY | more)
    assert [each.arch for each in outcome.results[: len(earlier)]] == earlier and len(outcome.results) == 30
    beaten = earlier[: 5 if lost else 8]
    assert {arch for arch, _ in errors.calls} == {each.arch for each in outcome.results} - in_full - set(beaten)
    assert in_full <= {each.arch for each in outcome.finalists}
    assert search(Errors(40, stop_at=0), journal=folder, **TINY | more) == outcome


def test_a_folder_of_version_2_opens_whole(tmp_path):
    """Another release may draw other samples, so some examples may be new."""
    folder, errors = stored(2, tmp_path), Errors(40)
    events = [json.loads(line) for line in (folder / "losses.jsonl").read_text().splitlines()[1:]]
    rows = [np.frombuffer(base64.b64decode(event["indices"]), "<i4").tolist() for event in events]
    held = {(SPACE.parse(event["candidate"]), row) for event, each in zip(events, rows, strict=True) for row in each}
    archs = list(told(folder / "search.jsonl"))
    outcome = search(errors, journal=folder, verify=False, **TINY)
    assert len(held) > 80 and held.isdisjoint(errors.pairs()) and [each.arch for each in outcome.results] == archs
    assert outcome.best.value == min(map(errors.mean, archs))
    content = (file := folder / "losses.jsonl").read_bytes()
    for place in content.index(b"n_examples"), len(content) // 2:
        file.write_bytes(content[:place] + b"!" + content[place + 1 :])
        with pytest.raises(ValueError, match="is damaged"):
            search(Errors(40, stop_at=0), journal=folder, **TINY)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"queries": 10**7}, "queries must be from 1"),
        ({"probes": 0}, "probes must be from 1"),
        ({"size": 0}, "size must be from 1"),
        ({"confidence": 95}, "confidence"),
        ({"tolerance": -1}, "tolerance"),
        ({"call_cost": -1}, "call_cost"),
        ({"objective": None}, "no objective"),
        ({"finalists": 3}, "no option 'finalists'"),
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


def test_fused_paths_that_begin_alike_follow_new_weights_and_images():
    torch = pytest.importorskip("torch")
    from rankcore.search.spaces import SupernetSpace, sample_distinct
    from rankcore.torch.supernet import Supernet

    torch.manual_seed(0)
    space, images = SupernetSpace(stages=2, depth=1, expansions=(1,)), torch.rand(20, 1, 6, 6)
    supernet = Supernet(space, 1, 4).requires_grad_(False)
    for changed in [images, *supernet.parameters()][::4]:
        changed.data += torch.randn_like(changed) / 3
        for arch in sample_distinct(space, 9):
            expected = supernet.subnet(arch, images)(images)
            torch.testing.assert_close(supernet.fused(arch, images)(images), expected, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("form", ["tuples", "ragged"])
def test_a_search_of_one_switchable_network_decodes_each_example_once(form):
    torch = pytest.importorskip("torch")
    from rankcore.torch import CandidateLosses

    torch.manual_seed(0)
    inputs, reads = torch.randn(150, 2), collections.Counter()

    class Files:
        def __len__(self):
            return len(inputs)

        def __getitem__(self, row):
            reads[row] += 1
            return inputs[row].repeat(1 + (form == "ragged") * (row % 2)), int(inputs[row].argmax())

    class Switchable(torch.nn.Module):
        def forward(self, batch):
            return batch[:, :2] * self.gain

    def model_of(arch):
        network.gain = arch["gain"]
        return network

    network, space = Switchable(), Choices({"gain": range(-4, 8)})
    losses = CandidateLosses(model_of, Files(), batch_size=1 if form == "ragged" else 64)
    outcome = search_on_coreset(space, losses, "random", queries=12, size=None, call_cost=0)
    assert form == "ragged" or set(reads.values()) == {1}
    assert outcome.best.arch["gain"] == 7
    assert [each.value for each in outcome.finalists] == pytest.approx(
        [losses(each.arch).mean() for each in outcome.finalists], rel=1e-5
    )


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
