import math

import pytest

from rankcore.assessment import costs
from rankcore.assessment.costs import Costs, break_even, measure_costs

SHAPE = {"examples": 1000, "size": 100, "probes": 10}


def test_break_even_by_hand():
    result = break_even(Costs(evaluation=2, training=300, probe_evaluation=1, probe_training=50, selection=7), **SHAPE)
    assert (result.overhead, result.with_coreset, result.without_coreset) == (10_507, 500, 2300)
    assert result.candidates == 6
    assert result.speedup(5) < 1 < result.speedup(6) < result.max_speedup == 4.6


def test_probes_cost_what_candidates_do_unless_told():
    assert break_even(Costs(evaluation=1, training=800), **SHAPE).candidates == 20
    assert break_even(Costs(evaluation=1, training=800, probe_training=0), **SHAPE).candidates == 12
    assert break_even(Costs(evaluation=1, probe_evaluation=0), **SHAPE).candidates == 0


@pytest.mark.parametrize("unit", [1e-7, 0.1, 0.3, 0.7, 1e9])
def test_the_unit_does_not_matter(unit):
    assert break_even(Costs(evaluation=unit), examples=1000, size=100, probes=27).candidates == 30


@pytest.mark.parametrize(("worth", "candidates"), [(2, 100), (50, 12), (1, None), (0.5, None)])
def test_against_a_uniform_sample(worth, candidates):
    assert break_even(Costs(evaluation=1), **SHAPE, worth=worth).candidates == candidates


def test_the_full_set_never_pays():
    assert break_even(Costs(evaluation=1), examples=10, size=10, probes=2).candidates is None


def test_measuring_leaves_out_the_warm_up(monkeypatch):
    spent = []
    monkeypatch.setattr(costs.time, "perf_counter", lambda: sum(spent))
    trainings, evaluations = iter([10, 20]), iter([1000, 4, 6])
    measured = measure_costs(
        lambda: spent.append(next(trainings)) or "model",
        lambda model: spent.append(next(evaluations) * (model == "model")),
        examples=50,
        select=lambda: spent.append(3),
        repeats=2,
    )
    assert measured == Costs(evaluation=0.1, training=15, selection=3)


@pytest.mark.parametrize(
    "bad", [{"evaluation": 0}, {"training": -1}, {"probe_training": math.nan}, {"selection": None}]
)
def test_bad_costs_are_refused(bad):
    with pytest.raises((ValueError, TypeError), match=next(iter(bad))):
        Costs(**{"evaluation": 1, **bad})
