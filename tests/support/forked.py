"""Work in a forked child, which starts in milliseconds and may be killed, limited or interrupted."""

import ctypes
import multiprocessing
import os
import signal
import traceback
from pathlib import Path

import pytest

resource = pytest.importorskip("resource")

PATIENCE = 120
NEW_MOUNTS_AND_USERS = 0x00020000 | 0x10000000


class Child:
    """Runs `work(tell)`. What it tells, and then what it returns, can be heard in the parent."""

    def __init__(self, work):
        context = multiprocessing.get_context("fork")
        self._messages, sender = context.Pipe(duplex=False)
        self._process = context.Process(target=_run, args=(work, sender))
        self._process.start()
        sender.close()

    def hear(self):
        assert self._messages.poll(PATIENCE), "the child hangs"
        failure, message = self._messages.recv()
        assert not failure, failure
        return message

    def kill(self):
        """Returns what it had told, and was not yet heard."""
        self._process.kill()
        self._process.join()
        told = []
        while True:
            try:
                told.append(self.hear())
            except EOFError:
                return told

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._process.kill()
        self._process.join()
        self._messages.close()


def _run(work, sender):
    try:
        sender.send(("", work(lambda message=None: sender.send(("", message)))))
    except BaseException:
        sender.send((traceback.format_exc(), None))


def in_child(work):
    with Child(lambda _: work()) as child:
        return child.hear()


def limit_files(size=None):
    """Writes past this many bytes of any file fail, as Python ignores the signal that comes with them."""
    assert signal.getsignal(signal.SIGXFSZ) == signal.SIG_IGN
    hard = resource.getrlimit(resource.RLIMIT_FSIZE)[1]
    resource.setrlimit(resource.RLIMIT_FSIZE, (hard if size is None else size, hard))


def limit_memory(more):
    held = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (held + more, held + more))


def mount_small_disk(folder):
    """A tmpfs that this child alone sees, and that ends with it. False where the system does not allow one."""
    libc, user, group = ctypes.CDLL(None), os.getuid(), os.getgid()
    if not hasattr(libc, "unshare") or libc.unshare(NEW_MOUNTS_AND_USERS):
        return False
    try:
        for name, text in {"setgroups": "deny", "uid_map": f"0 {user} 1", "gid_map": f"0 {group} 1"}.items():
            Path("/proc/self", name).write_text(text)
    except OSError:
        return False
    return libc.mount(b"tmpfs", os.fsencode(folder), b"tmpfs", 0, b"size=4m") == 0
