from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import GreedyObjective, OptimizerSettings
from rankcore._kernels.engine.rows import DenseRows
from rankcore._kernels.pool_rule import PoolRule
from rankcore._matrix.view import MatrixView

_Floats: TypeAlias = NDArray[np.float64]
_Indices: TypeAlias = NDArray[np.int64]
_Report: TypeAlias = Callable[[float], None] | None

ARCHITECTURES: str
MAX_ROW_VALUES: int

class Memory:
    def __init__(self, device: int, size: int) -> None: ...
    @property
    def address(self) -> int: ...
    def write(self, offset: int, data: NDArray[np.uint8]) -> None: ...

def current_device() -> int: ...
def describe_device(device: int) -> str: ...
def import_dlpack(
    producer: Any, device: int
) -> tuple[object, tuple[int, str, tuple[int, ...], tuple[int, ...] | None]]: ...
def gather_rows(view: MatrixView, rows: _Indices) -> NDArray[np.uint8]: ...
def summarize(view: MatrixView) -> tuple[_Floats, float, float, int]: ...
def profile_rows(view: MatrixView, best_first: NDArray[np.intp], rows: _Indices) -> NDArray[np.float32]: ...
def scan_pool(
    view: MatrixView, best_first: NDArray[np.intp], rule: PoolRule
) -> tuple[NDArray[Any], _Floats, _Floats]: ...
def gains(
    objective: GreedyObjective, totals: _Floats, rows: DenseRows, listed: _Indices | None, report: _Report
) -> _Floats: ...
def gain_bounds(
    objective: GreedyObjective, totals: _Floats, rows: DenseRows, listed: _Indices | None, report: _Report
) -> NDArray[np.float32]: ...
def add_rows(
    objective: GreedyObjective, totals: _Floats, rows: DenseRows, listed: _Indices, report: _Report
) -> _Floats: ...
def maximize(
    objective: GreedyObjective, totals: _Floats, rows: DenseRows, settings: OptimizerSettings, report: _Report
) -> tuple[_Indices, _Floats, int]: ...
