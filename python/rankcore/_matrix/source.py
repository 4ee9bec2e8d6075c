"""What results were read from, kept so that later runs are read alike and can be checked against the probes'."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
UNKNOWN = 0
"""The hash of a document or prompt that a log says nothing about."""

_OTHER_DOCUMENTS = {
    "lm-eval": "run it again on the same data set, with --samples in ascending order and without --cache_requests",
    "inspect": "run it again on the same data set; if the task shuffles it, seed that or give the samples ids",
}


@dataclass(frozen=True, eq=False)
class Source:
    """`record` is plain JSON, and becomes `Coreset.source`. The prompts' hashes have a column for each model."""

    record: dict[str, Any]
    document_hashes: Hashes | None = None
    prompt_hashes: Hashes | None = None
    notes: tuple[str, ...] = ()

    def coreset_fields(self, rows: NDArray[np.intp]) -> dict[str, Any]:
        return {
            "source": self.record,
            "document_hashes": None if self.document_hashes is None else self.document_hashes[rows],
            "prompt_hashes": None if self.prompt_hashes is None else shared_prompts(self.prompt_hashes[rows]),
        }


def shared_prompts(hashes: Hashes) -> Hashes:
    """Each row's prompt, if all models saw the same. Otherwise it is part of the model, as a chat template is."""
    highest = hashes.max(1)
    shared: Hashes = highest * ((hashes == highest[:, None]) | (hashes == UNKNOWN)).all(1)
    return shared


def require_same_documents(found: Hashes, wanted: Hashes, ids: NDArray[Any], owner: str, harness: str) -> None:
    if differing := _differing(found, wanted, ids):
        raise ValueError(f"{owner} has other documents than the probes under {differing}: {_OTHER_DOCUMENTS[harness]}")


def require_same_prompts(found: Hashes, wanted: Hashes, ids: NDArray[Any], owner: str) -> None:
    if differing := _differing(found, wanted, ids):
        raise ValueError(
            f"{owner} has other prompts than the probes under {differing}: run it with their settings, or, if the "
            "prompts are meant to differ, as a chat template or few-shot examples drawn at random make them, pass "
            "--any-prompts (any_prompts=True for read_losses)"
        )


def _differing(found: Hashes, wanted: Hashes, ids: NDArray[Any]) -> str:
    rows = np.flatnonzero((found != wanted) & (found != UNKNOWN) & (wanted != UNKNOWN))
    return f"{len(rows):,} of {len(ids):,} ids, such as {str(ids[rows[0]])[:80]!r}" if len(rows) else ""
