"""A journal: a line of JSON for the job's settings, and then one for each event. Each ends in its checksum.

A torn last line is dropped. Room for a result can be reserved before its evaluation starts, which a copy-on-write file
system does not honour.
"""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any, ClassVar

from rankcore._util.atomic import PathLike, sync_folder
from rankcore._util.in_place import InPlaceFile
from rankcore._util.resuming import check_settings, check_version, is_intact, parsed, with_checksum

# Blanks kept at the end for each result that is awaited, so that a full disk stops a job between evaluations.
RESERVE = 1024

Event = dict[str, Any]


class Journal:
    """Holds the file's lock until `close`. `events` are those that it held on opening."""

    job: ClassVar[str]
    version: ClassVar[int]

    def __init__(self, path: PathLike, settings: Mapping[str, Any]) -> None:
        self.path = Path(path)
        self._existed = self.path.exists()
        if self._existed and not self.path.is_file():
            raise ValueError(f"the journal {path} must be a regular file")
        opening = {"format": f"rankcore {self.job} journal"}
        self._opening = json.dumps(opening).encode()[:-1]
        self._header = _line({**opening, "version": self.version, self.job: settings})
        self._file, self._end = InPlaceFile(self.path.resolve()), 0
        try:
            if not self._file.lock():
                raise ValueError(
                    f"another {self.job} is writing to {path}: close that {self.job}, or name another journal"
                )
            self.events = self._read()
        except BaseException:
            self._file.close()
            raise

    def append(self, event: Event, awaited: int) -> None:
        """Returns once the event is on the disk. After an OSError it is not there, and may be appended again."""
        if self._file.closed:
            raise ValueError(
                f"the journal {self.path} is closed in this process: start a new {self.job.title()} to resume it"
            )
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
                else:  # A job that was refused before its first event leaves nothing behind.
                    self._file.remove()

    def discard(self) -> None:
        """Close the journal, and drop all that it holds."""
        self._end = 0
        self.close()

    def damage(self, line: int) -> ValueError:
        mend = "restore it, or delete it and all after it to resume from there"
        return ValueError(f"line {line} of the journal {self.path} is damaged: {mend}")

    def _read(self) -> list[Event]:
        start = self._file.read(0, len(self._opening))
        if not (start == self._opening or self._opening.startswith(start.rstrip(b" "))):
            raise self._foreign()
        content = self._file.read(0)
        if start != self._opening and content[len(self._opening) :].strip(b" "):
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
        """The line's content, or None if it is damaged."""
        if (event := parsed(line)) is None:
            return None
        check_version(self.path, version := (header or event).get("version"), self.version)
        return event if self._is_sound(event, version) else None

    def _is_sound(self, event: Event, version: object) -> bool:
        return is_intact(event)

    def _settings(self, version: int) -> Event:
        """Those that a journal of this version must agree with."""
        return dict(json.loads(self._header)[self.job])

    def _check(self, header: Event) -> None:
        if not isinstance(held := header.get(self.job), dict):
            raise self.damage(1)
        check_settings(self.path, held, self._settings(header["version"]))

    def _foreign(self) -> ValueError:
        return ValueError(f"{self.path} exists and is not a {self.job} journal: name another file")


def _line(event: Event) -> bytes:
    return json.dumps(with_checksum(event), allow_nan=False).encode() + b"\n"
