"""The result of timing one selector on one case."""

import dataclasses
from typing import Any, Literal

from rankcore.bench.case import Case


@dataclasses.dataclass(frozen=True)
class Measurement:
    """The result of timing one selector on one case. A figure is None where it is unknown.

    Attributes:
        selector: The selector's name, with its options.
        case: What it was timed on.
        status: "ok", "failed", "timeout" or "skipped". The last is for a selector that is not installed, lacks the
            function, or whose input would not fit in memory.
        seconds: The time of the fastest run.
        setup_seconds: The time of submodlib's construction, which is not part of `seconds`.
        evaluations: How many marginal gains were computed.
        peak_bytes: The peak resident memory of the first run, beyond the losses and the libraries. It includes the
            matrix of votes, but no child process or GPU. It needs Linux.
        objective: The value of `split` with the square root, over all pairs, on the chosen rows. For another
            function it is the sum of the gains that apricot or the drop-in reports.
        picked: How many rows were chosen.
        repeats: How many runs ended within the time limit.
        reason: Why the status is not "ok".
    """

    selector: str
    case: Case
    status: Literal["ok", "skipped", "failed", "timeout"]
    seconds: float | None = None
    setup_seconds: float | None = None
    evaluations: int | None = None
    peak_bytes: int | None = None
    objective: float | None = None
    picked: int | None = None
    repeats: int = 0
    reason: str = ""

    @property
    def gains_per_second(self) -> float | None:
        """The rate at which marginal gains were computed."""
        return self.evaluations / self.seconds if self.evaluations and self.seconds else None

    def record(self) -> dict[str, Any]:
        """Flatten the measurement into a row of a table.

        Returns:
            The selector, the case's fields and the figures, by name.
        """
        fields = dataclasses.asdict(self)
        head = {"selector": fields.pop("selector"), **fields.pop("case")}
        return {**head, **fields, "gains_per_second": self.gains_per_second}
