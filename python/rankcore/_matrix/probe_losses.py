"""The array that `collect_losses` returns."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


class ProbeLosses(np.ndarray[Any, np.dtype[np.float32]]):
    """An (examples, probes) array that tells `select` its kind of loss, its probes' names and its examples' digests.

    Errors also carry `probabilities`, an array of their shape with each model's probability for the right answer.
    Indexing, copying and pickling keep them, and so does joining arrays that agree. New values, such as `1 - losses`,
    drop them.
    """

    loss_kind: str | None = None
    probe_names: tuple[str, ...] | None = None
    example_digests: NDArray[np.uint64] | None = None
    probabilities: NDArray[np.float32] | None = None

    def __getitem__(self, key: Any) -> Any:
        part: Any = super().__getitem__(key)
        if not isinstance(part, ProbeLosses):
            return part
        part.loss_kind = self.loss_kind
        part.probabilities = None if self.probabilities is None else self.probabilities[key]
        keys: list[Any] = [slice(None) if each is ... else each for each in (key if isinstance(key, tuple) else (key,))]
        if len(keys) > self.ndim or any(each is None for each in keys) or part.ndim > self.ndim:
            return part
        keys += [slice(None)] * (2 - len(keys))
        rows, columns = keys
        if np.shape(rows)[1:] == (1,) and np.shape(columns)[:-1] in ((), (1,)) and part.ndim == 2:
            rows, columns = np.ravel(rows), np.ravel(columns)  # This is what np.ix_ gives.
        elif np.ndim(rows) + np.ndim(columns) > 1:
            return part  # Single cells were picked, and not whole rows and columns.
        if self.example_digests is not None and (digests := self.example_digests[rows]).shape == part.shape[:1]:
            part.example_digests = digests
        if self.probe_names and part.ndim == 2:
            part.probe_names = tuple(np.array(self.probe_names)[columns].tolist())
        return part

    def __array_function__(self, func: Any, types: Any, args: Any, kwargs: Any) -> Any:
        result = super().__array_function__(func, types, args, kwargs)
        if func not in (np.concatenate, np.hstack, np.column_stack, np.vstack) or not args or np.ndim(result) != 2:
            return result
        parts = list(args[0])
        kinds = {getattr(part, "loss_kind", None) for part in parts}
        if len(kinds) > 1 or None in kinds:
            return result
        joined, names = result.view(ProbeLosses), [part.probe_names for part in parts]
        joined.loss_kind = kinds.pop()
        if any(part.probabilities is not None for part in parts):
            given = [
                np.full(part.shape, np.nan, np.float32) if part.probabilities is None else part.probabilities
                for part in parts
            ]
            joined.probabilities = func(given, *args[1:], **{name: kwargs[name] for name in kwargs.keys() & {"axis"}})
        if func is np.vstack and any(part.ndim == 1 for part in parts):
            return joined  # Columns have become rows.
        adds_rows = len(joined) > len(parts[0])
        joined.example_digests = _joined_digests([part.example_digests for part in parts], adds_rows)
        if adds_rows:
            joined.probe_names = names[0] if len(set(names)) == 1 else None
        elif all(names) and len({name for each in names for name in each}) == joined.shape[1]:
            joined.probe_names = tuple(name for each in names for name in each)
        return joined

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(np.ndarray)

    def __reduce__(self) -> Any:
        return _tagged, (np.asarray(self), vars(self))

    def __copy__(self) -> Any:
        return self.copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.copy()

    def copy(self, order: Any = "C") -> Any:
        return _tagged(np.asarray(self).copy(order), vars(self))

    def astype(self, *args: Any, **kwargs: Any) -> Any:
        converted = super().astype(*args, **kwargs)
        return _tagged(converted, vars(self)) if isinstance(converted, ProbeLosses) else converted


def _tagged(values: NDArray[Any], tags: dict[str, Any]) -> ProbeLosses:
    losses = values.view(ProbeLosses)
    vars(losses).update(tags)
    return losses


def _joined_digests(digests: Sequence[Any], adds_rows: bool) -> NDArray[np.uint64] | None:
    if any(each is None for each in digests):
        return None
    if adds_rows:
        return np.concatenate(digests)
    return digests[0] if all(np.array_equal(each, digests[0]) for each in digests[1:]) else None
