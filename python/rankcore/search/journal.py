"""The journal of a search: a line of JSON for the search, and then one for each event. Each ends in its checksum."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rankcore._util.atomic import PathLike, sync_folder
from rankcore._util.in_place import InPlaceFile
from rankcore._util.resuming import check_settings, check_version, is_intact, parsed, with_checksum

FORMAT, VERSION = "rankcore search journal", 2
OPENING = json.dumps({"format": FORMAT}).encode()[:-1]
# Blanks kept at the end for each result that is awaited, so that a full disk stops a search between evaluations.
RESERVE = 1024
LONGEST_ERROR = RESERVE - 200

Event = dict[str, Any]


class Journal:
    """Holds the file's lock until `close`. `events` are those that it held on opening."""

    def __init__(self, path: PathLike, search: Mapping[str, Any]) -> None:
        self.path = Path(path)
        self._existed = self.path.exists()
        if self._existed and not self.path.is_file():
            raise ValueError(f"the journal {path} must be a regular file")
        self._header = _line({"format": FORMAT, "version": VERSION, "search": search})
        self._file, self._end = InPlaceFile(self.path.resolve()), 0
        try:
            if not self._file.lock():
                raise ValueError(f"another search is writing to {path}: close that search, or name another journal")
            self.events = self._read()
        except BaseException:
            self._file.close()
            raise

    def append(self, event: Event, awaited: int) -> None:
        """Returns once the event is on the disk. After an OSError it is not there, and may be appended again."""
        if self._file.closed:
            raise ValueError(f"the journal {self.path} is closed in this process: start a new Search to resume it")
        line = (b"" if self._end else self._header) + _line(event)
        self.reserve(awaited, len(line))
        try:
            self._file.write(self._end, line)
            self._file.sync()
            if not self._end:
                sync_folder(self._file.path.parent)
        except BaseException:
            self._file.truncate(self._end)
            raise
        self._end += len(line)

    def reserve(self, awaited: int, more: int = 0) -> None:
        size = self._file.size()
        self._file.write(size, b" " * (self._end + awaited * RESERVE + more - size))

    def close(self) -> None:
        if not self._file.closed:
            with self._file:
                if self._end or self._existed:
                    self._file.truncate(self._end)
                else:  # A search that was refused before its first trial leaves nothing behind.
                    self._file.remove()

    def discard(self) -> None:
        """Close the journal, and drop all that it holds."""
        self._end = 0
        self.close()

    def damage(self, line: int) -> ValueError:
        mend = "restore it, or delete it and all after it to resume from there"
        return ValueError(f"line {line} of the journal {self.path} is damaged: {mend}")

    def _read(self) -> list[Event]:
        start = self._file.read(0, len(OPENING))
        if not (start == OPENING or OPENING.startswith(start.rstrip(b" "))):
            raise self._foreign()
        content = self._file.read(0)
        if start != OPENING and content[len(OPENING) :].strip(b" "):
            raise self._foreign()
        *lines, last = content.rstrip(b" ").split(b"\n")
        self._end = len(content.rstrip(b" ")) - len(last)
        events: list[Event] = []
        for number, line in enumerate(lines, 1):
            if (event := self._event(line, next(iter(events), None))) is None:
                raise self.damage(number)
            if number == 1:
                self._check(event)
            events.append(event)
        # A last line is torn, unless it lacks nothing but its line break.
        if events and (event := self._event(last, events[0])) is not None:
            events.append(event)
            self._file.write(self._end + len(last), b"\n")
            self._end += len(last) + 1
        self._file.truncate(self._end)
        return events[1:]

    def _event(self, line: bytes, header: Event | None) -> Event | None:
        """The line's content, or None if it is damaged. Lines of version 1 need no checksum."""
        if (event := parsed(line)) is None:
            return None
        check_version(self.path, version := (header or event).get("version"), VERSION)
        return event if is_intact(event) or (version == 1 and "crc" not in event) else None

    def _check(self, header: Event) -> None:
        if not isinstance(held := header.get("search"), dict):
            raise self.damage(1)
        wanted = json.loads(self._header)["search"]
        if header["version"] == 1:
            wanted.pop("among", None)
        check_settings(self.path, held, wanted)

    def _foreign(self) -> ValueError:
        return ValueError(f"{self.path} exists and is not a search journal: name another file")


def shortened(error: str) -> str:
    """Cut to fit the reserve, which is counted in bytes of JSON."""
    error = error[:LONGEST_ERROR]
    while len(json.dumps(error)) > LONGEST_ERROR:
        error = error[:-8]
    return error


def _line(event: Event) -> bytes:
    return json.dumps(with_checksum(event), allow_nan=False).encode() + b"\n"
