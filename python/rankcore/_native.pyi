from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._kernels.engine.objective import GreedyObjective, OptimizerSettings
from rankcore._kernels.engine.rows import Rows
from rankcore._kernels.pool_rule import PoolRule
from rankcore._matrix.view import MatrixView

COMPILER: str

def instruction_sets() -> dict[str, bool]: ...
def choose_instruction_set(name: str) -> str: ...

class CpuKernels:
    BLOCK_ROWS: int
    def __init__(self, instruction_set: str, threads: int, report: Callable[[float], None] | None) -> None: ...
    def summarize(self, view: MatrixView) -> tuple[NDArray[np.float64], float, float, int]: ...
    def profile_rows(
        self, view: MatrixView, best_first: NDArray[np.intp], rows: NDArray[np.int64]
    ) -> NDArray[np.float32]: ...
    def scan_pool(
        self, view: MatrixView, best_first: NDArray[np.intp], rule: PoolRule
    ) -> tuple[NDArray[Any], NDArray[np.float64]]: ...
    def top_rows(
        self, view: MatrixView, best_first: NDArray[np.intp], field: int, count: int, seed: int
    ) -> NDArray[np.int64]: ...
    def summarize_part(self, view: MatrixView) -> tuple[NDArray[np.float64], float, float, int]: ...
    def scan_part(
        self, view: MatrixView, first_row: int, best_first: NDArray[np.intp], rule: PoolRule
    ) -> list[NDArray[Any]]: ...
    def top_part(
        self, view: MatrixView, first_row: int, best_first: NDArray[np.intp], field: int, count: int, seed: int
    ) -> NDArray[Any]: ...
    def forward_selection(
        self, features: NDArray[np.float32], target: NDArray[np.float64], count: int
    ) -> NDArray[np.int64]: ...
    def balanced_sample(
        self, chances: NDArray[np.float64], features: NDArray[np.int8], seed: int
    ) -> NDArray[np.int64]: ...
    def gains(
        self, objective: GreedyObjective, totals: NDArray[np.float64], rows: Rows, listed: NDArray[np.int64] | None
    ) -> NDArray[np.float64]: ...
    def gain_bounds(
        self, objective: GreedyObjective, totals: NDArray[np.float64], rows: Rows, listed: NDArray[np.int64] | None
    ) -> NDArray[np.float32]: ...
    def add_rows(
        self, objective: GreedyObjective, totals: NDArray[np.float64], rows: Rows, listed: NDArray[np.int64]
    ) -> NDArray[np.float64]: ...
    def maximize(
        self, objective: GreedyObjective, totals: NDArray[np.float64], rows: Rows, settings: OptimizerSettings
    ) -> tuple[NDArray[np.int64], NDArray[np.float64], int]: ...
    def feed_sieves(
        self,
        objective: GreedyObjective,
        sieves: NDArray[np.float64],
        totals: NDArray[np.float64],
        start: NDArray[np.float64],
        rows: Rows,
        budget: float,
        costs: NDArray[np.float64] | None,
        excluded: NDArray[np.bool_] | None,
    ) -> list[tuple[NDArray[np.int64], NDArray[np.float64], int]]: ...
    def centred_gram(self, view: MatrixView) -> NDArray[np.float64]: ...
    def squared_lengths(self, view: MatrixView, factor: NDArray[np.float64]) -> NDArray[np.float32]: ...
    def offset_gram(
        self, view: MatrixView, probes: NDArray[np.intp], rows: NDArray[np.int64], shares: NDArray[np.float64]
    ) -> NDArray[np.float64]: ...
    def project_offsets(
        self,
        view: MatrixView,
        probes: NDArray[np.intp],
        rows: NDArray[np.int64],
        emphasis: NDArray[np.float64],
        directions: NDArray[np.float64],
    ) -> NDArray[np.float64]: ...
    def volume_selection(self, features: NDArray[np.float32], count: int) -> NDArray[np.int64]: ...
    def herding_selection(
        self, features: NDArray[np.float32], target: NDArray[np.float64], count: int
    ) -> NDArray[np.int64]: ...
    def count_pairs(self, estimates: NDArray[np.float64], truth: NDArray[np.float64]) -> NDArray[np.int64]: ...
    def spearman(self, estimates: NDArray[np.float64], truth: NDArray[np.float64]) -> NDArray[np.float64]: ...
    def top_k_overlap(
        self, estimates: NDArray[np.float64], truth: NDArray[np.float64], k: int
    ) -> NDArray[np.float64]: ...
