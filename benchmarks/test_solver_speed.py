import numpy as np

import rankcore
from rankcore._kernels.backends import cpu_kernels
from rankcore._kernels.reference import ReferenceKernels
from rankcore._matrix.view import MatrixView
from tests.support.solvers import each_solver


@each_solver
def test_solver_at_ten_million_rows(race, large, options):
    race(lambda: rankcore.select(large, 5000, **options), large.max, "losses.max()", rounds=2)


def test_gram_pass(race, large):
    view = MatrixView(large[:1_000_000])
    race(lambda: cpu_kernels().centred_gram(view), lambda: ReferenceKernels.centred_gram(view), "numpy blocks")


def test_leverage_pass(race, large):
    view, factor = MatrixView(large[:1_000_000]), np.triu(np.ones((63, 64)))
    race(
        lambda: cpu_kernels().squared_lengths(view, factor),
        lambda: ReferenceKernels.squared_lengths(view, factor),
        "numpy blocks",
    )
