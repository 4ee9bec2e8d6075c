"""Tasks, example weights, budgets and missing results, through every entry point."""

import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore._matrix.gaps import without_gaps
from rankcore._matrix.view import MatrixView
from rankcore._methods import METHODS
from rankcore.assessment import describe

RNG = np.random.default_rng(11)
NAMES, SIZES = np.array(["art", "law", "maths", "physics"]), [2400, 400, 160, 40]
CODES = RNG.permutation(np.repeat(np.arange(4), SIZES))
TASKS, N = NAMES[CODES], len(CODES)
LOGITS = (
    2 * RNG.standard_normal((N, 1)) + CODES[:, None] - RNG.uniform(0, 3, 20) + RNG.standard_normal((4, 20))[CODES] / 2
)
ERRORS = (RNG.logistic(size=LOGITS.shape) < LOGITS).astype(np.float32)
PROBES = ERRORS[:, :14]
# The last two are unlike the probes: one fails on just the smallest task, and one is right where they are wrong.
MODELS = np.column_stack([ERRORS[:, 14:], CODES == 3, 1 - ERRORS[:, 0]])
BY_TASK = np.array([MODELS[task == CODES].mean(0) for task in range(4)])
WEIGHTS = RNG.exponential(size=N) * (RNG.random(N) < 0.8)
COSTS = np.rint(10 * 10 ** RNG.random(N))
MACRO = {"tasks": TASKS, "aggregate": "macro"}
GAPPED = np.where(RNG.random(PROBES.shape) < 0.2, np.nan, PROBES)

DESIGNS = {
    "tasks": ({"tasks": TASKS}, MODELS.mean(0)),
    "macro": (MACRO, BY_TASK.mean(0)),
    "macro from a pool": (MACRO | {"pool": 500}, BY_TASK.mean(0)),
    "macro, equal weights": (MACRO | {"weighted": False}, BY_TASK.mean(0)),
    "macro, uniform": (MACRO | {"method": "uniform"}, BY_TASK.mean(0)),
    "macro, stratified": (MACRO | {"method": "stratified", "labels": TASKS}, BY_TASK.mean(0)),
    "weights": ({"example_weights": WEIGHTS}, np.average(MODELS, 0, WEIGHTS)),
    "budget": ({"size": None, "costs": COSTS, "budget": 5000}, MODELS.mean(0)),
    "budget, uniform": ({"size": None, "costs": COSTS, "budget": 5000, "method": "uniform"}, MODELS.mean(0)),
    "budget, equal weights": ({"size": None, "costs": COSTS, "budget": 5000, "weighted": False}, MODELS.mean(0)),
    "macro within a budget": (MACRO | {"size": None, "costs": COSTS, "budget": 5000}, BY_TASK.mean(0)),
    "gaps": ({"losses": GAPPED, "allow_missing": True}, MODELS.mean(0)),
}


def selected(**options):
    return rankcore.select(**{"losses": PROBES, "size": 150} | options)


@pytest.mark.parametrize("name", DESIGNS)
def test_weights_are_unbiased_and_intervals_cover(name):
    options, truth = DESIGNS[name]
    coresets = [selected(seed=seed, **options) for seed in range(80)]
    errors = np.array([each.weights @ MODELS[each.indices] for each in coresets]) - truth
    assert (np.abs(errors.mean(0)) < 0.45 * errors.std(0) + 1e-3).all()
    low, high = np.swapaxes([each.interval(MODELS[each.indices]) for each in coresets], 0, 1)
    assert np.mean((low <= truth) & (truth <= high)) > 0.92
    assert options.get("weighted", True) or not any(np.ptp(each.weights) for each in coresets)


def test_task_means_beat_a_sample_that_is_uniform_in_each_task():
    coresets = [selected(size=100, seed=seed, **MACRO) for seed in range(60)]
    alike, truth = MODELS[:, :6], BY_TASK[:, :6]
    plain = np.mean(truth * (1 - truth) * (1 / 25 - 1 / np.array(SIZES))[:, None])
    overall = [each.score(alike[each.indices]) - truth.mean(0) for each in coresets]
    by_task = [list(each.score_by_task(alike[each.indices]).values()) - truth for each in coresets]
    assert np.mean(np.square(overall)) < plain / 4 / 1.2
    assert np.mean(np.square(by_task)) < plain / 1.2


def test_every_task_is_in_a_sample_of_twice_their_number():
    tasks = np.minimum(np.arange(N) // 5, 29)
    for seed in range(20):
        coreset = selected(size=60, tasks=tasks, seed=seed)
        assert set(coreset.tasks) == set(range(30))


def test_a_task_without_a_row_has_no_score():
    coreset = selected(size=20, tasks=np.arange(N) // 10)
    scores = coreset.score_by_task(MODELS[coreset.indices, 0])
    assert {task for task, score in scores.items() if not np.isnan(score)} == set(coreset.indices // 10)
    assert len(scores) == N // 10


def test_all_examples_give_the_exact_figures():
    coreset = selected(size=N, example_weights=WEIGHTS, **MACRO)
    means = [np.average(MODELS[task == CODES], 0, WEIGHTS[task == CODES]) for task in range(4)]
    np.testing.assert_allclose(list(coreset.score_by_task(MODELS).values()), means)
    np.testing.assert_allclose(coreset.interval(MODELS), [np.mean(means, 0)] * 2)
    assert coreset.compare(MODELS[:, 0], MODELS[:, 1]).better == ("first", "second")[np.argmin(np.mean(means, 0)[:2])]


@pytest.mark.parametrize("tasks", [None, TASKS])
def test_examples_without_weight_are_picked_last(tasks):
    weights = np.arange(N) < 100
    assert selected(size=60, example_weights=weights, tasks=tasks).indices.max() < 100
    coreset = selected(size=130, example_weights=weights, tasks=tasks)
    np.testing.assert_allclose(coreset.score(MODELS[coreset.indices]), MODELS[:100].mean(0), atol=1e-6)


@pytest.mark.parametrize("options", [{}, {"method": "uniform"}, {"weighted": False}, MACRO])
@pytest.mark.parametrize("budget", [100, 700, 8000, COSTS.sum() - 1])
def test_a_budget_is_kept_and_spent(options, budget):
    coresets = [selected(size=None, costs=COSTS, budget=budget, seed=seed, **options) for seed in range(8)]
    spent = [COSTS[each.indices].sum() for each in coresets]
    assert spent == [each.costs.sum() for each in coresets]
    assert max(spent) <= budget
    assert np.mean(spent) > 0.97 * budget - 100


def test_a_budget_buys_more_of_the_cheap_examples_or_all():
    assert len(selected(size=None, costs=COSTS, budget=200 * COSTS.mean())) > 220
    assert len(selected(size=None, costs=COSTS, budget=COSTS.sum())) == N
    free = np.where(np.arange(N) < 500, 0, COSTS)
    assert selected(size=None, costs=free, budget=2000).costs.sum() <= 2000


def test_a_table_gives_its_tasks_and_for_a_budget_its_costs():
    table = rankcore.LossTable(PROBES, tasks=TASKS, costs=COSTS)
    assert rankcore.select(table, 150, aggregate="macro") == selected(**MACRO)
    assert rankcore.select(table, budget=900) == selected(size=None, tasks=TASKS, costs=COSTS, budget=900)


def test_a_tables_weights_reach_every_entry_point():
    table = rankcore.LossTable(PROBES, example_weights=WEIGHTS)
    coreset = rankcore.select(table, 150)
    assert coreset == rankcore.refine(coreset, table) == selected(example_weights=WEIGHTS)
    [shared] = rankcore.select_shared([table], 150)
    np.testing.assert_allclose(shared.shares, WEIGHTS[shared.indices] / WEIGHTS.sum())
    with pytest.raises(ValueError, match="has example_weights"):
        rankcore.StreamingSelector(10).partial_fit(table)


def test_a_frames_empty_cells_are_gaps():
    frame = pd.DataFrame(GAPPED).add_prefix("model")
    coreset = rankcore.select(frame, 150, allow_missing=True)
    assert np.array_equal(coreset.indices, selected(**DESIGNS["gaps"][0]).indices)
    assert rankcore.refine(coreset, frame, allow_missing=True) == coreset
    assert len(rankcore.select_shared([frame], 150, allow_missing=True)[0]) == 150


def test_entries_are_matched_by_id():
    frame = pd.DataFrame(PROBES, index=[f"q{row}" for row in range(N)]).add_prefix("model")
    tasks, costs = (pd.Series(each, frame.index)[::-1] for each in (TASKS, COSTS))
    coreset = rankcore.select(frame, tasks=tasks, costs=costs, budget=900)
    assert np.array_equal(coreset.indices, selected(size=None, tasks=TASKS, costs=COSTS, budget=900).indices)


@pytest.mark.parametrize("name", ["macro from a pool", "macro within a budget", "gaps"])
def test_shards_and_threads_change_nothing(name, tmp_path):
    options = DESIGNS[name][0]
    for number, part in enumerate(np.array_split(options.get("losses", PROBES), 3)):
        np.save(tmp_path / f"part{number}.npy", part)
    sharded, whole = selected(**options | {"losses": tmp_path, "threads": 2}), selected(**options)
    assert np.array_equal(sharded.indices, whole.indices)
    np.testing.assert_allclose(sharded.weights, whole.weights, rtol=1e-6)


def test_a_file_keeps_the_design(tmp_path):
    coreset = selected(**DESIGNS["macro within a budget"][0])
    coreset.save(tmp_path / "coreset.npz")
    assert rankcore.load(tmp_path / "coreset.npz") == coreset


def test_gaps_are_guessed_from_the_other_probes():
    gaps, filled = np.isnan(GAPPED), without_gaps(MatrixView(GAPPED)).values
    assert np.array_equal(filled[~gaps], PROBES[~gaps])
    assert np.mean((filled - PROBES)[gaps] ** 2) < 0.75 * PROBES.var(0).mean()
    assert selected(allow_missing=True) == selected()


def test_gaps_may_cover_a_row_a_task_or_a_seed():
    losses = np.stack([PROBES, GAPPED], 2)
    losses[0], losses[CODES == 1, :7] = np.nan, np.nan
    coreset = selected(losses=losses, third_axis="seeds", allow_missing=True)
    np.testing.assert_allclose(coreset.score(MODELS[coreset.indices]), MODELS.mean(0), atol=0.12)


def test_a_masked_cell_is_a_gap():
    assert selected(losses=np.ma.masked_invalid(GAPPED), allow_missing=True) == selected(**DESIGNS["gaps"][0])


@pytest.mark.parametrize("method", sorted(set(METHODS) - {"gradient-matching"}))
def test_every_method_takes_tasks_and_gaps_and_the_rest_or_says_so(method):
    options = {"method": method} | ({"labels": TASKS} if method == "stratified" else {})
    coreset = selected(losses=GAPPED, allow_missing=True, tasks=TASKS, **options)
    assert np.array_equal(coreset.tasks, TASKS[coreset.indices])
    if coreset.chances is None:
        with pytest.raises(ValueError, match="records no chances"):
            coreset.score_by_task(MODELS[coreset.indices])
    if method not in ("quadrature", "uniform", "stratified"):
        with pytest.raises(ValueError, match="cannot take aggregate='macro'"):
            selected(**MACRO, **options)
    if method not in ("quadrature", "uniform"):
        with pytest.raises(ValueError, match="cannot keep to a budget"):
            selected(size=None, costs=COSTS, budget=900, **options)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": 900, "costs": COSTS}, "takes the place of size"),
        ({"size": None, "budget": 900}, "needs costs"),
        ({"costs": COSTS}, "only with a budget"),
        ({"size": None, "budget": 50, "costs": COSTS}, "leaves it no chance"),
        ({"size": None, "budget": np.nan, "costs": COSTS}, "budget must be above 0"),
        ({"size": 161, "weighted": False} | MACRO, "at most 160"),
        ({"method": "uniform", "weighted": False} | MACRO, "keep weighted=True"),
        ({"losses": GAPPED}, "NaN at row.*allow_missing"),
        ({"losses": np.where(np.arange(14) == 3, np.nan, PROBES), "allow_missing": True}, "no value in column 3"),
        ({"losses": np.vstack([GAPPED, [np.inf] * 14]), "allow_missing": True}, "infinite value at row 3000"),
        ({"losses": GAPPED, "allow_missing": True, "size": None, "target_tau": 0.8}, "some are missing"),
        ({"losses": iter([PROBES]), "method": "greedy", "tasks": TASKS}, "tasks does not apply to an iterator"),
        ({"losses": iter([PROBES]), "method": "greedy", "allow_missing": True}, "allow_missing does not apply"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(ValueError, match=message):
        selected(**options)


def test_scores_by_task_need_tasks():
    coreset = selected()
    with pytest.raises(ValueError, match="knows no tasks"):
        coreset.score_by_task(MODELS[coreset.indices])


def test_refine_keeps_the_figure_and_the_budget():
    old = selected(size=None, costs=COSTS, budget=3000, example_weights=WEIGHTS, **MACRO)
    again = {"tasks": TASKS, "example_weights": WEIGHTS, "costs": COSTS}
    assert rankcore.refine(old, PROBES, **again) == old
    for name in again:
        with pytest.raises(ValueError, match=name):
            rankcore.refine(old, PROBES, **{key: value for key, value in again.items() if key != name})


def test_kept_rows_still_estimate_the_mean_of_task_means():
    errors = []
    for seed in range(50):
        new = rankcore.refine(selected(size=60, seed=seed, **MACRO), PROBES, size=120, keep=True, tasks=TASKS)
        errors.append(new.weights @ MODELS[new.indices] - BY_TASK.mean(0))
    assert (np.abs(np.mean(errors, 0)) < 0.5 * np.std(errors, 0)).all()


def test_fidelities():
    losses, options = [GAPPED, PROBES[:, :8]], MACRO | {"allow_missing": True}
    for coreset in rankcore.select_shared(losses, 300, **options) + rankcore.select_per_fidelity(
        losses, 600, **options
    ):
        np.testing.assert_allclose(coreset.score(MODELS[coreset.indices]), BY_TASK.mean(0), atol=0.08)


def test_assess_ranks_by_the_mean_of_task_means():
    result = rankcore.assess(ERRORS, 100, splits=12, method="stratified", labels=TASKS, **MACRO)
    figures = np.mean([ERRORS[task == CODES].mean(0, dtype=float) for task in range(4)], 0)
    for split in result.all.held_out:
        np.testing.assert_allclose(split.full_scores, figures[split.probes])
    # This method gives the smallest task one or two rows, and the baseline gives it a quarter of them.
    assert result.kendall_distance > 1.3 * result.uniform_kendall_distance
    assert "ranked by their mean of task means" in describe(result)


def test_assess_samples_many_examples_by_their_shares():
    many = np.tile(np.flatnonzero(CODES == 0), 30)
    rows = np.append(many, np.flatnonzero(CODES > 0))
    result = rankcore.assess(ERRORS[rows], 2000, splits=2, tasks=CODES[rows], aggregate="macro")
    assert result.sampled_examples < len(rows)
    for split in result.all.held_out:
        np.testing.assert_allclose(split.subset_scores, split.full_scores, atol=0.012)


def test_assess_compares_at_equal_cost():
    result = rankcore.assess(ERRORS, costs=COSTS, budget=100 * COSTS.mean(), splits=4)
    assert (result.size, result.budget) == (100, 100 * COSTS.mean())


def test_target_tau_takes_tasks():
    coreset = rankcore.select(ERRORS[:, :12], target_tau=0.6, **MACRO)
    assert coreset.aggregate == "macro"
    assert rankcore.assess(ERRORS[:, :12], len(coreset), **MACRO).kendall_tau >= 0.6
