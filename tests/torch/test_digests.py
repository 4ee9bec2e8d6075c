"""Losses know the examples that they were collected on."""

import copy
import pickle

import numpy as np
import pytest

import rankcore

torch = pytest.importorskip("torch")

from torch import nn  # noqa: E402
from torch.utils import data  # noqa: E402

from rankcore.inputs.opening import as_table  # noqa: E402
from rankcore.torch import collect_losses  # noqa: E402
from rankcore.torch.digests import digest_examples, digest_rows  # noqa: E402
from tests.support.torch_cases import Augmented, Counted, N, networks, tensors  # noqa: E402


def digests(dataset, **options):
    return collect_losses(networks(1), dataset, **options).example_digests


class Batched(Counted):
    def __getitems__(self, rows):
        return list(self.dataset[rows])


@pytest.mark.parametrize(
    "dataset",
    [
        Counted(tensors()),
        [(inputs.numpy(), int(target)) for inputs, target in tensors()],
        data.DataLoader(Counted(tensors()), 7, num_workers=1),
        data.DataLoader(Batched(tensors()), 2, collate_fn=lambda batch: batch),
        data.TensorDataset(tensors().tensors[0].T.contiguous().T, tensors().tensors[1].byte()[:, None]),
    ],
)
def test_a_digest_depends_only_on_the_example(dataset):
    expected = digests(tensors())
    assert expected.dtype == np.uint64 and len(set(expected)) == N
    np.testing.assert_array_equal(digests(dataset), expected)


def test_padding_and_batches_do_not_change_a_digest():
    def padded(examples):
        return nn.utils.rnn.pad_sequence([each["tokens"] for each in examples], True), torch.zeros(len(examples))

    texts = [{"tokens": torch.ones(2 + row), "text": f"number {row}"} for row in range(20)]
    small, large = (
        collect_losses([nn.Identity()], data.DataLoader(texts, size, collate_fn=padded), lambda x, _: x.sum(1))
        for size in (3, 8)
    )
    np.testing.assert_array_equal(small.example_digests, large.example_digests)
    np.testing.assert_array_equal(digests(Augmented(), batch_size=7), digests(Augmented()))


def test_stored_digests_stay_valid():
    columns = torch.arange(6.0).reshape(2, 3), torch.tensor([1, 0]), torch.ones(2, 2, dtype=torch.bfloat16)
    assert (
        digest_rows(columns).tolist()
        == digest_examples(zip(*columns, strict=True)).tolist()
        == [5305451016190356138, 16450495999631163392]
    )


def test_digests_follow_their_rows():
    losses, order = collect_losses(networks(), tensors()), np.arange(N)[::-3]
    whole = losses.example_digests
    for part, expected in [
        (losses[order], whole[order]),
        (losses[order, 1], whole[order]),
        (losses[np.ix_(order, [0, 2])], whole[order]),
        (losses[:, [2, 0]][5:], whole[5:]),
        (losses[..., :2], whole),
        (np.hstack([losses, losses]), whole),
        (np.column_stack([losses[:, 0], losses[:, 1]]), whole),
        (np.vstack([losses[50:], losses[:50]]), np.roll(whole, 50)),
        (losses.copy().astype(np.float16), whole),
        (pickle.loads(pickle.dumps(copy.deepcopy(losses))), whole),
    ]:
        np.testing.assert_array_equal(as_table(part).example_digests, expected)
        assert part.loss_kind == "cross_entropy"
    for part in losses.T, losses[0], losses[[0, 1], [1, 0]], losses[None], np.hstack([losses, losses[::-1]]):
        assert part.example_digests is None


@pytest.mark.parametrize("part", [0, 1], ids=["input", "label"])
@pytest.mark.parametrize("further", [False, True])
def test_one_changed_example_makes_a_store_refuse(tmp_path, part, further):
    first = collect_losses(networks(2), Counted(tensors()), out=tmp_path, batch_size=10)
    before, changed = {path: path.read_bytes() for path in tmp_path.iterdir()}, tensors()
    changed.tensors[part][97] = (changed.tensors[part][97] + 1) % 6
    models = {"new": networks(3)[2]} if further else dict(zip(first.probe_names, networks(2), strict=True))
    with pytest.raises(ValueError, match="other data"):
        collect_losses(models, Counted(changed), out=tmp_path, batch_size=10, verify=False)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before
    np.testing.assert_array_equal(rankcore.LossStore(tmp_path).table().example_digests, digests(tensors()))
    np.testing.assert_array_equal(first.example_digests, digests(tensors()))
