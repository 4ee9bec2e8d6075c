"""Measurements as a picture."""

from collections.abc import Sequence
from typing import Any

from rankcore._util import extras
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.destinations import check_plot
from rankcore.bench.measurement import Measurement

AXES = {"examples": "examples n", "probes": "probes M", "size": "picks m", "threads": "threads"}
# Title: field, unit, scale.
PANELS = {
    "seconds": ("seconds", 1, "log"),
    "million gains per second": ("gains_per_second", 1e6, "linear"),
    "peak MiB beyond the input": ("peak_bytes", 2**20, "symlog"),
    "objective": ("objective", 1, "linear"),
}
MARKERS = "os^Dv<>"


def plot(measurements: Sequence[Measurement], path: PathLike) -> None:
    """Draw a row of panels for each of n, M, m and threads that varies, with the others at their first values.

    Args:
        measurements: The results of `sweep`, all with the same data, seed and function.
        path: The .png, .svg or .pdf file to write.
    """
    kind = check_plot(path)
    cases = [each.case for each in measurements]
    if len({(case.data, case.seed, case.function) for case in cases}) != 1:
        raise ValueError("a plot needs measurements, all with the same data, seed and function")
    varied = [axis for axis in AXES if len({getattr(case, axis) for case in cases}) > 1] or ["examples"]
    selectors = list(dict.fromkeys(each.selector for each in measurements))
    figure = extras.require("matplotlib.figure", extra="plot").Figure(
        (14, 3.3 * len(varied) + 0.6), layout="constrained"
    )
    for axis, row in zip(varied, figure.subfigures(len(varied), squeeze=False).flat, strict=True):
        fixed = {other: getattr(cases[0], other) for other in AXES if other != axis}
        shown = [each for each in measurements if fixed.items() <= vars(each.case).items()]
        row.suptitle(", ".join(f"{AXES[name]} = {value:,}" for name, value in fixed.items()))
        for title, panel in zip(PANELS, row.subplots(1, len(PANELS)), strict=True):
            lines = _draw(panel, title, axis, shown, selectors)
    labels = [selector.replace("$", r"\$") for selector in selectors]
    figure.legend(lines, labels, loc="outside lower center", ncols=max(1, 130 // (8 + max(map(len, labels)))))
    with replacing(path) as file:
        figure.savefig(file, format=kind, dpi=120)


def _draw(panel: Any, title: str, axis: str, measurements: list[Measurement], selectors: list[str]) -> list[Any]:
    field, unit, scale = PANELS[title]
    known = [each for each in measurements if getattr(each, field) is not None]
    lines = []
    for number, selector in enumerate(selectors):
        points = sorted((getattr(one.case, axis), getattr(one, field)) for one in known if one.selector == selector)
        # Hollow markers of different shapes stay visible where selectors agree.
        style = {"marker": MARKERS[number % len(MARKERS)], "fillstyle": "none"}
        lines += panel.plot([x for x, _ in points], [y / unit for _, y in points], **style)
    ticks = sorted({getattr(each.case, axis) for each in measurements})
    panel.set(title=title, xlabel=AXES[axis], xlim=(ticks[0] / 1.2, ticks[-1] * 1.2), xscale="log")
    panel.set_xticks(ticks, [f"{tick:,}" for tick in ticks])
    panel.set_xticks([], minor=True)
    panel.grid(alpha=0.3)
    if not known:
        panel.set_yticks([])
        panel.text(0.5, 0.5, "not measured", ha="center", transform=panel.transAxes)
    elif scale == "log":
        panel.set_yscale(scale)
    else:
        panel.set(yscale=scale, ylim=(0, (2 if scale == "symlog" else 1.05) * panel.get_ylim()[1]))
    return lines
