"""Showing users' text on a terminal."""


def printable(text: object) -> str:
    """Escapes line breaks and control characters, with which a name could forge a line or steer the terminal."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in str(text))
