"""Every call that runs a user's model gives it back as it was."""

import copy
import functools
import types

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.ao import quantization  # noqa: E402

from rankcore.torch import Evaluator, collect_losses, evaluate, faces, last_layer_gradients  # noqa: E402
from tests.support.torch_cases import N, network, plain_losses, tensors  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:.*reduce_range")

EVERY_ROW = rankcore.Coreset(np.arange(N), np.full(N, 1 / N), N)
CALLS = {
    "collect_losses": lambda model, size: collect_losses([model], tensors(), batch_size=size),
    "evaluate": lambda model, size: evaluate(model, tensors(), EVERY_ROW, batch_size=size),
    "Evaluator": lambda model, size: Evaluator(tensors(), EVERY_ROW, batch_size=size).losses(model),
    "gradients": lambda model, size: last_layer_gradients([model], tensors(), batch_size=size),
    "embed": lambda model, size: faces.embed(model, tensors(), batch_size=size)[0],
}
every_call = pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)


class Stateful(nn.Module):
    """Each kind of state shifts the input of the next batch, after `change` has altered it."""

    def __init__(self, change):
        super().__init__()
        self.change, self.calls, self.history, self.plain = change, 0, [], torch.zeros(4)
        self.helper, self.noise = types.SimpleNamespace(total=torch.zeros(4)), torch.Generator()
        self.weight, self.array = nn.Parameter(torch.zeros(4)), np.zeros(2)
        self.register_buffer("mean", torch.zeros(4))
        self.register_buffer("unsaved", torch.zeros(1), persistent=False)

    def shift(self):
        numbers = self.calls + len(self.history) + hasattr(self, "late") + self.noise.initial_seed() % 2
        numbers += float(self.array.sum())
        return self.plain + self.helper.total + self.weight + self.mean + self.unsaved.sum() + numbers

    def forward(self, inputs):
        outputs = inputs + self.shift()
        self.change(self)
        return outputs


CHANGES = {
    "buffer in place": lambda self: self.mean.add_(1),
    "buffer replaced": lambda self: setattr(self, "mean", self.mean + 1),
    "buffer resized": lambda self: self.unsaved.resize_(3).fill_(1),
    "buffer added": lambda self: self.register_buffer("late", torch.ones(1)),
    "weight through data": lambda self: self.weight.data.add_(1),
    "weight's data replaced": lambda self: setattr(self.weight, "data", self.weight + 1),
    "plain tensor": lambda self: self.plain.add_(1),
    "counter": lambda self: setattr(self, "calls", self.calls + 1),
    "numpy array": lambda self: self.array.fill(1),
    "list": lambda self: self.history.append(1),
    "helper": lambda self: self.helper.total.add_(1),
}


@every_call
@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_state_reaches_neither_the_next_batch_nor_the_user(call, change):
    model, steady = (nn.Sequential(Stateful(each), network(0)) for each in (change, lambda _: None))
    weight = model[0].weight
    np.testing.assert_allclose(call(model, 16), call(steady, 16), rtol=1e-6)
    torch.testing.assert_close(model.state_dict(), steady.state_dict())
    assert torch.equal(model[0].shift(), steady[0].shift()) and model[0].weight is weight


def test_state_comes_back_after_an_error_and_from_a_later_batch():
    seen = []

    def change(module):
        seen.append(torch.rand(1, generator=module.noise))
        if len(seen) == 3:
            module.mean.add_(1)
            raise KeyboardInterrupt

    model = Stateful(change)
    state = model.noise.get_state()
    with pytest.raises(KeyboardInterrupt):
        collect_losses([nn.Sequential(model, network(0))], tensors(), batch_size=10)
    assert not model.mean.any() and torch.equal(model.noise.get_state(), state)


@every_call
def test_a_model_that_caches_a_tensor_can_still_be_trained(call):
    @functools.cache
    def table(width):
        return torch.arange(1.0, width + 1)

    class Caching(nn.Linear):
        def forward(self, inputs):
            if not hasattr(self, "gain"):
                self.gain = self.bias.exp()
            return super().forward(inputs) * table(4) * self.gain

    model = nn.Sequential(Caching(4, 4), network(0))
    untouched = copy.deepcopy(model)
    call(model, 16)
    for each in model, untouched:
        each.eval()(tensors().tensors[0]).sum().backward()
    assert torch.equal(model[0].bias.grad, untouched[0].bias.grad)


def test_a_call_within_a_training_step_keeps_its_graph_and_gradients():
    model = network(0).eval()
    loss = model(tensors().tensors[0]).sum()
    loss.backward(retain_graph=True)
    first = model[0].weight.grad.clone()
    collect_losses([model], tensors())
    loss.backward()
    torch.testing.assert_close(model[0].weight.grad, 2 * first)


@pytest.mark.parametrize("version", [0, 1], ids=["separate", "fused"])
@pytest.mark.parametrize("name", ["collect_losses", "Evaluator"])
def test_observers_do_not_learn_from_the_evaluation_data(name, version):
    model = nn.Sequential(quantization.QuantStub(), nn.Linear(4, 8), nn.ReLU(), nn.Linear(8, 6))
    model.qconfig = quantization.get_default_qat_qconfig(version=version)
    model = quantization.prepare_qat(model)
    model(tensors(1).tensors[0] / 4)
    before, frozen = copy.deepcopy(model.state_dict()), copy.deepcopy(model).apply(quantization.disable_observer)
    for size in 16, 16, N:
        np.testing.assert_allclose(CALLS[name](model, size).ravel(), plain_losses([frozen]).ravel(), rtol=1e-5)
    torch.testing.assert_close(model.state_dict(), before)


class Counting(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("count", torch.zeros(()))

    def forward(self, inputs):
        self.count = self.count + 1
        return inputs * self.count


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_a_scripted_model():
    model = torch.jit.script(nn.Sequential(Counting(), network(0)))
    np.testing.assert_allclose(collect_losses([model], tensors(), batch_size=16), plain_losses([network(0)]), rtol=1e-5)
    assert model.state_dict()["0.count"] == 0


@pytest.mark.filterwarnings("ignore:.*(quantiz|deprecated)")
def test_models_with_unusual_tensors():
    quantised = quantization.quantize_dynamic(network(0).eval())
    odd = network(0)
    odd.sparse, odd.tiny, odd.wide = (
        torch.eye(3).to_sparse(),
        torch.ones(2).to(torch.float8_e5m2),
        torch.ones(1).expand(5),
    )
    odd.codes, odd.kind = torch.quantize_per_tensor(torch.ones(2), 1.0, 0, torch.qint8), nn.Linear
    with torch.inference_mode():
        frozen = network(0)
    losses = collect_losses([quantised, odd, frozen], tensors())
    np.testing.assert_allclose(losses, plain_losses([quantised, network(0), network(0)]), rtol=1e-5)


def test_models_that_refer_to_each_other():
    models = [network(0), network(1)]
    models[0].family = models[1].family = models
    losses = collect_losses(models, tensors(), batch_size=16)
    np.testing.assert_allclose(losses, plain_losses([network(0), network(1)]), rtol=1e-5)
    assert all(module.training for model in models for module in model.modules())
