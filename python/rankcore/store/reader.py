"""Reading the loss store: a folder whose matrix is memory-mapped. The package's docstring gives the layout."""

import contextlib
import struct
import tempfile
import warnings
import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.table import LossTable
from rankcore._util.arguments import flag, one_of, whole_number
from rankcore._util.atomic import PathLike
from rankcore._util.resuming import check_version, damaged, is_intact, read_json

FORMAT = "rankcore-losses"
VERSION = 3
MANIFEST, PROGRESS = "manifest.json", "progress.u64"
LOSSES, LABELS, DIGESTS = "losses.f32", "labels.i64", "digests.u64"
PROBABILITIES = "probabilities.f32"
RECORD = struct.Struct("<QII")
LOSS, LABEL, DIGEST = np.dtype("<f4"), np.dtype("<i8"), np.dtype("<u8")
CHECKSUM_BLOCK_BYTES = 1 << 16
BLOCK_ROWS = 1 << 18


class Record(NamedTuple):
    """A probe's rows so far, with the CRC-32 of their losses and that of their probabilities."""

    rows: int = 0
    checksum: int = 0
    probabilities_checksum: int = 0


State = Literal["started", "done", "diverged"]


@dataclass
class StoredProbe:
    name: str
    fingerprint: str
    state: State = "started"
    checksum: int | None = None
    """The CRC-32 of the column, once it has ended."""
    probabilities_checksum: int | None = None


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
    labels_checksum: int | None = None
    digests_checksum: int | None = None
    """It is set once every example has its digest."""
    has_probabilities: bool = False


class LossStore:
    """A store that `collect_losses(..., out=path)` wrote, as it was when opened. Reading it needs no PyTorch.

    Args:
        path: The store's folder.

    Example:
        >>> import tempfile, torch
        >>> from rankcore.torch import collect_losses
        >>> data = torch.utils.data.TensorDataset(torch.randn(30, 4), torch.arange(30) % 3)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     _ = collect_losses({"linear": torch.nn.Linear(4, 3)}, data, out=folder)
        ...     print(LossStore(folder).probe_names, LossStore(folder).columns(["linear"]).shape)
        ('linear',) (30, 1)
    """

    def __init__(self, path: PathLike) -> None:
        self.path = Path(path)
        self.manifest = read_manifest(self.path)

    def __repr__(self) -> str:
        return f"<LossStore {str(self.path)!r}: {self.manifest.n:,} examples, {len(self.probe_names):,} probes>"

    @property
    def probe_names(self) -> tuple[str, ...]:
        """The names of the probes whose losses are complete and finite."""
        return tuple(probe.name for probe in self.manifest.probes if probe.state == "done")

    @property
    def diverged(self) -> tuple[str, ...]:
        """The names of the probes that gave a NaN or infinite loss."""
        return tuple(probe.name for probe in self.manifest.probes if probe.state == "diverged")

    @property
    def unfinished(self) -> tuple[str, ...]:
        """The names of the probes that the last collection has not finished."""
        ended = {*self.probe_names, *self.diverged}
        return tuple(name for name in self.manifest.planned if name not in ended)

    def columns(self, names: Sequence[str]) -> NDArray[np.float32]:
        """Read some probes' losses, and check them against their checksums.

        Columns that are not adjacent in the store are mapped from a temporary copy.

        Args:
            names: The names of finished or diverged probes.

        Returns:
            A memory-mapped, read-only array shaped (examples, probes).
        """
        return self._columns(LOSSES, names)

    def probabilities(self, names: Sequence[str]) -> NDArray[np.float32] | None:
        """Read some probes' probabilities for the right answer, which are kept beside errors.

        Args:
            names: As for `columns`.

        Returns:
            An array like that of `columns`, or None if the store has no probabilities.
        """
        return self._columns(PROBABILITIES, names) if self.manifest.has_probabilities else None

    def _columns(self, file: str, names: Sequence[str]) -> NDArray[np.float32]:
        places = {probe.name: place for place, probe in enumerate(self.manifest.probes) if probe.state != "started"}
        if not names or not places.keys() >= set(names):
            raise ValueError(f"{self.path}: name some of its finished probes, which are: {listed(list(places))}")
        n, wanted = self.manifest.n, [places[name] for name in names]
        for place in wanted:
            probe = self.manifest.probes[place]
            self._verify(file, LOSS, probe.checksum if file == LOSSES else probe.probabilities_checksum, place)
        mapped = np.memmap(self.path / file, LOSS, "r", shape=(max(wanted) + 1, n))
        if wanted == list(range(wanted[0], len(mapped))):
            return np.asarray(mapped[wanted[0] :].T)
        # No stride reaches scattered columns, and a copy in memory might not fit.
        with tempfile.TemporaryFile() as scratch:
            for place in wanted:
                scratch.write(mapped[place].data)
            scratch.flush()
            return np.asarray(np.memmap(scratch, LOSS, "r", shape=(len(wanted), n)).T)

    def table(self, *, partial: bool = False) -> LossTable:
        """Read the store as `select` does. Diverged probes are left out with a warning.

        Args:
            partial: Whether a collection that is running, or was cut short, gives the probes that it has finished.

        Returns:
            The `losses`, with the `probe_names`, the `loss_kind` and any `labels`, `example_digests` and
            `probabilities`.
        """
        if self.unfinished and not partial:
            raise ValueError(
                f"{self.path} lacks the losses of {listed(self.unfinished)}: repeat the collection to resume it, "
                "or use the finished probes with LossStore(path).table(partial=True)"
            )
        if not self.probe_names:
            raise ValueError(f"{self.path} has no finished probe with finite losses: collect some")
        if self.diverged:
            warnings.warn(f"{self.path}: leaving out {listed(self.diverged)}, which diverged", stacklevel=2)
        manifest, digests = self.manifest, self.manifest.digests_checksum
        return LossTable(
            self.columns(self.probe_names),
            probe_names=self.probe_names,
            labels=self._per_example(LABELS, LABEL, manifest.labels_checksum) if manifest.labelled else None,
            loss_kind=manifest.loss_kind,
            example_digests=None if digests is None else self._per_example(DIGESTS, DIGEST, digests),
            probabilities=self.probabilities(self.probe_names),
        )

    def _per_example(self, name: str, dtype: np.dtype[Any], checksum: int | None) -> NDArray[Any]:
        self._verify(name, dtype, checksum)
        return np.memmap(self.path / name, dtype, "r", shape=self.manifest.n)

    def _verify(self, name: str, dtype: np.dtype[Any], checksum: int | None, place: int = 0) -> None:
        size = self.manifest.n * dtype.itemsize
        if checksum is not None and checksum != checksum_of(self.path / name, place * size, size):
            raise damaged(self.path / name)


def checksum_of(path: Path, offset: int, size: int) -> int:
    """The CRC-32 of a part of a file. It uses plain reads, since mapped pages would count as the process's memory."""
    checksum = 0
    with path.open("rb") as file:
        file.seek(offset)
        while block := file.read(min(size, CHECKSUM_BLOCK_BYTES)):
            checksum, size = zlib.crc32(block, checksum), size - len(block)
    return checksum


def read_manifest(folder: Path) -> Manifest:
    """Read the manifest, and check that the files are long enough for the finished probes."""
    if not (folder / MANIFEST).is_file():
        folder.stat()  # A missing path raises its own OSError.
        raise ValueError(f"{folder} is not a loss store, which is a folder with a {MANIFEST}")
    content = read_json(folder / MANIFEST)
    if content.get("format") != FORMAT:
        raise ValueError(f"{folder} is not a loss store, or its {MANIFEST} is damaged")
    check_version(folder, version := content.get("version"), VERSION)
    if (version != 1 or "crc" in content) and not is_intact(content):
        raise damaged(folder / MANIFEST)
    try:
        fields = {name: value for name, value in content.items() if name not in ("format", "version", "crc")}
        manifest = Manifest(**{**fields, "probes": [StoredProbe(**probe) for probe in content["probes"]]})
        _check_fields(manifest)
    except (ValueError, TypeError, KeyError) as error:
        raise damaged(folder / MANIFEST) from error

    ended = {place: probe for place, probe in enumerate(manifest.probes) if probe.state != "started"}
    row_bytes = {
        LOSSES: (max(ended, default=-1) + 1) * LOSS.itemsize,
        PROBABILITIES: manifest.has_probabilities * (max(ended, default=-1) + 1) * LOSS.itemsize,
        LABELS: (manifest.labelled and any(probe.state == "done" for probe in manifest.probes)) * LABEL.itemsize,
        DIGESTS: (manifest.digests_checksum is not None) * DIGEST.itemsize,
    }
    for name, size in row_bytes.items():
        file = folder / name
        if (file.stat().st_size if file.exists() else 0) < manifest.n * size:
            raise ValueError(f"{file} is truncated or missing: copy the store again, or collect into a new folder")
    if version == 1:  # It kept its columns' checksums in the progress file alone.
        for place, probe in ended.items():
            rows, checksum, _ = progress_of(folder, place)
            if rows not in (0, manifest.n):  # Every column would be misplaced.
                raise ValueError(f"{folder} is damaged: its {MANIFEST} and {PROGRESS} differ in the number of examples")
            probe.checksum = checksum if rows else None
    return manifest


def _check_fields(manifest: Manifest) -> None:
    whole_number("n", manifest.n, 1, 2**62)
    flag("labelled", manifest.labelled)
    flag("has_probabilities", manifest.has_probabilities)
    names = [probe.name for probe in manifest.probes]
    for probe in manifest.probes:
        one_of("state", probe.state, get_args(State))
    texts = [*names, *manifest.planned, manifest.loss_kind]
    if not isinstance(manifest.planned, list) or not all(isinstance(text, str) for text in texts):
        raise ValueError("names are strings")
    if len(set(names)) < len(names):
        raise ValueError("names are distinct")


def progress_of(folder: Path, place: int) -> Record:
    """It has no rows if the store has no record of the probe."""
    with contextlib.suppress(OSError, struct.error), (folder / PROGRESS).open("rb") as file:
        file.seek(place * RECORD.size)
        return Record(*RECORD.unpack(file.read(RECORD.size)))
    return Record()


def listed(names: Sequence[str], most: int = 8) -> str:
    more = f" and {len(names) - most:,} more" if len(names) > most else ""
    return (", ".join(f"{name!r:.200}" for name in names[:most]) or "none") + more
