"""The global random generators belong to the whole process, so the calls that seed them take turns."""

from rankcore._util.forking import Turns

generator_turns = Turns()
