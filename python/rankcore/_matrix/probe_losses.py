"""The array that `collect_losses` returns."""

from typing import Any

import numpy as np


class ProbeLosses(np.ndarray[Any, np.dtype[np.float32]]):
    """An (examples, probes) array that tells `select` its kind of loss and its probes' names.

    Indexing keeps them, and so does joining arrays that agree. New values, such as `1 - losses`, drop them.
    """

    loss_kind: str | None = None
    probe_names: tuple[str, ...] | None = None

    def __getitem__(self, key: Any) -> Any:
        part: Any = super().__getitem__(key)
        if isinstance(part, ProbeLosses) and part.ndim == 2:
            part.loss_kind = self.loss_kind
            rows, columns = key if isinstance(key, tuple) and len(key) == 2 else (key, slice(None))
            if self.probe_names and (isinstance(rows, slice) or isinstance(columns, slice)):
                names = np.array(self.probe_names)[columns]
                part.probe_names = tuple(names.tolist()) if names.shape == part.shape[1:] else None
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
        if len(joined) > len(parts[0]):
            joined.probe_names = names[0] if len(set(names)) == 1 else None
        elif all(names) and len({name for each in names for name in each}) == joined.shape[1]:
            joined.probe_names = tuple(name for each in names for name in each)
        return joined

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return array[()] if array.ndim == 0 else array.view(np.ndarray)
