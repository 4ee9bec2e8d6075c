"""What results were read from, kept so that later runs are read alike and can be checked against the probes'."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Owner = str | Callable[[int], str]
"""What a message calls the results, which may depend on the row."""
UNKNOWN = 0
"""The hash of a document or prompt that a log says nothing about."""

_OTHER_DOCUMENTS = {
    "lm-eval": "run it again on the same data set, with --samples in ascending order and without --cache_requests",
    "inspect": "run it again on the same data set; if the task shuffles it, seed that or give the samples ids",
}
_OTHER_PROMPTS = (
    "run it with their settings; if the prompts are meant to differ, as a chat template or few-shot examples drawn at "
    "random make them, pass --any-prompts (any_prompts=True for read_losses)"
)


class Selected(Protocol):
    """What readers and checks need of a coreset."""

    @property
    def n(self) -> int: ...
    @property
    def indices(self) -> NDArray[np.int64]: ...
    @property
    def example_ids(self) -> NDArray[np.generic] | None: ...
    @property
    def tasks(self) -> NDArray[np.generic] | None: ...
    @property
    def source(self) -> dict[str, Any] | None: ...
    @property
    def document_hashes(self) -> Hashes | None: ...
    @property
    def prompt_hashes(self) -> Hashes | None: ...


@dataclass(frozen=True, eq=False)
class Source:
    """`record` is plain JSON, and becomes `Coreset.source`. The prompts' hashes have a column for each model."""

    record: dict[str, Any]
    document_hashes: Hashes | None = None
    prompt_hashes: Hashes | None = None
    notes: tuple[str, ...] = ()

    def of_rows(self, rows: NDArray[np.int64]) -> "Source":
        documents, prompts = (
            None if each is None else each[rows] for each in (self.document_hashes, self.prompt_hashes)
        )
        return Source(self.record, documents, prompts, self.notes)

    def coreset_fields(self, rows: NDArray[np.int64]) -> dict[str, Any]:
        own = self.of_rows(rows)
        prompts = None if own.prompt_hashes is None else shared_prompts(own.prompt_hashes)
        return {"source": self.record, "document_hashes": own.document_hashes, "prompt_hashes": prompts}


def choices_for(coreset: Selected | None) -> dict[str, Any]:
    """How a table of candidates is read for this coreset."""
    return {} if coreset is None else {"any_model": True, "usual_metric": (coreset.source or {}).get("metric")}


def shared_prompts(hashes: Hashes) -> Hashes:
    """Each row's prompt, if all models saw the same. Otherwise it is part of the model, as a chat template is."""
    highest = hashes.max(1)
    shared: Hashes = highest * ((hashes == highest[:, None]) | (hashes == UNKNOWN)).all(1)
    return shared


def require_same_run(source: Source, coreset: Selected, rows: Any, names: Sequence[str]) -> None:
    """Refuses results that were read by another metric than the coreset's, or whose `rows` are not its documents."""
    own, wanted = metrics_of(source.record), metrics_of(coreset.source or {})
    for task in sorted(own.keys() & wanted.keys()):
        if own[task] != wanted[task]:
            raise ValueError(
                f"the results were read by the metric {own[task][:80]!r}, and the coreset was selected for "
                f"{wanted[task][:80]!r}: name no metric, and the coreset's is taken"
            )
    ids = coreset.indices if coreset.example_ids is None else coreset.example_ids
    if source.document_hashes is not None and coreset.document_hashes is not None:
        found, harness = source.document_hashes[rows], source.record["harness"]
        require_same_documents(found, coreset.document_hashes, ids, f"the run of {names[0]!r}", harness)
    if source.prompt_hashes is not None and coreset.prompt_hashes is not None:
        for name, found in zip(names, source.prompt_hashes[rows].T, strict=False):
            require_same_prompts(found, coreset.prompt_hashes, ids, f"the run of {name!r}")


def metrics_of(record: dict[str, Any]) -> dict[str, str]:
    """Each task's metric. That of a table, which has one for all, stands under ""."""
    return (
        {"": record["metric"]}
        if "metric" in record
        else {task: each["metric"] for task, each in record.get("tasks", {}).items()}
    )


def require_same_documents(found: Hashes, wanted: Hashes, ids: NDArray[Any], owner: Owner, harness: str) -> None:
    _require_same("documents", found, wanted, ids, owner, _OTHER_DOCUMENTS[harness])


def require_same_prompts(found: Hashes, wanted: Hashes, ids: NDArray[Any], owner: Owner) -> None:
    _require_same("prompts", found, wanted, ids, owner, _OTHER_PROMPTS)


def _require_same(kind: str, found: Hashes, wanted: Hashes, ids: NDArray[Any], owner: Owner, mend: str) -> None:
    if len(rows := np.flatnonzero((found != wanted) & (found != UNKNOWN) & (wanted != UNKNOWN))):
        raise ValueError(
            f"{owner if isinstance(owner, str) else owner(rows[0])} has other {kind} than the probes under "
            f"{len(rows):,} of {len(ids):,} ids, such as {str(ids[rows[0]])[:80]!r}: {mend}"
        )
