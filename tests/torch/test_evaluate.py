import dataclasses
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")

from torch.utils import data  # noqa: E402

from rankcore.torch import Evaluator, class_histogram, collect_losses, evaluate  # noqa: E402
from rankcore.torch.data import open_dataset  # noqa: E402
from tests.support.torch_cases import Augmented, Counted, N, Poisoned, network, networks, plain_losses, tensors  # noqa: E402


@pytest.fixture(scope="module")
def coreset():
    return rankcore.select(collect_losses(networks(6), tensors()), 20)


@pytest.mark.parametrize(
    "dataset", [tensors(), Counted(tensors()), data.DataLoader(tensors(), 7, shuffle=True, drop_last=True), Augmented()]
)
def test_evaluate_is_the_coresets_score(coreset, dataset):
    coreset = dataclasses.replace(coreset, example_digests=None)
    expected = coreset.score(collect_losses([network(9)], dataset, seed=4)[coreset.indices, 0])
    score = evaluate(network(9), dataset, coreset, seed=4)
    assert type(score) is float
    assert score == pytest.approx(expected, rel=1e-6)


def test_an_evaluator_decodes_once_and_keeps_its_tensors_intact(coreset):
    dataset, vandal, model = Counted(tensors()), network(5), network(9)
    vandal.register_forward_pre_hook(lambda _, inputs: inputs[0].zero_())
    evaluator, state = Evaluator(dataset, coreset, batch_size=8), torch.get_rng_state()
    evaluator(vandal)
    np.testing.assert_allclose(evaluator.losses(model), plain_losses([network(9)])[coreset.indices, 0], rtol=1e-5)
    assert dataset.reads == len(coreset)
    assert model.training
    assert torch.equal(torch.get_rng_state(), state)


def test_the_coreset_remembers_the_kind_of_loss():
    coreset = rankcore.select(collect_losses(networks(), tensors(), "error"), 20)
    assert coreset.loss_kind == "error"
    with pytest.raises(ValueError, match="'error', not 'cross_entropy'"):
        evaluate(network(9), tensors(), coreset)


def test_a_callable_can_stand_for_a_kind(coreset):
    coreset, loss = dataclasses.replace(coreset, loss_kind="cross_entropy"), torch.nn.CrossEntropyLoss(reduction="none")
    with pytest.raises(ValueError, match="loss_kind='cross_entropy'"):
        evaluate(network(9), tensors(), coreset, loss)
    score = evaluate(network(9), tensors(), coreset, loss, loss_kind="cross_entropy")
    assert score == evaluate(network(9), tensors(), coreset)


def test_refusals(coreset):
    with pytest.raises(ValueError, match="from 100 examples, not 20"):
        evaluate(network(9), data.Subset(tensors(), coreset.indices), coreset)
    with pytest.raises(ValueError, match="higher is better"):
        evaluate(network(9), tensors(), dataclasses.replace(coreset, higher_is_better=True))
    with pytest.raises(TypeError, match=r"rankcore\.select"):
        evaluate(network(9), tensors(), coreset.indices)
    with pytest.raises(ValueError, match="example 70 is nan"):
        evaluate(Poisoned(), tensors(), rankcore.Coreset(np.array([3, 70]), np.array([0.5, 0.5]), N), "error")


def test_class_histogram(coreset):
    labels = tensors().tensors[1]
    assert class_histogram(Counted(tensors()), coreset) == Counter(labels[coreset.indices].tolist())
    small = rankcore.Coreset(np.array([0, 3, 1]), np.array([0.5, 0.25, 0.25]), 4)
    assert class_histogram(np.array(["b", "a", "c", "b"]), small) == {"a": 1, "b": 2, "c": 0}
    assert class_histogram([7, 2, 5, 7], small) == {2: 1, 5: 0, 7: 2}
    assert class_histogram(torch.tensor([7, 2, 5, 7]), small, weighted=True) == {2: 0.25, 5: 0, 7: 0.75}
    with pytest.raises(ValueError, match="not class numbers"):
        class_histogram(data.TensorDataset(labels, labels.float()), coreset)


def test_without_torch_the_import_gives_the_pip_line():
    code = "import sys; sys.modules['torch'] = None; import rankcore.store, rankcore.torch"
    assert "pip install torch" in subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr


def test_another_split_of_the_same_length_is_refused():
    splits, models = (
        open_dataset(seed=1),
        [torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 10)) for _ in "abc"],
    )
    losses = collect_losses(models, splits.evaluation)
    coreset = rankcore.select(losses, 20, example_ids=splits.ids)
    assert type(splits.evaluation) is data.TensorDataset
    assert evaluate(models[0], splits.evaluation, coreset) == pytest.approx(coreset.score(losses[coreset.indices, 0]))
    for other in open_dataset().evaluation, data.Subset(splits.evaluation, range(coreset.n)[::-1]):
        with pytest.raises(ValueError, match="in the coreset"):
            evaluate(models[0], other, coreset)
