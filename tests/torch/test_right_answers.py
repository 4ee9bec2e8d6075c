import pickle

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")

from rankcore.torch import Evaluator, collect_losses  # noqa: E402


@pytest.fixture(scope="module")
def task():
    """Noisy copies of a teacher, with their probabilities for the teacher's classes."""
    generator = torch.Generator().manual_seed(0)
    inputs, teacher = torch.randn(1500, 12, generator=generator), torch.randn(3, 12, generator=generator)
    labels, models = (inputs @ teacher.T + torch.randn(1500, 3, generator=generator)).argmax(1), []
    for noise in np.linspace(0.1, 0.6, 14):
        models.append(model := torch.nn.Linear(12, 3, bias=False).requires_grad_(False))
        model.weight.copy_(teacher + noise * torch.randn(3, 12, generator=generator))
    expected = np.column_stack([model(inputs).softmax(1)[torch.arange(1500), labels] for model in models])
    return torch.utils.data.TensorDataset(inputs, labels), models, expected


@pytest.mark.parametrize("stored", [False, True])
def test_errors_come_with_the_probabilities_of_the_right_answers(task, tmp_path, stored):
    dataset, models, expected = task
    out = tmp_path / "store" if stored else None
    collect_losses(models[:3], dataset, "error", out=out)
    losses = collect_losses(models, dataset, "error", out=out)
    np.testing.assert_allclose(pickle.loads(pickle.dumps(losses)).probabilities, expected, atol=1e-6)
    explicit = rankcore.select(np.asarray(losses), 100, probabilities=losses.probabilities)
    assert rankcore.select(out or losses, 100).link == explicit.link
    assert collect_losses(models, dataset).probabilities is None


def test_an_evaluator_uses_them_unasked(task):
    dataset, models, expected = task
    losses = collect_losses(models, dataset, "error")
    coreset = rankcore.select(losses[:, 1:-1], 100)
    evaluator, cells = Evaluator(dataset, coreset, "error"), np.ix_(coreset.indices, [0, -1])
    scores = coreset.score(np.asarray(losses)[cells], expected[cells])
    assert scores != pytest.approx(coreset.score(np.asarray(losses)[cells]))
    assert [evaluator(models[0]), evaluator(models[-1])] == pytest.approx(scores)
    pair = evaluator.losses(models[0]), evaluator.losses(models[-1])
    assert coreset.rank(np.column_stack(pair)).scores == pytest.approx(scores)
    assert coreset.compare(*pair).margin == pytest.approx(scores[0] - scores[1])


def test_seeds_are_averaged_and_a_diverged_probe_has_none(task):
    dataset, models, expected = task
    broken = torch.nn.Linear(12, 3).requires_grad_(False)
    broken.weight.fill_(torch.nan)
    with pytest.warns(UserWarning, match="diverged"):
        losses = collect_losses([models[:2], broken], dataset, "error")
    np.testing.assert_allclose(losses.probabilities[:, 0], expected[:, :2].mean(1), atol=1e-6)
    assert np.isnan(losses.probabilities[:, 1]).all()


def test_sequences_have_none_and_keep_their_plain_scores():
    generator = torch.Generator().manual_seed(0)
    dataset = torch.utils.data.TensorDataset(*torch.randint(4, (2, 200, 5), generator=generator))
    models = [torch.nn.Embedding.from_pretrained(torch.randn(4, 4, generator=generator)) for _ in range(8)]
    losses = collect_losses(models, dataset, "error")
    assert np.isnan(losses.probabilities).all()
    coreset = rankcore.select(losses, 50)
    plain = coreset.score(np.asarray(losses)[coreset.indices, 0])
    assert Evaluator(dataset, coreset, "error")(models[0]) == pytest.approx(plain)
