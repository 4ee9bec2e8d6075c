"""The one place where the shape of a loss matrix is checked."""

import math
from typing import Any, Literal, get_args

from rankcore._matrix.arrays import numbers
from rankcore._matrix.device_array import DeviceArray
from rankcore._matrix.shards import Shards
from rankcore._matrix.view import MatrixView
from rankcore._util.arguments import one_of

ThirdAxis = Literal["seeds", "fidelities"]

MAX_PROBES = 16_384


def examples_first(values: Any, example_axis: int | None, third_axis: ThirdAxis | None) -> Any:
    """With a row for each example, and a column for each probe at each fidelity. Seeds stay on a third axis."""
    if one_of("example_axis", example_axis, (None, 0, 1)) == 1 and values.ndim > 1:
        values = values.swapaxes(0, 1)
    if one_of("third_axis", third_axis, (None, *get_args(ThirdAxis))) == "fidelities" and values.ndim == 3:
        values = values.reshape(len(values), math.prod(values.shape[1:]))
    return values


def arrange(losses: Any, example_axis: int | None, third_axis: ThirdAxis | None) -> MatrixView:
    """Check the shape, and put the examples first."""
    values: Any = losses if isinstance(losses, DeviceArray | Shards) else numbers("losses", losses)
    shape, values = values.shape, examples_first(values, example_axis, third_axis)
    if values.size == 0:
        raise ValueError(f"losses is empty: its shape is {shape}")
    if len(shape) == 3 and third_axis is None:
        raise ValueError(f"losses has shape {shape}: name its last axis with third_axis='seeds' or 'fidelities'")
    if len(shape) != (2 if third_axis is None else 3):
        axes = "(examples, probes)" if third_axis is None else f"(examples, probes, {third_axis})"
        raise ValueError(f"losses must have shape {axes}, not {shape}")
    if example_axis is None and shape[1] > shape[0]:
        raise ValueError(
            f"losses has more columns ({shape[1]:,}) than rows ({shape[0]:,}), so it is probably transposed: "
            "set example_axis to 1 if the examples are columns, or to 0 if they are rows"
        )
    if shape[0 if example_axis else 1] < 2:
        raise ValueError("losses has one probe, and a ranking needs at least two: add more models")
    if values.shape[1] > MAX_PROBES:
        raise ValueError(
            f"losses has {values.shape[1]:,} probes, and the limit is {MAX_PROBES:,}: pass a sample of them"
        )
    return MatrixView(values)
