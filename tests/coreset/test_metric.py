"""Metrics that are not means, against scikit-learn and against their true values."""

import functools

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import rankcore
from rankcore._coreset.measures import measure_of

RNG = np.random.default_rng(5)
N, MODELS = 6000, 14
LABELS = RNG.choice(4, N, p=[0.7, 0.24, 0.04, 0.02])
SCORES = RNG.standard_normal((MODELS, N, 4)) * 0.7 + RNG.standard_normal((N, 4))
SCORES += np.linspace(3.5, 1.5, MODELS)[:, None, None] * np.eye(4)[LABELS]
PREDICTIONS = SCORES.argmax(2)
ERRORS = (PREDICTIONS != LABELS).T
LENGTHS = np.rint(10 * 10 ** RNG.random(N))
SUMS = LENGTHS * (np.log(np.exp(SCORES).sum(2)) - SCORES[:, np.arange(N), LABELS])
F1 = functools.partial(metrics.f1_score, average="macro")


def ratio(lengths, sums, sample_weight=None):
    return np.average(sums, weights=sample_weight) / np.average(lengths, weights=sample_weight)


def one_against_rest(labels, scores, sample_weight=None):
    return np.mean([metrics.roc_auc_score(labels == k, scores[:, k], sample_weight=sample_weight) for k in range(4)])


CASES = {
    "macro_f1": ("macro_f1", F1, LABELS, PREDICTIONS),
    "balanced_accuracy": ("balanced_accuracy", metrics.balanced_accuracy_score, LABELS, PREDICTIONS),
    "auc": ("auc", metrics.roc_auc_score, LABELS == 2, SCORES[:, :, 2].round(1)),
    "auc of many classes": ("auc", one_against_rest, LABELS, SCORES),
    "ratio": ("ratio", ratio, LENGTHS, SUMS),
    "perplexity": ("perplexity", lambda *values, **weights: np.exp(ratio(*values, **weights)), LENGTHS, SUMS),
}
every_case = pytest.mark.parametrize(("name", "oracle", "truth", "outputs"), CASES.values(), ids=list(CASES))


@functools.cache
def coreset_of(size=400, seed=0):
    return rankcore.select(ERRORS[:, 1:-1], size, tasks=LABELS, seed=seed)


@every_case
def test_values_and_changes_of_one_weight_match_the_oracle(name, oracle, truth, outputs):
    weights = np.random.default_rng(0).dirichlet(np.ones(200))
    truth, outputs = truth[:200], outputs[-1, :200]
    measure = measure_of(name, truth, outputs)
    assert measure.value(weights) == pytest.approx(oracle(truth, outputs, sample_weight=weights))
    moved = measure.moved(weights, -0.9 * weights)
    for row in range(0, 200, 8):
        changed = np.where(np.arange(200) == row, 0.1, 1) * weights
        assert moved[row] == pytest.approx(oracle(truth, outputs, sample_weight=changed))


@every_case
def test_estimates_are_nearly_unbiased_and_intervals_cover(name, oracle, truth, outputs):
    full, results = oracle(truth, outputs[-1]), []
    for seed in range(60):
        rows = coreset_of(seed=seed).indices
        metric = coreset_of(seed=seed).metric(name, truth[rows])
        results.append([metric.score(outputs[-1, rows]), *metric.interval(outputs[-1, rows])])
    scores, low, high = np.transpose(results)
    assert abs(scores.mean() - full) < 0.5 * scores.std()
    assert np.mean((low <= full) & (full <= high)) >= 0.9
    assert np.mean(high - low) < 14 * scores.std()


@every_case
def test_all_examples_give_the_exact_value(name, oracle, truth, outputs):
    metric = coreset_of(N).metric(name, truth, higher_is_better=True)
    assert metric.interval(outputs[0]) == pytest.approx([oracle(truth, outputs[0])] * 2)
    assert metric.compare(outputs[0], outputs[0]).better is None


def test_a_function_gives_what_the_name_does():
    coreset = coreset_of(60)
    truth, outputs = LABELS[coreset.indices], PREDICTIONS[-1, coreset.indices]
    named, function = (coreset.metric(each, truth) for each in ("macro_f1", F1))
    assert function.score(outputs) == pytest.approx(named.score(outputs))
    assert function.interval(outputs) == pytest.approx(named.interval(outputs), rel=1e-5)


def test_a_mean_is_left_as_it_is():
    coreset = coreset_of(100)
    truth, outputs = LABELS[coreset.indices], PREDICTIONS[0, coreset.indices]
    metric = coreset.metric(lambda a, b, sample_weight: sample_weight @ (a == b), truth)
    assert metric.score(outputs) == pytest.approx(coreset.weights @ (truth == outputs))


def test_a_rare_class_that_looks_perfect_may_not_be():
    coreset = rankcore.select(ERRORS, 300, method="uniform")
    truth = LABELS[coreset.indices]
    low, high = coreset.metric("balanced_accuracy", truth).interval(truth)
    assert low < 1 - 1 / np.count_nonzero(truth == 3) / 4
    assert high == 1


@pytest.mark.parametrize(
    ("name", "truth", "outputs"), [("macro_f1", LABELS, PREDICTIONS), ("perplexity", LENGTHS, SUMS)]
)
def test_calls_follow_the_metrics_direction(name, truth, outputs):
    coreset = coreset_of()
    metric, (best, worst) = coreset.metric(name, truth[coreset.indices]), outputs[[0, -1]][:, coreset.indices]
    result = metric.compare(worst, best, margin=0.01)
    assert (result.better, result.within_margin) == ("second", False)
    assert result.margin == pytest.approx(metric.score(worst) - metric.score(best))
    assert metric.compare(best, best).better is None
    assert metric.rank({"worst": worst, "best": best, "twin": best}).bands == [["best", "twin"], ["worst"]]


def test_rows_are_matched_by_id_and_classes_may_be_names():
    ids, names = [f"q{row}" for row in range(N)], np.array(list("abcd"))
    coreset = rankcore.select(ERRORS, 200, example_ids=ids)
    truth, outputs = (pd.Series(names[each], ids)[::-1] for each in (LABELS, PREDICTIONS[0]))
    expected = coreset.metric("macro_f1", LABELS[coreset.indices]).score(PREDICTIONS[0, coreset.indices])
    assert coreset.metric("macro_f1", truth).score(outputs) == pytest.approx(expected)


def test_a_function_may_take_sequences_of_different_lengths():
    coreset = coreset_of(40)
    words = [["word"] * (1 + row % 3) for row in range(40)]

    def kept(truth, outputs, sample_weight):
        return ratio([len(each) for each in truth], [len(each) for each in outputs], sample_weight)

    low, high = coreset.metric(kept, words).interval([each + each for each in words])
    assert low < 2 < high


@pytest.mark.parametrize(
    ("name", "truth", "outputs", "message"),
    [
        ("f1", [0, 1, 0], [0, 1, 0], "must be one of 'ratio'"),
        ("macro_f1", LABELS, [0, 1, 0], r"pass truth\[coreset.indices\]"),
        ("macro_f1", [0, 1, 0], [0.2, 0.9, 0.1], "has fractions"),
        ("macro_f1", [0, 1, 0], np.eye(3), "take the argmax"),
        ("macro_f1", [0, 1, 0], list("aba"), "make them alike"),
        ("auc", [0, 0, 0], [0.2, 0.9, 0.1], "all of one class"),
        ("auc", [0, 1, 2], [0.2, 0.9, 0.1], "a column for each class"),
        ("auc", [0, 1, 0], [0.2, np.nan, 0.1], "not finite at row 1"),
        ("perplexity", [3, 4, 5], [-1, -2, -3], "change their sign"),
        ("perplexity", [1, 1, 1], [1e4] * 3, "not finite on these examples"),
        ("ratio", [0, 0, 0], [1, 2, 3], "not all 0"),
        (lambda a, b, sample_weight: a, [0, 1, 0], [0, 1, 0], "one number"),
    ],
)
def test_bad_input(name, truth, outputs, message):
    with pytest.raises(ValueError, match=message):
        coreset_of(3).metric(name, truth).score(outputs)


def test_what_would_mislead_is_refused():
    with pytest.raises(ValueError, match="which way is better"):
        coreset_of(3).metric("ratio", [1, 2, 3]).compare([1, 1, 1], [2, 2, 2])
    with pytest.raises(ValueError, match="records no chances"):
        rankcore.select(ERRORS, 3, method="top-loss").metric("auc", [0, 1, 0])
    macro = rankcore.select(ERRORS, N, tasks=LABELS, aggregate="macro")
    with pytest.raises(ValueError, match="with_shares=True"):
        macro.metric("macro_f1", LABELS)
    weighted = F1(LABELS, PREDICTIONS[0], sample_weight=1 / np.bincount(LABELS)[LABELS])
    assert macro.metric("macro_f1", LABELS, with_shares=True).score(PREDICTIONS[0]) == pytest.approx(weighted)
