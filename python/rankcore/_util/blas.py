"""Keeps numpy's small matrix products on the calling thread.

BLAS workers would ignore `threads=`, and spin on the cores that the kernels need.
"""

import contextlib
import functools
import sys
import threading
from collections.abc import Iterator
from typing import Any

from rankcore._util.forking import in_forked_children
from rankcore._util.interrupts import uninterrupted

# The limit is process-wide. Only one of overlapping calls sets it, or another would "restore" it to 1.
_holder: dict[None, tuple[int, contextlib.ExitStack]] = {}


@functools.cache
def _libraries(_with_scipy: bool) -> Any:
    """The search is slow, and is repeated only once scipy has brought a BLAS of its own."""
    import threadpoolctl

    return threadpoolctl.ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def single_threaded_blas() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        if _holder.setdefault(None, claim := (threading.get_ident(), stack)) is claim:
            stack.callback(_holder.clear)
            # The limit is set before anything could lift it, so a Ctrl-C in between would leave it for good.
            with uninterrupted():
                stack.enter_context(_libraries("scipy.linalg" in sys.modules).limit(limits=1))
        yield


def _lift_a_lost_threads_limit() -> None:
    for thread, stack in list(_holder.values()):
        if thread != threading.get_ident():
            stack.close()


in_forked_children(_lift_a_lost_threads_limit)
