"""The break-even plot."""

from typing import TYPE_CHECKING

import numpy as np

from rankcore._util import style
from rankcore.assessment.costs import BreakEven

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def total_cost(
    against_full: BreakEven,
    against_uniform: BreakEven | None = None,
    against_race: BreakEven | None = None,
    *,
    unit: str = "seconds",
) -> "Figure":
    """Plot a search's cost against its number of candidates.

    Args:
        against_full: The result of `break_even` without `worth`.
        against_uniform: Its result with `worth`, which adds a line for a uniform sample.
        against_race: A report's break-even against a race, which adds a line for that.
        unit: What the axis calls the unit of cost.

    Returns:
        A figure with a line for each way to evaluate, and the break-even points.
    """
    rivals = [("full set", against_full, style.WARNING, "-")]
    if against_uniform is not None:
        rivals.append(("uniform sample", against_uniform, style.UNIFORM, "--"))
    if against_race is not None:
        rivals.append(("race for the best", against_race, style.OTHERS[1], "-."))
    counts = np.geomspace(1, 30 * max(30, *(float(each.candidates or 0) for _, each, _, _ in rivals)), 200)
    panel = style.new_panel("candidates")
    panel.set_ylabel(f"{unit} in all", parse_math=False)
    own = against_full.overhead + counts * against_full.with_coreset
    panel.loglog(counts, own, color=style.CORESET, linewidth=2.2, label="coreset, with its probes")
    for label, each, colour, dashes in rivals:
        panel.loglog(counts, counts * each.without_coreset, dashes, color=colour, linewidth=1.2, label=label)
        if each.candidates:
            point = float(each.candidates), each.candidates * each.without_coreset
            panel.plot(*point, "o", color=colour)
            if each is against_full:
                text, offset, side = f"{each.candidates:,}", (-5, 6), "right"
            else:
                text, offset, side = style.roughly(each.candidates), (5, -13), "left"
                if each is against_race:
                    offset, side = (-5, 6), "right"
            panel.annotate(text, point, offset, textcoords="offset points", ha=side, color=colour)
    style.plain_log_ticks(panel.xaxis)
    panel.minorticks_off()
    return style.finished(panel)
