import dataclasses
import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")

from torch.utils import data  # noqa: E402

from rankcore.torch import CandidateLosses, Evaluator, class_histogram, collect_losses, evaluate  # noqa: E402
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
    score = evaluate(network(9), dataset, coreset, seed=4, verify=False)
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
        class_histogram(data.TensorDataset(labels, labels.float()), coreset, verify=False)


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


def within_classes():
    """An order that moves the examples and leaves every row its label."""
    labels, order = tensors().tensors[1].numpy(), np.arange(N)
    for label in range(6):
        order[labels == label] = np.roll(order[labels == label], 1)
    return order


@pytest.mark.parametrize("order", [np.random.default_rng(0).permutation(N), within_classes()])
@pytest.mark.parametrize("wrap", [lambda dataset: dataset, Counted, lambda dataset: data.DataLoader(dataset, 8)])
def test_a_reordered_dataset_is_refused(coreset, order, wrap):
    shuffled = wrap(data.TensorDataset(*tensors()[order]))
    for call in Evaluator, class_histogram, lambda *arguments: evaluate(network(9), *arguments):
        with pytest.raises(ValueError, match="in the order"):
            call(shuffled, coreset)


def test_examples_without_labels_are_known_by_their_inputs():
    inputs, loss = tensors().tensors[0], lambda outputs, _: outputs[:, 0]
    coreset = rankcore.select(collect_losses(networks(), data.TensorDataset(inputs, inputs), loss), 20)
    Evaluator(data.TensorDataset(inputs, inputs), coreset, loss)
    with pytest.raises(ValueError, match="is not the one"):
        Evaluator(data.TensorDataset(inputs + 1, inputs + 1), coreset, loss)


def test_a_saved_coreset_from_a_store_knows_its_examples(tmp_path):
    collect_losses(networks(), Augmented(), out=tmp_path / "store", seed=3)
    rankcore.select(tmp_path / "store", 20).save(tmp_path / "coreset.npz")
    coreset = rankcore.load(tmp_path / "coreset.npz")
    with warnings.catch_warnings(action="error"):
        Evaluator(Augmented(), coreset, seed=3, batch_size=7)
    with pytest.raises(ValueError, match="in the order"):
        Evaluator(data.Subset(Augmented(), range(N)[::-1]), coreset, seed=3)


@pytest.mark.parametrize("dataset", [Augmented(), data.TensorDataset(tensors().tensors[0] / 2, tensors().tensors[1])])
def test_the_same_examples_in_another_form_are_scored(coreset, dataset):
    expected = coreset.score(np.asarray(collect_losses([network(9)], dataset))[coreset.indices, 0])
    with pytest.warns(UserWarning, match="other inputs"):
        assert evaluate(network(9), dataset, coreset) == pytest.approx(expected, rel=1e-6)
    with warnings.catch_warnings(action="error"):
        assert evaluate(network(9), dataset, coreset, verify=False) == pytest.approx(expected, rel=1e-6)


def test_the_coreset_refuses_losses_of_another_kind_from_a_candidate(coreset):
    with pytest.raises(ValueError, match="'cross_entropy', not 'error'"):
        CandidateLosses(network, tensors(), "error")(1, coreset)
