"""A race's result as text."""

from typing import Any

from rankcore._race.results import RaceResult, Standing
from rankcore._util.style import shortened

SHOWN, LONGEST_NAME = 8, 48


def described(result: RaceResult[Any]) -> str:
    names = ", ".join(_name(each) for each in result.standings[: len(result.winners)])
    if result.decided:
        verdict = f"Best: {names}, at {100 * result.confidence:g}% confidence."
    else:
        verdict = f"Not decided: {len(result.running):,} candidates are still in the running. Ahead: {names}."
    probes = f" and {result.probe_evaluations:,} for the probes" if result.probe_evaluations else ""
    spent = f"{result.evaluations:,} evaluations{probes}; a full sweep takes {result.saving:.1f} times as many."
    ranked = [each for each in result.standings if each.fate != "failed"]
    shown = ranked[: max(SHOWN, len(result.winners))]
    rows = [("candidate", "fate", "estimate", "interval", "evaluations"), *map(_row, shown)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    aligned = (str.ljust, str.ljust, str.rjust, str.rjust, str.rjust)
    lines = ["  ".join(pad(cell, width) for pad, cell, width in zip(aligned, row, widths, strict=True)) for row in rows]
    lines += _more(len(ranked) - len(shown), "more")
    lines += [f"Failed: {_name(each)}: {shortened(each.error, 200)}" for each in result.failures[:SHOWN]]
    return "\n".join([verdict, spent, "", *lines, *_more(len(result.failures) - SHOWN, "more failed")])


def _row(each: Standing[Any]) -> tuple[str, ...]:
    interval = "exact" if each.low == each.high else f"{each.low:.4g} to {each.high:.4g}"
    figures = (f"{each.estimate:.5g}", interval) if each.evaluations else ("", "")
    return _name(each), each.fate, *figures, f"{each.evaluations:,}"


def _name(each: Standing[Any]) -> str:
    return shortened(each.name, LONGEST_NAME)


def _more(count: int, what: str) -> list[str]:
    return [f"and {count:,} {what}"] if count > 0 else []
