"""The native kernels against the reference and against plain numpy, on each instruction set."""

from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rankcore
from rankcore import _native
from rankcore._kernels.reference import ReferenceKernels
from rankcore._kernels.summary import normalise
from rankcore._matrix.view import MatrixView
from tests.support.synthetic import matrices


@given(matrices())
def test_summary(kernels, losses):
    sums, low, high, bad_row = kernels.summarize(MatrixView(losses))
    np.testing.assert_allclose(sums, losses.sum(0, dtype=np.float64), rtol=1e-12)
    assert (low, high, bad_row) == (losses.min(), losses.max(), -1)


@pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])
def test_every_narrow_float_is_decoded(kernels, dtype):
    values = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        wide = values.astype(np.float64)
    finite = np.isfinite(wide)
    np.testing.assert_array_equal(kernels.summarize(MatrixView(values[finite][None]))[0], wide[finite])
    assert all(kernels.summarize(MatrixView(value.reshape(1, 1)))[3] == 0 for value in values[~finite][::37])


@given(matrices(), st.booleans())
def test_profiles(kernels, losses, higher_is_better):
    matrix = normalise(MatrixView(losses), higher_is_better, kernels)
    rows = np.random.default_rng(0).permutation(len(losses))
    profiles = kernels.profile_rows(matrix, matrix.best_first, rows)
    np.testing.assert_array_equal(profiles, ReferenceKernels.profile_rows(matrix, matrix.best_first, rows))
    ranked = matrix.rows(rows)[:, matrix.best_first]
    expected = [ranked.mean(1), ranked.var(1), ranked[:, : max(2, matrix.probes // 2)].var(1)]
    leaders = ranked[:, : max(2, matrix.probes // 4)]
    expected += [leaders.mean(1), leaders.var(1)]
    np.testing.assert_allclose(profiles[[0, 1, 2, 4, 5]], expected, rtol=1e-4, atol=1e-6)


@given(matrices(max_rows=9000), st.booleans(), st.integers(0, 2**32))
def test_offsets_match_the_reference_and_have_the_same_bits_on_any_threads(kernels, losses, with_seeds, seed):
    losses, rng = (
        np.stack([losses, losses[::-1]]).transpose(1, 2, 0) if with_seeds else losses,
        np.random.default_rng(seed),
    )
    matrix, other = normalise(MatrixView(losses), False, kernels), _native.CpuKernels("baseline", 3, None)
    probes, rows = (rng.integers(count, size=rng.integers(1, count + 1)) for count in (matrix.probes, len(losses)))
    directions = rng.standard_normal((seed % 11, len(probes)))
    for name, numbers in (
        ("offset_gram", [rng.random(len(rows))]),
        ("project_offsets", [rng.random(len(probes)), directions]),
    ):
        found, same, expected = (
            getattr(each, name)(matrix, probes, rows, *numbers) for each in (kernels, other, ReferenceKernels)
        )
        np.testing.assert_array_equal(found, same)
        np.testing.assert_allclose(found, expected, atol=1e-12 * np.abs(expected).max())


@given(st.integers(1, 3000), st.integers(1, 40), st.integers(0, 2**32))
def test_each_forward_pick_cuts_the_ridge_residual_most(kernels, rows, dimensions, seed):
    rng = np.random.default_rng(seed)
    features, target = rng.standard_normal((rows, dimensions), np.float32), rng.standard_normal(dimensions)
    picks = kernels.forward_selection(features, target, min(rows, 12))
    np.testing.assert_array_equal(picks, ReferenceKernels.forward_selection(features, target, len(picks)))

    wide = features.astype(np.float64)
    earlier = wide[picks[:-1]]
    solved = np.linalg.solve(np.eye(dimensions) + earlier.T @ earlier, wide.T).T
    gains = (solved @ target) * np.abs(solved @ target) / (1 + (solved * wide).sum(1))
    assert gains[picks[-1]] == pytest.approx(np.delete(gains, picks[:-1]).max(), rel=1e-6)


@given(st.integers(1, 400), st.integers(0, 25), st.sampled_from([1, 3, 100]), st.integers(0, 2**64 - 1))
def test_balanced_samples_have_their_size_and_nearly_their_totals(kernels, rows, dimensions, largest, seed):
    rng = np.random.default_rng(seed)
    halves = rng.integers(0, 17, rows) / 16
    chances = rng.permutation(np.append(halves, 1 - halves))
    features = rng.integers(-largest, largest + 1, (2 * rows, dimensions), np.int8) * (rng.random((2 * rows, 1)) < 0.7)
    sample = kernels.balanced_sample(chances, features, seed)
    np.testing.assert_array_equal(sample, ReferenceKernels.balanced_sample(chances, features, seed))
    assert len(sample) == rows and chances[sample].min() > 0 and np.delete(chances, sample).max() < 1
    # Only the rows that were still undecided at the end can upset a total.
    assert (np.abs(features[sample].sum(0) - chances @ features) <= (dimensions + 1) * largest).all()


def test_balanced_samples_keep_each_rows_chance(kernels):
    rng, runs = np.random.default_rng(0), 4000
    chances, features = np.tile([1, 2, 5, 8, 13, 3], 6) / 16, rng.integers(-4, 5, (36, 3), np.int8)
    drawn = np.bincount(np.concatenate([kernels.balanced_sample(chances, features, seed) for seed in range(runs)]))
    assert (np.abs(drawn / runs - chances) < 4 * np.sqrt(chances * (1 - chances) / runs)).all()


@pytest.mark.parametrize("options", [{}, {"weighted": False}, {"method": "top-loss"}, {"method": "top-variance"}])
@given(matrices(), st.floats(0, 1), st.integers(0, 2**64 - 1))
def test_backends_agree(kernels, options, losses, share, seed):
    size = max(1, int(share**3 * len(losses)))
    native = rankcore.select(losses, size, seed=seed, **options)
    reference = rankcore.select(losses, size, seed=seed, backend="reference", **options)
    np.testing.assert_array_equal(native.indices, reference.indices)
    np.testing.assert_allclose(native.weights, reference.weights, rtol=1e-6)


def test_unknown_instruction_set_is_refused(monkeypatch):
    monkeypatch.setenv("RANKCORE_SIMD", "mmx")
    with pytest.raises(ValueError, match="runs only: baseline"):
        rankcore.select(np.eye(3), 1)


@pytest.mark.skipif(not Path("/proc/cpuinfo").exists(), reason="reads the processor's flags from /proc")
def test_avx512_is_the_default_only_on_processors_that_keep_their_clock():
    keeps_its_clock = "avx512_vbmi2" in Path("/proc/cpuinfo").read_text().split()
    assert (_native.choose_instruction_set("") == "avx512") == keeps_its_clock
