"""Files of arrays: .npy, .npz, .pt and .safetensors. Nothing is unpickled beyond PyTorch's allow-list."""

import errno
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.arrays import numbers, to_numpy
from rankcore._matrix.table import LossTable
from rankcore._util.archives import read_archive
from rankcore._util.extras import require
from rankcore.inputs.content import SAMPLE_ROWS, sampled_rows
from rankcore.inputs.probabilities import require_probabilities

Arrays = Mapping[str, NDArray[Any]]

_ID_KEYS = ("example_ids", "ids")
_NAME_KEYS = ("probe_names", "model_names")


@contextmanager
def refusing_damage(expected: str) -> Iterator[None]:
    """Turn whatever a library raises on a bad file, often many lines of it, into one line."""
    try:
        yield
    except (MemoryError, PermissionError):
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.errno == errno.ENOMEM:
            raise MemoryError(
                "the file is larger than the address space that this process may use: "
                "raise that limit (ulimit -v), or save the losses as a folder of smaller shards"
            ) from error
        raise ValueError(
            f"this is not {expected}: it is cut short, damaged or of another kind; save it again"
        ) from error


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Put the path before a refusal."""
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{path}: {error}") from error.__cause__


def reading(path: Path) -> AbstractContextManager[None]:
    path.open("rb").close()  # A missing file raises its own OSError, and is not called damaged.
    return naming(path)


def load_npy(path: Path) -> NDArray[Any]:
    with refusing_damage("a .npy file of numbers or strings (Python objects are never loaded)"):
        array: NDArray[Any] = np.lib.format.open_memmap(path, mode="r")
    return _with_bfloat16(array)


def load_npz(path: Path) -> Arrays:
    with (
        refusing_damage("a .npz file of numbers or strings (Python objects are never loaded)"),
        path.open("rb") as file,
    ):
        return {key: _with_bfloat16(array) for key, array in read_archive(file).items()}


def load_safetensors(path: Path) -> Arrays:
    import ml_dtypes  # noqa: F401  (teaches numpy the bfloat16 that safetensors asks for by name)
    from safetensors.numpy import load_file

    with refusing_damage("a .safetensors file"):
        return load_file(path)


def load_torch(path: Path) -> Arrays:
    torch = require("torch", extra="torch")
    with refusing_damage("a PyTorch file of a tensor or a dict of tensors (other objects are never loaded)"):
        content = torch.load(path, map_location="cpu", weights_only=True)
        entries = content if isinstance(content, Mapping) else {"losses": content}
        return {
            str(key): to_numpy(value) if torch.is_tensor(value) else np.asarray(value)
            for key, value in entries.items()
            if torch.is_tensor(value) or isinstance(value, list | tuple)
        }


def are_columns(arrays: Arrays) -> bool:
    """Whether the file keeps one vector for each probe, as in ``{"resnet": losses, "vit": losses}``."""
    shapes = {array.shape for array in arrays.values()}
    return len(arrays) > 1 and "losses" not in arrays and len(shapes) == 1 and len(shapes.pop()) == 1


def pick_losses(arrays: Arrays, key: str | None) -> LossTable:
    probabilities = arrays.get("probabilities")
    guessed = key is None and "losses" not in arrays
    if key is None:
        matrices = [name for name, array in arrays.items() if array.ndim > 1]
        matrices = [name for name in matrices if name != "probabilities"] or matrices
        key = matrices[0] if len(matrices) == 1 and "losses" not in arrays else "losses"
    if key not in arrays:
        held = ", ".join(f"{name!r} {array.shape}" for name, array in list(arrays.items())[:8]) or "no arrays"
        raise ValueError(f"there is no array {key!r}: name the one with the losses (--key); the file holds {held}")
    names = _vector(arrays, _NAME_KEYS)
    labels, losses = _vector(arrays, ("labels",)), arrays[key]
    if guessed and losses.ndim == 2 and losses.dtype.kind in "iuf":
        from rankcore.inputs.roles import refuse_predictions

        rows = sampled_rows(len(losses))
        classes = labels[rows] if labels is not None and len(labels) == len(losses) else None
        refuse_predictions(losses[rows, :SAMPLE_ROWS].astype(np.float64), classes, [key])
    # An array of that name in another shape holds something else, such as every class's probability.
    if probabilities is not None and key != "probabilities" and probabilities.shape == losses.shape:
        require_probabilities(probabilities := numbers("probabilities", probabilities), allow_missing=True)
    else:
        probabilities = None
    return LossTable(
        losses,
        example_ids=_vector(arrays, _ID_KEYS),
        probe_names=None if names is None else tuple(map(str, names)),
        labels=labels,
        loss_kind=str(kind) if (kind := arrays.get("loss_kind")) is not None and kind.ndim == 0 else None,
        groups=arrays.get("groups"),
        value_name=key,
        # An array of another length lists something else, such as the tasks' names.
        tasks=_vector(arrays, ("tasks",)) if "tasks" in arrays and arrays["tasks"].shape == losses.shape[:1] else None,
        costs=_amounts(arrays, "costs", losses),
        example_weights=_amounts(arrays, "example_weights", losses),
        probabilities=probabilities,
    )


def _amounts(arrays: Arrays, key: str, losses: NDArray[Any]) -> NDArray[np.float64] | None:
    """An array of another length is about something else, such as the models."""
    fits = key in arrays and arrays[key].shape == losses.shape[:1]
    return numbers(key, arrays[key]).astype(np.float64) if fits else None


def as_keys(array: NDArray[Any], name: str) -> NDArray[Any]:
    """Check a vector of ids, labels or names, and decode it if it holds bytes."""
    if array.ndim == 2 and array.shape[1] == 1:
        array = array[:, 0]
    if array.ndim != 1 or array.dtype.kind not in "biufUS":
        raise ValueError(f"{name} must be one vector of numbers or strings, not {array.dtype} of shape {array.shape}")
    return np.char.decode(array, "utf-8", "replace") if array.dtype.kind == "S" else np.array(array)


def _vector(arrays: Arrays, keys: tuple[str, ...]) -> NDArray[Any] | None:
    return next((as_keys(arrays[key], repr(key)) for key in keys if key in arrays), None)


def _with_bfloat16(array: NDArray[Any]) -> NDArray[Any]:
    if array.dtype != np.dtype("V2"):  # That is what numpy.save makes of bfloat16.
        return array
    import ml_dtypes

    losses: NDArray[Any] = array.view(ml_dtypes.bfloat16)
    return losses
