"""A real Ray cluster on this machine, which listens on loopback alone."""

import os
import tempfile
from contextlib import chdir, contextmanager
from unittest import mock

import ray
from ray.cluster_utils import Cluster

from rankcore._cluster.loopback import NODE_OPTIONS, loopback_only


@contextmanager
def own_ray_folders():
    """Ray keeps its logs, its latest address and its token there, and not among the user's."""
    # Sockets live in it, and their paths must be short.
    with (
        tempfile.TemporaryDirectory(dir="/tmp", ignore_cleanup_errors=True) as folder,
        mock.patch.dict(os.environ, HOME=folder, RAY_TMPDIR=folder),
    ):
        os.environ.pop("RAY_ADDRESS", None)
        yield


@contextmanager
def two_cores(folders):
    """A node for each folder, which it works in. They share the two cores."""
    with own_ray_folders():
        cluster = Cluster()
        try:
            for folder in folders:
                with chdir(folder), loopback_only():
                    cluster.add_node(num_cpus=2 // len(folders), **NODE_OPTIONS)
            yield cluster
        finally:
            ray.shutdown()
            cluster.shutdown()
