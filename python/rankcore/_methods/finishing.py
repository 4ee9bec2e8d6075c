"""The one place where a method's choice becomes a coreset."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._coreset.calibration import Calibration
from rankcore._coreset.coreset import Coreset
from rankcore._matrix.arrays import without_objects
from rankcore._matrix.source import Source
from rankcore._matrix.view import LossMatrix
from rankcore._methods.base import Choice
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


def finish(probes: LossMatrix, choice: Choice, origin: Origin, places: NDArray[np.intp] | None = None) -> Coreset:
    """`places` says where the chosen rows are in `probes`, if that holds only some of the full set's rows."""
    places = choice.indices if places is None else places
    size = len(places)
    weights, extra = np.full(size, 1 / size), dict[str, Any]()
    weighted = origin.options["weighted"] and size < origin.n
    chances = np.ones(size) if size == origin.n else choice.chances

    if chances is None:
        weights = choice.weights / choice.weights.sum() if weighted and choice.weights is not None else weights
        extra["offset"], extra["scale"] = offset_and_scale(probes, places, weights)
    else:
        extra = {"chances": chances, "bad_loss": probes.bad_loss / abs(probes.scale)}
        extra["loss_range"] = probes.low, probes.high
        rows = choice.forecast.of(choice.indices) if choice.forecast and size < origin.n else None
        covariates = extra["covariates"] = None if rows is None else rows.covariates
        inverse_chances = 1 / (origin.n * chances)
        if weighted and (rows is not None or np.ptp(chances)):
            weights = Calibration(inverse_chances, chances, covariates).weights
        if weighted and rows is not None and np.ptp(rows.lean):
            leaning = rows.lean * inverse_chances / (rows.lean @ inverse_chances)
            extra["leaning_offset"], scale = offset_and_scale(probes, places, leaning, leaning=True)
            extra["leaning_weights"] = scale * leaning

    return Coreset(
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
