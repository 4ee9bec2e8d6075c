import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from rankcore.assessment import objectives

SMALL = st.integers(0, 4)
# A full score, its error, and two costs: few values, so that ties and margins of exactly twice epsilon are common.
MODELS = st.lists(st.tuples(st.integers(0, 12), st.integers(-1, 1), SMALL, SMALL), min_size=2, max_size=9)


def unpacked(models):
    table = np.array(models)
    return (table[:, 0] + table[:, 1]) / 10, table[:, 0] / 10, table[:, 2:]


def dominances(scores, costs):
    points = np.column_stack([scores, costs])
    pairs = itertools.permutations(range(len(points)), 2)
    return {(a, b) for a, b in pairs if (points[a] <= points[b]).all() and (points[a] < points[b]).any()}


def front(scores, costs):
    return set(range(len(scores))) - {beaten for _, beaten in dominances(scores, costs)}


@given(MODELS)
def test_the_true_front_lies_between_certain_and_possible(models):
    subset, full, costs = unpacked(models)
    found = objectives.pareto_front(subset, costs, epsilon=0.1)
    assert set(found.models) == front(subset, costs)
    assert set(found.certain) <= front(full, costs) <= set(found.possible)
    exact = objectives.pareto_front(full, costs, epsilon=0)
    assert set(exact.certain) == set(exact.possible) == front(full, costs)


@given(MODELS)
def test_certain_and_possible_are_as_tight_as_epsilon_allows(models):
    subset, _, costs = unpacked(models)
    found = objectives.pareto_front(subset, costs, epsilon=0.13)
    for model, lean in enumerate(0.26 * np.eye(len(subset))):
        assert (model in found.certain) == (model in front(subset + lean, costs))
        assert (model in found.possible) == (model in front(subset - lean, costs))


@given(MODELS)
def test_the_true_best_feasible_model_is_a_contender(models):
    subset, full, costs = unpacked(models)
    feasible = (costs <= costs[0]).all(1)
    best = objectives.best_feasible(subset, costs, limit=costs[0], epsilon=0.1)
    assert set(np.flatnonzero(feasible & (full == full[feasible].min()))) <= set(best.contenders)
    assert feasible[best.contenders].all()
    regret = objectives.preserved(subset, full, costs, limit=costs[0]).regret
    assert regret == full[best.model] - full[feasible].min() <= best.regret_bound


@given(MODELS)
def test_only_close_pairs_swap_under_a_tradeoff(models):
    subset, full, costs = unpacked(models)
    ranked = objectives.tradeoff(subset, costs, weight=[0.25, 0.5], epsilon=0.1)
    truth = (full + costs @ [0.25, 0.5])[ranked.order]
    assert sum(a >= b for a, b in itertools.combinations(truth, 2)) <= ranked.close_pairs


@given(MODELS)
def test_preserved_counts_dominances(models):
    subset, full, costs = unpacked(models)
    truly, seemingly = dominances(full, costs), dominances(subset, costs)
    counts = len(truly), len(truly & seemingly), len(seemingly - truly)
    expected = objectives.Preserved(None, None, *counts, front(full, costs) == front(subset, costs))
    assert objectives.preserved(subset, full, costs) == expected
    assert objectives.preserved(-subset, -full, costs, higher_is_better=True) == expected


def test_accuracies_by_hand():
    accuracy, latency, options = [90, 92, 95, 80], [1, 2, 9, 3], {"epsilon": 0.75, "higher_is_better": True}
    ranked = objectives.tradeoff(accuracy, latency, weight=1, **options)
    assert (ranked.values.tolist(), ranked.order.tolist(), ranked.close_pairs) == ([89, 90, 86, 77], [1, 0, 2, 3], 1)
    best = objectives.best_feasible(accuracy, latency, limit=3, **options)
    assert (best.model, best.certain, best.regret_bound) == (1, True, 0)
    assert objectives.pareto_front(accuracy, latency, **options).certain.tolist() == [0, 1, 2]
    kept = objectives.preserved(accuracy, [92, 91, 95, 80], latency, weight=1, limit=3, higher_is_better=True)
    assert (kept.kendall_distance, kept.regret) == (1 / 6, 1)


@pytest.mark.parametrize(
    ("costs", "options", "message"),
    [
        ([1, 2, 3], {}, "costs must have one number for each of the 2"),
        ([1, np.nan], {}, "costs is not finite at position 1"),
        ([1, 2], {"limit": 0.5}, "no model is within"),
        ([1, 2], {"weight": -1}, "at least 0"),
        ([[1, 2], [3, 4]], {"weight": 1}, "each kind of cost"),
    ],
)
def test_refusals(costs, options, message):
    with pytest.raises(ValueError, match=message):
        objectives.preserved([1, 2], [1, 2], costs, **options)
