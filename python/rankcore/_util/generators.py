"""The global random generators belong to the whole process, so the calls that seed them take turns."""

from rankcore._util.forking import ForkSafeLock

generator_lock = ForkSafeLock()
