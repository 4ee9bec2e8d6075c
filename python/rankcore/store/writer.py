"""Writing the loss store, so that a kill at any moment costs at most the batch in hand."""

import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._util.atomic import PathLike
from rankcore._util.in_place import InPlaceFile
from rankcore._util.resuming import check_folder, check_settings, with_checksum, write_json
from rankcore.store import reader
from rankcore.store.reader import (
    BLOCK_ROWS,
    DIGEST,
    DIGESTS,
    LABEL,
    LABELS,
    LOSS,
    LOSSES,
    MANIFEST,
    PROBABILITIES,
    PROGRESS,
    RECORD,
    Manifest,
    Record,
    State,
)

LOCK = "lock"


class StoreWriter:
    """Uses plain writes, since the written pages of a memory map would count as the process's memory."""

    def __init__(self, folder: Path, manifest: Manifest, files: dict[str, InPlaceFile]) -> None:
        self._folder, self._manifest, self._files = folder, manifest, files
        self._places = {probe.name: place for place, probe in enumerate(manifest.probes)}
        self._records = {name: self._recover(place) for name, place in self._places.items()}

    def rows(self, name: str) -> int:
        """How many of the probe's rows are written."""
        return self._records.get(name, Record()).rows

    def is_empty(self) -> bool:
        return not any(map(self.rows, self._places))

    def digests(self) -> NDArray[np.uint64] | None:
        """The examples' digests, memory-mapped, once every example has one."""
        if self._manifest.digests_checksum is None:
            return None
        return np.asarray(np.memmap(self._folder / DIGESTS, DIGEST, "r", shape=self._manifest.n))

    def ended(self, name: str) -> bool:
        return name in self._places and self._probe(name).state != "started"

    def check(self, name: str, fingerprint: str) -> None:
        if self.rows(name) and self._probe(name).fingerprint != fingerprint:
            raise ValueError(
                f"{self._folder} holds {name!r} from another model, or with another autocast: "
                "pass the same model, give a further probe a new name, or collect into a new folder"
            )

    def head(self, name: str, count: int) -> NDArray[np.float32]:
        """The probe's first losses, as far as they are written."""
        size = min(count, self.rows(name)) * LOSS.itemsize
        return np.frombuffer(self._files[LOSSES].read(self._offset(self._places[name], 0), size), LOSS)

    @contextmanager
    def collecting(self, names: Sequence[str]) -> Iterator[None]:
        """Put the earlier plan back after an error that left no row, since the store is then as good as before."""
        earlier, rows = self._manifest.planned, list(map(self.rows, names))
        try:
            yield
        except Exception:
            if self._manifest.planned != earlier and list(map(self.rows, names)) == rows:
                self._manifest.planned = earlier
                self._save()
            raise

    def begin(self, fingerprints: dict[str, str], planned: Sequence[str]) -> None:
        for name, fingerprint in fingerprints.items():
            if name not in self._places:
                self._places[name], self._records[name] = len(self._places), Record()
                self._manifest.probes.append(reader.StoredProbe(name, fingerprint))
            self._probe(name).fingerprint = fingerprint
            self._record(name, self._records[name])
        self.plan(planned)

    def plan(self, names: Sequence[str]) -> None:
        if dropped := [name for name in self._manifest.planned if name not in names and not self.ended(name)]:
            warnings.warn(
                f"{self._folder} no longer waits for the unfinished {reader.listed(dropped)}: "
                "repeat their collection to add them",
                stacklevel=3,
            )
        self._manifest.planned = list(names)
        self._save()

    def label(self, start: int, labels: NDArray[Any] | None) -> None:
        if labels is None or not self._manifest.labelled:
            return
        content, offset = labels.astype(LABEL).tobytes(), start * LABEL.itemsize
        if not self._has_done_probe():
            self._files[LABELS].write(offset, content)
        elif self._files[LABELS].read(offset, len(content)) != content:
            raise ValueError(f"{self._folder} holds other data: the labels from row {start:,} differ")

    def digest(self, start: int, digests: NDArray[np.uint64]) -> None:
        """Record the digests of the examples from row `start` on, and refuse any that differs from a recorded one.

        Give them in order, all at once or in batches. A reader gets them once every example has one.
        """
        file, size = self._files[DIGESTS], self._manifest.n * DIGEST.itemsize
        digests, offset = np.asarray(digests, DIGEST), start * DIGEST.itemsize
        held = file.read(offset, digests.nbytes)
        known = np.frombuffer(held, DIGEST, len(held) // DIGEST.itemsize)
        if (changed := np.flatnonzero(known != digests[: len(known)])).size:
            raise ValueError(
                f"{self._folder} holds other data: example {start + changed[0]:,} differs; collect into a new folder"
            )
        if len(known) < len(digests) and offset <= file.size():  # A gap would read as digests of 0.
            file.write(offset, digests.tobytes())
        if self._manifest.digests_checksum is None and file.size() == size:
            file.sync()
            self._manifest.digests_checksum = reader.checksum_of(file.path, 0, size)
            self._save()

    def append(self, name: str, values: NDArray[Any], probabilities: NDArray[Any] | None = None) -> None:
        """A store that was made without probabilities takes none."""
        rows, checksum, probabilities_checksum = self._records[name]

        def written(file: str, column: NDArray[Any], checksum: int) -> int:
            content = column.astype(LOSS, copy=False).tobytes()
            self._files[file].write(self._offset(self._places[name], rows), content)
            return zlib.crc32(content, checksum)

        if self._manifest.has_probabilities:
            given = np.full(len(values), np.nan) if probabilities is None else probabilities
            probabilities_checksum = written(PROBABILITIES, given, probabilities_checksum)
        self._record(name, Record(rows + len(values), written(LOSSES, values, checksum), probabilities_checksum))

    def abandon(self, name: str) -> None:
        """Fill a diverged probe's column with NaN."""
        self._record(name, Record())
        while left := self._manifest.n - self.rows(name):
            self.append(name, np.full(min(left, BLOCK_ROWS), np.nan, LOSS))
        self.end([name], "diverged")

    def end(self, names: Sequence[str], state: State = "done") -> None:
        for file in self._files.values():
            file.sync()
        for name in names:
            if not self.ended(name):
                probe, record = self._probe(name), self._records[name]
                probe.state, probe.checksum = state, record.checksum
                if self._manifest.has_probabilities:
                    probe.probabilities_checksum = record.probabilities_checksum
        manifest = self._manifest
        if manifest.labelled and manifest.labels_checksum is None and self._has_done_probe():
            manifest.labels_checksum = reader.checksum_of(self._folder / LABELS, 0, manifest.n * LABEL.itemsize)
        self._save()

    def columns(self, names: Sequence[str]) -> NDArray[np.float32]:
        return reader.LossStore(self._folder).columns(names)

    def probabilities(self, names: Sequence[str]) -> NDArray[np.float32] | None:
        return reader.LossStore(self._folder).probabilities(names)

    def _recover(self, place: int) -> Record:
        """After a power cut the record can be ahead of the losses. Such a probe starts again."""
        if self._manifest.probes[place].state != "started":
            return Record(self._manifest.n)
        record = reader.progress_of(self._folder, place)
        if not 0 < (rows := record.rows) <= self._manifest.n:
            return Record()
        span = self._offset(place, 0), rows * LOSS.itemsize
        checksums = {LOSSES: record.checksum}
        checksums |= {PROBABILITIES: record.probabilities_checksum} if self._manifest.has_probabilities else {}
        for file, checksum in checksums.items():
            if not (path := self._folder / file).exists() or checksum != reader.checksum_of(path, *span):
                return Record()
        last = self._files[LOSSES].read(self._offset(place, rows - 1), LOSS.itemsize)
        is_usable = len(last) == LOSS.itemsize and not np.isnan(np.frombuffer(last, LOSS)[0])  # `abandon` writes NaN.
        return record if is_usable else Record()

    def _has_done_probe(self) -> bool:
        return any(probe.state == "done" for probe in self._manifest.probes)

    def _probe(self, name: str) -> reader.StoredProbe:
        return self._manifest.probes[self._places[name]]

    def _offset(self, place: int, row: int) -> int:
        return (place * self._manifest.n + row) * LOSS.itemsize

    def _record(self, name: str, record: Record) -> None:
        self._files[PROGRESS].write(self._places[name] * RECORD.size, RECORD.pack(*record))
        self._records[name] = record

    def _save(self) -> None:
        content = {"format": reader.FORMAT, "version": reader.VERSION, **asdict(self._manifest)}
        write_json(self._folder / MANIFEST, with_checksum(content))


@contextmanager
def writing(path: PathLike, wanted: Manifest) -> Iterator[StoreWriter]:
    """Create the store, or reopen one of the same data and loss, as its only writer."""
    folder = Path(path)
    check_folder(folder, "a loss store", [MANIFEST, LOCK])
    if (folder / MANIFEST).exists():
        reader.read_manifest(folder)  # A foreign folder must not gain a lock file.
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if not stack.enter_context(InPlaceFile(folder / LOCK)).lock():
            raise ValueError(f"another collection is writing to {folder}: wait for it, or collect into another folder")
        manifest = reader.read_manifest(folder) if (folder / MANIFEST).exists() else wanted
        files = {name: stack.enter_context(InPlaceFile(folder / name)) for name in (LOSSES, LABELS, DIGESTS, PROGRESS)}
        writer = StoreWriter(folder, manifest, files)
        if not writer.is_empty():
            check_settings(folder, _settings(manifest), _settings(wanted))
        else:  # A call that failed before its first row does not bind the folder to its data and loss.
            writer = StoreWriter(folder, wanted, files)
            if manifest.digests_checksum is not None:  # The manifest must not outlast the digests that it vouches for.
                writer.plan([])
            files[DIGESTS].truncate(0)
            manifest = wanted
        if manifest.has_probabilities:
            files[PROBABILITIES] = stack.enter_context(InPlaceFile(folder / PROBABILITIES))
        yield writer


def _settings(manifest: Manifest) -> dict[str, object]:
    return {
        "size of dataset": f"{manifest.n:,} examples",
        "dataset, order of examples or augmentation": manifest.data_fingerprint,
        "loss": manifest.loss_kind,
        "loss function of that name": manifest.loss_fingerprint,
    }
