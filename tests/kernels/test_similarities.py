"""The kernels of the objectives on similarities, against the reference."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rankcore import _native
from rankcore._kernels.engine.functions import GraphObjective, MixtureObjective, MixtureRows
from rankcore._kernels.engine.objective import BaseTally, OptimizerSettings
from rankcore._kernels.engine.points import point_rows
from rankcore._kernels.engine.rows import DenseRows
from rankcore._kernels.reference import ReferenceKernels
from rankcore._kernels.reference.graph import similarities

SETS = [name for name, usable in _native.instruction_sets().items() if usable]


def problem(seed, count, dimensions, kind, unit_vectors=False, spread=1.0, dtype=np.float64):
    """Tight clusters that lie far apart are the hard case for float32."""
    rng = np.random.default_rng(seed)
    points = rng.standard_normal((4, dimensions))[rng.integers(4, size=count)]
    points += spread * rng.standard_normal((count, dimensions))
    if unit_vectors:
        points /= np.linalg.norm(points, axis=1, keepdims=True)
        points[count // 2] = 0
    ceiling = 1.0 if unit_vectors else float(np.square(np.ptp(points, axis=0)).sum()) * 1.01
    rows = point_rows(points if unit_vectors else points.astype(dtype), unit_vectors, ceiling)
    constants = None if kind == "facility" else rows.sums * (3 / count if kind == "saturated" else 0.1)
    return GraphObjective(kind, count, constants), rows


@settings(max_examples=120, deadline=None, derandomize=True)
@given(
    seed=st.integers(0, 99),
    count=st.sampled_from([1, 2, 17, 64, 65, 300, 600]),
    dimensions=st.sampled_from([1, 3, 8, 21, 130]),
    kind=st.sampled_from(["facility", "saturated", "cut"]),
    unit_vectors=st.booleans(),
    spread=st.sampled_from([1, 1e-3, 1e-7]),
    dtype=st.sampled_from([np.float32, np.float64]),
    chosen=st.integers(0, 6),
)
def test_gains_match_the_reference_and_stay_below_their_bounds(chosen, **options):
    objective, rows = problem(**options)
    picks, listed = np.arange(min(chosen, rows.examples)), np.arange(rows.examples)[:: -1 - rows.examples // 40]
    reference = BaseTally(objective, ReferenceKernels())
    reference.add(rows, picks)
    results = []
    for name in SETS:
        tally = BaseTally(objective, _native.CpuKernels(name, 1 + len(results), None))
        tally.add(rows, picks)
        results.append(tally.gains(rows, listed))
        assert (tally.gain_bounds(rows, listed) >= results[-1]).all()
        np.testing.assert_array_equal(results[-1], results[0])
    np.testing.assert_allclose(results[0], reference.gains(rows, listed), 1e-12, 1e-13 * rows.ceiling * rows.examples)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("unit_vectors", [False, True])
def test_bounds_are_tight(name, unit_vectors):
    objective, rows = problem(0, 500, 20, "facility", unit_vectors)
    tally = BaseTally(objective, _native.CpuKernels(name, 2, None))
    tally.add(rows, np.arange(5))
    np.testing.assert_allclose(tally.gain_bounds(rows)[5:], tally.gains(rows)[5:], rtol=1e-3)


@pytest.mark.parametrize("optimizer", ["queue", "first-come", "approximate-lazy", "naive"])
@pytest.mark.parametrize("kind", ["facility", "saturated", "cut", "mixture"])
def test_optimizers_match_the_reference(kind, optimizer):
    objective, rows = problem(1, 200, 5, kind.replace("mixture", "facility"))
    if kind == "mixture":
        objective = MixtureObjective((objective, problem(1, 200, 5, "cut")[0]), np.array([1, 0.2]))
        rows = MixtureRows((rows, rows))
    rng = np.random.default_rng(2)
    wanted = OptimizerSettings(optimizer, 3.5, None, rng.random(200) < 0.2, rng.uniform(0.5, 2, 200), share=0.8)
    expected = BaseTally(objective, ReferenceKernels()).maximize(rows, wanted)
    for name in SETS:
        picks = BaseTally(objective, _native.CpuKernels(name, 3, None)).maximize(rows, wanted)
        np.testing.assert_array_equal(picks.rows, expected.rows)
        np.testing.assert_allclose(picks.gains, expected.gains, rtol=1e-10)


@pytest.mark.parametrize("kind", ["facility", "saturated", "cut"])
def test_threads_and_storage_do_not_change_the_picks(kind):
    """The rows are long enough for several threads to share each."""
    objective, rows = problem(3, 2100, 70, kind)
    wanted = OptimizerSettings("first-come", 3)
    alone, shared = (BaseTally(objective, _native.CpuKernels("", n, None)).maximize(rows, wanted) for n in (1, 3))
    np.testing.assert_equal(alone, shared)
    some = np.append(alone.rows, np.arange(40))
    stored = np.zeros((2100, 2100))
    stored[some] = similarities(rows, some)
    for matrix in stored, np.asfortranarray(stored), stored.astype(np.float32):
        tally = BaseTally(objective, _native.CpuKernels("", 3, None))
        np.testing.assert_allclose(tally.add(DenseRows(matrix), alone.rows).gains, alone.gains, rtol=1e-6)
