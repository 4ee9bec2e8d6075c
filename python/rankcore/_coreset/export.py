"""A coreset as CSV or JSON, for other tools.

A CSV has the columns "index" and "weight", and "id", "gain" and "chance" if they are known. Without chances it also has
"offset" and "scale". Text that starts with =, +, - or @ gets a leading apostrophe, so that a spreadsheet does not run
it. JSON has the same arrays, with "size", "n", "offset", "scale", and how the coreset was selected.
"""

import csv
import io
import json
from pathlib import Path

from rankcore._coreset.file import split_fields
from rankcore._coreset.subset import Subset
from rankcore._util.atomic import PathLike, replacing

CSV_HEADINGS = {"indices": "index", "weights": "weight", "example_ids": "id", "gains": "gain", "chances": "chance"}


def as_json(coreset: Subset) -> str:
    values, arrays = split_fields(coreset)
    for name in "leaning_offset", "bad_loss", "loss_range", "link":
        values.pop(name, None)
    lists = {name: array.tolist() for name, array in arrays.items() if name in CSV_HEADINGS}
    return json.dumps({"size": len(coreset), **values, **lists})


def as_csv(coreset: Subset) -> str:
    arrays = split_fields(coreset)[1]
    columns = {heading: arrays[name].tolist() for name, heading in CSV_HEADINGS.items() if name in arrays}
    if coreset.chances is None:
        # The weights of such a subset estimate nothing without these.
        columns |= {"offset": [coreset.offset] * len(coreset), "scale": [coreset.scale] * len(coreset)}
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows(zip(*(map(spreadsheet_text, column) for column in columns.values()), strict=True))
    return text.getvalue()


def spreadsheet_text(cell: object) -> object:
    """Keeps a spreadsheet from running text as a formula."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


WRITERS = {".csv": as_csv, ".json": as_json}


def write_export(coreset: Subset, path: PathLike) -> None:
    suffix = Path(path).suffix.lower()
    if suffix not in WRITERS:
        raise ValueError(f"cannot export to {path}: its name must end in .csv or .json")
    with replacing(path) as file:
        file.write(WRITERS[suffix](coreset).encode())
