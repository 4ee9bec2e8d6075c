"""Reading the loss store: a folder whose matrix is memory-mapped. docs/pytorch.md gives the layout."""

import contextlib
import json
import struct
import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.table import LossTable
from rankcore._util.arguments import flag, one_of, whole_number
from rankcore._util.atomic import PathLike

FORMAT = "rankcore-losses"
VERSION = 1
MANIFEST, LOSSES, LABELS, PROGRESS = "manifest.json", "losses.f32", "labels.i64", "progress.u64"
RECORD = struct.Struct("<QQ")  # A probe's rows so far, and their CRC-32.
LOSS, LABEL = np.dtype("<f4"), np.dtype("<i8")
BLOCK_ROWS = 1 << 18

State = Literal["started", "done", "diverged"]


@dataclass
class StoredProbe:
    name: str
    fingerprint: str
    state: State = "started"


@dataclass
class Manifest:
    n: int
    loss_kind: str
    loss_fingerprint: str
    data_fingerprint: str
    labelled: bool
    probes: list[StoredProbe] = field(default_factory=list)
    """In the order of the matrix's columns."""
    planned: list[str] = field(default_factory=list)
    """The probes of the last collection, by which a reader knows that it was cut short."""


class LossStore:
    """A store that `collect_losses(..., out=path)` wrote, as it was when opened."""

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest = read_manifest(self.path)

    def __repr__(self) -> str:
        return f"<LossStore {str(self.path)!r}: {self.manifest.n:,} examples, {len(self.probe_names):,} probes>"

    @property
    def probe_names(self) -> tuple[str, ...]:
        """The probes that are complete and finite."""
        return tuple(probe.name for probe in self.manifest.probes if probe.state == "done")

    @property
    def diverged(self) -> tuple[str, ...]:
        return tuple(probe.name for probe in self.manifest.probes if probe.state == "diverged")

    @property
    def unfinished(self) -> tuple[str, ...]:
        ended = {*self.probe_names, *self.diverged}
        return tuple(name for name in self.manifest.planned if name not in ended)

    def columns(self, names: Sequence[str]) -> NDArray[np.float32]:
        """These probes' losses, memory-mapped and read-only, shaped (examples, probes)."""
        places = {probe.name: place for place, probe in enumerate(self.manifest.probes) if probe.state != "started"}
        if not names or not places.keys() >= set(names):
            raise ValueError(f"{self.path}: name some of its finished probes, which are: {listed(list(places))}")
        n, wanted = self.manifest.n, [places[name] for name in names]
        mapped = np.memmap(self.path / LOSSES, LOSS, "r", shape=(max(wanted) + 1, n))
        if wanted == list(range(wanted[0], len(mapped))):
            return np.asarray(mapped[wanted[0] :].T)
        # No stride reaches scattered columns, and a copy in memory might not fit.
        with tempfile.TemporaryFile() as scratch:
            for place in wanted:
                scratch.write(mapped[place].data)
            scratch.flush()
            return np.asarray(np.memmap(scratch, LOSS, "r", shape=(len(wanted), n)).T)

    def table(self, *, partial: bool = False) -> LossTable:
        """What `select` reads. With `partial`, a collection that is running or was cut short gives what it has."""
        if self.unfinished and not partial:
            raise ValueError(
                f"{self.path} lacks the losses of {listed(self.unfinished)}: repeat the collection to resume it, "
                "or use the finished probes with LossStore(path).table(partial=True)"
            )
        if not self.probe_names:
            raise ValueError(f"{self.path} has no finished probe with finite losses: collect some")
        if self.diverged:
            warnings.warn(f"{self.path}: leaving out {listed(self.diverged)}, which diverged", stacklevel=2)
        return LossTable(
            self.columns(self.probe_names),
            probe_names=self.probe_names,
            labels=np.memmap(self.path / LABELS, LABEL, "r", shape=self.manifest.n) if self.manifest.labelled else None,
            loss_kind=self.manifest.loss_kind,
        )


def read_manifest(folder: Path) -> Manifest:
    """Also checks that the files are long enough for the finished probes."""
    if not (folder / MANIFEST).is_file():
        folder.stat()  # so that a missing path raises its own OSError
        raise ValueError(f"{folder} is not a loss store, which is a folder with a {MANIFEST}")
    try:
        content: dict[str, Any] = json.loads((folder / MANIFEST).read_bytes())
        if content.pop("format") != FORMAT:
            raise ValueError("another format")
        if (version := whole_number("version", content.pop("version"), 1, 2**31)) <= VERSION:
            manifest = Manifest(**{**content, "probes": [StoredProbe(**probe) for probe in content["probes"]]})
            _check_fields(manifest)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise ValueError(f"{folder} is not a loss store, or its {MANIFEST} is damaged") from error
    if version > VERSION:
        raise ValueError(f"{folder} has format version {version}, and this release reads {VERSION}: upgrade rankcore")

    columns = max((place + 1 for place, probe in enumerate(manifest.probes) if probe.state != "started"), default=0)
    labelled = manifest.labelled and any(probe.state == "done" for probe in manifest.probes)
    for name, row_bytes in (LOSSES, columns * LOSS.itemsize), (LABELS, labelled * LABEL.itemsize):
        file = folder / name
        if (file.stat().st_size if file.exists() else 0) < manifest.n * row_bytes:
            raise ValueError(f"{file} is truncated or missing: copy the store again, or collect into a new folder")
    if columns and _recorded_rows(folder, columns - 1) not in (0, manifest.n):  # Every column would be misplaced.
        raise ValueError(f"{folder} is damaged: its {MANIFEST} and {PROGRESS} differ in the number of examples")
    return manifest


def _check_fields(manifest: Manifest) -> None:
    whole_number("n", manifest.n, 1, 2**62)
    flag("labelled", manifest.labelled)
    names = [probe.name for probe in manifest.probes]
    for probe in manifest.probes:
        one_of("state", probe.state, get_args(State))
    texts = [*names, *manifest.planned, manifest.loss_kind]
    if not isinstance(manifest.planned, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError("names are strings")
    if len(set(names)) < len(names):
        raise ValueError("names are distinct")


def _recorded_rows(folder: Path, place: int) -> int:
    """0 if the store has no record of that probe."""
    with contextlib.suppress(OSError, struct.error), (folder / PROGRESS).open("rb") as file:
        file.seek(place * RECORD.size)
        return int(RECORD.unpack(file.read(RECORD.size))[0])
    return 0


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(f"{name!r:.200}" for name in names[:most]) or "none") + more
