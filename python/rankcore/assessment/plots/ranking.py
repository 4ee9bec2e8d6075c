"""Plots of an assessment, and so of held-out probes alone."""

import itertools
from collections.abc import Iterable
from typing import TYPE_CHECKING

import numpy as np

from rankcore._util import style
from rankcore._util.arguments import one_of
from rankcore.assessment.bounds import measure_deviation
from rankcore.assessment.results import Assessment, Estimate

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARGIN_BINS = 24
LOG_SCALE_RATIO = 50


def distortion(assessments: Iterable[Assessment], regime: str = "all") -> "Figure":
    """Plot the Kendall distance against the size of the subset.

    Args:
        assessments: Results of `assess` or `assess_sizes`, for any sizes and methods.
        regime: The forecast to show: "all", "frontier" or "stronger".

    Returns:
        A figure with a line for each method and one for uniform samples. Its bars are one standard error.
    """
    one_of("regime", regime, ("all", "frontier", "stronger"))
    curves: dict[str, dict[int, Estimate]] = {}
    uniform: dict[int, Estimate] = {}
    for each in assessments:
        if forecast := each.forecasts.get(regime):
            curves.setdefault(each.method, {})[each.size] = forecast.coreset.kendall_distance
            uniform.setdefault(each.size, forecast.uniform.kendall_distance)
    if not curves:
        raise ValueError(f"none of these assessments has a forecast for {regime!r}: more probes would give one")
    curves["uniform"] = uniform  # From more draws than the method of that name has splits.
    panel = style.new_panel("examples in the subset", "pairs in the wrong order")
    looks = zip(itertools.chain([style.CORESET], itertools.cycle(style.OTHERS)), itertools.cycle("os^Dv"))
    for number, (method, curve) in enumerate(curves.items()):
        sizes, (colour, marker) = sorted(curve), next(looks)
        panel.errorbar(
            sizes,
            [curve[size].value for size in sizes],
            [curve[size].standard_error for size in sizes],
            fmt="x--" if method == "uniform" else f"{marker}-",
            color=style.UNIFORM if method == "uniform" else colour,
            linewidth=1.2 if number else 2.2,
            elinewidth=0.8,
            markersize=4.5,
            zorder=2 if number else 3,
            label=method,
        )
    panel.set(xscale="log", ylim=(0, max(panel.get_ylim()[1], 0.001)))
    panel.set_xticks(sorted(uniform), [f"{size:,}" for size in sorted(uniform)])
    panel.set_xticks([], minor=True)
    style.percent_ticks(panel.yaxis)
    return style.finished(panel)


def scores(assessment: Assessment) -> "Figure":
    """Plot the held-out probes' subset scores against their full scores.

    Args:
        assessment: The result of `assess`.

    Returns:
        A figure with a point for each time that a probe was held out.
    """
    panel = style.new_panel("score on the full set", "score on the coreset")
    held_out = "later checkpoints" if assessment.chronological else "held out at random"
    kinds = {"all": (held_out, style.CORESET, "o"), "stronger": ("stronger", style.WARNING, "^")}
    for regime, (label, colour, marker) in kinds.items():
        if forecast := assessment.forecasts.get(regime):
            points = np.hstack([(each.full_scores, each.subset_scores) for each in forecast.held_out])
            panel.plot(*points, marker, color=colour, markersize=4, markeredgewidth=0, alpha=0.6, label=label)
    ends = panel.dataLim.get_points().min(), panel.dataLim.get_points().max()
    panel.plot(ends, ends, color=style.INK, linewidth=0.8, zorder=1)
    if 0 < LOG_SCALE_RATIO * ends[0] < ends[1]:  # A diverged probe would squeeze all others into a corner.
        panel.set(xscale="log", yscale="log")
        style.plain_log_ticks(panel.xaxis)
        style.plain_log_ticks(panel.yaxis)
    return style.finished(panel)


def largest_margin_error(assessment: Assessment) -> float:
    """Twice the centred deviation of the worst split."""
    held_out = assessment.all.held_out
    return 2 * max(measure_deviation(each.subset_scores, each.full_scores, centre=True).epsilon for each in held_out)


def margins(assessment: Assessment) -> "Figure":
    """Plot the full margins of held-out pairs, by whether the coreset kept their order.

    Args:
        assessment: The result of `assess`.

    Returns:
        A figure with a stacked histogram. Pairs that tie on the full set are left out.
    """
    pairs = []
    for each in assessment.all.held_out:
        both, (first, second) = np.array([each.full_scores, each.subset_scores]), np.triu_indices(len(each.probes), 1)
        pairs.append(both[:, first] - both[:, second])
    full, subset = np.hstack(pairs)
    gaps, kept = np.abs(full[full != 0]), (np.sign(full) == np.sign(subset))[full != 0]
    edges = np.geomspace(max(gaps.min(), np.median(gaps) / 1000) / 1.1, gaps.max() * 1.1, MARGIN_BINS + 1)
    gaps = np.maximum(gaps, edges[0])
    panel = style.new_panel("margin between two models on the full set", "share of held-out pairs")
    panel.hist(
        [gaps[~kept], gaps[kept]],
        edges,
        weights=[np.full(np.count_nonzero(side), 1 / len(gaps)) for side in (~kept, kept)],
        stacked=True,
        color=[style.WARNING, style.PALE],
        label=["swapped or tied", "order kept"],
    )
    panel.set_xscale("log")
    if (reach := largest_margin_error(assessment)) > edges[0]:
        panel.axvline(reach, color=style.INK, linestyle="--", linewidth=1, label="largest margin error")
    style.plain_log_ticks(panel.xaxis)
    style.percent_ticks(panel.yaxis)
    return style.finished(panel)
