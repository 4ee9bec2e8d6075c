import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore.metrics import kendall_distance
from tests.support.synthetic import cross_entropies

OLD, NEW = np.hsplit(cross_entropies(900, 9), [6])
METHODS = [{}, {"weighted": False}, {"method": "top-loss"}, {"method": "greedy", "concave": "log", "pairs": 4}]


@pytest.mark.parametrize("options", METHODS, ids=str)
def test_reselecting_keeps_the_method_and_options(options):
    options = options | {"seed": 5, "higher_is_better": True, "loss_kind": "reward"}
    refined = rankcore.refine(rankcore.select(OLD, 40, **options), OLD, NEW)
    assert refined == rankcore.select(np.hstack([OLD, NEW]), 40, **options)


@pytest.mark.parametrize("options", METHODS, ids=str)
@pytest.mark.parametrize("size", [41, 100, 899, 900])
def test_keeping_puts_the_evaluated_rows_first(options, size):
    first = rankcore.select(OLD, 40, **options)
    refined = rankcore.refine(first, OLD, NEW[:, 0], size=size, keep=True)
    assert len(refined) == size and list(refined.indices[:40]) == list(first.indices)
    assert (np.ptp(refined.weights) > 0) == (not options and size < 900)
    probes = np.column_stack([OLD, NEW[:, 0]])
    allowed = 1e-9 if refined.chances is None else 3 * probes.std() * np.sqrt(1 / size - 1 / 900) + 1e-9
    assert abs(np.median(refined.score(probes[refined.indices]) - probes.mean(0, dtype=float))) < allowed


def test_kept_rows_without_chances_stand_for_themselves_alone():
    first = rankcore.select(OLD, 40, method="top-loss")
    refined = [rankcore.refine(first, OLD, size=120, keep=True, method="quadrature", seed=seed) for seed in range(30)]
    assert all((each.chances[:40] == 1).all() for each in refined)
    scores = np.mean([each.score(NEW[each.indices]) for each in refined], 0)
    np.testing.assert_allclose(scores, NEW.mean(0), rtol=0.05)


def test_refining_with_stronger_models_ranks_the_strongest_better(fashion_errors):
    truth, results = fashion_errors.mean(0), []
    for seed in range(16):
        rng = np.random.default_rng(seed)
        strong, weak = (rng.permutation(part) for part in np.split(np.argsort(truth), [64]))
        old, new, unseen = (fashion_errors.take(part, 1) for part in (weak[:16], strong[:16], strong[16:]))
        first = rankcore.select(old, 300, seed=seed)
        coresets = [
            first,
            rankcore.refine(first, old, new),
            rankcore.select(old, 900, method="uniform", seed=seed),
            rankcore.refine(first, old, new, size=900, keep=True),
        ]
        results.append([kendall_distance(each.score(unseen[each.indices]), unseen.mean(0)) for each in coresets])
    before, reselected, uniform, augmented = np.mean(results, 0)
    assert reselected < before
    assert augmented < min(before, uniform)


def test_ids_follow_and_guard_the_order():
    frame = pd.DataFrame(OLD, columns=list("abcdef"), index=[f"x{row}" for row in range(900)])
    first = rankcore.select(frame, 40)
    refined = rankcore.refine(first, frame, NEW, size=70, keep=True)
    assert list(refined.example_ids) == [f"x{row}" for row in refined.indices]
    with pytest.raises(ValueError, match="not in the order"):
        rankcore.refine(first, frame[::-1], NEW)
    new = pd.Series(NEW[:, 0], frame.index)
    assert rankcore.refine(first, frame, new[::-1]) == rankcore.refine(first, frame, new)
    with pytest.raises(ValueError, match="no row with the id 'x0'"):
        rankcore.refine(first, frame, new[1:])


def test_changing_an_option_drops_those_that_hang_on_it():
    first, changes = rankcore.select(OLD, 40, method="greedy"), {"objective": "split", "rank": 2}
    refined = rankcore.refine(first, OLD.T, NEW.T, example_axis=1, **changes)
    assert refined == rankcore.select(np.hstack([OLD, NEW]), 40, method="greedy", **changes)


def test_refusals():
    first = rankcore.select(OLD, 40)
    with pytest.raises(ValueError, match="all 900 examples"):
        rankcore.refine(first, OLD, NEW[first.indices])
    with pytest.raises(ValueError, match="above the coreset's 40"):
        rankcore.refine(first, OLD, NEW, keep=True)
    with pytest.raises(ValueError, match="need their weights"):
        rankcore.refine(first, OLD, NEW, size=80, keep=True, weighted=False)
    with pytest.raises(ValueError, match="third_axis must be one of"):
        rankcore.refine(first, OLD.reshape(900, 3, 2), third_axis="seed")
