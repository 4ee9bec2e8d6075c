import dataclasses

import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore._coreset.calls import _in_line_with
from rankcore._matrix.probe_losses import ProbeLosses
from rankcore._matrix.table import LossTable
from rankcore.assessment import describe, write_report
from tests.support.synthetic import sure_models

ERRORS, PROBABILITIES = sure_models(4000, 60)
PROBES, OTHERS = np.s_[:, ::2], np.s_[:, 1::2]
TRUTH = ERRORS[OTHERS].mean(0)
DISTORTIONS = {
    "as they are": lambda given: given,
    "overconfident": lambda given: given**4 / (given**4 + (1 - given) ** 4),
    "underconfident": lambda given: 0.25 + given / 10,
    "shifted": lambda given: given**3,
    "reversed": lambda given: 1 - given,
    "random": lambda given: np.random.default_rng(0).random(given.shape),
    "certain": np.ones_like,
    "impossible": np.zeros_like,
    "even": lambda given: np.full_like(given, 0.5),
}


def selected(size=150, **options):
    return rankcore.select(ERRORS[PROBES], size, **{"probabilities": PROBABILITIES[PROBES], **options})


def candidates(coreset):
    return ERRORS[OTHERS][coreset.indices], PROBABILITIES[OTHERS][coreset.indices]


@pytest.fixture(scope="module")
def coreset():
    return selected()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"weighted": False},
        {"method": "uniform"},
        {"example_weights": 1 + np.arange(4000) % 3},
        {"tasks": np.arange(4000) % 8, "aggregate": "macro"},
        {"size": None, "costs": 1 + np.arange(4000) % 3, "budget": 300},
    ],
)
def test_scores_come_nearer_to_the_true_margins(options):
    truth, misses = np.average(ERRORS[OTHERS], 0, options.get("example_weights")), []
    for seed in range(6):
        errors, given = candidates(coreset := selected(seed=seed, **options))
        misses.append([np.std(coreset.score(errors, each) - truth) for each in (None, given)])
    plain, sharpened = np.mean(misses, 0)
    assert sharpened < 0.85 * plain


def test_nothing_but_the_link_differs_from_a_coreset_without(coreset):
    plain = selected(probabilities=None)
    assert dataclasses.replace(coreset, link=None) == plain != coreset
    errors, given = candidates(coreset)
    assert coreset.score(errors).tolist() == plain.score(errors).tolist()
    with pytest.raises(ValueError, match="selected without probabilities"):
        plain.score(errors, given)


@pytest.mark.parametrize("probes", ["as they are", "random", "certain"])
@pytest.mark.parametrize("distortion", DISTORTIONS)
def test_no_probabilities_change_a_call_or_leave_the_interval(probes, distortion):
    coreset = selected(probabilities=DISTORTIONS[probes](PROBABILITIES[PROBES]))
    errors, given = candidates(coreset)
    given = DISTORTIONS[distortion](given)
    (low, high), scores = coreset.interval(errors), coreset.score(errors, given)
    assert ((low <= scores) & (scores <= high)).all()
    plain, ranking = coreset.rank(errors), coreset.rank(errors, probabilities=given)
    assert plain.calls.any()
    np.testing.assert_array_equal(ranking.calls, plain.calls)
    assert (ranking.scores[:, None] < ranking.scores)[ranking.calls > 0].all()
    for pair in [0, -1], [3, 4]:
        result = coreset.compare(*errors[:, pair].T, 0.01, probabilities=tuple(given[:, pair].T))
        without = coreset.compare(*errors[:, pair].T, 0.01)
        assert dataclasses.replace(result, margin=without.margin) == without
        assert result.margin == pytest.approx(scores[pair[0]] - scores[pair[1]])


@pytest.mark.parametrize("distortion", ["reversed", "random", "certain", "impossible", "even"])
def test_probabilities_that_say_nothing_of_the_errors_are_ignored(coreset, distortion):
    errors, given = candidates(coreset)
    assert coreset.score(errors, DISTORTIONS[distortion](given)) == pytest.approx(coreset.score(errors), abs=1e-3)


def test_a_temperature_between_two_classes_changes_nothing(coreset):
    errors, given = candidates(coreset)
    cooled = given**0.4 / (given**0.4 + (1 - given) ** 0.4)
    assert coreset.score(errors, cooled) == pytest.approx(coreset.score(errors, given), abs=1e-4)


def test_scores_that_go_against_a_call_fall_back_until_none_does():
    calls = np.zeros((4, 4), int)
    calls[0, 1] = calls[1, 2] = 1
    scores = _in_line_with(calls, np.array([1.5, 1.2, 1.8, 0.5]), np.array([1.0, 2, 3, 4]))
    assert scores.tolist() == [1, 2, 3, 0.5]


def test_each_score_is_the_models_own(coreset):
    errors, given = candidates(coreset)
    alone = [coreset.score(*each) for each in zip(errors.T, given.T, strict=True)]
    assert alone == pytest.approx(coreset.score(errors, given), abs=1e-9)


@pytest.mark.parametrize("scale", [1e-8, 100, 1e300])
def test_accuracies_in_any_unit_give_the_same_scores(coreset, scale):
    errors, given = candidates(coreset)
    other = rankcore.select(scale * ~ERRORS[PROBES], 150, higher_is_better=True, probabilities=PROBABILITIES[PROBES])
    assert 1 - other.score(scale * ~errors, given) / scale == pytest.approx(coreset.score(errors, given), abs=1e-5)


def test_other_layouts_give_the_same_link(coreset):
    errors, given = ERRORS[PROBES], PROBABILITIES[PROBES]
    assert rankcore.select(errors.T, 150, example_axis=1, probabilities=given.T).link == coreset.link
    seeds = [np.stack([each] * 2, 2) for each in (errors, given)]
    assert rankcore.select(seeds[0], 150, third_axis="seeds", probabilities=seeds[1]).link == coreset.link


def test_tables_are_matched_by_id_and_name(coreset):
    index, names = pd.Index([f"q{row}" for row in range(4000)], name="id"), [f"m{column}" for column in range(60)]
    errors, given = (pd.DataFrame(each, index, names) for each in (ERRORS.astype(int), PROBABILITIES))
    named = rankcore.select(errors.iloc[PROBES], 150, probabilities=given.iloc[::-1, ::-1])
    assert named.link == coreset.link
    expected = coreset.score(*candidates(coreset))
    assert named.score(errors.iloc[OTHERS], given.iloc[::-1]) == pytest.approx(expected)
    assert named.score(candidates(coreset)[0][:, 0], given["m1"][::-1]) == pytest.approx(expected[0])
    with pytest.raises(ValueError, match="no column for the model 'm3'"):
        named.score(errors.iloc[OTHERS], given.drop(columns="m3"))


@pytest.mark.parametrize("bad", [-0.1, 1.5, np.nan, np.inf])
def test_values_that_are_no_probabilities_are_refused_by_their_place(coreset, bad):
    given = PROBABILITIES[PROBES].copy()
    given[7, 2] = bad
    with pytest.raises(ValueError, match="from 0 to 1, and row 7, column 2"):
        selected(probabilities=given)
    with pytest.raises(ValueError, match="from 0 to 1, and row 7, column 2"):
        coreset.score(candidates(coreset)[0], given[:150])


def test_other_mistakes_are_refused(coreset):
    errors, given = candidates(coreset)
    with pytest.raises(ValueError, match="shape of losses"):
        coreset.score(errors, PROBABILITIES[OTHERS])
    with pytest.raises(FileNotFoundError, match="absent"):
        coreset.score(errors, "absent.npy")
    with pytest.raises(ValueError, match="as a pair"):
        coreset.compare(errors[:, 0], errors[:, 1], probabilities=given[:, :2])
    with pytest.raises(ValueError, match="draws no random sample"):
        selected(method="top-loss")
    with pytest.raises(ValueError, match="probabilities does not apply to an iterator"):
        rankcore.select(iter([ERRORS]), 10, method="greedy", probabilities=PROBABILITIES)


@pytest.mark.parametrize(("size", "probes"), [(4000, 30), (150, 3), (1, 30)])
def test_scores_stay_plain_where_nothing_can_be_learned(size, probes):
    coreset = rankcore.select(ERRORS[:, :probes], size, probabilities=PROBABILITIES[:, :probes])
    errors, given = candidates(coreset)
    assert coreset.score(errors, given).tolist() == coreset.score(errors).tolist()


def test_gaps_cost_only_precision(coreset):
    given = np.where(np.arange(4000)[:, None] % 4, PROBABILITIES, np.nan)
    gappy = selected(probabilities=given[PROBES], allow_missing=True)
    errors, given = candidates(gappy)[0], given[OTHERS][gappy.indices]
    given[:, 0] = np.nan
    scores, plain = gappy.score(LossTable(errors, probabilities=given)), gappy.score(errors)
    assert scores[0] == plain[0]
    assert np.std(scores - TRUTH) < np.std(plain - TRUTH)


def test_losses_carry_their_probabilities_through_indexing_and_joining(coreset):
    losses = ERRORS.astype(np.float32).view(ProbeLosses)
    losses.loss_kind, losses.probabilities = "error", PROBABILITIES
    carried = rankcore.select(losses[PROBES], 150)
    assert carried.link == coreset.link
    assert rankcore.select(losses[PROBES], 150, probabilities=False).link is None
    assert rankcore.select(losses[PROBES], 150, method="top-loss").link is None
    joined = np.column_stack([losses[coreset.indices, column] for column in range(1, 60, 2)])
    assert carried.score(joined).tolist() == coreset.score(*candidates(coreset)).tolist()
    assert carried.score(joined, False).tolist() == coreset.score(candidates(coreset)[0]).tolist()
    assert rankcore.refine(carried, losses[:, :30:2], losses[:, 30::2]).link == coreset.link
    assert rankcore.refine(carried, losses[PROBES], ERRORS[:, 1], size=200, keep=True).link.smoothed_share > 0.3


def test_the_link_is_saved(coreset, tmp_path):
    coreset.save(tmp_path / "coreset.npz")
    assert rankcore.load(tmp_path / "coreset.npz") == coreset


def test_assess_and_the_report_count_the_gain(tmp_path):
    plain, sharpened = (rankcore.assess(ERRORS, 100, splits=8, probabilities=each) for each in (None, PROBABILITIES))
    assert sharpened.worth > 1.3 * plain.worth
    assert sharpened.uniform_kendall_distance == plain.uniform_kendall_distance
    assert ["probabilities" in describe(each) for each in (plain, sharpened)] == [False, True]
    pytest.importorskip("matplotlib")
    findings = write_report(ERRORS, 100, page := tmp_path / "a.html", sizes=[], splits=8, probabilities=PROBABILITIES)
    assert findings.assessment.worth == sharpened.worth
    assert "probabilities for the right answer" in page.read_text("utf-8")


def test_shuffled_rows_of_a_default_index_are_matched(coreset):
    losses, given = (pd.DataFrame(each[PROBES]) for each in (ERRORS, PROBABILITIES))
    assert (
        rankcore.select(losses, 150, probabilities=given[::-1]).link
        == rankcore.select(losses, 150, probabilities=given).link
    )
    losses, given = (pd.DataFrame(each[OTHERS]) for each in (ERRORS, PROBABILITIES))
    expected = pytest.approx(coreset.score(*candidates(coreset)))
    assert coreset.score(losses[::-1], given) == expected
    assert coreset.score(candidates(coreset)[0], given.iloc[coreset.indices[::-1]]) == expected
    assert coreset.score(losses.iloc[coreset.indices], pd.DataFrame(candidates(coreset)[1])) == expected
