"""Measurements as a table, JSON or CSV."""

import csv
import io
import json
from collections.abc import Sequence

from rankcore._coreset.export import spreadsheet_text
from rankcore._kernels.build_info import build_info
from rankcore._util.atomic import PathLike, replacing
from rankcore._util.destinations import check_destination
from rankcore.bench.measurement import Measurement

# Heading: field, unit, format.
COLUMNS = {
    "seconds": ("seconds", 1, ",.4f"),
    "setup s": ("setup_seconds", 1, ",.2f"),
    "Mgains/s": ("gains_per_second", 1e6, ",.2f"),
    "peak MiB": ("peak_bytes", 2**20, ",.1f"),
    "objective": ("objective", 1, ",.7g"),
}


def table(measurements: Sequence[Measurement]) -> str:
    """Lay measurements out as text.

    Args:
        measurements: The results of `measure` or `sweep`.

    Returns:
        A block for each case, with a line for each selector.
    """
    width = max((len(each.selector) for each in measurements), default=0)
    blocks = []
    for case in dict.fromkeys(each.case for each in measurements):
        lines = [str(case), f"  {'':{width}}" + "".join(f"{heading:>12}" for heading in COLUMNS)]
        lines += [f"  {each.selector:{width}}{_cells(each)}" for each in measurements if each.case == case]
        blocks.append("\n".join(lines))
    return "\n\n".join(blocks)


def _cells(measurement: Measurement) -> str:
    if measurement.status != "ok":
        return f"  {measurement.status}: {measurement.reason}"
    text = ""
    for field, unit, spec in COLUMNS.values():
        value = getattr(measurement, field)
        text += f" {'-' if value is None else format(value / unit, spec):>11}"
    return text if measurement.picked == measurement.case.size else f"{text}  (picked {measurement.picked:,})"


def as_json(measurements: Sequence[Measurement]) -> str:
    return json.dumps({"build": build_info(), "measurements": [each.record() for each in measurements]})


def as_csv(measurements: Sequence[Measurement]) -> str:
    records = [each.record() for each in measurements]
    text = io.StringIO()
    csv.writer(text).writerows([*records[:1], *(map(spreadsheet_text, record.values()) for record in records)])
    return text.getvalue()


WRITERS = {".csv": as_csv, ".json": as_json}


def save(measurements: Sequence[Measurement], path: PathLike) -> None:
    """Write measurements to a file.

    Args:
        measurements: The results of `measure` or `sweep`.
        path: The .json or .csv file to write.
    """
    text = WRITERS[check_destination(path, WRITERS)](measurements)
    with replacing(path) as file:
        file.write(text.encode())
