"""The one place where a method's choice becomes a coreset."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.calibration import Calibration
from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import without_objects
from rankcore._matrix.source import Source
from rankcore._matrix.view import LossMatrix
from rankcore._methods.base import Choice
from rankcore._methods.design import Design
from rankcore._methods.rescaling import offset_and_scale


@dataclass(frozen=True)
class Origin:
    """What a coreset records of its selection. Ids and digests have an entry for each row of the probes' losses."""

    n: int
    method: str
    options: dict[str, Any]
    seed: int
    higher_is_better: bool
    loss_kind: str | None
    probe_names: tuple[str, ...] | None
    example_ids: NDArray[Any] | None
    example_digests: NDArray[np.uint64] | None = None
    source: Source | None = None
    design: Design = field(default_factory=Design)


def finish(probes: LossMatrix, choice: Choice, origin: Origin, places: NDArray[np.intp] | None = None) -> Coreset:
    """`places` says where the chosen rows are in `probes`, if that holds only some of the full set's rows."""
    places = choice.indices if places is None else places
    size, extra = len(places), origin.design.recorded(places)
    is_part = size < origin.n
    weights = np.full(size, 1 / size) if is_part else extra.get("shares", np.full(size, 1 / size))
    weighted = origin.options["weighted"] and is_part
    chances = choice.chances if is_part else np.ones(size)
    rows = None

    if chances is None:
        weights = choice.weights / choice.weights.sum() if weighted and choice.weights is not None else weights
        extra["offset"], extra["scale"] = offset_and_scale(probes, places, weights)
    else:
        extra |= {"chances": chances, "bad_loss": probes.bad_loss / abs(probes.scale)}
        extra["loss_range"] = probes.low, probes.high
        if "shares" in extra and not extra["shares"].any():
            raise ValueError("example_weights is 0 for every example that was drawn: use the default method")
        if choice.forecast and is_part:
            rows = choice.forecast.of(choice.indices)
            extra["covariates"] = rows.covariates
            extra["task_covariates"] = choice.forecast.task_covariates() if "tasks" in extra else None

    coreset = Coreset(
        indices=choice.indices,
        weights=weights,
        n=origin.n,
        method=origin.method,
        options=origin.options,
        seed=origin.seed,
        higher_is_better=origin.higher_is_better,
        loss_kind=origin.loss_kind,
        example_ids=None if origin.example_ids is None else without_objects(origin.example_ids[places]),
        example_digests=None if origin.example_digests is None else origin.example_digests[places],
        probe_names=origin.probe_names,
        gains=choice.gains,
        evaluations=choice.evaluations,
        **extra,
        **(origin.source.coreset_fields(places) if origin.source else {}),
    )
    if not weighted or chances is None or (rows is None and "shares" not in extra and not np.ptp(chances)):
        return coreset
    calibration = Calibration(coreset)
    # Where every row that counts was sure to be drawn, there is no noise that a lean could trade for bias.
    if rows is None or not np.ptp(rows.lean) or calibration.start @ (1 - chances) < 1e-6:
        return replace(coreset, weights=calibration.weights)
    leaning = rows.lean * calibration.start / (rows.lean @ calibration.start)
    offset, scale = offset_and_scale(probes, places, leaning, leaning=True)
    return replace(coreset, weights=calibration.weights, leaning_weights=scale * leaning, leaning_offset=offset)
