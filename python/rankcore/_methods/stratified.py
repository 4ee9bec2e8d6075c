from dataclasses import dataclass
from typing import Any

import numpy as np

from rankcore._matrix.arrays import annotation, as_sortable
from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method
from rankcore._methods.sampling import members_by_group, round_quotas


@dataclass
class Stratified(Method):
    """A random sample with each class in proportion. Weights make up for the rounding of the classes' shares."""

    labels: Any = None
    takes_shares = True

    def check(self, view: MatrixView, size: int) -> None:
        if self.labels is None:
            raise ValueError("method 'stratified' needs labels, one for each example")
        self.labels = as_sortable(np.asarray(annotation("labels", self.labels, view.examples, "examples")))
        if self.labels.dtype.kind == "f" and np.isnan(self.labels).any():
            raise ValueError(f"labels has NaN at row {np.argmax(np.isnan(self.labels))}: give every example a class")

    def recorded_options(self) -> dict[str, Any]:
        return {}

    def choose(self, job: Job) -> Choice:
        rng = np.random.default_rng(job.seed)
        blocks = job.losses.blocks(job.losses.examples)
        names = np.unique(np.concatenate([np.unique(self.labels[block]) for block in blocks]))
        # In random order, or neighbouring classes would be rounded in step with each other.
        codes = rng.permutation(len(names)).astype(np.min_scalar_type(len(names)))
        classes = np.concatenate([codes[np.searchsorted(names, self.labels[block])] for block in blocks])
        sizes = np.bincount(classes)
        quotas = sizes * job.size / job.losses.examples
        counts = round_quotas(quotas, job.size, rng.random())
        members = members_by_group(classes, sizes)
        drawn = np.flatnonzero(counts)
        indices = np.concatenate([rng.choice(members[k], counts[k], replace=False) for k in drawn])
        order = np.argsort(indices)
        # A class with a quota below 1 is drawn by chance, and then stands in for those that were not.
        surplus = np.repeat(counts[drawn] / np.maximum(quotas[drawn], 1), counts[drawn])[order] if job.weighted else 1
        return Choice(indices[order], chances=np.minimum(surplus * np.full(job.size, job.size / len(classes)), 1))
