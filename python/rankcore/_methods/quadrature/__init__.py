"""The default method; docs/methods.md explains it."""

from dataclasses import dataclass, replace

import numpy as np

from rankcore._matrix.view import MatrixView
from rankcore._methods.base import Choice, Job, Method, check_probes
from rankcore._methods.quadrature import unweighted, weighted
from rankcore._methods.quadrature.features import Features
from rankcore._methods.quadrature.pool import draw_pool
from rankcore._methods.quadrature.scan import scan_for_pool
from rankcore._util.arguments import whole_number

MAX_POOL_CELLS = 1 << 28


@dataclass
class Quadrature(Method):
    pool: int | None = None
    ignores_diverged_probes = True

    def check(self, view: MatrixView, size: int) -> None:
        check_probes("quadrature", view.probes)
        if self.pool is not None:
            largest = max(size, min(view.examples, MAX_POOL_CELLS // view.probes))
            self.pool = whole_number("pool", self.pool, size, largest)

    def gpu_columns(self, probes: int) -> int | None:
        return probes

    def choose(self, job: Job) -> Choice:
        n = job.losses.examples
        if job.size == n:
            return Choice(np.arange(n))
        # Two probes say too little to lean on, and leave a sample stratified by difficulty. Eight say nearly enough.
        reliance = (1 - (2 / job.losses.probes) ** 2) ** 2
        spare, tilt = (weighted if job.weighted else unweighted).pool_plan(job.size, n)
        size = self.pool or min(n, job.size + round(reliance * spare))
        rng = np.random.default_rng(job.seed)
        job.progress.stage("Drawing the pool")
        scan = scan_for_pool(job, size, replace(tilt, strength=reliance * tilt.strength), rng)
        pool, features = draw_pool(scan, size, rng.random()), Features(job, scan)
        return (
            weighted.choose(job, scan, pool, features, reliance)
            if job.weighted
            else unweighted.choose(job, pool, features, rng)
        )
