"""The space that the rows span once they are centred over the probes, and the rows' leverage in it."""

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Job

RANK_TOLERANCE = 1e-11  # Of the largest eigenvalue. Centring and twin probes leave directions with only rounding.


def centred_rows(view: MatrixView, indices: NDArray[np.int64]) -> NDArray[np.float64]:
    """Rounded as the kernels round them, so that both see the same space."""
    rows = view.rows(indices).astype(np.float32).astype(np.float64)
    rows -= rows.mean(1, keepdims=True)
    return rows


def principal_axes(job: Job) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The Gram matrix's nonzero eigenvalues, and axes (probes, rank) along which the rows have orthonormal columns."""
    job.progress.stage("Finding the principal axes")
    eigenvalues, vectors = np.linalg.eigh(job.kernels.centred_gram(job.losses))
    real = eigenvalues > RANK_TOLERANCE * eigenvalues[-1]
    return eigenvalues[real], vectors[:, real] / np.sqrt(eigenvalues[real])


def leverage_scores(job: Job, axes: NDArray[np.float64]) -> NDArray[np.float32]:
    """Each row's squared length along these axes. The scores sum to the number of axes."""
    job.progress.stage("Scoring examples")
    # A triangular factor gives the same lengths in half the work.
    return job.kernels.squared_lengths(job.losses, np.linalg.qr(axes.T)[1])
