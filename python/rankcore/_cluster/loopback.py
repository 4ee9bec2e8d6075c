"""Starting Ray so that it listens on loopback alone, and contacts no other address.

Ray has no public option for either, so this reaches into it. If a release renames what is patched, the start fails.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock

# The patches were checked on this release, whose clusters also ask every client for a token by default.
CHECKED_RELEASE = "2.61"
# With this off, Ray takes loopback as the node's address. Otherwise it asks for the route to 8.8.8.8, replaces even a
# given 127.0.0.1 by what it finds, and listens on every interface.
ENVIRONMENT = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0"}
# A node that finds a TPU asks the cloud's metadata server about it.
NODE_OPTIONS: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}}


@contextmanager
def loopback_only() -> Iterator[None]:
    """Start nodes in here, with `NODE_OPTIONS`. Their processes inherit the environment."""
    with (
        mock.patch.dict(os.environ, ENVIRONMENT),
        mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        # Even with the dashboard and usage statistics off, this server probes three clouds' metadata addresses.
        mock.patch("ray._private.node.Node.start_api_server"),
        # The autoscaler has nothing to do on one machine, and can open a port for its metrics.
        mock.patch("ray._private.node.Node.start_monitor"),
    ):
        yield
