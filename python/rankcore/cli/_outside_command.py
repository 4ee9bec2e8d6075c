"""A user's program as the `evaluate` of a race."""

import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

PLACEHOLDER = re.compile(r"\{(candidate|examples|output)\}")
SHELL_SIGNS = {"|", "||", "&&", ";", "&", "<", ">", ">>", "2>", "2>&1"}
TRUTHS = {"true": 1.0, "false": 0.0}


class CommandError(Exception):
    """The program failed on a candidate, or did not give its losses."""


class OutsideCommand:
    """The text is split into words before anything is filled in, so a name stays one word, whatever it holds."""

    def __init__(self, text: str, ids: Sequence[str] | None, timeout: float | None) -> None:
        try:
            self.words = shlex.split(text)
        except ValueError as error:
            raise ValueError(f"--command cannot be split into words: {str(error).lower()}") from None
        self._used = {name for word in self.words for name in PLACEHOLDER.findall(word)}
        if "candidate" not in self._used:
            raise ValueError("--command must hold {candidate}, which stands for each candidate in turn")
        if signs := SHELL_SIGNS.intersection(shlex.split(text, posix=False)):
            raise ValueError(f"--command runs without a shell, so {min(signs)} does nothing: put that in a script")
        if not PLACEHOLDER.search(self.words[0]) and shutil.which(self.words[0]) is None:
            raise ValueError(f"--command starts with {self.words[0]!r}, and there is no such program to run")
        self._ids, self._timeout = ids, timeout

    def __call__(self, candidate: str, indices: NDArray[np.int64]) -> list[float]:
        examples = indices.tolist() if self._ids is None else [self._ids[each] for each in indices]
        # Unlike pipes, files cannot be held open by a program's own children after it has ended.
        with tempfile.TemporaryDirectory(prefix="rankcore-", ignore_cleanup_errors=True) as folder:
            listed, written, printed, log = (
                Path(folder, f"{name}.txt") for name in ("examples", "losses", "out", "err")
            )
            listed.write_text("".join(f"{each}\n" for each in examples), "utf-8")
            values = {"candidate": candidate, "examples": str(listed), "output": str(written)}
            words = [PLACEHOLDER.sub(lambda found: values[found[1]], word) for word in self.words]
            with listed.open("rb") as given, printed.open("wb") as out, log.open("wb") as err:
                try:
                    ended = subprocess.run(words, stdin=given, stdout=out, stderr=err, timeout=self._timeout)
                except subprocess.TimeoutExpired:
                    raise CommandError(f"it took more than {self._timeout:g} seconds") from None
            if ended.returncode:
                last = (_lines(log) or _lines(printed) or ["nothing"])[-1]
                raise CommandError(f"it ended with status {ended.returncode}, and last printed: {last[:200]}")
            if "output" in self._used and not written.is_file():
                raise CommandError("it wrote no file at {output}")
            return _losses(_lines(written if "output" in self._used else printed), len(examples))


def _lines(path: Path) -> list[str]:
    return [line for line in map(str.strip, path.read_text("utf-8-sig", "replace").splitlines()) if line]


def _losses(lines: list[str], count: int) -> list[float]:
    losses = []
    for line in lines:
        try:
            losses.append(TRUTHS[line.lower()] if line.lower() in TRUTHS else float(line))
        except ValueError:
            raise CommandError(
                f"it gave the line {line[:60]!r}: print one number a line and nothing else, or write them to {{output}}"
            ) from None
    if len(losses) != count:
        raise CommandError(f"it gave {len(losses):,} numbers for {count:,} examples: give one for each, in their order")
    return losses
