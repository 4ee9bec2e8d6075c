"""Running on Ray; docs/scale.md explains it. Ray is imported on first use."""

import re

from rankcore._util.arguments import flag
from rankcore._util.extras import require
from rankcore._util.workers import HERE, Workers


def workers_for(cluster: str | None, *, gpus: bool = False) -> Workers:
    """The workers behind a `cluster` argument. With `gpus`, each task gets one where the cluster has any."""
    if cluster is None:
        return HERE
    if not isinstance(cluster, str) or not re.fullmatch(r"local|auto|[\w.:\[\]-]+:\d+", cluster):
        raise ValueError(f"cluster must be 'local', 'auto' or the HOST:PORT of a Ray cluster's head, not {cluster!r}")
    require("ray", extra="ray")
    from rankcore._cluster.connection import connect
    from rankcore._cluster.ray_workers import RayWorkers

    connect(cluster)
    return RayWorkers(gpus=gpus)


def checked_gpus(gpus: object, cluster: str | None) -> bool:
    if flag("gpus", gpus) and cluster is None:
        raise ValueError("gpus applies only with a cluster: leave it out")
    return bool(gpus)
