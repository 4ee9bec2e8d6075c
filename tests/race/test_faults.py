import numpy as np
import pytest

import rankcore
from tests.support.fields import Replay, errors

LOSSES = errors(np.random.default_rng(0), 3000, 12, spread=0.6)
BEST, SECOND = np.argsort(LOSSES.mean(0))[:2]


def raising(indices):
    raise MemoryError("no room")


@pytest.mark.parametrize("after", [0, 200])
@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (raising, "MemoryError: no room"),
        (lambda indices: np.full(len(indices), np.nan), "is nan"),
        (lambda indices: np.full(len(indices), -np.inf), "is -inf"),
        (lambda indices: np.full(len(indices), 1e308), "is 1e+308"),
    ],
)
def test_a_failure_is_reported_and_the_rest_go_on(fault, message, after):
    replay = Replay(LOSSES)

    def evaluate(candidate, indices):
        losses = replay(candidate, indices)
        return fault(indices) if candidate == BEST and replay.asked[:, BEST].sum() > after else losses

    with pytest.warns(UserWarning, match=f"'{BEST}' failed"):
        result = rankcore.race(evaluate, range(12), len(LOSSES))
    (failure,) = result.failures
    assert (result.best, result.decided, failure.candidate) == (SECOND, True, BEST)
    assert message in failure.error and message in str(result)


def test_if_all_fail_the_first_error_is_the_cause():
    with pytest.raises(ValueError, match=r"every candidate failed.*no room") as caught:
        rankcore.race(lambda _, indices: raising(indices), range(3), 100)
    assert isinstance(caught.value.__cause__, MemoryError)


def test_a_diverged_candidate_costs_the_others_little():
    losses = np.column_stack([LOSSES, 1e30 * np.random.default_rng(0).lognormal(size=len(LOSSES))])
    result = rankcore.race(Replay(losses), range(13), len(losses))
    assert result.best == BEST and result.evaluations < 2 * rankcore.race(Replay(LOSSES), range(12), 3000).evaluations


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        (lambda indices: 0.5, "do not average"),
        (lambda indices: np.zeros(3000), r"shape \(3000,\)"),
        (lambda indices: np.zeros((len(indices), 2)), "one loss for each"),
        (lambda indices: None, "real numbers"),
        (lambda indices: ["a"] * len(indices), "real numbers"),
    ],
)
def test_a_wrong_kind_of_result_is_raised(returned, message):
    with pytest.raises((TypeError, ValueError), match=message):
        rankcore.race(lambda _, indices: returned(indices), range(3), 3000)


def test_accuracies_are_not_taken_for_losses():
    pandas = pytest.importorskip("pandas")
    with pytest.raises(ValueError, match="higher_is_better"):
        rankcore.race(lambda _, indices: pandas.Series(indices * 0, name="accuracy"), range(3), 100)
    with pytest.raises(ValueError, match="higher_is_better"):
        rankcore.Race(range(3), 3000, probes=pandas.DataFrame(LOSSES[:, :2], columns=["a_acc", "b_acc"]))


def test_tensors_are_taken():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(LOSSES, dtype=torch.bfloat16, requires_grad=True)
    assert rankcore.race(lambda each, indices: tensor[indices, each], range(12), 3000, probes=tensor).best == BEST


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"evaluate": [1]}, "must be a function"),
        ({"candidates": []}, "at least one candidate"),
        ({"candidates": "model.pt"}, "must be a list"),
        ({"candidates": 12}, "must be a list"),
        ({"candidates": range(10**12)}, "at most 1,000,000"),
        ({"n_examples": 0}, "n_examples"),
        ({"n_examples": 2**31}, "n_examples"),
        ({"confidence": 95}, "below 1"),
        ({"confidence": 0.05}, "pass 0.95"),
        ({"tolerance": -1}, "tolerance"),
        ({"top": 0}, "top"),
        ({"budget": 0.5}, "budget"),
        ({"call_cost": np.nan}, "call_cost"),
        ({"higher_is_better": "yes"}, "True or False"),
        ({"probes": LOSSES.T}, r"shape \(3000, models\)"),
        ({"probes": LOSSES * np.nan}, "row 0"),
        ({"loss_range": (1, 0)}, "loss_range"),
        ({"loss_range": 1}, "loss_range"),
        ({"max_cost": 1}, "need a cost"),
        ({"cost": lambda _: 2, "max_cost": 1}, "the least is 2"),
        ({"cost": lambda _: np.nan}, "the cost of '0'"),
        ({"names": ["a"]}, "one entry for each"),
        ({"aggregate": "macro"}, "needs tasks"),
        ({"gpus": True}, "only with a cluster"),
    ],
)
def test_bad_arguments_are_refused_before_any_evaluation(options, message):
    replay = Replay(LOSSES)
    with pytest.raises((TypeError, ValueError), match=message):
        rankcore.race(**{"evaluate": replay, "candidates": range(12), "n_examples": 3000} | options)
    assert not replay.calls


def with_diverged(seed):
    rng = np.random.default_rng(seed)
    return np.column_stack([rng.exponential(size=(1000, 3)) * [1, 1.3, 1.5], 1e20 * rng.lognormal(size=(1000, 3))])


def test_a_diverged_candidate_spoils_no_estimate_or_interval_of_the_others():
    for seed in range(20):
        losses, weights = with_diverged(seed), np.linspace(0.1, 1, 1000)
        result = rankcore.race(
            Replay(losses), range(6), 1000, probes=losses[:, 1:3], example_weights=weights, seed=seed
        )
        sound = [each for each in result.standings if each.number < 3]
        assert all(abs(look.estimate) < 10 for each in sound for look in each.looks if look.evaluations > 5)
        assert all(each.high < 10 for each in sound if len(each.looks) > 1)


def test_a_diverged_leader_does_not_round_away_later_arrivals():
    wins = 0
    for seed in range(30):
        losses = with_diverged(seed)
        race = rankcore.Race([2, 1, 0], 1000, seed=seed)
        race.add(3, losses[:, 3])
        wins += race.run(Replay(losses)).best == 0
    assert wins >= 29
