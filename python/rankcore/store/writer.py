"""Writing the loss store, so that a kill at any moment costs at most the batch in hand."""

import json
import warnings
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._util.atomic import PathLike, replacing
from rankcore._util.in_place import InPlaceFile
from rankcore.store import reader
from rankcore.store.reader import BLOCK_ROWS, LABEL, LABELS, LOSS, LOSSES, MANIFEST, PROGRESS, RECORD, Manifest, State

LOCK = "lock"


class StoreWriter:
    """Uses plain writes, since the written pages of a memory map would count as the process's memory."""

    def __init__(self, folder: Path, manifest: Manifest, files: dict[str, InPlaceFile]) -> None:
        self._folder, self._manifest, self._files = folder, manifest, files
        self._places = {probe.name: place for place, probe in enumerate(manifest.probes)}
        self._records = {name: self._recover(place) for name, place in self._places.items()}

    def rows(self, name: str) -> int:
        """How many of the probe's rows are written."""
        return self._records.get(name, (0, 0))[0]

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
                self._places[name], self._records[name] = len(self._places), (0, 0)
                self._manifest.probes.append(reader.StoredProbe(name, fingerprint))
            self._probe(name).fingerprint = fingerprint
            self._record(name, *self._records[name])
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
        if not any(probe.state == "done" for probe in self._manifest.probes):
            self._files[LABELS].write(offset, content)
        elif self._files[LABELS].read(offset, len(content)) != content:
            raise ValueError(f"{self._folder} holds other data: the labels from row {start:,} differ")

    def append(self, name: str, values: NDArray[Any]) -> None:
        rows, checksum = self._records[name]
        content = values.astype(LOSS, copy=False).tobytes()
        self._files[LOSSES].write(self._offset(self._places[name], rows), content)
        self._record(name, rows + len(values), zlib.crc32(content, checksum))

    def abandon(self, name: str) -> None:
        """Fill a diverged probe's column with NaN."""
        self._record(name, 0, 0)
        while left := self._manifest.n - self.rows(name):
            self.append(name, np.full(min(left, BLOCK_ROWS), np.nan, LOSS))
        self.end([name], "diverged")

    def end(self, names: Sequence[str], state: State = "done") -> None:
        for file in self._files.values():
            file.sync()
        for name in names:
            if not self.ended(name):
                self._probe(name).state = state
        self._save()

    def columns(self, names: Sequence[str]) -> NDArray[np.float32]:
        return reader.LossStore(self._folder).columns(names)

    def _recover(self, place: int) -> tuple[int, int]:
        """After a power cut the record can be ahead of the losses. Such a probe starts again."""
        if self._manifest.probes[place].state != "started":
            return self._manifest.n, 0
        record = self._files[PROGRESS].read(place * RECORD.size, RECORD.size)
        rows, expected = RECORD.unpack(record.ljust(RECORD.size, b"\0"))
        if rows > self._manifest.n:
            return 0, 0
        checksum, block = 0, b""
        for start in range(0, rows, BLOCK_ROWS):
            size = min(BLOCK_ROWS, rows - start) * LOSS.itemsize
            block = self._files[LOSSES].read(self._offset(place, start), size)
            checksum = zlib.crc32(block, checksum)
        half_abandoned = np.isnan(np.frombuffer(block, LOSS, len(block) // LOSS.itemsize)).any()
        return (rows, checksum) if checksum == expected and not half_abandoned else (0, 0)

    def _probe(self, name: str) -> reader.StoredProbe:
        return self._manifest.probes[self._places[name]]

    def _offset(self, place: int, row: int) -> int:
        return (place * self._manifest.n + row) * LOSS.itemsize

    def _record(self, name: str, rows: int, checksum: int) -> None:
        self._files[PROGRESS].write(self._places[name] * RECORD.size, RECORD.pack(rows, checksum))
        self._records[name] = rows, checksum

    def _save(self) -> None:
        content = {"format": reader.FORMAT, "version": reader.VERSION, **asdict(self._manifest)}
        with replacing(self._folder / MANIFEST) as file:
            file.write(json.dumps(content, indent=1).encode())


@contextmanager
def writing(path: PathLike, wanted: Manifest) -> Iterator[StoreWriter]:
    """Create the store, or reopen one of the same data and loss, as its only writer."""
    folder = Path(path)
    if (folder / MANIFEST).exists():
        reader.read_manifest(folder)  # A foreign folder must not gain a lock file.
    elif folder.exists() and not (folder / LOCK).exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise ValueError(f"{folder} exists and is not a loss store: choose another path")
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        if not stack.enter_context(InPlaceFile(folder / LOCK)).lock():
            raise ValueError(f"another collection is writing to {folder}: wait for it, or collect into another folder")
        manifest = reader.read_manifest(folder) if (folder / MANIFEST).exists() else wanted
        files = {name: stack.enter_context(InPlaceFile(folder / name)) for name in (LOSSES, LABELS, PROGRESS)}
        writer = StoreWriter(folder, manifest, files)
        if any(writer.rows(probe.name) for probe in manifest.probes):
            _refuse_another(folder, manifest, wanted)
        else:  # A call that failed before its first row does not bind the folder to its data and loss.
            writer = StoreWriter(folder, wanted, files)
        yield writer


def _refuse_another(folder: Path, held: Manifest, wanted: Manifest) -> None:
    if held.n != wanted.n:
        cause = f"{held.n:,} examples, and this dataset has {wanted.n:,}"
    elif held.data_fingerprint != wanted.data_fingerprint:
        cause = "other data: the examples, their order or their augmentation differ"
    elif held.loss_kind != wanted.loss_kind:
        cause = f"the loss {held.loss_kind!r}, not {wanted.loss_kind!r}"
    elif held.loss_fingerprint != wanted.loss_fingerprint:
        cause = f"another loss function named {held.loss_kind!r}"
    else:
        return
    raise ValueError(f"{folder} holds {cause}; collect into a new folder")
