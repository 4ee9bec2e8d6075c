"""Results as Markdown tables, which also read well on a terminal."""

from collections.abc import Iterable, Sequence

from rankcore.assessment.results import Estimate
from rankcore.experiments.gap import MEASURES
from rankcore.experiments.results import Results, Row


def describe(results: Results) -> str:
    """Write results as Markdown tables, which also read well on a terminal.

    Args:
        results: What `run_experiments` returned.

    Returns:
        The text.
    """
    parts = [_ranking(rows) for rows in _grouped(results.ranking, "probes")]
    if results.gap:
        lines = [[row["low"], f"{row['models']:,}", *(f"{row[name]:.3f}" for name in MEASURES)] for row in results.gap]
        heading = ["low fidelity", "models", "Kendall distance", "Kendall tau", "Spearman"]
        parts.append(f"The low fidelity against the high, on all examples\n\n{markdown(heading, lines)}")
    parts += [_search(rows) for rows in _grouped(results.search, "strategy", "candidates", "probes", "size")]
    return "\n\n".join(parts + [f"Skipped {reason}." for reason in results.skipped])


def markdown(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rows = [heading, *lines]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    rows.insert(1, ["-" * width for width in widths])
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)


def percent(share: Estimate, digits: int = 1) -> str:
    return f"{Estimate(100 * share.value, 100 * share.standard_error):.{digits}f}"


def _ranking(rows: list[Row]) -> str:
    sizes, lines = sorted({row["size"] for row in rows}), []
    for own in _grouped(rows, "selector"):
        texts = {row["size"]: percent(row["kendall_distance"]) for row in own}
        lines.append([own[0]["selector"], *(texts.get(size, "") for size in sizes)])
    title = f"Kendall distance on held-out models, in percent of pairs, from {rows[0]['probes']:,} probes"
    return f"{title}\n\n{markdown(['selector', *(f'm = {size:,}' for size in sizes)], sorted(lines))}"


def _search(rows: list[Row]) -> str:
    heading = ["budget", "selector", "scored", "subset", "accuracy, %", "deviation", "regret x 100", "evaluations"]
    lines = [
        [
            *(row["budget"], row["selector"], f"{row['scored'].value:,.0f}", f"{row['subset'].value:,.0f}"),
            *(percent(row["accuracy"], 2), f"{100 * row['accuracy_deviation']:.2f}".replace("nan", "?")),
            *(percent(row["regret"], 2), f"{row['example_evaluations'].value:,.0f}", f"{row['seconds'].value:,.1f}"),
        ]
        for row in rows
    ]
    title = "Searches by {strategy} of {candidates:,} candidates, with {probes:,} probes and m = {size:,}"
    return f"{title.format_map(rows[0])}\n\n{markdown([*heading, 'seconds'], lines)}"


def _grouped(rows: list[Row], *names: str) -> list[list[Row]]:
    groups: dict[tuple[object, ...], list[Row]] = {}
    for row in rows:
        groups.setdefault(tuple(row[name] for name in names), []).append(row)
    return list(groups.values())
