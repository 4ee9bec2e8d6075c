import functools
from collections import Counter

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.data import TensorDataset  # noqa: E402

from rankcore.torch import BestSoFar, Checkpoint, collect_losses, race, seeded  # noqa: E402
from tests.support.torch_cases import Counted  # noqa: E402

N = 4000
with seeded(0):
    INPUTS, NOISE = torch.randn(N, 3), torch.randn(3, 3)
DATASET = TensorDataset(INPUTS, INPUTS.argmax(1))
DAMAGES = [0.8, 0.5, 0.05, 1.5, 0.3]
BEST = 2


def damaged(damage, model=None):
    model = model or nn.Linear(3, 3, bias=False)
    model.weight.data.copy_(5 * (torch.eye(3) + damage * NOISE))
    return model


def field():
    return [damaged(each) for each in DAMAGES]


@pytest.mark.parametrize("loss", ["cross_entropy", "error"])
def test_the_best_module_comes_out_and_all_are_left_as_they_were(loss):
    models, dataset, state = field(), Counted(DATASET), torch.get_rng_state()
    result = race(models, dataset, loss)
    assert result.best is models[BEST] and result.standings[0].name == f"model {BEST}"
    assert result.saving > 2 and dataset.reads < result.evaluations + 20
    assert all(model.training for model in models) and torch.equal(state, torch.get_rng_state())
    if loss == "error":
        assert result.standings[0].evaluations < N, "errors have a known range, so a clear winner stops early"
    else:
        assert result.standings[0].estimate == pytest.approx(np.asarray(collect_losses([result.best], DATASET)).mean())


def test_checkpoints_are_named_by_their_paths_and_a_damaged_one_is_reported(tmp_path):
    paths = [tmp_path / f"{place}.pt" for place in range(len(DAMAGES))]
    for model, path in zip(field(), paths, strict=True):
        torch.save(model.state_dict(), path)
    paths[0].write_bytes(b"cut short")
    entries = [*paths[:-1], Checkpoint(paths[-1], damaged(0))]
    with pytest.warns(UserWarning, match="failed"):
        result = race(iter(entries), DATASET, build=damaged(0), top=2, journal=tmp_path / "journal")
    assert result.winners == (paths[BEST], entries[-1])
    assert {each.name for each in result.standings} == set(map(str, paths))
    assert [each.candidate for each in result.failures] == paths[:1]


def test_a_model_is_built_once_if_it_fits_and_loading_makes_calls_larger():
    builds = Counter()

    def build(damage):
        builds[damage] += 1
        return damaged(damage)

    factories = {damage: functools.partial(build, damage) for damage in DAMAGES}
    result = race(factories, DATASET)
    assert result.best == DAMAGES[BEST] and set(builds.values()) == {1}
    builds.clear()
    assert race(factories, DATASET, memory=0).standings == result.standings
    assert builds == {each.candidate: each.calls for each in result.standings}
    smallest = [min(each.evaluations for each in raced.standings) for raced in (race(field(), DATASET), result)]
    assert smallest[0] < smallest[1]


def test_factories_may_reload_one_network():
    shared = damaged(0)
    factories = {damage: functools.partial(damaged, damage, shared) for damage in DAMAGES}
    separate = {damage: functools.partial(damaged, damage) for damage in DAMAGES}
    assert race(factories, DATASET).standings == race(separate, DATASET).standings
    with pytest.warns(UserWarning, match="in the race itself"):
        race([shared, factories[0.8]], DATASET)
    with pytest.raises(ValueError, match="reuses a module"):
        race((damaged(damage, shared) for damage in DAMAGES), DATASET)


def test_training_seeds_are_averaged():
    seeds = [damaged(0.1), damaged(0.2)]
    result = race([seeds, damaged(0.9)], DATASET)
    assert result.best is seeds
    assert result.standings[0].estimate == pytest.approx(np.asarray(collect_losses([seeds], DATASET)).mean())


def test_a_cost_is_asked_of_the_mapping_s_keys():
    result = race(dict(zip(DAMAGES, field(), strict=True)), DATASET, cost=lambda damage: 1 / damage, max_cost=10)
    assert result.best == 0.3 and result.standings[-1].fate == "too costly"


def test_a_journal_resumes_and_forgets_a_model_that_has_changed(tmp_path):
    journal, models = tmp_path / "journal", field()
    first, stored = race(models, DATASET, journal=journal), journal.read_bytes()
    assert race(models, DATASET, journal=journal).standings == first.standings
    assert journal.read_bytes() == stored
    damaged(2.0, models[BEST])
    assert race(models, DATASET, journal=journal).best is models[4]
    models[4].register_forward_hook(lambda _, __, logits: -logits)  # Its weights and its repr are as they were.
    assert race(models, DATASET, journal=journal).best is models[1]


def test_a_journal_refuses_other_data_and_other_losses(tmp_path):
    journal, targets = tmp_path / "journal", DATASET.tensors[1].clone()
    race(field(), Counted(DATASET), journal=journal)
    stored, targets[1] = journal.read_bytes(), (targets[1] + 1) % 3
    for dataset, options in [
        (TensorDataset(INPUTS, targets), {}),
        (DATASET, {"loss": "error"}),
        (DATASET, {"forward": lambda model, batch: (model(batch[0] * 2), batch[1])}),
        (DATASET, {"autocast": torch.bfloat16}),
    ]:
        with pytest.raises(ValueError, match="label"):
            race(field(), Counted(dataset), journal=journal, **options)
    assert journal.read_bytes() == stored


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"higher_is_better": True}, "lower 'cross_entropy' is better"),
        ({"confidnce": 0.9}, "no option 'confidnce'"),
        ({"device": "nowhere"}, "cannot be used"),
        ({"cost": 3}, "function"),
        ({"loss": "top5_error"}, "every candidate failed.*5 classes"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        race(field(), DATASET, **options)


@pytest.mark.parametrize("loss", ["cross_entropy", "error"])
def test_a_training_loop_hands_over_one_changing_module(loss):
    best, model = BestSoFar(DATASET, loss), damaged(0)
    standings = [best.challenge(damaged(damage, model), damage) for damage in DAMAGES]
    assert [each.fate for each in standings] == ["won", "won", "won", "dropped", "dropped"]
    assert standings[3].evaluations < N / 2 and model.training
    exact = np.asarray(collect_losses(field()[:3], DATASET, loss)).mean(0, float)
    assert [each.estimate for each in standings[:3]] == pytest.approx(exact)
    assert best.result().best == DAMAGES[BEST]


def test_a_training_loop_goes_on_after_an_error_or_nan():
    best = BestSoFar(DATASET)
    with pytest.raises(RuntimeError, match="shapes"):
        best.challenge(nn.Linear(2, 3))
    assert [best.challenge(damaged(damage)).fate for damage in (0.5, np.nan, 0.1)] == ["won", "failed", "won"]
    assert best.result().best == 3
