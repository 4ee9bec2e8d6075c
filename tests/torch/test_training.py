import gc
import random
import weakref

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from sklearn.datasets import load_digits  # noqa: E402
from torch import nn  # noqa: E402
from torch.utils.data import DataLoader, Subset, TensorDataset  # noqa: E402

from rankcore.search.spaces import SPACES, MacroSpace, SupernetSpace  # noqa: E402
from rankcore.store.reader import LossStore  # noqa: E402
from rankcore.torch import collect_losses, probe_trainer  # noqa: E402
from rankcore.torch.data import open_dataset  # noqa: E402
from rankcore.torch.faces import margin_softmax  # noqa: E402
from rankcore.torch.probes import near_ties, train_probes  # noqa: E402
from rankcore.torch.supernet import Supernet, calibration_images  # noqa: E402
from rankcore.torch.training import Fidelity, seeded, train  # noqa: E402
from rankcore.torch.training_batches import augmented  # noqa: E402

PIXELS, LABELS = load_digits(return_X_y=True)
IMAGES, LABELS = torch.tensor(PIXELS / 16).float().view(-1, 1, 8, 8), torch.tensor(LABELS)
TRAIN, EVAL = TensorDataset(IMAGES[:1400], LABELS[:1400]), TensorDataset(IMAGES[1400:], LABELS[1400:])
SMALL = MacroSpace(stages=2, depths=(1,), widths=(4, 8), kernels=(3,))
SHARED = SupernetSpace(stages=2, depth=1)
BRIEF = Fidelity(steps=2, batch_size=16)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


class Trainings(list):
    """Weak references to the models trained. Training number `stop_at` is interrupted."""

    stop_at = None

    def __call__(self, model, *arguments, **options):
        if len(self) == self.stop_at:
            self.stop_at = None
            raise KeyboardInterrupt
        self.append(weakref.ref(model))
        return train(model, *arguments, **options)


@pytest.fixture
def trainings(monkeypatch):
    monkeypatch.setattr(probe_trainer, "train", recorder := Trainings())
    return recorder


def linear():
    with seeded(0):
        return nn.Sequential(nn.AdaptiveAvgPool2d(8), nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, 10))


def batches_seen(dataset, fidelity, **options):
    model, images, targets = linear(), [], []
    model.register_forward_pre_hook(lambda _, inputs: images.append(inputs[0]))
    train(model, dataset, fidelity, loss=lambda outputs, y: targets.append(y) or outputs.square(), **options)
    return torch.stack(images), torch.stack(targets)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *(("macro", {"stages": 2, "widths": (8,), "blocks": (block,)}) for block in MacroSpace().blocks),
        ("macro", {"stages": 2, "widths": (8,), "depths": (1,), "cell": True}),
        ("nasbench201", {}),
        ("nasbench101", {}),
        ("supernet", {}),
    ],
    ids=str,
)
def test_the_networks_of_every_space_learn(name, options):
    space = SPACES[name](**options)
    probes = train_probes(space, TRAIN, EVAL, 1, Fidelity(80, batch_size=32), loss="error")
    assert probes.losses.shape == (len(EVAL), 1) and probes.losses.mean() < 0.35
    assert tuple(map(space.parse, probes.names)) == probes.architectures
    assert probes.costs.tolist() == [space.cost(arch, 1, 10, 8) for arch in probes.architectures]


def test_training_depends_on_its_seed_alone_and_leaves_the_global_generators():
    class Noisy(list):
        def __getitem__(self, row):
            return IMAGES[row] + random.random() + torch.rand(()), int(LABELS[row])

    def weights(seed):
        torch.rand(1), random.random()
        before = torch.get_rng_state().tolist(), random.getstate()
        with torch.no_grad():
            model = train(linear(), Noisy(range(99)), Fidelity(3, augmentation=True), seed=seed)
        assert before == (torch.get_rng_state().tolist(), random.getstate()) and not model.training
        return model[-1].weight

    assert torch.equal(weights(1), weights(1)) and not torch.equal(weights(1), weights(2))


def test_a_fidelity_sets_the_batches():
    numbered = TensorDataset(IMAGES[:200], torch.arange(200))
    fidelity = Fidelity(epochs=2, resolution=12, batch_size=25, data_fraction=0.5)
    images, rows = batches_seen(numbered, fidelity)
    assert images.shape == (8, 25, 1, 12, 12)
    assert rows.unique(return_counts=True)[1].tolist() == [2] * 100
    assert torch.equal(rows.unique(), batches_seen(numbered, fidelity, seed=1)[1].unique())
    assert batches_seen(Subset(numbered, range(5)), Fidelity(steps=3))[1].shape == (3, 5)


def test_augmentation_shifts_each_image_on_its_own():
    dots = torch.zeros(200, 1, 8, 8)
    dots[:, :, 4, 4] = 1
    places = augmented(dots, np.random.default_rng(0)).nonzero()[:, 2:]
    assert len(places) == 200 and len(places.unique(dim=0)) == 9 and (places - 4).abs().max() == 1


@pytest.mark.parametrize("wrap", [lambda data: data, list, lambda data: Subset(data, range(199, -1, -1))])
def test_balancing_draws_a_rare_class_as_often(wrap):
    skewed = wrap(TensorDataset(IMAGES[:200], (torch.arange(200) < 10).long()))
    assert batches_seen(skewed, Fidelity(20))[1].float().mean() < 0.1
    assert 0.45 < batches_seen(skewed, Fidelity(20), balance_classes=True)[1].float().mean() < 0.55


def test_a_loss_module_is_trained_too():
    loss, _ = margin_softmax(10)(10)
    before = loss.centres.detach().clone()
    train(linear(), TRAIN, BRIEF, loss=loss)
    assert not torch.equal(before, loss.centres)


@pytest.mark.parametrize("space", [SMALL, SHARED])
def test_margin_softmax_probes_are_scored_on_classes(space):
    fidelity = Fidelity(120, batch_size=32)
    probes = train_probes(space, TRAIN, EVAL, 1, fidelity, loss="error", train_loss=margin_softmax(16, margin=0.1))
    assert probes.losses.mean() < 0.4


@pytest.mark.parametrize(
    "options", [{"steps": 1, "epochs": 1}, {"steps": 0}, {"resolution": 4}, {"batch_size": 1}, {"data_fraction": 1.5}]
)
def test_a_bad_fidelity_is_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        Fidelity(**options)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"train_data": TensorDataset(IMAGES[:1], LABELS[:1])}, "at least 2 examples"),
        ({"train_data": TensorDataset(IMAGES.byte(), LABELS)}, "must be floats"),
        ({"train_data": TensorDataset(IMAGES[:, 0], LABELS)}, "channels, height, width"),
        ({"train_data": TensorDataset(IMAGES, LABELS - 1)}, "class number"),
        ({"train_data": TensorDataset(IMAGES, LABELS % 5)}, "eval_data has class 9"),
        ({"train_data": DataLoader(TRAIN)}, "not DataLoader"),
        ({"eval_data": TensorDataset(IMAGES.expand(-1, 3, 8, 8), LABELS)}, "3 channels"),
        ({"eval_data": TRAIN}, "eval_data is train_data"),
        ({"space": "macro"}, "must be a Space"),
        ({"loss": "hinge"}, "loss must be"),
        ({"count": 0}, "count"),
        ({"measure": "joules"}, "measure"),
    ],
)
def test_bad_input_is_refused_before_any_training(change, message, trainings, tmp_path):
    usual = {"space": SMALL, "train_data": TRAIN, "eval_data": EVAL, "count": 2, "fidelity": BRIEF}
    with pytest.raises((ValueError, TypeError), match=message):
        train_probes(**usual | change, out=tmp_path / "store")
    assert not trainings and not any(tmp_path.iterdir())


def test_labels_beyond_the_model_are_refused():
    with pytest.raises(ValueError, match="from 0 to 9"):
        train(linear(), TensorDataset(IMAGES, LABELS + 5), BRIEF)


def test_a_supernet_step_trains_one_path():
    supernet = Supernet(SHARED, 1, 10)
    supernet(IMAGES[:4]).sum().backward()
    for slot in supernet.slots:
        assert sum(any(part.grad is not None for part in choice.parameters()) for choice in slot) <= 1
    with pytest.raises(ValueError, match="subnet"):
        supernet.eval()(IMAGES[:4])


def test_a_subnet_is_a_recalibrated_copy():
    with seeded(0):
        supernet = train(Supernet(SHARED, 1, 10), TRAIN, Fidelity(10))
    arch, images = SHARED.parse("e3k5-skip"), calibration_images(TRAIN, BRIEF)
    before = {name: value.clone() for name, value in supernet.state_dict().items()}
    subnet = supernet.subnet(arch, images)
    assert all(torch.equal(value, before[name]) for name, value in supernet.state_dict().items())
    standalone = SHARED.build(arch, 1, 10)
    standalone.load_state_dict(subnet.state_dict())
    # With the right statistics, eval mode gives what the batch's own statistics give.
    torch.testing.assert_close(subnet(images), standalone.train()(images), atol=1e-2, rtol=0)


def test_probes_are_evaluated_at_the_fidelity_within_budget():
    fidelity = Fidelity(2, resolution=12)
    probes = train_probes(SMALL, TRAIN, EVAL, 3, fidelity, max_cost=2000, measure="parameters", diverse=True)
    network = probes.model(2)[1]
    assert sum(part.numel() for part in network.parameters()) == probes.costs[2] <= probes.costs.max() <= 2000
    larger = TensorDataset(nn.functional.interpolate(IMAGES[1400:], 12, mode="bilinear"), LABELS[1400:])
    np.testing.assert_allclose(collect_losses([network], larger)[:, 0], probes.losses[:, 2], atol=1e-5)


def test_one_probe_is_held_at_a_time(trainings):
    alive = []

    def loss(outputs, targets):
        gc.collect()
        alive.append(sum(model() is not None for model in trainings))
        return outputs[:, 0]

    train_probes(SMALL, TRAIN, Subset(EVAL, range(9)), 3, BRIEF, loss=loss)
    assert alive == [1, 1, 1]


def test_near_ties_are_neighbours_within_the_noise():
    noise = np.random.default_rng(0).normal(size=(400, 5))
    assert near_ties(noise - noise.mean(0) + [3, 1, np.nan, 3.05, 2]) == [0, 3]


@pytest.mark.parametrize("space", [SMALL, SHARED])
def test_tied_probes_average_further_seeds(space, trainings):
    few = Subset(EVAL, range(40))
    probes = train_probes(space, TRAIN, few, 5, BRIEF, tie_seeds=2)
    tied = np.flatnonzero(probes.seeds == 3)
    assert len(trainings) == (3 if space is SHARED else 5 + 2 * len(tied))
    trainer = probe_trainer.ProbeTrainer(space, TRAIN, BRIEF, None, False, None)
    runs = [collect_losses([trainer.model(arch, seed) for arch in probes.architectures], few) for seed in range(3)]
    assert tied.tolist() == near_ties(runs[0]) != []
    np.testing.assert_allclose(probes.losses, np.where(probes.seeds == 3, np.mean(runs, 0), runs[0]), rtol=1e-5)


@pytest.mark.parametrize(("space", "tie_seeds", "stop_at"), [(SMALL, 0, 2), (SMALL, 1, 5), (SHARED, 1, 1)])
def test_an_interrupted_run_resumes_without_training_twice(space, tie_seeds, stop_at, trainings, tmp_path):
    def run(out):
        return train_probes(space, TRAIN, EVAL, 4, BRIEF, loss="error", tie_seeds=tie_seeds, out=out)

    expected, needed = run(None), len(trainings)
    trainings.clear()
    trainings.stop_at = stop_at
    with pytest.raises(KeyboardInterrupt):
        run(tmp_path)
    assert LossStore(tmp_path).unfinished
    for probes in run(tmp_path), run(tmp_path):
        assert np.array_equal(probes.losses, expected.losses) and np.array_equal(probes.seeds, expected.seeds)
        assert probes.losses.loss_kind == "error"
        probes.model(0)
    assert len(trainings) == needed
    table = LossStore(tmp_path).table()
    assert table.probe_names == expected.names and np.array_equal(table.labels, LABELS[1400:])


@pytest.mark.parametrize("space", [SMALL, SHARED])
def test_a_store_takes_further_probes_of_the_same_recipe_only(space, trainings, tmp_path):
    usual = {"space": space, "train_data": TRAIN, "eval_data": EVAL, "count": 3, "fidelity": BRIEF}
    train_probes(**usual | {"count": 2}, out=tmp_path)
    extended = train_probes(**usual, out=tmp_path)
    assert len(trainings) == (1 if space is SHARED else 3)
    assert np.array_equal(extended.losses, train_probes(**usual).losses)
    changes = {
        "space": SPACES["nasbench201"](),
        "train_data": Subset(TRAIN, range(999)),
        "fidelity": Fidelity(3),
        "train_loss": margin_softmax(10),
        "balance_classes": True,
        "seed": 1,
        "tie_seeds": 1,
    }
    for name, value in changes.items():
        with pytest.raises(ValueError, match=f"another {name}"):
            train_probes(**usual | {name: value}, out=tmp_path)


@pytest.mark.parametrize("tie_seeds", [0, 1])
def test_a_diverged_probe_is_named_and_the_others_are_kept(tie_seeds, tmp_path):
    class Unstable(MacroSpace):
        def build(self, arch, channels, classes):
            network = super().build(arch, channels, classes)
            if arch.head == "mlp":
                nn.init.constant_(network[-1].bias, np.inf)
            return network

    with pytest.warns(UserWarning, match="mlp.* diverged"):
        probes = train_probes(Unstable(2, (1,), (4,)), TRAIN, EVAL, 5, BRIEF, tie_seeds=tie_seeds, out=tmp_path)
    assert np.isnan(probes.losses).any(0).tolist() == [arch.head == "mlp" for arch in probes.architectures]
    assert 0 < len(LossStore(tmp_path).diverged) < 5


def test_a_store_resumes_whether_or_not_the_space_has_been_used(tmp_path):
    used, fresh = SPACES["supernet"](), SPACES["supernet"]()
    assert used.operations and vars(used) != vars(fresh)
    first, again = (train_probes(space, TRAIN, EVAL, 2, BRIEF, out=tmp_path) for space in (used, fresh))
    assert np.array_equal(first.losses, again.losses)


def test_a_store_refuses_hidden_settings_and_a_lost_recipe(tmp_path):
    class Wide(MacroSpace):
        pass

    def run(factor, scale):
        space = Wide(2, (1,), (4,))
        space.factor, scales["loss"] = factor, scale
        train_probes(space, TRAIN, EVAL, 2, BRIEF, loss=lambda out, _: out[:, 0] * scales["loss"], out=tmp_path)

    scales = {}
    run(1, 1)
    run(1, 1)
    with pytest.raises(ValueError, match="another space"):
        run(2, 1)
    with pytest.raises(ValueError, match="other losses"):
        run(1, 2)
    (tmp_path / "recipe.json").unlink()
    with pytest.raises(ValueError, match=r"no recipe\.json"):
        run(1, 1)


def test_labels_may_be_none():
    class Unlisted(Subset):
        labels = None

    assert train_probes(SMALL, Unlisted(TRAIN, range(99)), EVAL, 2, BRIEF).losses.shape == (len(EVAL), 2)


def test_training_reads_a_dataset_that_only_gives_batches():
    plain = open_dataset(classes=2).train

    class Batched:
        def __len__(self):
            return len(plain)

        def __getitem__(self, row):
            raise NotImplementedError

        def __getitems__(self, rows):
            return [plain[row] for row in rows]

    def weights(dataset):
        with seeded(0):
            model = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.Linear(64, 2))
        return train(model, dataset, Fidelity(steps=3), balance_classes=True).state_dict()

    torch.testing.assert_close(weights(Batched()), weights(plain))
