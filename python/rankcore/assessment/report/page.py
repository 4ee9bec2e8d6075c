"""Findings as one HTML file."""

import io
import math
import re
import warnings
from collections.abc import Iterable
from importlib import resources
from typing import Any, Unpack

import numpy as np

from rankcore._methods.keywords import MethodOptions
from rankcore._methods.request import Request
from rankcore._util import extras
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.destinations import check_destination
from rankcore._util.forking import ForkSafeLock
from rankcore._util.style import roughly, shortened
from rankcore.assessment import plots
from rankcore.assessment.costs import Costs
from rankcore.assessment.plots.balance import draw_shares
from rankcore.assessment.plots.ranking import largest_margin_error
from rankcore.assessment.report.findings import Findings, examine, labels_for
from rankcore.assessment.results import Estimate
from rankcore.assessment.text import probes_in_words, regime_titles
from rankcore.inputs.matching import EntriesLike
from rankcore.inputs.opening import LossesLike

SUFFIXES = (".html", ".htm")
LISTED_PROBES = 8

_drawing = ForkSafeLock()  # matplotlib's settings belong to the whole process.


def write_report(
    losses: LossesLike,
    size: int,
    path: PathLike,
    *,
    groups: EntriesLike | None = None,
    labels: EntriesLike | None = None,
    costs: Costs | None = None,
    method: str = "quadrature",
    sizes: Iterable[int] | None = None,
    baselines: Iterable[str] | None = None,
    splits: int | None = None,
    title: str | None = None,
    progress: bool | None = None,
    **options: Unpack[MethodOptions],
) -> Findings:
    """Write a self-contained page on how far `select(losses, size)` can be trusted, and whether it pays.

    A mapped matrix or a folder of shards is never copied whole. It is read about once for each baseline, and three
    times more. Each further size and baseline repeats the cross-validation. The cost of a race is what the losers of a
    race among the probes took on average, on at most 50,000 examples and 128 probes.

    Args:
        losses: The probe models' losses, as for `select`.
        size: How many examples the coreset has.
        path: An .html file. If anything fails, a file already there stays as it was.
        groups: Which probes are related, as for `assess`.
        labels: Each example's class, for the histogram and the stratified baseline.
        costs: What each step costs, in seconds. A `selection` of 0 is measured here.
            Without costs, only evaluations are counted.
        method: As for `select`.
        sizes: Other sizes to assess. By default, from an eighth of `size` to four times it.
        baselines: Methods to draw beside uniform. By default "top-variance", and "stratified" if there are labels.
        splits: As for `assess`.
        title: What the page calls the data.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.
        **options: Those of `select`. The method's own do not reach the baselines.

    Returns:
        What the page shows, with the verdict and the coreset itself.

    Example:
        >>> import tempfile
        >>> import numpy as np
        >>> errors = np.random.default_rng(0).random((2000, 12)) < np.linspace(0.1, 0.5, 12)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     findings = write_report(errors, 200, f"{folder}/report.html", sizes=[], baselines=[], splits=4)
        >>> len(findings.coreset)
        200
    """
    check_destination(path, SUFFIXES)
    if not isinstance(costs, Costs | None):
        raise TypeError(f"costs must be a Costs, such as Costs(evaluation=0.001), not {type(costs).__name__}")
    if dict(options).get("budget") is not None:
        raise ValueError("a report compares sizes, so it takes no budget: use assess for that")
    template = _template()
    findings = examine(
        Request.checked(losses, method=method, labels=labels_for(method, labels), **options),
        size,
        sizes=sizes,
        baselines=baselines,
        labels=labels,
        costs=costs,
        groups=groups,
        splits=splits,
        progress=progress,
    )
    page = template.render(
        **vars(findings),
        title=title,
        probes=probes_in_words(findings.assessment),
        regimes=regime_titles(findings.assessment),
        figures={name: _inline_svg(name, figure) for name, figure in _figures(findings).items()},
        margin_error=largest_margin_error(findings.assessment),
        misjudged=_misjudged(findings),
    )
    with replacing(path) as file:
        file.write(page.encode())
    return findings


def _template() -> Any:
    extras.require("matplotlib", extra="report")
    jinja2 = extras.require("jinja2", extra="report")
    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(shortened=shortened, shown=_shown, count="{:,}".format, figure=_figure, roughly=roughly)
    return environment.from_string(resources.files(__package__).joinpath("page.html").read_text("utf-8"))


def _shown(estimate: Estimate, style: str) -> tuple[str, str]:
    return format(estimate.value, style), "?" if math.isnan(error := estimate.standard_error) else format(error, style)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if (abs(value) >= 100 or value == round(value)) and abs(value) < 1e12 else f"{value:#.3g}"


def _figures(findings: Findings) -> dict[str, Any]:
    unit = "seconds" if findings.costs else "evaluations"
    figures = {
        "all": plots.distortion(findings.curves),
        "scores": plots.scores(findings.assessment),
        "margins": plots.margins(findings.assessment),
        "cost": plots.total_cost(findings.against_full, findings.against_uniform, findings.against_race, unit=unit),
    }
    if findings.assessment.frontier:
        figures["frontier"] = plots.distortion(findings.curves, "frontier")
    if findings.classes:
        figures["classes"] = draw_shares(findings.classes)
    if findings.tasks:
        figures["tasks"] = draw_shares(findings.tasks, "task", "tasks")
    return figures


def _inline_svg(name: str, figure: Any) -> str:
    """Markup that is safe to embed, since matplotlib escapes all text."""
    settings = {"svg.fonttype": "none", "svg.hashsalt": name}
    matplotlib = extras.require("matplotlib", extra="report")
    with _drawing.held(), matplotlib.rc_context(settings), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # The browser draws the text, with its own fonts.
        figure.savefig(
            file := io.StringIO(), format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"])
        )
    view, content = re.findall(r'<svg [^>]*(viewBox="[^"]*")[^>]*>(.*)', file.getvalue(), re.DOTALL)[0]
    # Every figure numbers its groups from 1, and a page may not repeat an id.
    return f"<svg {view}>" + re.sub(r'<g id="[^"]*"', "<g", content)


def _misjudged(findings: Findings) -> list[dict[str, Any]]:
    """The probes whose held-out scores were furthest off, on average."""
    held_out, names, columns = (
        findings.assessment.all.held_out,
        findings.coreset.probe_names,
        findings.assessment.probes,
    )
    probes, full, subset = (
        np.concatenate([getattr(each, name) for each in held_out])
        for name in ("probes", "full_scores", "subset_scores")
    )
    rows = []
    for probe in np.unique(probes):
        name, own = names[probe * len(names) // columns] if names else f"column {probe}", probes == probe
        errors = np.abs(subset[own] - full[own])
        rows.append({"name": name, "full": full[own][0], "error": errors.mean(), "largest": errors.max()})
    return sorted(rows, key=lambda row: -row["error"])[:LISTED_PROBES]
