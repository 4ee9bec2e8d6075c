import dataclasses
import json
import sys
import tracemalloc
from html.parser import HTMLParser

import numpy as np
import pytest

import rankcore
from rankcore.assessment import Estimate, describe, plots
from rankcore.assessment.costs import Costs
from rankcore.assessment.outcomes import outcomes_of
from rankcore.assessment.plots.balance import ClassShares
from rankcore.assessment.report import page, write_report
from rankcore.assessment.report.verdict import judge
from rankcore.assessment.text import OUTCOMES
from rankcore.cli import main

pytest.importorskip("jinja2")
pytest.importorskip("matplotlib")

QUICK = {"sizes": [], "baselines": [], "splits": 4, "threads": 1}
HOSTILE = ["</svg><script>1</script>", '"><img src=//x>', r"$\nosuch{$", "{{ 7*7 }}", "模型\x00\ud800", "w" * 5000]


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.attributes, self.text = [], [], ""
        self.feed(path.read_text("utf-8"))
        self.text = " ".join(self.text.split())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes += attributes

    def handle_data(self, data):
        self.text += data


@pytest.fixture(scope="module")
def probes(fashion_errors):
    return fashion_errors[:4000, :36]


@pytest.fixture(scope="module")
def written(probes, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "report.html"
    costs = Costs(evaluation=0.001, training=60)
    return write_report(probes, 60, path, labels=np.arange(4000) % 3, costs=costs, sizes=[20]), path


@pytest.fixture
def without_plots(monkeypatch):
    """Drawing takes most of a small report's time."""
    monkeypatch.setattr(page, "_inline_svg", lambda name, figure: "")


def test_the_page_needs_nothing_else(written):
    parsed, source = Page(written[1]), written[1].read_text("utf-8")
    assert parsed.tags.count("svg") == 6
    assert not any(word in source for word in ("http:", "https:", "@import", "<script", " src="))
    ids = [value for name, value in parsed.attributes if name == "id"]
    assert len(set(ids)) == len(ids)
    links = {value for name, value in parsed.attributes if name.endswith("href")}
    assert links <= {"data:,", *(f"#{each}" for each in ids)}


def test_the_figures_are_those_of_assess_and_select(written, probes):
    findings, text = written[0], Page(written[1]).text
    assessment = rankcore.assess(probes, 60)
    assert findings.assessment.as_dict() == assessment.as_dict()
    assert findings.coreset == rankcore.select(probes, 60)
    assert text.index(findings.verdict.headline) < text.index(f"put {assessment.kendall_distance:.1%}")
    assert findings.costs.selection > 0
    assert f"from {findings.against_full.candidates:,} candidates" in text
    assert "Training dominates: a search saves at most 6%" in text


def test_the_break_even_counts_a_race_as_a_rival(written, probes, tmp_path):
    findings, text = written[0], Page(written[1]).text
    raced = rankcore.race(lambda probe, rows: probes[rows, probe], range(probes.shape[1]), len(probes))
    examples = (findings.against_race.without_coreset - findings.costs.training) / findings.costs.evaluation
    assert examples == pytest.approx((raced.evaluations - len(probes)) / (probes.shape[1] - 1), rel=0.5)
    assert findings.against_race.candidates > 2 * findings.against_full.candidates
    assert "costs less up to at least" in text and "race for the best" in text
    far_apart = np.random.default_rng(0).random((3000, 6)) < np.linspace(0.05, 0.95, 6)
    findings = write_report(far_apart, 1000, tmp_path / "report.html", sizes=[], baselines=[])
    assert findings.against_race.candidates is None and findings.against_full.candidates is not None
    assert "it takes fewer examples" in Page(tmp_path / "report.html").text


def test_the_verdict_holds_on_unseen_models(written, fashion_errors):
    findings, unseen = written[0], fashion_errors[:4000, 36:]
    rng, truth = np.random.default_rng(0), unseen.mean(0)
    uniform = [unseen[rng.choice(4000, 60, replace=False)].mean(0) for _ in range(20)]
    chosen = rankcore.metrics.kendall_distance(findings.coreset.score(unseen[findings.coreset.indices]), truth)
    assert outcomes_of(findings.assessment)["all"] == "better"
    assert chosen < rankcore.metrics.kendall_distance(uniform, truth).mean()


def test_the_plots_show_the_held_out_figures(written):
    findings = written[0]
    held_out = findings.assessment.all.held_out
    curves = {each.get_label(): each[0].get_xydata() for each in plots.distortion(findings.curves).axes[0].containers}
    assert list(curves) == ["quadrature", "top-variance", "stratified", "uniform"]
    assert curves["quadrature"][1].tolist() == [60, findings.assessment.kendall_distance]
    assert curves["uniform"][1].tolist() == [60, findings.assessment.uniform_kendall_distance]
    points = plots.scores(findings.assessment).axes[0].lines[0]
    assert np.array_equal(points.get_ydata(), np.concatenate([each.subset_scores for each in held_out]))
    panel = plots.margins(findings.assessment).axes[0]
    swapped, kept = panel.containers
    assert swapped.datavalues.sum() + kept.datavalues.sum() == pytest.approx(1)
    assert swapped.datavalues.sum() == pytest.approx(findings.assessment.kendall_distance, abs=0.02)
    assert all(bar.get_x() <= panel.lines[0].get_xdata()[0] for bar in swapped if bar.get_height())


def test_class_shares_across_blocks():
    labels = np.repeat(["b", "a", "longer"], [600_000, 300_000, 100_000])
    coreset = rankcore.Coreset(np.array([0, 1, 999_999]), np.array([0.1, 0.1, 0.8]), len(labels))
    shares = ClassShares.of(coreset, labels)
    assert shares.names.tolist() == ["a", "b", "longer"]
    expected = [[0.3, 0.6, 0.1], [0, 2 / 3, 1 / 3], [0, 0.2, 0.8]]
    assert np.allclose([shares.full, shares.picked, shares.weighted], expected)
    assert len(plots.classes(coreset, np.arange(len(labels)) % 1000).axes[0].lines) == 3


def with_worths(assessment, **worths):
    """The same assessment, with ample pairs and a high tau. Its worths are 3 +/- 0.3 unless given."""
    replace = dataclasses.replace
    sound = replace(assessment.all, pairs=100, coreset=replace(assessment.all.coreset, kendall_tau=Estimate(0.8, 0.02)))
    worths = dict.fromkeys(["all", "frontier", "stronger"], (3, 0.3)) | worths
    return replace(
        assessment, **{name: each and replace(sound, worth=Estimate(*each)) for name, each in worths.items()}
    )


@pytest.mark.parametrize(
    ("worth", "outcome"),
    [
        ((2.0, 0.3), "better"),
        ((2.0, 0.8), "unclear"),
        ((2.0, np.nan), "unclear"),
        ((1.1, 0.01), "same"),
        ((0.85, 0.3), "unclear"),
        ((0.5, 0.1), "worse"),
        ((0.5, 0.3), "unclear"),
    ],
)
def test_better_and_worse_are_said_only_beyond_the_error(written, worth, outcome):
    everywhere = with_worths(written[0].assessment, all=worth, frontier=worth, stronger=worth)
    assert judge(everywhere).outcome == outcome
    assert describe(everywhere).count(OUTCOMES[outcome]) == 3
    notes = str(judge(with_worths(written[0].assessment, stronger=worth)).notes)
    for word in "better", "worse":
        assert (word in str(judge(everywhere))) == (word == outcome)
        assert (word in notes) == (word == outcome == "worse")


@pytest.mark.parametrize(("regime", "models"), [("frontier", "the best models"), ("stronger", "models stronger")])
@pytest.mark.parametrize("worth", [(1.0, 0.05), (0.5, 0.05), (1.3, 1.0), None])
def test_the_headline_needs_a_gain_for_the_best_and_the_stronger_models(written, regime, models, worth):
    verdict = judge(with_worths(written[0].assessment, **{regime: worth}))
    assert verdict.outcome == "mixed"
    assert f"no clear gain for {models}" in verdict.headline


def test_checkpoints_of_one_run(probes, tmp_path, without_plots):
    findings = write_report(probes[:, :10], 60, tmp_path / "r.html", groups=["run"] * 10, **QUICK)
    text = Page(tmp_path / "r.html").text
    assert findings.as_dict()["assessment"]["chronological"]
    assert "10 checkpoints of one run" in text
    assert "earlier checkpoints selected and later ones were ranked" in text


def test_an_edge_in_a_ranking_near_chance_is_not_called_better(written):
    assessment, replace = written[0].assessment, dataclasses.replace
    near_chance = replace(assessment.all.coreset, kendall_tau=Estimate(0.35, 0.1))
    assert judge(replace(assessment, all=replace(assessment.all, coreset=near_chance))).outcome == "unclear"


@pytest.mark.parametrize(("own", "named"), [((1.5, 0.15), True), ((2.5, 0.15), False), ((1.5, 0.6), False)])
def test_a_baseline_is_called_better_only_beyond_the_error(written, own, named):
    rival = dataclasses.replace(with_worths(written[0].assessment), method="leverage")
    assert (
        "The method leverage did better" in str(judge(with_worths(written[0].assessment, all=own), [rival]))
    ) == named


def test_on_noise_no_gain_is_shown(tmp_path, without_plots):
    noise = np.random.default_rng(0).random((2000, 18))
    findings = write_report(noise, 50, tmp_path / "r.html", **{**QUICK, "splits": 12})
    text = Page(tmp_path / "r.html").text
    assert findings.against_uniform.candidates is None
    for phrase in ("no clear gain over uniform sampling", "ranking is poor", "No labels", "no costs were given"):
        assert phrase in text


def test_names_stay_text(probes, tmp_path):
    labels, path = np.array(HOSTILE[:5])[np.arange(4000) % 5], tmp_path / "r.html"
    write_report(
        probes[:, :6], 30, path, probe_names=HOSTILE, labels=labels, title=HOSTILE[0], loss_kind="<s>", **QUICK
    )
    parsed = Page(path)
    assert not {"script", "img", "s"} & set(parsed.tags)
    assert all(name in parsed.text for name in (*HOSTILE[:4], "模型??", "www…www"))
    assert parsed.text.count(HOSTILE[2]) == 2


@pytest.mark.parametrize(("size", "phrase"), [(1, "With only 4 probes"), (4000, "The coreset is the full set")])
def test_the_fewest_probes_and_the_extreme_sizes(probes, tmp_path, size, phrase):
    write_report(probes[:, :4], size, tmp_path / "r.html", **QUICK)
    text = Page(tmp_path / "r.html").text
    assert phrase in text
    assert "nan" not in text.split()


def test_a_mapped_matrix_is_not_copied(probes, tmp_path, without_plots, written):
    np.save(tmp_path / "losses.npy", np.tile(probes[:, :8].astype(np.float32), (400, 1)))
    tracemalloc.start()
    write_report(tmp_path / "losses.npy", 50, tmp_path / "r.html", **QUICK)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < (tmp_path / "losses.npy").stat().st_size / 2


def test_the_command(probes, tmp_path, capsys, without_plots):
    source, path = tmp_path / "right.npz", tmp_path / "r.html"
    np.savez(source, losses=1 - probes[:, :12], groups=np.arange(12) // 2, labels=np.arange(4000) % 2)
    options = "--size 40 --other-size 20 --splits 3 --higher-is-better --pool 100 --evaluation-seconds 0.5 --json"
    assert main(["report", str(source), "--output", str(path), *options.split()]) == 0
    printed, text = json.loads(capsys.readouterr().out), Page(path).text
    assert (printed["assessment"]["groups"], printed["against_full"]["with_coreset"]) == (6, 20)
    for phrase in (printed["verdict"]["headline"], "right.npz", "higher is better", "examples of every class"):
        assert phrase in text


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        (3, [], "at least 4 probes"),
        (8, ["--training-seconds", "3"], "--evaluation-seconds"),
        (8, ["--evaluation-seconds", "-1"], "above 0"),
        (8, ["--baseline", "stratified"], "needs labels"),
        (8, ["--baseline", "best"], "a baseline must be one of"),
        (8, ["--other-size", "9999"], "from 1 to 4,000"),
        (8, ["--output", "losses.npy"], "must end in .html"),
    ],
)
def test_a_refusal_is_one_line_and_touches_nothing(probes, tmp_path, monkeypatch, capsys, columns, options, message):
    monkeypatch.chdir(tmp_path)
    np.save("losses.npy", probes[:, :columns])
    (tmp_path / "r.html").write_text("old")
    assert main(["report", "losses.npy", "--size", "20", "--output", "r.html", *options]) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert (tmp_path / "r.html").read_text() == "old"
    assert len(list(tmp_path.iterdir())) == 2


def test_a_missing_extra_is_named_before_any_work(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "jinja2", None)
    with pytest.raises(ImportError, match=r"\[report\]"):
        write_report(None, 10, tmp_path / "r.html")


def test_a_report_on_the_mean_of_task_means(probes, tmp_path):
    tasks = np.where(np.arange(len(probes)) < 200, "<b>small</b>", "large")
    findings = write_report(probes, 100, tmp_path / "r.html", tasks=tasks, aggregate="macro", sizes=[], splits=4)
    assert findings.tasks.full.tolist() == pytest.approx([0.5, 0.5])
    assert findings.tasks.weighted.tolist() == pytest.approx([0.5, 0.5], abs=0.05)
    text = Page(tmp_path / "r.html").text
    assert "ranked by their mean of task means" in text
    assert "<b>small</b>" in text
