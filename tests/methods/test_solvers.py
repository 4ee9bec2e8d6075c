"""`dpp`, `leverage` and `herding`, against the reference and against brute force."""

import itertools
import sys
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

import rankcore
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.reference import ReferenceKernels
from rankcore._kernels.summary import normalise
from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Job
from rankcore._methods.candidates import CandidatePool
from rankcore._methods.leverage import draw_by_mass
from rankcore._methods.sampling import chance_per_mass, pareto_keys
from rankcore._methods.subspace import leverage_scores, principal_axes
from rankcore._util.progress import Progress
from tests.support.solvers import SOLVERS, each_solver
from tests.support.synthetic import cross_entropies, errors, matrices

seeds = st.integers(0, 2**32)


def centred(losses):
    wide = np.asarray(losses, np.float64)
    return wide - wide.mean(1, keepdims=True)


def svd_leverage(losses):
    left, values, _ = np.linalg.svd(centred(losses), full_matrices=False)
    return (left[:, values > 1e-6 * values[0]] ** 2).sum(1)


def log_volume(losses, subset, ridge):
    """From the subset's own kernel matrix, which the method never forms."""
    rows = centred(losses)
    chosen = rows[list(subset)]
    return np.linalg.slogdet(np.eye(len(chosen)) + chosen @ chosen.T / (ridge * (rows**2).sum(1).mean()))[1]


def brute_greedy(value, n, size):
    taken = []
    for _ in range(size):
        taken.append(max(set(range(n)) - set(taken), key=lambda row: value([*taken, row])))
    return sorted(taken)


def draws(losses, size, count, **options):
    return [rankcore.select(losses, size, seed=seed, threads=1, **options) for seed in range(count)]


@given(matrices(max_rows=9000), seeds)
def test_passes_match_the_reference(kernels, losses, seed):
    matrix, rng = normalise(MatrixView(losses), False, kernels), np.random.default_rng(seed)
    gram = kernels.centred_gram(matrix)
    np.testing.assert_allclose(gram, ReferenceKernels.centred_gram(matrix), atol=1e-12 * gram.max())
    factor = np.triu(rng.standard_normal((rng.integers(matrix.probes + 1), matrix.probes)))
    lengths = kernels.squared_lengths(matrix, factor)
    np.testing.assert_allclose(lengths, ReferenceKernels.squared_lengths(matrix, factor), rtol=1e-6, atol=1e-20)


@pytest.mark.parametrize("shape", [(300_001, 5), (3000, 301)])
def test_gram_has_the_same_bits_on_any_threads_and_instruction_set(kernels, shape):
    view = MatrixView(cross_entropies(*shape))
    gram = kernels.centred_gram(view)
    np.testing.assert_array_equal(gram, rankcore._native.CpuKernels("baseline", 5, None).centred_gram(view))
    np.testing.assert_allclose(gram, centred(view.values).T @ centred(view.values), atol=1e-10 * gram.max())


@pytest.mark.parametrize("loop", ["volume_selection", "herding_selection"])
@given(st.integers(1, 3000), st.integers(1, 40), seeds, st.booleans())
def test_greedy_loops_match_the_reference(kernels, loop, rows, dimensions, seed, tied):
    features, count = np.random.default_rng(seed).standard_normal((rows, dimensions), np.float32), min(rows, 50)
    features = features.round() if tied else features
    arguments = (features, count) if loop == "volume_selection" else (features, seed % 3 * np.ones(dimensions), count)
    np.testing.assert_array_equal(getattr(kernels, loop)(*arguments), getattr(ReferenceKernels, loop)(*arguments))


@each_solver
@given(st.integers(12, 400), st.integers(2, 12), st.floats(0, 1), seeds)
def test_backends_agree(options, n, probes, share, seed):
    losses, size = cross_entropies(n, probes, seed), max(1, int(share**2 * n))
    native = rankcore.select(losses, size, seed=seed, **options)
    reference = rankcore.select(losses, size, seed=seed, backend="reference", **options)
    np.testing.assert_array_equal(native.indices, reference.indices)
    np.testing.assert_allclose(native.weights, reference.weights, rtol=1e-5)


@given(matrices(), st.booleans())
def test_leverage_scores_match_the_svd(losses, twin_probes):
    losses = np.tile(losses, 2) if twin_probes else losses
    job = Job(normalise(MatrixView(losses), False, cpu_kernels()), 1, True, 0, cpu_kernels(), Progress(False))
    np.testing.assert_allclose(leverage_scores(job, principal_axes(job)[1]), svd_leverage(losses), atol=1e-4)


def test_leverage_draws_rows_as_often_as_their_weights_claim():
    losses, size = cross_entropies(60, 4), 20
    scores = svd_leverage(losses)
    chances = 0.9 * scores / scores.sum() + 0.1 / len(losses)
    for _ in range(200):
        chances = np.minimum(chances * size / chances.sum(), 1)
    assert 0 < np.count_nonzero(chances == 1) < size

    coresets = draws(losses, size, 2000, method="leverage")
    frequencies = np.bincount(np.concatenate([each.indices for each in coresets]), minlength=60) / len(coresets)
    assert (np.abs(frequencies - chances) <= 4 * np.sqrt(chances * (1 - chances) / len(coresets))).all()
    inverse = 1 / chances[coresets[0].indices]
    np.testing.assert_allclose(coresets[0].weights, inverse / inverse.sum(), rtol=1e-4)


def test_leverage_without_weights_gives_equal_chances():
    coresets = draws(cross_entropies(40, 4), 10, 1500, method="leverage", weighted=False)
    assert chisquare(np.bincount(np.concatenate([each.indices for each in coresets]), minlength=40)).pvalue > 0.01


@pytest.mark.parametrize("name", ["leverage", "leverage-equal", "dpp-sample"])
def test_samples_estimate_an_unseen_mean(name):
    losses = cross_entropies(300, 13)
    coresets = draws(losses[:, :12], 60, 400, **SOLVERS[name])
    estimate = np.mean([each.weights @ losses[each.indices, 12] for each in coresets])
    assert estimate == pytest.approx(losses[:, 12].mean(), rel=0.04)


@given(st.integers(2, 6), st.integers(1, 15), st.sampled_from([0.01, 1, 30]), seeds)
def test_dpp_map_is_greedy_on_the_log_determinant(probes, size, ridge, seed):
    losses = cross_entropies(40, probes, seed)
    expected = brute_greedy(lambda subset: log_volume(losses, subset, ridge), 40, size)
    found = rankcore.select(losses, size, method="dpp", ridge=ridge).indices
    assert log_volume(losses, found, ridge) == pytest.approx(log_volume(losses, expected, ridge), abs=1e-6)


def test_dpp_pool_holds_the_only_row_of_a_direction():
    losses = np.tile(errors(20_000, 3), 2).astype(np.float32)
    losses[12_345, 5] += 2
    assert 12_345 in rankcore.select(losses, 10, method="dpp", pool=40).indices


@pytest.mark.parametrize(("size", "ridge"), [(1, 1), (2, 0.1), (3, 1), (5, 0.05)])
@pytest.mark.slow
def test_dpp_samples_follow_the_determinants(size, ridge):
    losses = np.random.default_rng(0).random((7, 4))  # Of rank 3 once centred.
    subsets = list(itertools.combinations(range(7), size))
    odds = np.exp([log_volume(losses, subset, ridge) for subset in subsets])
    seen = Counter(tuple(each.indices) for each in draws(losses, size, 2500, method="dpp", mode="sample", ridge=ridge))
    counts = [seen[subset] for subset in subsets]
    assert chisquare(counts, odds / odds.sum() * 2500).pvalue > 0.01
    assert chisquare(counts).pvalue < 1e-6


@given(st.integers(2, 6), st.integers(1, 15), seeds)
def test_herding_is_greedy_on_the_margin_error(probes, size, seed):
    losses = cross_entropies(40, probes, seed)
    rows = centred(losses)
    expected = brute_greedy(lambda subset: -np.linalg.norm(rows[subset].mean(0) - rows.mean(0)), 40, size)
    assert list(rankcore.select(losses, size, method="herding").indices) == expected


def test_herding_from_a_pool_matches_the_margins_of_all_rows():
    losses = cross_entropies(50_000, 8)
    rows = centred(losses)
    chosen = rankcore.select(losses, 200, method="herding", pool=2000).indices
    uniform_error = np.sqrt(rows.var(0).sum() / 200)
    assert np.linalg.norm(rows[chosen].mean(0) - rows.mean(0)) < uniform_error / 10


@pytest.mark.parametrize("goal", ["herding", "volume", "regression"])
def test_each_part_of_a_pool_goes_on_from_the_picks_before_it(goal):
    features, target = np.random.default_rng(0).standard_normal((62, 4), np.float32), np.eye(4)[0]
    job, pool = Job(None, 12, True, 0, cpu_kernels(), Progress(False)), CandidatePool(62, parts=3)

    def value(subset):
        rows = features[subset].astype(np.float64)
        gram = np.eye(4) + rows.T @ rows
        if goal == "regression":
            # A row that would need a negative weight counts against the subset.
            before = np.linalg.solve(gram - np.outer(rows[-1], rows[-1]), target)
            return np.sign(rows[-1] @ before) * target @ (before - np.linalg.solve(gram, target))
        return np.linalg.det(gram) if goal == "volume" else -np.linalg.norm(rows.sum(0))

    expected = []
    for part in [range(20)] * 3 + [range(20, 41)] * 4 + [range(41, 62)] * 5:
        expected.append(max(set(part) - set(expected), key=lambda row: value([*expected, row])))
    found = (
        pool.herd(job, features)
        if goal == "herding"
        else pool.span(job, features, None if goal == "volume" else target)
    )
    assert list(found) == expected


def test_work_grows_in_proportion_to_the_size():
    view = MatrixView(np.broadcast_to(0, (10**7, 24)))
    for size in 10_000, 100_000, 1_000_000:
        pool = CandidatePool.checked("herding", view, size, None)
        assert pool.rows >= 2 * size
        assert pool.rows / pool.parts < 8192
    assert CandidatePool.checked("herding", view, 10_000, 20_000).parts == 1


def test_a_pool_in_parts_does_nearly_as_well_as_the_whole():
    losses, size = cross_entropies(20_000, 12), 10_000
    rows = centred(losses)
    herded = rankcore.select(losses, size, method="herding").indices
    assert np.linalg.norm(rows[herded].mean(0) - rows.mean(0)) < np.sqrt(rows.var(0).sum() / size) / 30
    cut, whole = (rows[rankcore.select(losses, size, method="dpp", pool=pool).indices] for pool in (None, 20_000))
    np.testing.assert_allclose(*(np.linalg.eigvalsh(each.T @ each)[1:] for each in (cut, whole)), rtol=0.01)


@pytest.mark.parametrize("size", [1, 2, 40, 900])
def test_a_draw_by_mass_takes_the_lowest_of_all_keys(size):
    masses = np.random.default_rng(0).pareto(1.5, 1000).astype(np.float32) + 0.1
    job, factor = Job(None, size, True, 0, None, Progress(False)), chance_per_mass(masses, masses.sum(dtype="f8"), size)
    for seed in range(200):
        keys = pareto_keys(np.random.default_rng(seed).random(1000), np.minimum(masses.astype(float) * factor, 1))
        rows = draw_by_mass(job, masses, size, np.random.default_rng(seed))[0]
        np.testing.assert_array_equal(rows, np.sort(keys.argsort()[:size]))


@each_solver
def test_the_seed_breaks_ties(options):
    first, second = draws(np.tile([0.0, 1.0, 1.0], (500, 1)), 20, 2, **options)
    assert len(np.intersect1d(first.indices, second.indices)) < 10


def test_options_survive_a_file(tmp_path):
    rankcore.select(errors(90, 4), 9, method="dpp", ridge=np.float32(2), pool=np.int64(30)).save(tmp_path / "a.npz")
    assert rankcore.load(tmp_path / "a.npz").options == {"weighted": True, "mode": "map", "ridge": 2, "pool": 30}


@pytest.mark.parametrize(
    ("probes", "size", "options", "message"),
    [
        (8, 5, {"method": "dpp", "mode": "best"}, "mode must be one of"),
        (8, 5, {"method": "dpp", "ridge": 0}, "ridge must be from"),
        (8, 5, {"method": "dpp", "ridge": np.nan}, "ridge must be .* finite"),
        (8, 5, {"method": "dpp", "ridge": "1"}, "ridge must be a number"),
        (8, 5, {"method": "dpp", "mode": "sample", "pool": 9}, "does not use the option 'pool'"),
        (8, 5, {"method": "leverage", "pool": 9}, "does not use the option 'pool'"),
        (8, 5, {"method": "herding", "pool": 4}, "pool must be from 5"),
        (8, 10**6, {"method": "herding", "pool": 10**6}, "lower size"),
        (8, 5, {"method": "herding", "pool": 10**9}, "set pool to 33,554,432 or less"),
        (64, 10**7, {"method": "dpp"}, "lower size"),
        (1025, 5, {"method": "dpp"}, "at most 1,024"),
        (1025, 5, {"method": "leverage"}, "at most 1,024"),
    ],
)
def test_refusals_come_before_any_pass(probes, size, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        rankcore.select(np.broadcast_to(np.nan, (10**9, probes)), size, **options)


@pytest.mark.parametrize(
    "call",
    [
        "kernels.centred_gram(wide)",
        "kernels.squared_lengths(wide, np.eye(1000))",
        "rankcore.select(rng.random((300_000, 16)), 200_000, method='dpp', pool=300_000)",
        "rankcore.select(rng.random((300_000, 16)), 200_000, method='herding', pool=300_000)",
    ],
)
@pytest.mark.slow
def test_ctrl_c_stops_the_work(assert_ctrl_c_stops, call):
    wide = "rankcore._matrix.view.MatrixView(np.broadcast_to(np.eye(1, 1000), (10**7, 1000)))"
    assert_ctrl_c_stops(call, setup=f"kernels, wide = rankcore._kernels.backends.cpu_kernels(), {wide}")


@pytest.mark.skipif(sys.platform != "linux", reason="reads peak memory from /proc")
@each_solver
@pytest.mark.slow
def test_memory_stays_within_the_budget(output_of, options):
    n = 4_000_000
    code = f"""
        import pathlib, re
        peak = lambda: int(re.search(r"VmHWM:\\s*(\\d+)", pathlib.Path("/proc/self/status").read_text())[1])
        losses = np.random.default_rng(0).integers(2, size=({n}, 32), dtype=np.uint8)
        before = peak()
        rankcore.select(losses, 500, **{options})
        print(peak() - before)
    """
    assert int(output_of(code)) * 1024 < 24 * n + 100 * 2**20
