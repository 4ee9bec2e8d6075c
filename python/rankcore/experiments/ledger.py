"""The folder of an experiment: what it is about, and every measurement so far.

Version 2 of the folder has these files. A folder of version 1 holds only revision 1 of each method, and becomes version
2 when it is resumed.

- `experiment.json` has the format's version, the settings, and hashes of the data.
- `results.jsonl` is a journal. After its heading, each measurement is an object of `of` (its key), `figures` and `crc`,
  with the `revision` of its selector if it has one.
- `pool/` has, for a `Task`, the store and weights of `train_probes`.
- `ranking.csv`, `gap.csv` and `search.csv` have the means, and are written anew when a run ends.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from rankcore._util.atomic import PathLike
from rankcore._util.resuming import check_folder, check_settings, check_version, damaged, read_json, write_json
from rankcore.search.journal import Journal

FORMAT, VERSION = "rankcore experiments", 2
MANIFEST, JOURNAL = "experiment.json", "results.jsonl"
# A method gets the next number when a redesign changes its results. Those that are not listed are at revision 1.
REVISIONS = {"quadrature": 2}

Figures = dict[str, float | None]

GRID_POINT = {"selector": str, "probes": int, "size": int, "repeat": int}
# For each kind of record, its key and the figures that it cannot lack.
KINDS: dict[str, tuple[dict[str, type], set[str]]] = {
    "ranking": (GRID_POINT, {"kendall_distance"}),
    "search": (
        {"strategy": str, "candidates": int, "budget": str, **GRID_POINT},
        {"scored", "subset", "loss", "regret", "accuracy", "example_evaluations", "seconds"},
    ),
    "gap": ({"low": str, "models": int, "measure": str}, {"value", "standard_error"}),
    "retrained": ({"architecture": str}, {"loss", "accuracy"}),
    "timing": ({"architecture": str}, {"making", "evaluating"}),
}


class Ledger:
    """Each measurement is made once, and is on the disk before it is used."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._held: dict[str, Figures] = {}
        for line, event in enumerate(journal.events, 2):
            key, figures, revision = event.get("of"), event.get("figures"), event.get("revision", 1)
            if not (isinstance(key, dict) and isinstance(figures, dict) and _is_sound(key, figures, revision)):
                raise journal.damage(line)
            if "selector" in key and revision != _current_revision(key["selector"]):
                # Under a name of its own, it is neither averaged with new measurements nor taken in their place.
                key = key | {"selector": f"{key['selector']} (revision {revision})"}
            self._held[json.dumps(key)] = figures

    def once(self, measure: Callable[[], Mapping[str, float]], kind: str, /, **key: object) -> dict[str, Any]:
        """The figures held under this key, or else those that `measure` gives. NaN becomes None."""
        key = {"kind": kind, **key}
        if (name := json.dumps(key)) not in self._held:
            figures = {figure: value if value == value else None for figure, value in measure().items()}
            revision = {"revision": _current_revision(str(key["selector"]))} if "selector" in key else {}
            self._journal.append({"of": key, **revision, "figures": figures}, awaited=0)
            self._held[name] = figures
        return self._held[name]

    def records(self, kind: str) -> list[tuple[dict[str, Any], Figures]]:
        keyed = [(json.loads(name), figures) for name, figures in self._held.items()]
        return [(key, figures) for key, figures in keyed if key.pop("kind") == kind]


@contextlib.contextmanager
def open_ledger(folder: PathLike, subject: Mapping[str, object]) -> Iterator[Ledger]:
    """`subject` is all that a measurement depends on beyond its own key. A folder about another is refused."""
    folder = Path(folder)
    _checked_version(folder, subject)
    folder.mkdir(parents=True, exist_ok=True)
    with contextlib.closing(Journal(folder / JOURNAL, {"label": FORMAT})) as journal:
        # The check is repeated, since another writer may have come and gone before the lock.
        version, ledger = _checked_version(folder, subject), Ledger(journal)
        if version != VERSION:
            write_json(folder / MANIFEST, {"format": FORMAT, "version": VERSION, **subject})
        yield ledger


def _current_revision(selector: str) -> int:
    # The options are not parsed, since a stored selector may have some that its method has since lost.
    return REVISIONS.get(re.split("[:,]", selector)[0], 1)


def _checked_version(folder: Path, subject: Mapping[str, object]) -> int | None:
    """The format version in which the folder holds this experiment, or None if it holds none yet."""
    if not (folder / MANIFEST).exists():
        # A run that was killed before it had written the manifest leaves an empty journal.
        was_begun = (folder / JOURNAL).is_file() and not (folder / JOURNAL).stat().st_size
        check_folder(folder, "the folder of an experiment", [JOURNAL] if was_begun else [])
        return None
    held = read_json(folder / MANIFEST)
    if held.get("format") != FORMAT:
        raise damaged(folder / MANIFEST)
    check_version(folder, held.get("version"), VERSION)
    check_settings(folder, held, subject)
    return int(held["version"])


def _is_sound(key: dict[str, Any], figures: dict[str, Any], revision: object) -> bool:
    if (kind := str(key.get("kind"))) not in KINDS:
        return False
    types, required = KINDS[kind]
    return (
        [(name, type(value)) for name, value in key.items()] == [("kind", str), *types.items()]
        and type(revision) is int
        and required <= figures.keys()
        and all(value is None or (type(value) in (int, float) and abs(value) < 1e308) for value in figures.values())
    )
