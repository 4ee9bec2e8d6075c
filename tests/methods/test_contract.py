"""What every method promises, on every back end."""

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore._methods import METHODS
from tests.support.synthetic import cross_entropies, errors

VARIANTS = {name: {"method": name} for name in METHODS} | {
    "quadrature-equal": {"weighted": False},
    "quadrature-reference": {"backend": "reference"},
    "quadrature-equal-reference": {"weighted": False, "backend": "reference"},
    "greedy-reference": {"method": "greedy", "objective": "split", "backend": "reference"},
    "greedy-stochastic": {"method": "greedy", "objective": "absolute", "optimizer": "stochastic"},
    "greedy-log": {"method": "greedy", "objective": "aligned", "concave": "log", "pairs": 5},
    "greedy-lazy": {"method": "greedy", "objective": "split"},
    "quadrature-cuda": {"device": "cuda"},
    "greedy-cuda": {"method": "greedy", "objective": "split", "device": "cuda"},
    "top-variance-reference": {"method": "top-variance", "backend": "reference"},
    "dpp-sample": {"method": "dpp", "mode": "sample"},
    "dpp-reference": {"method": "dpp", "backend": "reference"},
    "leverage-equal": {"method": "leverage", "weighted": False},
    "leverage-reference": {"method": "leverage", "backend": "reference"},
    "herding-reference": {"method": "herding", "backend": "reference"},
}
LOSSES, ERRORS = cross_entropies(700, 9), errors(700, 9)


@pytest.fixture(
    params=[
        pytest.param(options, id=name, marks=[pytest.mark.gpu] if options.get("device") == "cuda" else [])
        for name, options in VARIANTS.items()
    ]
)
def select(request):
    if request.param.get("device") == "cuda":
        request.getfixturevalue("real_gpu")

    def run(losses, size, n=None, **options):
        if request.param.get("method") == "stratified":
            options["labels"] = np.arange(n or len(losses)) % 7
        if request.param.get("method") == "gradient-matching":
            options["gradients"] = np.random.default_rng(0).standard_normal((n or len(losses), 3))
        return rankcore.select(losses, size, **request.param | options)

    return run


def assert_valid(coreset, size, n):
    assert (coreset.indices.dtype, coreset.weights.dtype) == (np.int64, np.float64)
    assert coreset.indices.shape == coreset.weights.shape == (size,)
    assert len(set(coreset.indices) & set(range(n))) == size
    assert coreset.weights.min() >= 0
    assert coreset.weights.sum() == pytest.approx(1, abs=1e-12)
    assert np.isfinite(coreset.offset) and 0 < coreset.scale < np.inf
    if coreset.chances is not None:
        assert (coreset.offset, coreset.scale) == (0, 1)
        values = np.arange(size) % 2
        low, high = coreset.interval(values)
        assert -np.inf < low <= coreset.score(values) <= high < np.inf


def assert_same_subset(a, b):
    np.testing.assert_array_equal(a.indices, b.indices)
    np.testing.assert_allclose(a.weights, b.weights, rtol=1e-9)


@pytest.mark.parametrize("size", [1, 2, 50, 350, 630, 699])
@pytest.mark.parametrize("probes", [2, 3, 9])
def test_sizes(select, size, probes):
    assert_valid(select(LOSSES[:, :probes], size), size, 700)


def test_all_examples_give_the_full_scores(select):
    coreset = select(ERRORS, 700)
    unseen = errors(700, 5, seed=1)
    np.testing.assert_array_equal(coreset.score(unseen[coreset.indices]), unseen.mean(0))


def test_equal_weights(select):
    assert np.ptp(select(LOSSES, 53, weighted=False).weights) == 0


def test_probe_scores_are_centred_on_the_truth(select):
    coreset, truth = select(LOSSES + 5, 60), (LOSSES + 5).mean(0, dtype=float)
    # A subset without chances is fitted to the probes. One with chances is off by its sampling error.
    allowed = 1e-9 if coreset.chances is None else 3 * LOSSES.std() / np.sqrt(60)
    assert abs(np.median(coreset.score(LOSSES[coreset.indices] + 5) - truth)) < allowed


@pytest.mark.parametrize(
    "dtype", [bool, "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f8", ">f4", "g", ml_dtypes.bfloat16, object]
)
def test_equal_values_in_any_type(select, dtype):
    assert select(ERRORS.astype(dtype), 40) == select(ERRORS.astype(np.float32), 40)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16, np.float32])
def test_narrow_floats_equal_their_wide_copies(select, dtype):
    narrow = (LOSSES - 0.3).astype(dtype)
    assert select(narrow, 40) == select(narrow.astype(np.float64), 40)


def test_layouts(select, tmp_path):
    np.save(tmp_path / "losses.npy", LOSSES)
    unaligned = np.frombuffer(b"x" + LOSSES.tobytes(), np.float32, offset=1).reshape(LOSSES.shape)
    expected = select(LOSSES, 40)
    for losses in [
        np.load(tmp_path / "losses.npy", mmap_mode="r"),
        np.asfortranarray(LOSSES),
        np.repeat(LOSSES, 2, 0)[::2],
        np.repeat(LOSSES, 3, 1)[:, ::3],
        LOSSES[::-1, ::-1].copy()[::-1, ::-1],
        unaligned,
        LOSSES.tolist(),
    ]:
        assert select(losses, 40) == expected
        np.testing.assert_array_equal(losses, LOSSES)
    assert select(LOSSES.T.copy(), 40, n=700, example_axis=1) == expected


def test_data_frame_ids_are_not_probes(select):
    frame = pd.DataFrame(LOSSES, columns=list("abcdefghi")).assign(id=np.arange(700) + 1000)
    coreset = select(frame, 40)
    assert_same_subset(coreset, select(LOSSES, 40))
    assert coreset.probe_names == tuple("abcdefghi")
    np.testing.assert_array_equal(coreset.example_ids, coreset.indices + 1000)


def test_tensors(select):
    torch = pytest.importorskip("torch")
    assert select(torch.tensor(LOSSES, requires_grad=True), 40) == select(LOSSES, 40)
    narrow = torch.tensor(LOSSES).bfloat16()
    assert select(narrow, 40) == select(narrow.float().numpy(), 40)


def test_third_axis(select):
    stacked = np.stack([ERRORS, errors(700, 9, seed=1)], axis=2)
    assert select(stacked, 40, third_axis="seeds") == select(stacked.mean(2), 40)
    assert select(stacked, 40, third_axis="fidelities") == select(stacked.reshape(700, 18), 40)


@pytest.mark.parametrize("factor", [2.0**-27, 2.0**27, 2.0**-600, 2.0**600])
def test_scale_does_not_matter(select, factor):
    wide = LOSSES.astype(np.float64)
    assert_same_subset(select(wide * factor, 40), select(wide, 40))


def test_accuracies_give_the_coreset_of_the_errors(select):
    by_accuracy, by_error = select(1 - ERRORS, 40, higher_is_better=True), select(ERRORS, 40)
    assert_same_subset(by_accuracy, by_error)
    chosen = ERRORS[by_error.indices]
    np.testing.assert_allclose(by_accuracy.score(1 - chosen), 1 - by_error.score(chosen), atol=1e-12)


DEGENERATE = {
    "zeros": np.zeros((700, 5)),
    "constant": np.full((700, 5), -3e30),
    "equal rows": np.tile(LOSSES[0], (700, 1)),
    "equal probes": np.tile(LOSSES[:, :1], (1, 2)),
    "twin probes": np.tile(LOSSES[:, :3], (1, 2)),
    "few informative rows": np.vstack([np.zeros((695, 9)), LOSSES[:5]]),
    "tied probes": np.tile(np.eye(4), (175, 1)),
    "negative": -LOSSES,
    "huge outlier": np.vstack([LOSSES[1:], np.eye(1, 9) * 1e35]).astype(np.float32),
    "subnormal": LOSSES * np.float32(1e-42),
}


@pytest.mark.parametrize("losses", DEGENERATE.values(), ids=DEGENERATE)
@pytest.mark.parametrize("size", [30, 600])
def test_degenerate_matrices(select, losses, size):
    assert_valid(select(losses, size), size, 700)


def test_ties_do_not_favour_early_rows(select):
    indices = select(np.tile([0.0, 1.0, 1.0], (4000, 1)), 200).indices
    assert 70 < np.count_nonzero(indices < 2000) < 130


@pytest.mark.slow
def test_threads_do_not_matter(select):
    losses = cross_entropies(20_000, 12)
    assert select(losses, 80, threads=1) == select(losses, 80, threads=2) == select(losses, 80, threads=7)


@pytest.mark.parametrize(("value", "word"), [(np.nan, "NaN"), (np.inf, "infinite"), (-np.inf, "infinite")])
@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
def test_first_bad_cell_is_named(select, value, word, dtype):
    losses = np.ones((9000, 5), dtype, order="F")
    losses[5000, 3] = losses[5000, 4] = losses[8999, 0] = value
    with pytest.raises(ValueError, match=f"{word}.* row 5000, column 3"):
        select(losses, 10)


@pytest.mark.parametrize(
    ("losses", "size", "options", "message"),
    [
        (LOSSES, 0, {}, "size must be from 1 to 700"),
        (LOSSES, 701, {}, "size must be from 1 to 700"),
        (LOSSES, 0.1, {}, "whole number"),
        (LOSSES, True, {}, "whole number"),
        (LOSSES[:, :1], 5, {}, "one probe"),
        (LOSSES[:0], 5, {}, "empty"),
        (LOSSES[:, 0], 5, {}, r"shape \(examples, probes\)"),
        (LOSSES.T, 5, {}, "probably transposed"),
        (LOSSES.reshape(700, 3, 3), 5, {}, "third_axis"),
        (LOSSES, 5, {"third_axis": "seeds"}, r"\(examples, probes, seeds\)"),
        (LOSSES.astype(complex), 5, {}, "real numbers"),
        (LOSSES.astype(str), 5, {}, "real numbers"),
        (np.ma.masked_greater(LOSSES, 3), 5, {}, "masked"),
        ([[1, 2], [3]], 1, {}, "rectangular"),
        (np.full((9, 2), 1e308), 1, {}, "too large"),
        (np.broadcast_to(0.0, (10**6, 20_000)), 5, {}, "limit is 16,384"),
        (LOSSES, 5, {"seed": -1}, "seed"),
        (LOSSES, 5, {"threads": 0}, "threads"),
        (LOSSES, 5, {"weighted": "no"}, "True or False"),
        (LOSSES, 5, {"device": "tpu"}, "device"),
        (LOSSES, 5, {"colour": 1}, "does not use the option 'colour'"),
        (LOSSES, 5, {"example_ids": [1, 2]}, "700 examples"),
        (LOSSES, 5, {"probe_names": ["a"]}, "9 probes"),
    ],
)
def test_refusals(select, losses, size, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        select(losses, size, **options)
