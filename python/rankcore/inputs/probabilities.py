"""Opening a `probabilities` argument, and lining it up with its losses."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, TypeAlias

import numpy as np

from rankcore._matrix.arrays import numbers, unnamed_index
from rankcore._matrix.ids import rows_by_id
from rankcore._matrix.table import LossTable
from rankcore.inputs.opening import LossesLike, as_table

ProbabilitiesLike: TypeAlias = LossesLike | Literal[False] | None
"""Each model's probability for the right answer. None takes any that came with the losses, and False ignores those."""

ROUNDING = 1e-6


def with_probabilities(
    table: LossTable,
    given: ProbabilitiesLike,
    row_ids: Any = None,
    *,
    row_numbers: Any = None,
    allow_missing: bool = False,
) -> LossTable:
    """The table with these probabilities in place of its own. `row_ids` name its rows, if it has no ids itself.

    Where only one side has ids, those may be a shuffle of the other's `row_numbers` or default pandas index.
    """
    if given is None or given is False:
        return table if given is None else replace(table, probabilities=None)
    if given is True:
        raise TypeError("probabilities must be an array or a path: leave it out to use those that came with the losses")
    if isinstance(given, str):
        given = Path(given)  # A missing file is then reported as such, and not as bad losses.
    own = as_table(given, allow_missing=True)
    values, shape = numbers("probabilities", own.losses), tuple(np.shape(table.losses))
    if values.ndim == 1 and shape[1:] == (1,):
        values = values[:, None]
    elif values.shape[1:] == (1,) and len(shape) == 1:
        values = values[:, 0]
    ids = row_ids if table.example_ids is None else table.example_ids
    if own.example_ids is not None and ids is not None and values.ndim:
        values = values[rows_by_id("probabilities", own.example_ids, ids)]
    elif (own.example_ids is not None or table.example_ids is not None) and row_numbers is not None:
        own_numbers = unnamed_index(given) if own.example_ids is None else own.example_ids
        with suppress(ValueError):
            if own_numbers is not None and len(own_numbers) == len(values) == len(row_numbers):
                values = values[rows_by_id("probabilities", own_numbers, row_numbers)]
    if own.probe_names and table.probe_names and values.ndim > 1 and own.probe_names != table.probe_names:
        values = values[:, _columns_by_name(own.probe_names, table.probe_names)]
    if values.shape != shape:
        raise ValueError(
            f"probabilities must have the shape of losses, {shape}, not {values.shape}: give each model's probability "
            "for the right answer, and for no other"
        )
    require_probabilities(values, allow_missing=allow_missing)
    return replace(table, probabilities=values)


def _columns_by_name(own: tuple[str, ...], wanted: tuple[str, ...]) -> list[int] | slice:
    """Names that have nothing in common, such as "correct" and "p", leave the columns in their order."""
    places = {name: place for place, name in enumerate(own)}
    lacking = [name for name in wanted if name not in places]
    if 0 < len(lacking) < len(wanted):
        raise ValueError(f"probabilities has no column for the model {lacking[0][:80]!r}: name the models as in losses")
    return slice(None) if lacking else [places[name] for name in wanted]


def require_probabilities(values: Any, *, allow_missing: bool) -> None:
    least, most = (np.fmin, np.fmax) if allow_missing else (np.minimum, np.maximum)
    with np.errstate(invalid="ignore"):
        if least.reduce(values, None, initial=0) >= 0 and float(most.reduce(values, None, initial=0)) <= 1 + ROUNDING:
            return
        wrong = (values < 0) | (values > 1 + ROUNDING) | (np.isnan(values) & (not allow_missing))
    cell = np.unravel_index(wrong.argmax(), wrong.shape)
    place = ", ".join(f"{axis} {at:,}" for axis, at in zip(("row", "column"), cell, strict=False))
    raise ValueError(
        f"probabilities must be from 0 to 1, and {place} holds {float(values[cell]):g}: pass each model's probability "
        "for the right answer, which is exp(-loss) for a cross-entropy"
    )
