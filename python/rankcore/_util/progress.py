"""The progress bar of long calls."""

import sys
import time
from typing import TYPE_CHECKING, Self

if TYPE_CHECKING:
    import rich.progress

QUIET_SECONDS, PAUSE_SECONDS = 1.0, 0.1


class Progress:
    """A bar on standard error. With `show=None` it appears only on a terminal, once the work has taken a second."""

    def __init__(self, show: bool | None) -> None:
        self._enabled = sys.stderr is not None and sys.stderr.isatty() if show is None else show
        self._transient = show is None
        self._due = time.monotonic() + (QUIET_SECONDS if show is None else 0)
        self._stage, self._part = "", (0.0, 1.0)
        self._bar: rich.progress.Progress | None = None

    def stage(self, name: str) -> None:
        self._stage = name
        self.part(0, 1)

    def part(self, start: float, end: float) -> None:
        """The reports that follow are shares of this part of the stage."""
        self._part = start, end - start
        self.report(0)

    def is_due(self) -> bool:
        return self._enabled and time.monotonic() >= self._due

    def show(self, line: str, done: float) -> None:
        """For a line that takes work to make: the next one is due only after a pause."""
        self._stage = line
        self.report(done)
        self._due = time.monotonic() + PAUSE_SECONDS

    def report(self, done: float) -> None:
        """Show that this share of the current stage is done."""
        if not self.is_due():
            return
        from rich.markup import escape

        if self._bar is None:
            import rich.console
            import rich.progress

            console = rich.console.Console(stderr=True)
            self._bar = rich.progress.Progress(console=console, transient=self._transient, redirect_stdout=False)
            self._bar.add_task("", total=1)
            self._bar.start()
        text = escape(self._stage)
        self._bar.update(self._bar.task_ids[0], description=text, completed=self._part[0] + done * self._part[1])

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if self._bar is not None:
            if error_type is None:
                self._due = 0
                self.part(1, 1)
            self._bar.stop()
