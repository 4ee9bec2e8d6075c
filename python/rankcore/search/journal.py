"""The journal of a search.

Version 2 has one JSON object on each line. The first holds `format`, `version` and, under `search`, the settings.

- A trial starts with an object of `ask` (its number), `arch`, `fidelity` and `cost`. A trial that the user chose has
  `claim` in place of `ask`.
- It ends with an object of `tell` (its number), `value` and `error`. A later `tell` replaces a failure.
- Each line's `crc` is the CRC-32 of its other entries as JSON.
- The file ends in blanks while results are awaited, so that a full disk stops the search between evaluations.
"""

import json

from rankcore._util import journal
from rankcore._util.journal import RESERVE, Event

LONGEST_ERROR = RESERVE - 200


class Journal(journal.Journal):
    """Version 1 had no checksums, and did not record `among`."""

    job, version = "search", 2

    def _is_sound(self, event: Event, version: object) -> bool:
        return (version == 1 and "crc" not in event) or super()._is_sound(event, version)

    def _settings(self, version: int) -> Event:
        return {name: value for name, value in super()._settings(version).items() if (version, name) != (1, "among")}


def shortened(error: str) -> str:
    """Cut to fit the reserve, which is counted in bytes of JSON."""
    error = error[:LONGEST_ERROR]
    while len(json.dumps(error)) > LONGEST_ERROR:
        error = error[:-8]
    return error
