"""Rows and columns that are neither examples nor probes are known by their values."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

import rankcore
from rankcore.inputs.opening import as_table
from tests.support.synthetic import cross_entropies, errors

N = 600
ERRORS, ENTROPIES = errors(N, 8), cross_entropies(N, 8).astype(np.float64)
NAMES = tuple(f"net{k}" for k in range(8))
RNG = np.random.default_rng(0)
MEASURES = {
    "latency": RNG.lognormal(5, 0.5, N),
    "cost": RNG.uniform(0.0001, 0.01, N),
    "timestamp": 1.7e9 + RNG.random(N).cumsum(),
}
LABELS = RNG.integers(0, 10, N)
PREDICTIONS = np.where(ERRORS, RNG.integers(0, 10, (N, 8)), LABELS[:, None])

both_kinds = pytest.mark.parametrize("losses", [ERRORS, ENTROPIES], ids=["errors", "entropies"])


def frame_of(losses):
    return pd.DataFrame(losses, [f"q{row}" for row in range(len(losses))], NAMES)


@both_kinds
@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["sum", "mean"], ["mean", "sum"]], ids=" ".join)
@pytest.mark.parametrize("decimals", [2, 17])
@pytest.mark.parametrize("with_ids", [True, False])
def test_last_rows_that_summarise_are_left_out(tmp_path, losses, statistics, decimals, with_ids):
    frame = frame_of(losses)
    summaries = frame.agg(statistics).round(decimals).set_axis(["Gesamt", "Schnitt"][: len(statistics)])
    pd.concat([frame, summaries]).to_csv(tmp_path / "x.csv", index=with_ids)
    table = rankcore.read_losses(tmp_path / "x.csv")
    assert_array_equal(table.losses, losses)
    assert len(table.left_out) == len(statistics)


@both_kinds
@pytest.mark.parametrize("statistics", [["sum"], ["mean"], ["mean", "std", "max"]], ids=" ".join)
@pytest.mark.parametrize("place", ["first", "middle"])
def test_a_summary_among_the_examples_is_refused(losses, statistics, place):
    frame = frame_of(losses)
    at = N if len(statistics) > 1 else {"first": 0, "middle": 250}[place]
    with pytest.raises(ValueError, match=rf"row {at} \(counted from 0\) is the sum or mean"):
        as_table(pd.concat([frame[:at], frame.agg(statistics), frame[at:]]))


@both_kinds
@pytest.mark.parametrize("statistic", ["sum", "mean"])
@pytest.mark.parametrize("place", [0, 3, 8])
def test_a_column_that_summarises_is_left_out(losses, statistic, place):
    frame = frame_of(losses)
    frame.insert(place, "overall", frame.agg(statistic, axis=1).round(3))
    table = as_table(frame)
    assert (table.probe_names, table.left_out) == (NAMES, ("column 'overall' (the mean or sum of other columns)",))


@both_kinds
def test_subtotals_above_a_grand_total_are_refused(losses):
    frame = frame_of(losses)
    parts = [frame[:200], frame[:200].agg(["sum"]), frame[200:], frame[200:].agg(["sum"]), frame.agg(["sum"])]
    with pytest.raises(ValueError, match="grand total"):
        as_table(pd.concat(parts, ignore_index=True))


@both_kinds
def test_the_margins_of_a_pivot_table(losses):
    long = frame_of(losses).melt(ignore_index=False).reset_index()
    table = as_table(long.pivot_table("value", "index", "variable", margins=True, sort=False))
    assert_array_equal(table.losses, losses)


def test_other_measures_among_errors_are_left_out():
    measures = dict(zip("abc", MEASURES.values(), strict=True)) | {"d": RNG.uniform(0.5, 2, N)}
    table = as_table(frame_of(ERRORS).assign(**measures, e=ERRORS.mean(1)))
    assert_array_equal(table.losses, ERRORS)
    assert len(table.left_out) == 5


@pytest.mark.parametrize(
    ("name", "values"),
    [*(("x", values) for values in MEASURES.values()), ("sample_weight", RNG.uniform(0.5, 2, N)), ("weights", 1.0)],
)
def test_other_measures_among_fractions_are_refused(name, values):
    with pytest.raises(ValueError, match=f"column '{name}' is unlike"):
        as_table(frame_of(ENTROPIES).assign(**{name: values}))


@pytest.mark.parametrize(
    ("losses", "probe"),
    [
        (ERRORS, RNG.random(N) < 0.9),
        (ERRORS, np.ones(N)),
        (ERRORS, np.zeros(N)),
        (ERRORS, ERRORS[:, 7]),
        (ERRORS.astype(float), ERRORS[:, 2:5].mean(1)),
        (ENTROPIES, RNG.normal(2.3, 0.05, N)),
        (ENTROPIES, ENTROPIES[:, 7]),
        (ENTROPIES, ENTROPIES[:, 0] * 1e6),
        (ENTROPIES, ENTROPIES[:, 0] * 1e-3),
        (ENTROPIES, RNG.exponential(1e6, N) * (RNG.random(N) < 0.9)),
    ],
    ids=["chance", "wrong", "right", "twin", "seeds", "untrained", "twin", "huge", "tiny", "diverged"],
)
def test_odd_probes_stay(losses, probe):
    assert_array_equal(as_table(frame_of(losses).assign(odd=probe)).losses, np.column_stack([losses, probe]))


def test_predicted_classes_are_refused(tmp_path):
    np.savez(tmp_path / "x.npz", outputs=PREDICTIONS)
    two_classes = frame_of((LABELS[:, None] % 2) ^ (RNG.random((N, 8)) < 0.2)).assign(label=LABELS % 2)
    for losses in frame_of(PREDICTIONS), frame_of(PREDICTIONS).assign(label=LABELS), two_classes, tmp_path / "x.npz":
        with pytest.raises(ValueError, match="predicted classes"):
            as_table(losses)
    assert_array_equal(rankcore.read_losses(tmp_path / "x.npz", key="outputs").losses, PREDICTIONS)


@pytest.mark.parametrize("noise", [0.2, 0.5, 2])
def test_ratings_and_counts_are_no_predictions(noise):
    level = RNG.normal(3, 1.2, (N, 1)) + RNG.normal(0, noise, (N, 8))
    for losses in level.round().clip(1, 5), (level - 2).round().clip(0, 2), RNG.poisson(np.exp(level - 4)):
        assert_array_equal(as_table(frame_of(losses)).losses, losses)


@pytest.mark.parametrize(
    "statistic",
    [
        lambda frame: 100 * frame[1:].agg(["mean"]),
        lambda frame: 1 - frame.agg(["mean"]),
        lambda frame: frame.agg(["count"]),
        lambda frame: frame.agg(["std"]),
        lambda frame: frame.groupby(np.arange(N) % 4).mean(),
    ],
)
def test_other_statistics_at_the_ends_of_errors_are_refused(statistic):
    frame = frame_of(errors(N, 8).astype(int))
    for parts, row in ([frame, statistic(frame)], N), ([statistic(frame), frame], 0):
        with pytest.raises(ValueError, match=rf"row {row} .* summary"):
            as_table(pd.concat(parts, ignore_index=True))


def test_partial_credit_in_a_last_row_is_an_example():
    frame = frame_of(errors(N, 8).astype(float))
    frame.iloc[[N // 2, -1]] = [[0.25], [0.5]] * np.ones(8)
    assert len(as_table(frame).losses) == N
