"""Distortion against the subset's size."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from rankcore._util import style
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.destinations import check_plot
from rankcore._util.extras import require
from rankcore.experiments.results import Results

LOOKS = {
    "quadrature": {"color": style.CORESET, "marker": "o", "linewidth": 2.4, "zorder": 3},
    "uniform": {"color": style.UNIFORM, "marker": "o", "linewidth": 1.8, "linestyle": "--"},
}


def plot_distortion(
    panels: Mapping[str, Results], path: PathLike, *, probes: int | None = None, selectors: Sequence[str] | None = None
) -> None:
    """Draw the share of misranked pairs against the subset's size. Bands are one standard error to each side.

    Args:
        panels: The results for each panel, by its title.
        path: A .png, .svg or .pdf file.
        probes: The number of probes to show. By default the one that has the most results.
        selectors: The selectors to show. By default those without options.
    """
    kind, rows = check_plot(path), [row for results in panels.values() for row in results.ranking]
    counts = [row["probes"] for row in rows]
    probes = max(set(counts), key=counts.count, default=None) if probes is None else probes
    present = sorted({row["selector"] for row in rows if row["probes"] == probes})
    if selectors is None:
        selectors = [name for name in present if ":" not in name] or present
    if not selectors or not set(selectors) <= set(present):
        raise ValueError(f"there is nothing to plot for some of those selectors: the results hold {present or 'none'}")
    others = ({"color": color, "marker": mark} for mark in itertools.cycle("s^vD") for color in style.OTHERS)
    looks = {name: LOOKS.get(name) or {"linewidth": 1.2, **next(others)} for name in selectors}
    columns = min(len(selectors), 2 * len(panels))
    size = 1.2 + 3 * len(panels), 3.2 + 0.25 * -(-len(selectors) // columns)
    figure = require("matplotlib.figure", extra="plot").Figure(size, layout="constrained")
    axes, lines = figure.subplots(1, len(panels), squeeze=False, sharey=True)[0], {}
    for panel, (title, results) in zip(axes, panels.items(), strict=True):
        panel.set(xscale="log", yscale="log", xlabel=f"examples, chosen from {probes:,} probes", axisbelow=True)
        panel.set_title(style.shortened(title, 40), parse_math=False, fontsize="medium")
        panel.spines[["top", "right"]].set_visible(False)
        panel.grid(color="#e6e9ed")
        for name, look in looks.items():
            if own := [row for row in results.ranking if (row["selector"], row["probes"]) == (name, probes)]:
                lines[name] = _draw(panel, own, look)
    for panel in axes:
        style.plain_log_ticks(panel.xaxis)
    style.plain_log_ticks(axes[0].yaxis)
    style.percent_ticks(axes[0].yaxis)
    axes[0].set_ylabel("pairs of unseen models misranked")
    legend = figure.legend(list(lines.values()), list(lines), loc="outside upper center", ncols=columns, frameon=False)
    for text in legend.get_texts():
        text.set_parse_math(False)
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=120)


def _draw(panel: Any, rows: list[dict[str, Any]], look: dict[str, Any]) -> Any:
    sizes, means, errors = np.array([(row["size"], *vars(row["kendall_distance"]).values()) for row in rows]).T
    panel.fill_between(sizes, means - errors, means + errors, color=look["color"], alpha=0.15, linewidth=0)
    return panel.plot(sizes, means, markersize=3.5, **look)[0]
