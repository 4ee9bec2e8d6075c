"""What other devices need, checked on stand-ins, since these tests must run without one."""

import contextlib
import types

import pytest

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils.data import TensorDataset  # noqa: E402

from rankcore._matrix import cuda_module  # noqa: E402
from rankcore._matrix.device_array import DeviceArray  # noqa: E402
from rankcore.torch import Fidelity, collect_losses, last_layer_gradients, seeded, train  # noqa: E402
from rankcore.torch.randomness import seed_device  # noqa: E402
from tests.support.torch_cases import network, tensors  # noqa: E402


@pytest.fixture(params=["mps", "cuda"])
def gpu(request, monkeypatch):
    """A back end whose generator is one on the CPU."""
    generator, backend = torch.Generator(), getattr(torch, request.param)
    monkeypatch.setattr(torch.accelerator, "is_available", lambda: True)
    monkeypatch.setattr(torch.accelerator, "current_accelerator", lambda **_: torch.device(request.param))
    monkeypatch.setattr(backend, "device_count", lambda: 1)
    monkeypatch.setattr(backend, "get_rng_state", lambda device: generator.get_state())
    monkeypatch.setattr(backend, "set_rng_state", lambda state, device: generator.set_state(state))
    monkeypatch.setattr(backend, "manual_seed" if request.param == "mps" else "manual_seed_all", generator.manual_seed)
    return types.SimpleNamespace(generator=generator, device=torch.device(request.param, 0))


def test_factories_are_seeded_on_the_gpu_and_its_generator_comes_back(gpu):
    draws = []

    def factory():
        draws.append(float(torch.rand((), generator=gpu.generator)))
        return network(0)

    for own_seed in 1, 2:
        before = gpu.generator.manual_seed(own_seed).get_state()
        collect_losses([factory, factory], tensors())
        with seeded(5):
            factory()
        assert torch.equal(gpu.generator.get_state(), before)
    assert draws[:3] == draws[3:] and len(set(draws)) == 3


def test_a_model_on_the_gpu_is_seeded_there(gpu):
    seeds = []
    for key in 1, 2, 1:
        with seeded(0):
            seed_device(gpu.device, key)
            seeds.append(gpu.generator.initial_seed())
    assert seeds[0] == seeds[2] != seeds[1]


def test_training_on_a_device_without_multi_tensor_kernels():
    """The meta device has none, like Apple's GPUs in some releases of PyTorch."""
    dataset = TensorDataset(torch.rand(8, 1, 2, 2), torch.arange(8) % 2)
    model = nn.Sequential(nn.Flatten(), nn.Linear(4, 2)).to("meta")
    assert not train(model, dataset, Fidelity(steps=2)).training


class OffTheCpu(torch.Tensor):
    is_cpu = False


@pytest.mark.parametrize("call", [collect_losses, last_layer_gradients])
@pytest.mark.parametrize("label", [-100, 6])
def test_labels_out_of_range_are_refused_on_any_device(call, label):
    inputs, targets = tensors().tensors
    targets[5] = label
    with pytest.raises(ValueError, match="from 0 to 5"):
        call([network(0)], TensorDataset(inputs, targets.as_subclass(OffTheCpu)))


def test_a_tensor_is_exported_while_its_own_gpu_is_current(monkeypatch):
    current = [0]

    @contextlib.contextmanager
    def device(number):
        current.append(number)
        yield
        current.pop()

    def import_dlpack(producer, number):
        assert current[-1] == number
        return None, (producer.data_ptr(), "float32", (2, 2), None)

    monkeypatch.setattr(torch.cuda, "device", device)
    monkeypatch.setattr(cuda_module, "compiled", lambda: types.SimpleNamespace(import_dlpack=import_dlpack))
    assert (DeviceArray.borrow(torch.eye(2), 1).device, current) == (1, [0])
