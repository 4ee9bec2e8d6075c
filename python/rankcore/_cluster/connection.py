"""Attaching to a Ray cluster, or starting one on this machine."""

import contextlib
import logging
import socket
import threading
from urllib.parse import urlsplit

import ray

from rankcore._cluster.loopback import CHECKED_RELEASE, NODE_OPTIONS, loopback_only
from rankcore._util.cores import usable_cores

ANSWER_SECONDS = 10

_connecting = threading.Lock()
_made: set[tuple[str, str]] = set()
"""What was asked for, and the address that it led to."""


def connect(cluster: str) -> None:
    """Ray allows a process one connection. It lasts until `ray.shutdown()` or the process's end."""
    with _connecting:
        if not ray.is_initialized():
            logger = logging.getLogger("ray")
            level = logger.level
            try:
                _initialise(cluster)
            finally:
                logger.setLevel(level)  # Only the start is to be quiet, and Ray sets the level for the whole process.
            _made.add((cluster, _address()))
        elif cluster not in ("auto", _address()) and (cluster, _address()) not in _made:
            raise ValueError(
                f"this process is connected to Ray at {_address()}, so it cannot use cluster={cluster!r}: "
                "pass cluster='auto' to use that connection, or call ray.shutdown() first"
            )


def _initialise(cluster: str) -> None:
    if cluster == "local":
        if not ray.__version__.startswith(f"{CHECKED_RELEASE}."):
            raise ImportError(
                f"a local cluster is known to be closed to other users only on Ray {CHECKED_RELEASE}, and this is "
                f"{ray.__version__}: run `pip install 'ray=={CHECKED_RELEASE}.*'`, or start a cluster yourself"
            )
        with loopback_only():
            ray.init("local", num_cpus=usable_cores(), logging_level=logging.ERROR, **NODE_OPTIONS)
        return
    address = urlsplit(f"//{cluster}")
    is_here = address.hostname in ("127.0.0.1", "localhost", "::1")
    try:
        if address.port is not None:  # Ray would keep trying a wrong address for minutes.
            socket.create_connection((address.hostname, address.port), ANSWER_SECONDS).close()
        with loopback_only() if is_here else contextlib.nullcontext():
            ray.init(cluster, logging_level=logging.ERROR)
    except (ConnectionError, TimeoutError, socket.gaierror) as error:
        mend = "start one with `ray start`, give its address, or use 'local'"
        raise ConnectionError(f"there is no Ray cluster at {cluster!r}: {mend}") from error


def _address() -> str:
    return str(ray.get_runtime_context().gcs_address)
