"""Noticing that losses were computed, whatever the caller then makes of them.

A search with no stated direction maximises. It watches for this, since a loss that is wrapped in `float` or in
arithmetic no longer says what it is.
"""

_count = 0


def note_losses(higher_is_better: bool = False) -> None:
    """Say that a model was just scored. Values of which higher is better are not counted."""
    global _count
    _count += not higher_is_better


class LossWatch:
    def __init__(self) -> None:
        self._start = _count

    def saw_losses(self) -> bool:
        """Whether any thread of this process has computed losses since the watch was made."""
        return _count != self._start
