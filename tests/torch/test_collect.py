import copy
import random
import weakref

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils import data  # noqa: E402

from rankcore.torch import Checkpoint, collect_losses  # noqa: E402
from tests.support.torch_cases import Augmented, Counted, N, Poisoned, network, networks, plain_losses, tensors  # noqa: E402


def close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=1e-5, atol=1e-6)


def sorting_collate(examples):
    return data.default_collate(sorted(examples, key=lambda example: float(example[0][0])))


@pytest.mark.parametrize(
    "wrap",
    [
        lambda dataset: dataset,
        Counted,
        list,
        lambda dataset: data.DataLoader(dataset, 16, shuffle=True, drop_last=True),
        lambda dataset: data.DataLoader(Counted(dataset), 16, shuffle=True, drop_last=True, num_workers=2),
        lambda dataset: data.DataLoader(dataset, 16, collate_fn=lambda examples: data.default_collate(examples)),
        lambda dataset: data.DataLoader(dataset, batch_sampler=data.BatchSampler(data.RandomSampler(dataset), 9, True)),
    ],
)
def test_row_i_is_example_i(wrap):
    losses = collect_losses(networks(), wrap(tensors()))
    assert losses.dtype == np.float32
    close(losses, plain_losses(networks()))


@pytest.mark.parametrize("kind", [list, np.array, torch.tensor])
def test_nested_subsets(kind):
    dataset = data.Subset(data.Subset(tensors(), range(N - 1, -1, -1)), kind([5, 0, 7, 3]))
    close(collect_losses(networks(), dataset, batch_size=3), plain_losses(networks())[::-1][[5, 0, 7, 3]])


class Stream(data.IterableDataset):
    def __iter__(self):
        return iter(tensors())


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (data.DataLoader(tensors(), 8, sampler=data.SubsetRandomSampler(range(N))), "SubsetRandomSampler"),
        (data.DataLoader(tensors(), 8, sampler=data.RandomSampler(tensors(), replacement=True)), "repeat"),
        (data.DataLoader(tensors(), 8, sampler=data.RandomSampler(tensors(), num_samples=9)), "skip"),
        (data.DataLoader(tensors(), batch_sampler=[[1, 0], [2]]), "its own way"),
        (data.DataLoader(tensors(), batch_size=None), "its own way"),
        (data.DataLoader(tensors(), 8, collate_fn=sorting_collate), "reorders"),
        (data.DataLoader(tensors(), 8, collate_fn=lambda each: data.default_collate(each[1:])), "batch's 8 examples"),
        (Stream(), "iterable"),
        (data.DataLoader(Stream()), "iterable"),
        (tensors().tensors, "TensorDataset"),
        ([], "empty"),
        (data.TensorDataset(*tensors().tensors, torch.arange(N)), "forward"),
        (data.TensorDataset(torch.zeros(N, 4), torch.full((N,), 6)), "from 0 to 5"),
        (data.TensorDataset(torch.zeros(N, 4), torch.zeros(N)), "whole class number"),
    ],
)
def test_refused_data(dataset, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        collect_losses(networks(), dataset, "error")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"loss": nn.functional.cross_entropy}, "reduction='none'"),
        ({"loss": nn.CrossEntropyLoss(), "batch_size": 1}, "reduction='none'"),
        ({"loss": lambda outputs, targets: outputs}, "further axes"),
        ({"loss": "accuracy"}, "top5_error"),
        ({"loss": "top7_error"}, "7 classes"),
        ({"models": network(0)}, r"\[model\]"),
        ({"models": []}, "empty"),
        ({"models": [lambda: 3]}, "must return"),
        ({"models": [lambda x: x]}, "neither a torch.nn.Module nor a factory"),
        ({"models": [nn.Linear]}, "Linear is neither"),
        ({"models": [torch.relu]}, "relu is neither"),
        ({"models": [network(0).forward]}, "forward is neither"),
        ({"models": ["weights.pt"], "build": lambda width: network(0)}, "functools.partial"),
        ({"models": ["weights.pt"]}, "build="),
        ({"names": ["a", "b", "a"]}, "'a' repeats"),
        ({"names": ["a"]}, "each of the 3"),
        ({"batch_size": 0}, "batch_size"),
        ({"device": "cuda:99"}, "cannot be used"),
        ({"autocast": True}, "bfloat16"),
    ],
)
def test_refused_options(options, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        collect_losses(**{"models": networks(), "dataset": tensors(), **options})


@pytest.mark.parametrize(("loss", "k"), [("error", 1), ("top1_error", 1), ("top3_error", 3)])
def test_errors(loss, k):
    inputs, targets = tensors().tensors
    logits = network(0).eval()(inputs)
    expected = (logits > logits.gather(1, targets[:, None])).sum(1) >= k
    dataset = data.TensorDataset(inputs, targets[:, None].to(torch.uint8))
    np.testing.assert_array_equal(collect_losses([network(0)], dataset, loss)[:, 0], expected)


def test_a_constant_model_gains_nothing_from_ties():
    dataset = data.TensorDataset(torch.zeros(6, 6), torch.arange(6))
    assert collect_losses([nn.Identity()], dataset, "top2_error").sum() == 4


def test_any_task_and_batch_shape():
    examples = [{"x": inputs, "y": inputs.sum(), "id": "a"} for inputs, _ in tensors()]
    model, inputs = nn.Linear(4, 1), tensors().tensors[0]
    losses = collect_losses(
        [model],
        examples,
        nn.L1Loss(reduction="none"),
        forward=lambda net, batch: (net(batch["x"]), batch["y"][:, None]),
    )
    close(losses, (model(inputs) - inputs.sum(1, keepdim=True)).abs().detach())
    assert losses.loss_kind == "L1Loss"


def test_training_seeds_are_averaged():
    losses = collect_losses({"pair": [network(0), lambda: network(1)], "one": network(2)}, tensors())
    expected = plain_losses(networks())
    close(losses, np.column_stack([expected[:, :2].mean(1), expected[:, 2]]))
    assert losses.probe_names == ("pair", "one")


def test_checkpoints(tmp_path):
    from safetensors.torch import save_file

    paths = [tmp_path / name for name in ("0.pt", "1.pt", "2.safetensors")]
    torch.save(network(0).state_dict(), paths[0])
    torch.save({"epoch": 3, "state_dict": network(1).state_dict()}, paths[1])
    save_file(network(2).state_dict(), paths[2])
    close(collect_losses(paths, Counted(tensors()), build=network(9)), plain_losses(networks()))
    close(collect_losses([Checkpoint(paths[1], lambda: network(9))], tensors()), plain_losses([network(1)]))
    with pytest.raises(ValueError, match="does not fit"):
        collect_losses(paths, tensors(), build=nn.Linear(4, 6))
    torch.save(network(0), paths[0])
    with pytest.raises(ValueError, match=r"0\.pt.*never loaded"):
        collect_losses(paths, tensors(), build=network(9))


@pytest.mark.parametrize(("memory", "passes", "most_alive"), [(None, 1, 4), (0, 4, 1), (600, 2, 2)])
def test_probes_that_fit_in_memory_share_a_pass(memory, passes, most_alive):
    dataset, alive, counts = Counted(tensors()), weakref.WeakSet(), []

    def factory(seed):
        alive.add(model := network(seed))
        counts.append(len(alive))
        return model

    losses = collect_losses([lambda seed=seed: factory(seed) for seed in range(4)], dataset, memory=memory)
    close(losses, plain_losses(networks(4)))
    assert (dataset.reads, max(counts)) == (passes * N, most_alive)


def test_factories_that_reuse_one_module():
    shared = network(9)

    def factory(seed):
        shared.load_state_dict(network(seed).state_dict())
        return shared

    factories = [lambda seed=seed: factory(seed) for seed in range(3)]
    with pytest.raises(ValueError, match="memory=0"):
        collect_losses(factories, Counted(tensors()))
    close(collect_losses(factories, Counted(tensors()), memory=0), plain_losses(networks()))


def draws():
    return float(torch.rand(())), np.random.random(), random.random()  # noqa: NPY002


def reseed(seed):
    torch.manual_seed(seed), np.random.seed(seed), random.seed(seed)  # noqa: NPY002


@pytest.mark.parametrize("fails", [False, True])
def test_state_comes_back(fails):
    model = network(0)
    model[1].eval()
    before, seen = copy.deepcopy(model.state_dict()), []
    model.register_forward_hook(
        lambda *_: seen.append((not torch.is_grad_enabled(), any(each.training for each in model.modules())))
    )
    reseed(1)
    expected = draws()
    reseed(1)
    if fails:
        with pytest.raises(RuntimeError, match="in 'probe 1', on examples 0 to"):
            collect_losses([model, lambda: nn.Linear(9, 6)], Augmented())
    else:
        collect_losses([model, model, lambda: nn.Linear(4, 6)], Augmented())
    assert draws() == expected
    assert set(seen) == {(True, False)}
    assert [each.training for each in model.modules()] == [True, True, False, True, True]
    torch.testing.assert_close(model.state_dict(), before)
    model(tensors().tensors[0]).sum().backward()


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="PyTorch has no GPU")
def test_a_model_comes_back_from_the_gpu():
    models = networks()
    losses = collect_losses(models, tensors(), device="cuda")
    np.testing.assert_allclose(losses, plain_losses(models), atol=1e-3)


@pytest.mark.parametrize("wrap", [lambda dataset: dataset, Counted])
def test_a_model_that_changes_its_input_affects_nothing_else(wrap):
    dataset, vandal = tensors(), network(5)
    vandal.register_forward_pre_hook(lambda _, inputs: inputs[0].data.zero_())
    close(collect_losses([vandal, *networks()], wrap(dataset))[:, 1:], plain_losses(networks()))
    torch.testing.assert_close(dataset.tensors, tensors().tensors)


def test_augmentation_depends_only_on_the_seed_and_the_example():
    model = network(0)
    losses = collect_losses([model, lambda: network(0)], Augmented(), memory=0)
    np.testing.assert_array_equal(losses[:, 0], losses[:, 1])
    close(collect_losses([model], Augmented(), batch_size=7, workers=2), losses[:, :1])
    assert not np.allclose(collect_losses([model], Augmented(), seed=1), losses[:, :1])


def test_the_worker_hook_sees_the_users_dataset():
    def attach(_):
        data.get_worker_info().dataset.dataset = tensors()

    loader = data.DataLoader(Counted([None] * N), 32, num_workers=1, worker_init_fn=attach)
    close(collect_losses(networks(), loader), plain_losses(networks()))


def test_autocast():
    losses, exact = collect_losses(networks(), tensors(), autocast=torch.bfloat16), plain_losses(networks())
    assert 1e-5 < np.abs(losses - exact).max() < 0.1


@pytest.mark.parametrize("loss", ["cross_entropy", "error", "top2_error"])
def test_a_diverged_probe_is_named_and_the_others_are_kept(loss):
    models = {"a": network(0), "broken": Poisoned(), "b": network(1)}
    with pytest.warns(UserWarning, match="^'broken' diverged"):
        losses = collect_losses(models, tensors(), loss, batch_size=16)
    assert np.isnan(losses[:, 1]).all()
    kept = losses[:, np.isfinite(losses[0])]
    np.testing.assert_array_equal(kept, collect_losses(networks(2), tensors(), loss, batch_size=16))
    assert rankcore.select(kept, 10).probe_names == ("a", "b")


def test_the_kind_of_loss_survives_indexing_but_not_arithmetic():
    losses = collect_losses(networks(), tensors(), "error", names=["a", "b", "c"])
    assert (losses[:50, 1:].loss_kind, losses[:50, 1:].probe_names) == ("error", ("b", "c"))
    assert losses[[3, 4]].probe_names == ("a", "b", "c")
    assert type(1 - losses) is np.ndarray
    assert type(losses.mean()) is np.float32
    assert rankcore.select(losses.T, 10, example_axis=1).probe_names is None


def test_progress(capsys):
    collect_losses(networks(), tensors(), progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("through_data", [False, True])
def test_a_reloaded_network_is_refused(through_data):
    shared = network(9)

    def reloaded(seed):
        if through_data:
            shared[0].weight.data.copy_(network(seed)[0].weight)
        else:
            shared.load_state_dict(network(seed).state_dict())
        return nn.Sequential(shared)

    for models in (reloaded(seed)[0] for seed in range(3)), map(reloaded, range(3)):
        with pytest.raises(ValueError, match="reuses a module"):
            collect_losses(models, tensors())
    with pytest.raises(ValueError, match="changed the weights of 'probe 0'"):
        collect_losses([lambda seed=seed: reloaded(seed) for seed in range(3)], Counted(tensors()))
    close(collect_losses(map(network, range(3)), tensors()), plain_losses(networks()))


def test_lambdas_have_kinds_of_their_own():
    def column(k):
        return lambda outputs, _: outputs[:, k]

    losses = column(0), column(0), column(1), lambda outputs, _: outputs.sum(1)
    kinds = [collect_losses(networks(1), tensors(), loss).loss_kind for loss in losses]
    assert kinds[0] == kinds[1] and len(set(kinds)) == 3


@pytest.mark.parametrize("join", [np.hstack, np.column_stack, lambda parts: np.concatenate(parts, axis=1)])
def test_joining_keeps_what_agrees(join):
    one, other = (collect_losses(networks(2), tensors(), "error", names=list(names)) for names in ("ab", "cd"))
    assert (join([one, other]).loss_kind, join([one, other]).probe_names) == ("error", tuple("abcd"))
    assert (join([one, one]).loss_kind, join([one, one]).probe_names) == ("error", None)
    assert np.concatenate([one, one]).probe_names == ("a", "b")
    assert rankcore.select(join([one, collect_losses(networks(), tensors())]), 10).loss_kind is None


def test_unfit_models_and_devices_are_named():
    with pytest.raises(ValueError, match="'probe 0' has a LazyLinear"):
        collect_losses([nn.LazyLinear(6)], tensors())
    with pytest.raises(ValueError, match="'meta' holds no values"):
        collect_losses(networks(), tensors(), device="meta")
    with pytest.warns(UserWarning, match="without running statistics"):
        collect_losses([nn.Sequential(nn.Linear(4, 6), nn.BatchNorm1d(6, track_running_stats=False))], tensors())
