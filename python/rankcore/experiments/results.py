"""The measurements of a folder, averaged over the seeds."""

import csv
import io
import math
import statistics
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rankcore._coreset.export import spreadsheet_text
from rankcore._util.atomic import PathLike, replacing
from rankcore.assessment.results import Estimate
from rankcore.experiments.ledger import Figures, Ledger

Row = dict[str, Any]
TABLES = ("ranking", "gap", "search")


@dataclass(frozen=True)
class Results:
    """The measurements of an experiment, averaged over the seeds.

    Each row maps its settings to plain values, and its figures to an `Estimate`.

    A standard error covers the draw of probes and subsets, and not the choice of the matrix's models.

    A row of `ranking` has these figures:

    - `kendall_distance`, `kendall_tau`, `sign_accuracy` and `top_K_overlap`, for K of 1, 5, 10 and 50, compare the
      subset's order with that on all examples.
    - `frontier_distance` is the Kendall distance among the best quarter of the ranked models.
    - `high_fidelity_distance` is, for a `Task`, the Kendall distance from the retrained references' order.
    - `seeds`, `ranked` and `selection_seconds` are the repeats, the models ranked and the wall time of selecting.

    A row of `search` has these:

    - `budget` is "equal candidates" if all searches score as many. It is "equal compute" if all get the time of the
      probes and of the candidates on the point's subset. A selector then pays for its selection and any probes, and
      spends the rest on its `subset`, while the search on "all examples" has `scored` fewer candidates.
    - `accuracy` is the retrained winner's on the test set, and `accuracy_deviation` its standard deviation over the
      seeds.
    - `regret` and `retrained_regret` say how far the winner is behind that of the search on all examples, in
      low-fidelity loss and in that accuracy.
    - `example_evaluations` and `seconds` include the probes'. The seconds add the measured selection to the median wall
      times of making and evaluating nine networks. A supernet's training and the gradients are not counted.

    Attributes:
        ranking: How well each selector ranks held-out models, at each size and number of probes.
        gap: How well each low fidelity agrees with the high one.
        search: What searches on each selector's subsets found.
        skipped: What this call's grid asked for and could not run, and why.
    """

    ranking: list[Row]
    gap: list[Row]
    search: list[Row]
    skipped: list[str]

    def as_dict(self) -> dict[str, list[Row] | list[str]]:
        """Convert the results for JSON.

        Returns:
            Plain values, with each figure's standard error under its name and "_se".
        """
        return {**{name: list(map(_flat, getattr(self, name))) for name in TABLES}, "skipped": self.skipped}

    def save(self, folder: PathLike) -> None:
        """Write each table that has rows as a CSV file of its name.

        Args:
            folder: A folder that exists.
        """
        for name in TABLES:
            if rows := [_flat(row) for row in getattr(self, name)]:
                text = io.StringIO()
                writer = csv.DictWriter(text, list({column: None for row in rows for column in row}))
                writer.writeheader()
                writer.writerows({column: spreadsheet_text(value) for column, value in row.items()} for row in rows)
                with replacing(Path(folder, f"{name}.csv")) as file:
                    file.write(text.getvalue().encode())


def summarise(ledger: Ledger, skipped: list[str]) -> Results:
    gaps: defaultdict[tuple[str, int], Row] = defaultdict(dict)
    for key, figures in ledger.records("gap"):
        estimate = Estimate(*np.array([figures["value"], figures["standard_error"]], float).tolist())
        gaps[key["low"], key["models"]][key["measure"]] = estimate
    search = _averaged(ledger.records("search"))
    for row in search:
        row["accuracy_deviation"] = row["accuracy"].standard_error * math.sqrt(row["seeds"])
    gap = [{"low": low, "models": models, **row} for (low, models), row in gaps.items()]
    return Results(_averaged(ledger.records("ranking")), gap, search, skipped)


def _averaged(records: list[tuple[Row, Figures]]) -> list[Row]:
    repeats: defaultdict[tuple[tuple[str, Any], ...], list[Figures]] = defaultdict(list)
    for key, figures in records:
        repeats[tuple((name, value) for name, value in key.items() if name != "repeat")].append(figures)
    rows = []
    for setting, runs in repeats.items():
        names = dict.fromkeys(name for run in runs for name in run)
        known = {name: [value for run in runs if (value := run.get(name)) is not None] for name in names}
        rows.append({**dict(setting), "seeds": len(runs), **{name: _mean(each) for name, each in known.items()}})
    return sorted(rows, key=lambda row: (row["probes"], row["size"], row.get("budget"), row["selector"]))


def _mean(values: list[float]) -> Estimate:
    spread = statistics.stdev(values) / math.sqrt(len(values)) if len(values) > 1 else math.nan
    return Estimate(statistics.fmean(values) if values else math.nan, spread)


def _flat(row: Row) -> Row:
    flat: Row = {}
    for name, value in row.items():
        flat |= (
            {name: value.value, f"{name}_se": value.standard_error} if isinstance(value, Estimate) else {name: value}
        )
    return {name: value if value == value else None for name, value in flat.items()}
