"""A race as a picture."""

from typing import TYPE_CHECKING, Any

import numpy as np

from rankcore._race.results import RaceResult, Standing
from rankcore._util import style
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.destinations import check_plot

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_LINES = 300
COLOURS = {"dropped": style.PALE, "beaten": style.INK, "running": style.WARNING, "won": style.CORESET}


def plot_race(result: RaceResult[Any], path: PathLike | None) -> "Figure":
    kind = None if path is None else check_plot(path)
    panel = style.new_panel("examples evaluated", "estimate of the full mean", height=4.2)
    drawn = [each for each in result.standings if each.fate in COLOURS and np.isfinite(each.estimate)]
    for fate, colour in COLOURS.items():
        group = [each for each in drawn if each.fate == fate]
        for place, each in enumerate(group[:: len(group) // MOST_LINES + 1]):
            sizes, estimates, _, _ = np.array(each.looks).T
            label, width = None if place else f"{fate} ({len(group):,})", 2 if fate == "won" else 0.7
            panel.plot(sizes, estimates, "o-", color=colour, lw=width, ms=2 + width, markevery=[-1], label=label)
    first = result.standings[0]
    panel.axhline(first.estimate, color=style.CORESET, linewidth=0.8, linestyle=":")
    panel.set_title(f"{'best' if result.decided else 'ahead'}: {style.shortened(first.name, 40)}", parse_math=False)
    panel.set_xscale("log")
    style.plain_log_ticks(panel.xaxis)
    _zoom(panel, drawn)
    figure = style.finished(panel)
    if path is not None:
        with replacing(path) as file:
            figure.savefig(file, format=kind, dpi=150)
    return figure


def _zoom(panel: Any, standings: list[Standing[Any]]) -> None:
    """A few broken models would flatten the picture, so it ends a little past the third quartile."""
    best = standings[0].estimate
    if span := standings[len(standings) * 3 // 4].estimate - best:
        panel.set_ylim(sorted([best - 0.6 * span, best + 1.5 * span]))
