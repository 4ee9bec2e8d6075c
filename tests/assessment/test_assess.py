import json
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import rankcore
from rankcore import metrics
from rankcore._matrix.view import MatrixView
from rankcore._methods.design import Design
from rankcore._methods.request import Request
from rankcore.assessment import HeldOut, describe, sample
from rankcore.assessment.outcomes import outcomes_of
from rankcore.assessment.pooling import Pairs
from rankcore.assessment.splits import Split
from rankcore.cli import main
from rankcore.inputs.files import read_losses
from tests.support.synthetic import cross_entropies, errors

ERRORS = errors(1500, 12)


def test_pooled_figures_are_those_of_the_metrics():
    rng, probes = np.random.default_rng(0), np.arange(20)
    full, subset = rng.integers(8, size=(2, 20)).astype(float)
    agreement = Pairs([Split(probes, probes, 0)], [HeldOut(probes, subset, full)], probes).coreset_agreement(1)
    for name in "kendall_distance", "kendall_tau", "sign_accuracy":
        assert getattr(agreement, name).value == pytest.approx(getattr(metrics, name)(subset, full))
    assert agreement.top_k_overlap.value == pytest.approx(metrics.top_k_overlap(subset, full, 5))


def test_the_forecast_holds_for_unseen_models(fashion_errors):
    probes, unseen = fashion_errors[:10_000, :64], fashion_errors[:10_000, 64:]
    result, truth = rankcore.assess(probes, 200), unseen.mean(0)
    for method, side in ("quadrature", result.all.coreset), ("uniform", result.all.uniform):
        coresets = [rankcore.select(probes, 200, method=method, seed=seed) for seed in range(8)]
        actual = metrics.kendall_distance([each.score(unseen[each.indices]) for each in coresets], truth).mean()
        assert abs(side.kendall_distance.value - actual) < 2.5 * side.kendall_distance.standard_error < 0.5 * actual
    assert result.kendall_distance < result.uniform_kendall_distance
    assert result.worth > 1.3
    assert result.frontier.coreset.kendall_distance.value > result.kendall_distance


def test_uniform_is_worth_its_size(fashion_errors):
    for result in rankcore.assess_sizes(fashion_errors[:4000, :32], [50, 1000], method="uniform"):
        assert 0.7 < result.worth < 1.4


def test_noise_near_chance_is_within_the_standard_error_of_worth():
    worths = [
        forecast.worth
        for seed in range(8)
        for result in rankcore.assess_sizes(
            np.random.default_rng(seed).normal(size=(2000, 16)), [2, 30], method="uniform", splits=12, seed=seed
        )
        for forecast in result.forecasts.values()
    ]
    strays = [abs(np.log(each.value)) > 2 * each.standard_error / each.value + 1e-9 for each in worths]
    assert np.mean(strays) < 0.1


def test_a_selector_no_better_than_uniform_is_hardly_ever_called_better_or_worse(fashion_errors):
    outcomes = [
        outcome
        for seed in range(5)
        for result in rankcore.assess_sizes(
            fashion_errors[:3000, 32 * seed : 32 * seed + 32],
            [30, 100, 300, 1000],
            method="stratified",
            labels=np.random.default_rng(seed).integers(2, size=3000),
            splits=12,
            seed=seed,
        )
        for outcome in outcomes_of(result).values()
    ]
    assert len(outcomes) == 60
    assert np.isin(outcomes, ["better", "worse"]).mean() <= 0.05


def test_a_fit_to_the_probes_is_not_taken_for_a_forecast():
    noise = np.random.default_rng(0).normal(size=(3000, 16))
    fitted = rankcore.select(noise, 300, method="herding")
    assert metrics.kendall_distance(fitted.score(noise[fitted.indices]), noise.mean(0)) < 0.15
    assert rankcore.assess(noise, 300, method="herding", splits=24).kendall_distance > 0.25


def test_no_ranked_probe_has_a_relative_among_those_that_select(monkeypatch):
    groups, seen, select = np.arange(12) % 6, [], Request.select

    def spy(request, *arguments):
        seen.append([np.flatnonzero((column == ERRORS.T).all(1))[0] for column in request.view.values.T])
        return select(request, *arguments)

    monkeypatch.setattr(Request, "select", spy)
    result, means = rankcore.assess(ERRORS, 50, groups=[f"run {k}" for k in groups], splits=9), ERRORS.mean(0)
    for selecting, held in zip(seen, result.all.held_out + result.stronger.held_out, strict=True):
        assert not set(groups[selecting]) & set(groups[held.probes])
        assert np.allclose(held.full_scores, means[held.probes])
    assert means[result.stronger.held_out[-1].probes].max() < means[seen[-1]].min()


@pytest.mark.parametrize(
    ("runs", "fidelities"),
    [("a" * 12, 1), ("a" * 4, 1), ("ab" * 6, 1), ("aaaaaaabbbbc", 1), ("aabc", 1), ("a" * 6, 2)],
)
def test_with_few_groups_earlier_checkpoints_select_and_later_ones_are_ranked(monkeypatch, runs, fidelities):
    groups, seen, select = np.repeat(list(runs), fidelities), [], Request.select

    def spy(request, *arguments):
        seen.append(np.array([np.flatnonzero((column == ERRORS.T).all(1))[0] for column in request.view.values.T]))
        return select(request, *arguments)

    monkeypatch.setattr(Request, "select", spy)
    losses = ERRORS[:, : len(groups)].reshape(len(ERRORS), len(runs), fidelities)
    result = rankcore.assess(losses, 50, groups=list(runs), splits=6, third_axis="fidelities")
    assert (result.chronological, result.groups, len(result.all.held_out)) == (True, len(set(runs)), 6)
    for selecting, held in zip(seen, result.all.held_out, strict=False):
        assert len(selecting) + len(held.probes) == len(groups)
        for probe in held.probes:
            assert (selecting[groups[selecting] == groups[probe]] // fidelities < probe // fidelities).all()
    assert "earlier checkpoints selected and later ones were ranked" in describe(result)


def training_run(examples, checkpoints, seed):
    """Errors of a model that gains skill, and whose quirks fade from one checkpoint to the next."""
    rng = np.random.default_rng(seed)
    difficulty, quirks, columns = rng.normal(0, 2, examples), rng.normal(size=examples), []
    for step in range(checkpoints):
        quirks = 0.8 * quirks + 0.6 * rng.normal(size=examples)
        columns.append(difficulty + quirks > 2 * step / checkpoints)
    return np.column_stack(columns)


def test_a_runs_checkpoints_forecast_its_later_ones():
    run = training_run(6000, 40, 0)
    probes, later, groups = run[:, :28], run[:, 28:], ["run"] * 28
    forecast = rankcore.assess(probes, 300, groups=groups).all.coreset.kendall_distance

    def distances(size):
        coresets = [rankcore.select(probes, size, seed=seed) for seed in range(48)]
        return metrics.kendall_distance([each.score(later[each.indices]) for each in coresets], later.mean(0))

    assert abs(forecast.value - distances(300).mean()) < 2.5 * forecast.standard_error < forecast.value
    size = len(rankcore.select(probes, target_tau=0.8, groups=groups))
    assert size < 3000
    assert 1 - 2 * distances(size).mean() >= 0.78


def test_twins_count_as_often_as_among_all_pairs():
    rng = np.random.default_rng(0)
    losses = np.repeat(np.arange(6) * 100.0, 4) + rng.normal(size=(2000, 24))
    result = rankcore.assess(losses, 2, groups=np.arange(24) // 4, method="uniform")
    assert result.kendall_distance == pytest.approx(0.5 * 3 / 23, rel=0.15)


def test_groups_are_read_with_the_losses(tmp_path):
    from safetensors.numpy import save_file

    arrays = {"losses": np.ascontiguousarray(ERRORS), "groups": np.arange(12) // 2}
    np.savez(tmp_path / "losses.npz", **arrays)
    save_file(arrays, tmp_path / "losses.safetensors")
    for losses in read_losses(tmp_path / "losses.npz"), tmp_path / "losses.safetensors":
        assert rankcore.assess(losses, 20, splits=2).groups == 6
    with pytest.raises(TypeError, match="there is no file"):
        rankcore.assess(str(tmp_path / "loses.npz"), 20)


def test_a_series_of_groups_is_matched_by_the_probes_names():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame(ERRORS, columns=[f"model {k}" for k in range(12)])
    groups = pd.Series(np.arange(12) // 3, frame.columns)
    expected = rankcore.assess(ERRORS, 20, groups=groups.to_numpy(), splits=3).as_dict()
    assert rankcore.assess(frame, 20, groups=groups.sort_index(), splits=3).as_dict() == expected


def test_large_groups_rank_a_bounded_number_of_probes():
    losses = np.random.default_rng(0).random((700, 600))
    result = rankcore.assess(losses, 5, groups=np.arange(600) % 4, method="uniform", splits=2)
    assert [len(each.probes) for each in result.all.held_out] == [128, 128]


def test_the_full_set_is_exact():
    result = rankcore.assess(cross_entropies(200, 8), 200)
    assert (result.kendall_distance, result.uniform_kendall_distance, result.worth) == (0, 0, pytest.approx(1))


def test_equal_input_gives_an_equal_assessment():
    expected = rankcore.assess(ERRORS, 40, splits=6).as_dict()
    assert rankcore.assess(ERRORS.T.astype(np.float16), 40, splits=6, example_axis=1, threads=1).as_dict() == expected
    assert rankcore.assess(np.dstack([ERRORS] * 2), 40, splits=6, third_axis="seeds").as_dict() == expected
    assert rankcore.assess(ERRORS, 40, splits=6, seed=1).as_dict() != expected
    accuracies = rankcore.assess(1 - ERRORS, 40, splits=6, higher_is_better=True, method="uniform")
    assert accuracies.as_dict() == rankcore.assess(ERRORS, 40, splits=6, method="uniform").as_dict()


def test_a_probes_fidelities_stay_together():
    result = rankcore.assess(ERRORS.reshape(-1, 6, 2), 40, splits=3, third_axis="fidelities")
    assert (result.probes, result.groups) == (12, 6)


@pytest.fixture(scope="module")
def large():
    return np.concatenate([errors(50_000, 24)] * 20)


@pytest.mark.parametrize("options", [{}, {"method": "stratified", "labels": np.arange(1_000_000) % 3}])
def test_a_large_matrix_is_sampled_and_not_copied(large, options):
    rankcore.assess(ERRORS, 10, splits=2)
    tracemalloc.start()
    result = rankcore.assess(large, 300, splits=6, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.sampled_examples < 50_000
    assert peak < large.nbytes * 0.6
    assert np.array_equal(result.all.held_out[0].full_scores, large.mean(0)[result.all.held_out[0].probes])


def test_top_rows_of_a_large_matrix_take_few_passes(monkeypatch):
    losses, lengths, select = np.random.default_rng(0).random((600_000, 6), np.float32), [], Request.select
    monkeypatch.setattr(Request, "select", lambda own, *more: lengths.append(own.view.examples) or select(own, *more))
    small, large = rankcore.assess_sizes(losses, [20, 400], method="top-variance")
    assert (small.size, large.size, lengths.count(600_000)) == (20, 400, 16)
    for each in small.all.held_out[:3]:
        rows = rankcore.select(np.delete(losses, each.probes, 1), 20, method="top-variance").indices
        assert np.array_equal(np.argsort(each.subset_scores), np.argsort(losses[rows][:, each.probes].mean(0)))


def test_many_rows_are_drawn_evenly_without_listing_all():
    view = MatrixView(np.broadcast_to(np.zeros(2, np.uint8), (10_000_000, 2)))
    tracemalloc.start()
    rows = sample.RowSample(view, 1_000_000, np.random.default_rng(0), Design()).rows
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * view.examples
    assert (np.diff(rows) > 0).all()
    assert np.histogram(rows, 50, (0, view.examples))[0] == pytest.approx(20_000, rel=0.04)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_shards_larger_than_the_address_space(tmp_path):
    (tmp_path / "shards").mkdir()
    for name, rows in {"whole": 1 << 24, **{f"shards/{k}": 1 << 19 for k in range(16)}}.items():
        np.lib.format.open_memmap(tmp_path / f"{name}.npy", "w+", np.uint8, (rows, 48))[:1500] = np.tile(ERRORS, 4)
    script = """
import resource, rankcore
limit = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize() + (256 << 20)
resource.setrlimit(resource.RLIMIT_AS, (limit, limit))
print(rankcore.select("shards", 50, threads=1).n, rankcore.assess("shards", 50, splits=2, threads=1).examples)
rankcore.select("whole.npy", 50)
"""
    run = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=False)
    assert run.stdout.split() == [str(1 << 23)] * 2
    assert "MemoryError: the file is larger than the address space" in run.stderr


def test_a_sample_too_large_for_memory_goes_to_disk(monkeypatch):
    expected = rankcore.assess(ERRORS, 40, splits=3).as_dict()
    monkeypatch.setattr(sample, "MAX_BYTES_IN_MEMORY", 100)
    assert rankcore.assess(ERRORS, 40, splits=3).as_dict() == expected


def test_shards(tmp_path):
    for number, part in enumerate(np.array_split(ERRORS, 3)):
        np.save(tmp_path / f"{number}.npy", part)
    assert rankcore.assess(tmp_path, 40, splits=3).as_dict() == rankcore.assess(ERRORS, 40, splits=3).as_dict()


def test_four_probes_whose_best_tie():
    losses = ERRORS[:, np.argsort(ERRORS.mean(0))[[0, 0, 6, 11]]]
    result = rankcore.assess(losses, 1)
    assert result.stronger is None
    assert "too few held-out probes differ" in describe(result)
    json.dumps(result.as_dict(), allow_nan=False)


@pytest.mark.parametrize(
    ("losses", "options", "message"),
    [
        (ERRORS[:, :3], {}, "at least 4 probes"),
        (ERRORS[:, :3], {"groups": [0] * 3}, "at least 4 probes"),
        (ERRORS[:, [0, 1, 2, 2, 2]], {"groups": [0] * 5}, "later checkpoints all have the same mean"),
        (ERRORS, {"groups": [1, 2]}, "each of the 12 probes"),
        (ERRORS, {"groups": [*range(11), np.nan]}, "'nan' at position 11"),
        (ERRORS, {"groups": [None, *"abcdefghijk"]}, "'None' at position 0"),
        (ERRORS, {"groups": "groups.txt"}, "is one str: pass a list"),
        (np.ones((50, 5)), {}, "same mean"),
        (np.where(np.arange(12) == 7, np.nan, ERRORS), {}, "NaN at row 0, column 7"),
        (ERRORS[:20], {}, "size must be from 1 to 20"),
        (ERRORS, {"splits": 0}, "splits must be"),
        (ERRORS, {"concave": "log"}, "does not use"),
        (ERRORS, {"method": "greedy", "pairs": [[0, 1]]}, "names rows or probes"),
        (ERRORS, {"method": "greedy", "initial": 3}, "names rows or probes"),
    ],
)
def test_refusals(losses, options, message):
    with pytest.raises(ValueError, match=message):
        rankcore.assess(losses, 30, **options)


def test_a_target_is_reached_on_unseen_models_without_waste(fashion_errors):
    probes, unseen = fashion_errors[:8000, :64], fashion_errors[:8000, 64:]
    easy, hard = (rankcore.select(probes, target_tau=tau) for tau in (0.7, 0.85))
    for coreset, tau in (easy, 0.7), (hard, 0.85):
        assert tau - 0.02 <= metrics.kendall_tau(coreset.score(unseen[coreset.indices]), unseen.mean(0)) <= tau + 0.12
    assert len(easy) < len(hard)
    assert easy == rankcore.select(probes, len(easy))


def test_a_target_that_one_example_reaches():
    assert len(rankcore.select(np.tile(np.arange(40.0), (300, 1)), target_tau=0.9, method="uniform")) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "either size"),
        ({"size": 5, "target_tau": 0.9}, "not both"),
        ({"size": 5, "groups": range(12)}, "only with target_tau"),
        ({"target_tau": 90}, "below 1"),
        ({"target_tau": 0.99, "method": "uniform"}, "no size up to 1,350"),
    ],
)
def test_target_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        rankcore.select(ERRORS, **options)


def test_the_commands(tmp_path, monkeypatch, capsys):
    def run(line):
        return main(line.split())

    monkeypatch.chdir(tmp_path)
    groups = np.arange(12) // 2
    np.savez("losses.npz", losses=ERRORS, groups=groups)
    (tmp_path / "groups.txt").write_text("\n".join("aaabbbcccddd"))

    assert run("assess losses.npz --size 40 --size 80 --splits 4 --equal-weights --json") == 0
    expected = rankcore.assess_sizes(ERRORS, [40, 80], groups=groups, splits=4, weighted=False)
    assert list(map(json.loads, capsys.readouterr().out.splitlines())) == [each.as_dict() for each in expected]
    assert run("assess losses.npz --size 40 --splits 4 --groups groups.txt") == 0
    assert "12 probes in 4 groups" in capsys.readouterr().out

    assert run("select losses.npz --target-tau 0.5 --method uniform --output out.npz") == 0
    assert rankcore.load("out.npz") == rankcore.select(ERRORS, target_tau=0.5, groups=groups, method="uniform")
    assert run("select losses.npz --target-tau 0.999 --method uniform --output none.npz") == 1
    assert not (tmp_path / "none.npz").exists()
