import numpy as np
import pytest

import rankcore
from rankcore import _native
from tests.support.fields import Replay, errors

LOSSES = errors(np.random.default_rng(0), 5000, 30, spread=0.6)
MEANS = LOSSES.mean(0)


@pytest.mark.parametrize("losses", [LOSSES, LOSSES + np.random.default_rng(0).standard_normal(LOSSES.shape)])
def test_the_order_of_telling_changes_nothing(losses):
    race, most_at_once = rankcore.Race(range(30), 5000), 0
    while batches := list(iter(race.ask, None)):
        most_at_once = max(most_at_once, len(batches))
        for batch in reversed(batches):
            race.tell(batch, losses[batch.indices, batch.candidate])
    assert most_at_once == 30
    assert race.result() == rankcore.race(Replay(losses), range(30), 5000)


def test_a_batch_is_told_once_and_a_refusal_loses_nothing():
    race = rankcore.Race(range(30), 5000)
    batch = race.ask()
    with pytest.raises(ValueError, match="one loss for each"):
        race.tell(batch, [0.0])
    race.tell(batch, LOSSES[batch.indices, batch.candidate])
    for wrong in batch, rankcore.Race(range(30), 5000).ask(), 0:
        with pytest.raises(ValueError, match="no such batch"):
            race.tell(wrong, LOSSES[batch.indices, 0])
    assert not race.result().decided and len(race.result().running) == 30


def test_an_interrupted_run_goes_on():
    race, replay = rankcore.Race(range(30), 5000), Replay(LOSSES)

    def interrupted(candidate, indices):
        if len(replay.calls) == 40:
            raise KeyboardInterrupt
        return replay(candidate, indices)

    with pytest.raises(KeyboardInterrupt):
        race.run(interrupted)
    assert race.run(replay) == rankcore.race(Replay(LOSSES), range(30), 5000)
    assert replay.asked.max() == 1


@pytest.mark.parametrize("top", [1, 3])
def test_arrivals_learn_whether_they_lead_and_are_never_asked_again(top):
    race, replay = rankcore.Race([], 5000, top=top), Replay(LOSSES)
    for step in range(30):
        before = len(replay.calls)
        standing = race.challenge(step, replay)
        assert (standing.fate == "won") == ((MEANS[:step] <= MEANS[step]).sum() < top)
        assert {candidate for candidate, _ in replay.calls[before:]} == {step}
    assert race.result().best == MEANS.argmin()
    records = sum((MEANS[:step] <= MEANS[step]).sum() < top for step in range(30))
    assert replay.asked.sum() < 5000 * (records + 0.2 * (30 - records))


def test_a_candidate_may_arrive_in_the_middle_of_a_round():
    race = rankcore.Race([each for each in range(30) if each != MEANS.argmin()], 5000)
    batch = race.ask()
    number = race.add(MEANS.argmin(), name="late")
    race.tell(batch, LOSSES[batch.indices, batch.candidate])
    assert race.run(Replay(LOSSES)).best == MEANS.argmin()
    assert (race.standing(number).name, race.standing(number).fate) == ("late", "won")


def test_known_losses_cost_nothing():
    race, replay = rankcore.Race([each for each in range(30) if each != MEANS.argmin()], 5000), Replay(LOSSES)
    race.add(MEANS.argmin(), LOSSES[:, MEANS.argmin()])
    result = race.run(replay)
    assert result.best == MEANS.argmin() and not replay.asked[:, result.best].any()
    assert result.evaluations == replay.asked.sum()


def test_a_lower_loss_than_any_seen_reopens_earlier_bounds():
    """The rival's rewards are rare and large, and only the other's full evaluation shows that such rewards exist."""
    rewards = np.random.default_rng(0).random((4000, 2)) + np.array([0.3, 0])
    rewards[:1, 0], rewards[1:4, 1] = 1000, 1000
    winners = [rankcore.race(Replay(rewards), range(2), 4000, higher_is_better=True, seed=s).best for s in range(20)]
    assert winners == [1] * 20


def test_a_leader_that_fails_brings_back_those_that_it_dropped():
    losses = np.random.default_rng(0).random((50_000, 3)) < [0.1, 0.3, 0.12]
    race, replay = rankcore.Race(range(2), len(losses), loss_range=(0, 1)), Replay(losses)
    assert race.run(replay).best == 0
    race.add(2)
    while batch := race.ask():
        if batch.candidate != 1 and race.standing(2).calls:
            race.fail(batch, "gone")
        else:
            race.tell(batch, replay(batch.candidate, batch.indices))
    result = race.result()
    assert (result.winners, result.decided, len(result.failures)) == ((1,), True, 2)


def test_asking_again_after_the_budget_is_spent_changes_nothing():
    race, replay = rankcore.Race(range(30), 5000, budget=3000), Replay(LOSSES)
    first = race.run(replay)
    assert 2990 < first.evaluations <= 3000 and race.run(replay) == first
    race.set_budget(None)
    assert race.run(replay).best == MEANS.argmin() and replay.asked.max() == 1


def test_ctrl_c_during_a_native_call_loses_nothing(monkeypatch):
    record, recorded = _native.RaceField.record, []

    def interrupted(*arguments):
        recorded.append(record(*arguments))
        if len(recorded) == 3:
            raise KeyboardInterrupt

    monkeypatch.setattr(_native.RaceField, "record", interrupted)
    race, replay = rankcore.Race(range(30), 5000), Replay(LOSSES)
    with pytest.raises(KeyboardInterrupt):
        race.run(replay)
    assert race.standing(2).evaluations == replay.asked[:, 2].sum()
    assert race.run(replay).best == MEANS.argmin() and replay.asked.max() == 1


def test_a_guide_from_two_full_evaluations_is_sound():
    for seed in range(20):
        losses = errors(np.random.default_rng(seed), 3000, 3, spread=0.4)
        race = rankcore.Race([], 3000, seed=seed)
        for known in 0, 1:
            race.add(known, losses[:, known])
        looks = [look for look in race.challenge(2, Replay(losses)).looks if look.evaluations > 50]
        assert all(losses[:, 2].mean() - 0.3 < look.low for look in looks)
