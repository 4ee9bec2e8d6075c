"""Showing users' text on a terminal."""

import sys


def printable(text: object) -> str:
    """Escapes line breaks and control characters, with which a name could forge a line or steer the terminal."""
    escaped = "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))
    encoding = sys.stdout.encoding or "utf-8"
    return escaped.encode(encoding, "backslashreplace").decode(encoding)
