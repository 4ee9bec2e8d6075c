"""Fields of candidates that are made to fool a race. In each, candidate 0 is the best, and only just."""

import numpy as np


def errors(rng, n, count, spread=0.3):
    """0/1 errors of models that find the same examples hard."""
    difficulty = 3 * rng.standard_normal((n, 1)) - 3
    return (difficulty + spread * rng.standard_normal(count) + rng.logistic(size=(n, count)) > 0).astype(float)


def with_errors(rng, column, total, rows=None):
    """Flips cells among `rows` until the column has `total` errors."""
    rows = np.arange(len(column)) if rows is None else rows
    change = int(total - column.sum())
    column[rng.choice(rows[column[rows] == (change < 0)], abs(change), replace=False)] = change > 0


def near_ties(rng, n, count):
    """The worst case for any race: all rivals trail by one example."""
    field = errors(rng, n, count, spread=0)
    total = field.sum(0).max()
    for number, column in enumerate(field.T):
        with_errors(rng, column, total + (number > 0))
    return field


def rivals_fail_on_easy_rows(rng, n, count):
    field = errors(rng, n, count, spread=0)
    level = field.mean(1)
    for column in field.T[1:]:
        with_errors(rng, column, field[:, 0].sum() - n // 50, np.flatnonzero(level > 0.2))
        with_errors(rng, column, field[:, 0].sum() + 2, np.flatnonzero(level == 0))
    return field


def best_is_unlike_all(rng, n, count):
    """It is worse where models differ, and makes up for that where all others fail."""
    field = errors(rng, n, count, spread=0)
    field[rng.random(n) < 0.1] = 1
    level, total = field.mean(1), field[:, 1:].sum(0).min()
    with_errors(rng, field[:, 0], total + n // 100, np.flatnonzero((level > 0.1) & (level < 0.9)))
    with_errors(rng, field[:, 0], total - 1, np.flatnonzero(level == 1))
    return field


def rivals_have_rare_large_losses(rng, n, count):
    """On all other examples, the best is the worst."""
    field = rng.exponential(size=(n, 1)) * rng.exponential(size=(n, count))
    field[:, 0] *= 1.2
    for column in field.T[1:]:
        column[rng.choice(n, 2, replace=False)] += (field[:, 0].sum() + 1 - column.sum()).clip(0) / 2
    return field


def best_has_rare_large_gains(rng, n, count):
    """Negative rewards, of which the best has a few large ones more than its rivals."""
    field = -rng.random((n, count))
    for number, column in enumerate(field.T):
        column[rng.choice(n, 2 if number else 8, replace=False)] = -30
        column[column > -30] += ((number > 0) - 0.6 * n - column.sum()) / (column > -30).sum()
    return field


def heavy_tails(rng, n, count):
    field = np.exp(1.5 * rng.standard_normal((n, 1)) + rng.standard_normal((n, count)))
    return field / field.mean(0) * (1 + 1e-6 * np.arange(count))


def twins(rng, n, count):
    """Copies of two models, which differ on a few examples."""
    rival = errors(rng, n, 1)[:, 0]
    best = rival.copy()
    with_errors(rng, best, rival.sum() + 10)
    with_errors(rng, best, rival.sum() - 1, np.flatnonzero(rival))
    return np.column_stack([best, *[rival] * (count - 1)])


HARD_FIELDS = {
    each.__name__: each
    for each in (
        near_ties,
        rivals_fail_on_easy_rows,
        best_is_unlike_all,
        rivals_have_rare_large_losses,
        best_has_rare_large_gains,
        heavy_tails,
        twins,
    )
}


class Replay:
    """Evaluates by looking up a matrix, and counts how often each cell was asked for."""

    def __init__(self, losses):
        self.losses, self.asked, self.calls = losses, np.zeros(losses.shape, int), []

    def __call__(self, candidate, indices):
        np.add.at(self.asked[:, candidate], indices, 1)
        self.calls.append((candidate, len(indices)))
        return self.losses[indices, candidate]
