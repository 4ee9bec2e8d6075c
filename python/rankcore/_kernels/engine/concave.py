"""The concave function of an objective."""

import ctypes
from dataclasses import dataclass
from typing import Any

import numpy as np

from rankcore._util.extras import require


@dataclass(frozen=True)
class Concave:
    name: str
    """sqrt, log, cap, sigmoid or custom."""
    parameter: float = 0.0
    """The offset of sqrt, the unit of log and sigmoid, or the ceiling of cap, in the kernels' units."""
    function: Any = None
    """The numba cfunc of a custom one."""

    @property
    def address(self) -> int:
        return 0 if self.function is None else int(self.function.address)

    def gain_unit(self, scale: float) -> float:
        """What a gain of 1 is in the user's units, when the kernels see votes times `scale`."""
        return float({"sqrt": abs(scale) ** -0.5, "cap": 1 / abs(scale)}.get(self.name, 1))


def custom_concave(function: Any) -> Concave:
    """From a numba cfunc, or anything that numba can compile into one."""
    if not hasattr(function, "address"):
        function = _compile(function)
    if function.ctypes.restype is not ctypes.c_double or tuple(function.ctypes.argtypes) != (ctypes.c_double,):
        raise TypeError("a concave cfunc must have the signature 'float64(float64)'")
    return Concave("custom", function=function)


def _compile(function: Any) -> Any:
    numba = require("numba", extra="numba")
    jitted = numba.njit(function) if type(function).__name__ == "function" else function
    # apricot's users write functions of arrays.
    for wrapper in (lambda u: jitted(u), lambda u: jitted(np.full(1, u))[0]):
        try:
            return numba.cfunc("float64(float64)")(wrapper)
        except (numba.core.errors.NumbaError, TypeError) as error:
            failure = error
    raise TypeError(f"numba cannot compile {function!r} as a function from float64 to float64") from failure


def require_concave(concave: Concave, largest: float) -> None:
    """Refuse a custom function that visibly is not rising and concave from 0 to `largest`."""
    if concave.function is None:
        return
    points = np.append(0, np.geomspace(1e-6, 1, 200)) * (largest or 1)
    values = np.array([concave.function.ctypes(point) for point in points])
    if not np.isfinite(values).all():
        raise ValueError(f"the concave function is not finite at {points[np.argmin(np.isfinite(values))]:g}")
    rounding = 1e-12 * np.abs(values).max() + 1e-15  # Such as log(1 + u) has at small u.
    slopes, doubt = np.diff(values) / np.diff(points), rounding / np.diff(points)
    if (slopes < -doubt).any() or (np.diff(slopes) > doubt[:-1] + 1e-9 * np.abs(slopes[:-1])).any():
        raise ValueError(
            "the function is not rising and concave, so the objective is not monotone submodular: "
            "only the naive and stochastic optimizers are right for it"
        )
