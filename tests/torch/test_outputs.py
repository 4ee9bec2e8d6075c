"""Single logits, tokens and dict batches, with models that are not of transformers."""

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.data import TensorDataset  # noqa: E402

from rankcore.torch import collect_losses, race  # noqa: E402
from tests.support.torch_cases import network, plain_losses, tensors  # noqa: E402

LOGITS = torch.tensor([-80.0, -1.0, 0.0, 0.5, 2.0, 80.0])
TARGETS = torch.tensor([1, 0, 0, 0, 1, 0])


@pytest.mark.parametrize("logits", [LOGITS, LOGITS[:, None]])
@pytest.mark.parametrize("targets", [TARGETS, TARGETS.bool(), TARGETS.float(), TARGETS.float()[:, None]])
def test_a_single_logit(logits, targets):
    dataset = TensorDataset(logits, targets)
    expected = nn.functional.binary_cross_entropy_with_logits(LOGITS, TARGETS.float(), reduction="none")
    np.testing.assert_allclose(collect_losses([nn.Identity()], dataset, batch_size=5)[:, 0], expected, rtol=1e-6)
    assert collect_losses([nn.Identity()], dataset, "error")[:, 0].tolist() == [1, 0, 0, 1, 0, 1]


class Applying(nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, inputs):
        return self.function(inputs)


@pytest.mark.parametrize(
    "model",
    [
        nn.Sigmoid(),
        Applying(lambda inputs: torch.sigmoid(inputs).squeeze(1)),
        Applying(lambda inputs: {"logits": inputs.sigmoid_()}),
        Applying(nn.functional.sigmoid),
    ],
)
def test_a_final_sigmoid_gives_a_probability(model):
    dataset = TensorDataset(LOGITS[:, None], TARGETS)
    expected = nn.functional.binary_cross_entropy(LOGITS.sigmoid(), TARGETS.float(), reduction="none")
    np.testing.assert_allclose(collect_losses([model], dataset, batch_size=5)[:, 0], expected, rtol=1e-5)
    assert collect_losses([model], dataset, "error")[:, 0].tolist() == [1, 0, 0, 1, 0, 1]


@pytest.mark.parametrize("model", [nn.Identity(), Applying(lambda inputs: inputs * inputs.sigmoid())])
def test_logits_between_0_and_1_stay_logits(model):
    inputs = torch.linspace(0.1, 0.9, len(TARGETS))
    expected = nn.functional.binary_cross_entropy_with_logits(model(inputs), TARGETS.float(), reduction="none")
    np.testing.assert_allclose(collect_losses([model], TensorDataset(inputs, TARGETS))[:, 0], expected, rtol=1e-6)


@pytest.mark.parametrize("prepared", [torch.jit.script, lambda model: torch.compile(model, backend="eager")])
def test_a_compiled_sigmoid_is_seen_too(prepared):
    losses = collect_losses([prepared(nn.Sequential(nn.Sigmoid()))], TensorDataset(LOGITS, TARGETS), "error")
    assert losses[:, 0].tolist() == [1, 0, 0, 1, 0, 1]


def test_a_race_of_models_with_sigmoids_finds_the_best():
    inputs = torch.linspace(-1, 1, 200)
    models = {"off": Applying(lambda each: (each + 0.5).sigmoid()), "right": nn.Sigmoid()}
    assert race(models, TensorDataset(inputs, inputs > 0), "error").best == "right"


def test_bare_logits_are_not_scored_for_copying_their_tokens():
    class Bigram(nn.Embedding):
        def forward(self, input_ids):
            return super().forward(input_ids)

    model, ids = Bigram(12, 12), torch.arange(10)
    with pytest.raises(ValueError, match="labels repeat the input_ids"):
        collect_losses([model], [{"input_ids": ids, "labels": ids}] * 2)
    losses = collect_losses([model], [{"input_ids": ids, "labels": ids + 1}] * 2)[:, 0]
    np.testing.assert_allclose(losses, nn.functional.cross_entropy(model(ids), ids + 1).item(), rtol=1e-6)


def test_a_regression_is_not_taken_for_a_logit():
    with pytest.raises(ValueError, match="targets of 0 or 1"):
        collect_losses([nn.Identity()], TensorDataset(LOGITS, LOGITS.sigmoid()))


class ByKeyword(nn.Module):
    def __init__(self):
        super().__init__()
        self.inner = network(0)

    def forward(self, features):
        return {"logits": self.inner(features)}


@pytest.mark.parametrize("prepared", [lambda model: model, torch.jit.script])
def test_a_dicts_entries_go_to_the_arguments_of_their_names(prepared):
    examples = [{"features": inputs, "label": target, "row": 1} for inputs, target in tensors()]
    np.testing.assert_allclose(collect_losses([prepared(ByKeyword())], examples), plain_losses([network(0)]), rtol=1e-5)


def test_tokens_line_up_with_plain_logits():
    logits, labels = torch.arange(24.0).reshape(2, 3, 4).sin(), torch.tensor([[0, 3, -100], [1, 1, 2]])
    expected = [nn.functional.cross_entropy(*each) for each in zip(logits, labels, strict=True)]
    np.testing.assert_allclose(collect_losses([nn.Identity()], TensorDataset(logits, labels))[:, 0], expected, 1e-6)
    with pytest.raises(ValueError, match="either axis"):
        collect_losses([nn.Identity()], TensorDataset(logits[..., :3], labels))


def test_padding_is_refused_for_a_model_that_cannot_ignore_it():
    class Bag(nn.EmbeddingBag):
        def forward(self, input_ids):
            return super().forward(input_ids)

    examples = [{"input_ids": [1, 2, 3], "label": 0}, {"input_ids": [2], "label": 1}]
    with pytest.raises(ValueError, match="batch_size=1"):
        collect_losses([Bag(4, 2)], examples)
    assert np.isfinite(collect_losses([Bag(4, 2)], examples, batch_size=1)).all()
