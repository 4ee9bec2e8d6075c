import numpy as np
import pytest

import rankcore
from tests.support.fields import Replay, errors


@pytest.fixture(scope="module")
def losses():
    return errors(np.random.default_rng(0), 6000, 40, spread=0.6)


def raced(losses, **options):
    replay = Replay(losses)
    return rankcore.race(replay, range(losses.shape[1]), len(losses), **options), replay


def test_the_best_wins_and_nothing_is_evaluated_twice(losses):
    result, replay = raced(losses)
    assert (result.best, result.winners, result.decided) == (losses.mean(0).argmin(), (result.best,), True)
    assert replay.asked.max() == 1
    assert result.evaluations == replay.asked.sum() < losses.size / 8
    assert result.saving == losses.size / result.evaluations
    assert result.running == result.failures == ()


def test_the_standings_account_for_every_call(losses):
    result, replay = raced(losses)
    assert sorted(each.number for each in result.standings) == list(range(40))
    for each in result.standings:
        assert each.evaluations == replay.asked[:, each.candidate].sum() == each.looks[-1].evaluations
        assert each.calls == sum(candidate == each.candidate for candidate, _ in replay.calls)
        assert each.low <= each.estimate <= each.high
        if each.fate == "dropped":
            assert each.low >= result.standings[0].estimate
        else:
            assert each.fate == ("won" if each.candidate == result.best else "beaten")
            assert each.low == each.high == pytest.approx(losses[:, each.candidate].mean())


def test_indices_ascend_and_may_be_overwritten(losses):
    def evaluate(candidate, indices):
        assert indices.dtype == np.int64 and (np.diff(indices) > 0).all()
        values = losses[indices, candidate]
        indices[:] = 0
        return values

    assert rankcore.race(evaluate, range(40), len(losses)) == raced(losses)[0]


def test_the_seed_decides_the_samples(losses):
    first, again, other = (raced(losses, seed=seed)[1].asked for seed in (1, 1, 2))
    assert (first == again).all() and (first != other).any()


def test_accuracies_give_the_same_race(losses):
    low, high = raced(losses)[0], raced(1 - losses, higher_is_better=True)[0]
    assert (high.best, high.evaluations) == (low.best, pytest.approx(low.evaluations, rel=0.05))
    assert high.standings[0].estimate == pytest.approx(1 - low.standings[0].estimate)
    assert all(each.low <= each.estimate <= each.high for each in high.standings)


@pytest.mark.parametrize(("scale", "shift"), [(1e-8, 0), (1e8, 0), (1, -5), (1, 1e6), (1e90, 0)])
def test_the_scale_does_not_matter(losses, scale, shift):
    plain, scaled = raced(losses)[0], raced(losses * scale + shift)[0]
    assert (scaled.best, scaled.evaluations) == (plain.best, pytest.approx(plain.evaluations, rel=0.25))


def test_sorted_rows_are_no_trap(losses):
    for order in np.argsort(losses.mean(1)), np.argsort(-losses[:, losses.mean(0).argmin()]):
        assert raced(losses[order])[0].best == losses.mean(0).argmin()


@pytest.mark.parametrize("top", [2, 5, 40, 99])
def test_top_finds_the_best_few_in_order(losses, top):
    result, _ = raced(losses, top=top)
    assert losses.mean(0)[list(result.winners)] == pytest.approx(np.sort(losses.mean(0))[:top])
    assert [each.candidate for each in result.standings if each.fate == "won"] == list(result.winners)


def test_a_tolerance_ends_a_race_of_twins_early(losses):
    twins = np.repeat(losses[:, :1], 20, axis=1)
    assert raced(twins)[0].evaluations > 0.8 * twins.size
    assert raced(twins, tolerance=0.02)[0].evaluations < 0.25 * twins.size


def test_more_confidence_takes_more_evaluations(losses):
    low, high = (sum(raced(losses, confidence=each, seed=s)[0].evaluations for s in range(4)) for each in (0.8, 0.9999))
    assert high > 1.3 * low


@pytest.mark.parametrize("budget", [1, 39, 40, 500, 4000, 9000, 1e4])
def test_a_budget_is_kept_and_used(losses, budget):
    result, replay = raced(losses, budget=budget)
    assert 0.8 * budget <= replay.asked.sum() == result.evaluations <= budget
    assert not result.decided and result.best in result.running and losses.mean(0).argmin() in result.running
    assert "still in the running" in str(result)


@pytest.mark.parametrize("count", [1, 2, 12])
def test_a_draw_that_is_too_large_shrinks_to_fit_the_budget(losses, count):
    for seed in range(10):
        weights = np.random.default_rng(seed).lognormal(0, 3, len(losses))
        assert 570 <= raced(losses[:, :count], budget=600, example_weights=weights, seed=seed)[0].evaluations <= 600


def test_a_small_budget_finds_a_good_candidate(losses):
    ranks = losses.mean(0).argsort().argsort()
    assert np.mean([ranks[raced(losses, budget=5000, seed=seed)[0].best] for seed in range(10)]) < 2


def test_an_ample_budget_decides(losses):
    result, _ = raced(losses, budget=10**9)
    assert result.decided and result.evaluations < losses.size / 8


@pytest.mark.parametrize("spread", [0, 0.03, 0.1, 0.6])
def test_the_median_candidate_gets_at_most_eight_calls(spread):
    result, _ = raced(errors(np.random.default_rng(1), 30_000, 16, spread))
    assert np.median([each.calls for each in result.standings]) <= 8


def test_a_call_cost_makes_calls_fewer_and_larger(losses):
    free, dear = raced(losses)[1].calls, raced(losses, call_cost=500)[1].calls
    assert len(dear) < len(free) / 2
    assert sum(size + 500 for _, size in dear) < sum(size + 500 for _, size in free)


def test_probes_save_evaluations_and_are_counted(fashion_errors):
    field, probes = fashion_errors[:, :24], fashion_errors[:, 24:56]
    alone, steered = ([raced(field, probes=each, seed=seed)[0] for seed in range(4)] for each in (None, probes))
    assert sum(each.evaluations for each in steered) < sum(each.evaluations for each in alone)
    assert steered[0].saving == field.size / (steered[0].evaluations + probes.size)


@pytest.mark.parametrize(
    "probes",
    [
        lambda losses: 1 - losses,
        lambda losses: np.zeros_like(losses),
        lambda losses: losses[::-1],
        lambda losses: losses[:, 0],
        lambda losses: losses[:, :2] * [1, 1e30],
        lambda losses: np.tile(losses, 3).astype(bool),
    ],
)
def test_odd_probes_cost_little_and_decide_nothing(losses, probes):
    result, _ = raced(losses, probes=probes(losses))
    assert result.best == losses.mean(0).argmin() and result.evaluations < losses.size / 7


def test_a_known_range_spares_a_clear_winner_the_full_evaluation():
    losses = np.random.default_rng(0).random((200_000, 6)) < [0.3, 0.2, 0.1, 0.4, 0.25, 0.5]
    result, _ = raced(losses, loss_range=(0, 1))
    winner = result.standings[0]
    assert (result.best, result.decided, winner.fate) == (2, True, "won")
    assert result.evaluations < 40_000 and winner.low < losses[:, 2].mean() < winner.high
    with pytest.raises(ValueError, match="outside loss_range"):
        raced(losses * 2, loss_range=(0, 1))


def test_cost_counts_as_in_an_objective(losses):
    means, costs = losses.mean(0), np.linspace(0, 1, 40)[np.argsort(-losses.mean(0)).argsort()]
    weighed, _ = raced(losses, cost=costs.__getitem__, cost_weight=0.3)
    assert weighed.best == (means + 0.3 * costs).argmin() != means.argmin()
    assert weighed.standings[0].estimate == pytest.approx(means[weighed.best])
    limited, replay = raced(losses, cost=costs.__getitem__, max_cost=0.5)
    assert costs[limited.best] <= 0.5 and means[limited.best] < means[costs <= 0.5].min() + 0.002
    assert not replay.asked[:, costs > 0.5].any()
    assert {each.candidate for each in limited.standings if each.fate == "too costly"} == set(
        np.flatnonzero(costs > 0.5)
    )


def test_tasks_and_weights_change_what_is_best(losses):
    field, tasks = losses.copy(), np.where(np.arange(len(losses)) < 300, "small", "large")
    field[:300, 7] = 0
    macro = (field[:300].mean(0) + field[300:].mean(0)) / 2
    result, _ = raced(field, tasks=tasks, aggregate="macro")
    assert result.best == macro.argmin() == 7 != field.mean(0).argmin()
    assert result.standings[0].estimate == pytest.approx(macro[7])
    assert np.mean([each.low <= macro[each.candidate] + 1e-9 for each in result.standings]) > 0.85
    weighted, replay = raced(field, example_weights=np.arange(len(losses)) < 300)
    assert weighted.best == 7 and not replay.asked[300:].any()


@pytest.mark.parametrize(("n", "count"), [(1, 1), (1, 5), (2, 3), (7, 1), (13, 200), (40, 4)])
def test_tiny_races(n, count):
    losses = np.random.default_rng(n).random((n, count)) + np.arange(count)[::-1]
    result, replay = raced(losses)
    assert result.best == count - 1 and replay.asked.max() == 1


@pytest.mark.parametrize("higher_is_better", [False, True])
def test_equal_losses_prove_nothing(higher_is_better):
    losses = np.zeros((3000, 5))
    losses[17, 3] = 1 if higher_is_better else -1
    assert raced(losses, higher_is_better=higher_is_better)[0].best == 3


def test_the_winner_is_the_object_that_was_given():
    candidates = [{"width": width} for width in (3, 1, 2)]
    result = rankcore.race(lambda each, indices: [each["width"]] * len(indices), iter(candidates), 100)
    assert result.best is candidates[1]


def test_the_result_as_text_and_picture(losses, tmp_path):
    pytest.importorskip("matplotlib")
    names = [f"$\\frac{{[red]\x1b{number}$" for number in range(40)]
    result, _ = raced(losses, names=names)
    assert f"?{result.best}$, at 95% confidence" in str(result) and "\x1b" not in str(result) + repr(result)
    figure = result.plot(tmp_path / "race.png")
    assert len(figure.axes[0].lines) == 41 and (tmp_path / "race.png").read_bytes().startswith(b"\x89PNG")


def test_progress_names_the_leader_as_text(losses, capsys):
    raced(losses, names=[f"[/x]{number}" for number in range(40)], progress=True)
    assert "of 40 running" in capsys.readouterr().err


def test_a_call_that_draws_nothing_does_not_end_a_race_with_a_budget():
    for seed in range(40):
        assert raced(errors(np.random.default_rng(seed), 30, 4), seed=seed, budget=10**9)[0].decided


def test_a_known_range_still_puts_the_winners_in_order():
    losses = np.random.default_rng(0).random((5000, 4)) < [0.1, 0.12, 0.14, 0.6]
    for seed in range(10):
        assert raced(losses, top=3, loss_range=np.array([0, 1]), seed=seed)[0].winners == (0, 1, 2)


def test_a_sample_of_heavy_examples_alone_proves_nothing():
    """All are alike on twelve heavy examples, and most first samples hold no others."""
    weights, losses = np.where(np.arange(984) < 12, 10_000, 1), np.ones((984, 8))
    losses[12:] = np.random.default_rng(0).random((972, 8)) < np.linspace(0.1, 0.5, 8)
    means = np.average(losses, axis=0, weights=weights)
    results = [raced(losses, example_weights=weights, seed=seed)[0] for seed in range(30)]
    assert sum(each.best != 0 for each in results) <= 1
    assert np.mean([each.low > means[each.number] + 1e-9 for result in results for each in result.standings]) < 0.05
