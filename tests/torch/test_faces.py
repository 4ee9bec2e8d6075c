import math

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")
Image = pytest.importorskip("PIL.Image")

from torch import nn  # noqa: E402
from torch.utils.data import TensorDataset  # noqa: E402

from rankcore.torch import faces  # noqa: E402
from rankcore.torch.data import Pairs, open_dataset, read_pairs  # noqa: E402
from rankcore.torch.probe_file import using_threads  # noqa: E402
from rankcore.torch.training import Fidelity, train  # noqa: E402

PAIRS = "2\t1\nAnn\t1\t2\nAnn\t1\tBo_Li\t1\nBo_Li\t1\t10\nCy\t2\tBo_Li\t10\n"


@pytest.fixture(autouse=True)
def one_thread():
    with using_threads(1):
        yield


def at_angles(angles, labels=None):
    angles = torch.as_tensor(angles, dtype=torch.float32)
    labels = torch.zeros(len(angles), dtype=torch.int64) if labels is None else torch.tensor(labels)
    return TensorDataset(torch.stack([angles.cos(), angles.sin()], 1), labels)


def pairs_at(angles, same, folds):
    indices = np.column_stack([np.zeros(len(angles), int), 1 + np.arange(len(angles))])
    return Pairs(at_angles([0, *angles]), indices, np.array(same, bool), np.array(folds))


def loss_at(angle, **options):
    loss = faces.MarginSoftmax(2, 2, scale=4, **options)
    loss.centres.data = torch.tensor([[3.0, 0], [0, 2]])
    embeddings, labels = at_angles([angle]).tensors
    return loss, 5 * embeddings, labels


@pytest.mark.parametrize(("kind", "own"), [("arcface", math.cos(0.6 + 0.3)), ("cosface", math.cos(0.6) - 0.3)])
def test_margin_loss_follows_its_formula(kind, own):
    loss, embeddings, labels = loss_at(0.6, kind=kind, margin=0.3)
    assert loss(embeddings, labels).item() == pytest.approx(math.log1p(math.exp(4 * (math.sin(0.6) - own))), rel=1e-5)
    assert loss.logits(embeddings)[0].tolist() == pytest.approx([4 * math.cos(0.6), 4 * math.sin(0.6)])


def test_arcface_rises_all_the_way_from_the_centre_with_finite_gradients():
    loss = faces.MarginSoftmax(3, 2, scale=2)
    loss.centres.data = torch.tensor([[1.0, 0, 0], [0, 0, 1]])
    embeddings = nn.functional.pad(at_angles(np.linspace(0, math.pi, 40)).tensors[0], (0, 1)).requires_grad_()
    values = torch.stack([loss(each[None], torch.tensor([0])) for each in embeddings])
    values.sum().backward()
    assert (values.diff() > 0).all() and embeddings.grad.isfinite().all()


def test_margin_training_improves_identification():
    splits = open_dataset()
    torch.manual_seed(0)
    loss, size = faces.margin_softmax(4)(10)
    model = nn.Sequential(nn.Flatten(), nn.Linear(64, 64), nn.ReLU(), nn.Linear(64, size))
    before = faces.identify(model, splits.train, splits.evaluation).accuracy
    train(model, splits.train, Fidelity(steps=300), seed=0, loss=loss, balance_classes=True)
    assert faces.identify(model, splits.train, splits.evaluation).accuracy > before + 0.1


def test_a_fold_is_judged_by_the_other_folds_threshold():
    # One threshold would part each fold perfectly, but not the same one.
    pairs = pairs_at([0.1, 0.3, 0.5, 0.9], same=[1, 0, 1, 0], folds=[0, 0, 1, 1])
    result = faces.verify(nn.Identity(), pairs)
    assert result.errors.tolist() == [False, True, True, False]
    assert result.thresholds == pytest.approx([np.cos([0.5, 0.9]).mean(), np.cos([0.1, 0.3]).mean()])


def test_ten_folds_reach_the_best_accuracy_on_the_other_nine():
    rng = np.random.default_rng(0)
    same, folds = np.arange(400) % 2 == 0, np.arange(400) // 40
    angles = np.abs(rng.normal(np.where(same, 0.7, 1.3), 0.3)).round(1)
    result, cosines = faces.verify(nn.Identity(), pairs_at(angles, same, folds), batch_size=64), np.cos(angles)
    for fold, threshold in enumerate(result.thresholds):
        wrong = [((cosines > each) != same)[folds != fold].sum() for each in (threshold, *cosines)]
        assert wrong[0] == min(wrong)
    assert result.accuracy == pytest.approx(1 - result.errors.mean())
    assert result.standard_error == pytest.approx(result.errors.reshape(10, 40).mean(1).std(ddof=1) / 10**0.5)


def test_a_collapsed_model_verifies_at_chance():
    assert faces.verify(nn.Identity(), pairs_at([0] * 4, [1, 0, 1, 0], [0, 0, 1, 1])).accuracy == 0.5


def test_a_coreset_of_pairs_ranks_unseen_models():
    torch.manual_seed(0)
    people, same = torch.randn(2, 1500, 16), np.arange(1500) % 2 == 0
    people[1, same] = people[0, same]
    images = (people + torch.randn(2, 1500, 16) * torch.rand(2, 1500, 1)).flatten(0, 1)
    indices = np.arange(3000).reshape(2, -1).T
    pairs = Pairs(TensorDataset(images, torch.zeros(3000)), indices, same, np.arange(1500) // 150)
    models = [nn.Linear(16, size, bias=False) for size in 2 * [3, 4, 5, 6, 8, 10, 14, 20]]
    errors = np.column_stack([faces.verify(model, pairs).errors for model in models])
    coreset = rankcore.select(errors[:, :8], 200)
    scores = [faces.score_pairs(model, pairs, coreset) for model in models[8:]]
    assert rankcore.metrics.kendall_tau(scores, errors[:, 8:].mean(0)) > 0.7
    with pytest.raises(ValueError, match="picked from 100 examples"):
        faces.score_pairs(models[0], pairs, rankcore.select(errors[:100], 10))
    with pytest.raises(ValueError, match="not picked from errors"):
        faces.score_pairs(models[0], pairs, rankcore.select(~errors, 10, higher_is_better=True))


def test_identification_in_eval_mode():
    model = nn.Dropout(0.9)
    gallery, queries = at_angles([0, 1, 2], [7, 3, 7]), at_angles([0.1, 1.9, -0.5, 0.4], [7, 7, 7, 3])
    result = faces.identify(model, gallery, queries, batch_size=3)
    assert result.errors.tolist() == [False, False, False, True]
    assert (result.accuracy, result.balanced_accuracy, model.training) == (0.75, 0.5, True)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: faces.identify(nn.Identity(), at_angles([0], [1]), at_angles([0], [2])), "label 2 is not"),
        (lambda: faces.embed(nn.Identity(), at_angles([math.nan])), "NaN"),
        (lambda: faces.embed(nn.Identity(), at_angles([])), "empty"),
        (lambda: faces.verify(nn.Identity(), pairs_at([0, 1], [1, 0], [0, 0])), "2 folds"),
        (lambda: faces.MarginSoftmax(8, 4, kind="sphere"), "kind must be"),
        (lambda: faces.MarginSoftmax(8, 4, margin=28.6), "margin must be"),
    ],
)
def test_refusals(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()


@pytest.fixture
def read(tmp_path):
    for name, colour in {"Ann": "red", "Bo_Li": "lime", "Cy": "blue"}.items():
        (tmp_path / name).mkdir()
        for number in (1, 2, 10):
            Image.new("RGB", (8, 8), colour).save(tmp_path / name / f"{name}_{number:04}.jpg")

    def read(text, encoding="utf-8"):
        (tmp_path / "pairs.txt").write_bytes(text.encode(encoding))
        return read_pairs(tmp_path / "pairs.txt", tmp_path, resolution=4)

    return read


@pytest.mark.parametrize("text", [PAIRS, "\ufeff\n" + PAIRS.replace("\t", "  ").replace("\n", "\t\r\n\r\n")])
def test_pairs_file(read, text):
    pairs = read(text)
    assert pairs.images.files[pairs.indices[3]].tolist() == ["Cy/Cy_0002.jpg", "Bo_Li/Bo_Li_0010.jpg"]
    assert (pairs.same.tolist(), pairs.folds.tolist()) == ([True, False, True, False], [0, 0, 1, 1])
    assert len(pairs.images) == 5 and faces.verify(nn.Flatten(), pairs).accuracy == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([""], "must start with"),
        ([PAIRS[4:]], "must start with"),
        ([PAIRS[:-14]], "has 3 pairs, but its first line promises 4"),
        ([PAIRS[:-3]], "line 5: expected a mismatched"),
        ([PAIRS.replace("Ann\t1\t2", "Ann\t1\tCy\t2")], "line 2: expected a matched"),
        ([PAIRS.replace("Cy\t2", "Cy\t3")], "line 5: there is no image Cy/Cy_0003"),
        ([PAIRS, "utf-16"], "not UTF-8"),
    ],
)
def test_bad_pairs_file(read, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        read(*arguments)


def test_a_pairs_file_without_folds_is_dealt_into_some(read):
    pairs = read("2\nAnn\t1\t2\nBo_Li\t1\t10\nAnn\t1\tBo_Li\t1\nCy\t2\tBo_Li\t10\n")
    assert (pairs.same.tolist(), pairs.folds.tolist()) == ([True, True, False, False], [0, 1, 0, 1])
    assert faces.verify(nn.Flatten(), pairs).accuracy == 1
