"""A benchmark's results for one dataset."""

import functools
import zlib
from collections.abc import Callable, Mapping
from typing import Any, Generic, NamedTuple

import numpy as np
from numpy.typing import NDArray

from rankcore._util.arguments import one_of
from rankcore.search.spaces.base import MEASURES, A
from rankcore.search.tables.benchmarks import Benchmark

# Name: classes, resolution.
DATASETS = {"cifar10": (10, 32), "cifar100": (100, 32), "imagenet16": (120, 16)}
COSTS = *MEASURES, "latency"


class Contents(NamedTuple):
    """What every reader gives. Columns are named "DATASET/COLUMN", and hold NaN where nothing is known.

    They are accuracies in percent ("valid", "valid@EPOCHS" for a short schedule, "test"), "parameters", "macs" and
    "latency" in milliseconds.
    """

    benchmark: Benchmark[Any]
    codes: NDArray[np.int64]
    columns: Mapping[str, NDArray[Any]]


class Table(Generic[A]):
    """A benchmark's results on one dataset, from `open_table`.

    `query` is the evaluator for a search. Neither `space` nor a `cost` leads back to an accuracy.

    Args:
        contents: The columns that a reader found.
        dataset: The dataset whose columns to keep.

    Attributes:
        name: The benchmark's name.
        dataset: The dataset's name.
        space: The benchmark's space, at its published size.
        searched_on: "valid", or "test" if the table has no validation column.
        fidelities: The epochs of the short schedules.
    """

    def __init__(self, contents: Contents, dataset: str) -> None:
        held = dict.fromkeys(name.partition("/")[0] for name in contents.columns)
        self.dataset = one_of(f"this {contents.benchmark.name} table's dataset", dataset, held)
        columns = {k.partition("/")[2]: v for k, v in contents.columns.items() if k.startswith(f"{dataset}/")}
        self.searched_on = "valid" if "valid" in columns else "test"
        known = np.flatnonzero(np.isfinite(columns[self.searched_on]))
        if not len(known):
            raise ValueError(f"the table holds no final accuracy on {dataset}")
        rows = known[np.argsort(contents.codes[known], kind="stable")]
        self._benchmark: Benchmark[A] = contents.benchmark
        self._codes = contents.codes[rows]
        self._columns = {name: column[rows] for name, column in columns.items() if np.isfinite(column).any()}
        self.name, self.space = self._benchmark.name, self._benchmark.space
        self.fidelities = tuple(sorted(int(name.partition("@")[2]) for name in self._columns if "@" in name))

    def __len__(self) -> int:
        return len(self._codes)

    @property
    def notes(self) -> list[str]:
        """Sentences on what the table lacks, for whoever reads a result on it."""
        notes = []
        if self.searched_on == "test":
            notes.append(
                "This table has no complete validation column, so the search ran on its test accuracy: there is no"
                " validation figure, and the test figure is not a held-out one."
            )
        elif "test" not in self._columns:
            notes.append("This table holds validation accuracies alone, so there is no test figure.")
        if len(self) < self._benchmark.rows:
            notes.append(f"The table holds only {len(self):,} of {self._benchmark.rows:,} architectures.")
        return notes

    @property
    def among(self) -> list[A] | None:
        """The `among` of a `Search`: the architectures of an incomplete table, or None for a complete one."""
        return list(map(self._benchmark.decode, self._codes.tolist())) if len(self) < self._benchmark.rows else None

    @property
    def label(self) -> str:
        """The `label` of a `Search`, which tells this table's journals from another's."""
        digest = zlib.crc32(
            self._codes.astype("<i8").tobytes() + self._columns[self.searched_on].astype("<f4").tobytes()
        )
        return f"{self.name} {self.dataset} {self.searched_on} {digest:08x}"

    def query(self, arch: A, epochs: float | None = None) -> float:
        """Look up the accuracy that `searched_on` names.

        Args:
            arch: An architecture that the table holds.
            epochs: One of `fidelities`, or None for the full schedule.

        Returns:
            The accuracy in percent.
        """
        short = one_of("epochs", epochs, (None, *self.fidelities))
        return float(self._columns[f"valid@{short}" if short else self.searched_on][self._row(arch)])

    def test(self, arch: A) -> float | None:
        """Look up the winner's test accuracy, once the search is over.

        Args:
            arch: An architecture that the table holds.

        Returns:
            The accuracy in percent, or None if the table has none.
        """
        accuracy = self._columns["test"][self._row(arch)] if "test" in self._columns else np.nan
        return float(accuracy) if np.isfinite(accuracy) else None

    def listed(self, arch: A) -> A:
        """Spell an architecture as the table does.

        Args:
            arch: An architecture that the table holds, or an isomorphic one.

        Returns:
            The one that the table holds.
        """
        return self._benchmark.decode(int(self._codes[self._row(arch)]))

    def cost(self, measure: str) -> Callable[[A], float]:
        """Make a cost for `Objective`. What the table lacks is counted on the published network.

        For a few cells, NAS-Bench-201 lists fewer parameters than that network has.

        Args:
            measure: "macs", "parameters" or "latency", which is in milliseconds.

        Returns:
            A function from an architecture to its cost.
        """
        if one_of("cost", measure, COSTS) in self._columns and np.isfinite(self._columns[measure]).all():
            return functools.partial(_look_up, self._benchmark, self._codes, self._columns[measure])
        if measure not in MEASURES:
            raise ValueError(f"this {self.name} table lacks {measure}: use {' or '.join(MEASURES)} as the cost")
        classes, resolution = DATASETS[self.dataset]
        return functools.partial(self.space.cost, classes=classes, resolution=resolution, measure=measure)

    def _row(self, arch: A) -> int:
        return _row(self._benchmark, self._codes, arch)


def _row(benchmark: Benchmark[A], codes: NDArray[np.int64], arch: A) -> int:
    benchmark.space.validate(arch)
    for code in benchmark.codes(arch):
        if (row := int(codes.searchsorted(code))) < len(codes) and codes[row] == code:
            return row
    raise ValueError(f"the table does not hold {arch}")


def _look_up(benchmark: Benchmark[A], codes: NDArray[np.int64], column: NDArray[Any], arch: A) -> float:
    return float(column[_row(benchmark, codes, arch)])
