"""Reading a dataset so that row i is example i, with the same augmentation each time."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, Protocol

import numpy as np
import torch
from torch.utils import data

from rankcore._matrix.digests import Digests
from rankcore._util.arguments import seed_number, whole_number
from rankcore.torch.batches import fingerprint, labels_of, leaves
from rankcore.torch.digests import digest_examples, digest_rows
from rankcore.torch.randomness import generators_restored, next_draws, seed_host
from rankcore.torch.sequences import collated

BATCH_SIZE = 256
FINGERPRINT_ROWS = 64
LISTS = ("indices", "files", "samples", "imgs", "ids", "targets")
LOADER_SETTINGS = ("pin_memory", "timeout", "multiprocessing_context", "prefetch_factor")


class MapDataset(Protocol):
    """Anything with a length whose item i is example i. `Dataset` declares no length, so that is checked on use."""

    def __getitem__(self, row: int, /) -> Any: ...


DatasetOrLoader = MapDataset | data.DataLoader[Any]


class Examples:
    """Reads a dataset, or the dataset of a loader with that loader's collation, batch size and workers."""

    def __init__(self, source: Any, batch_size: int | None = None, workers: int | None = None, seed: int = 0) -> None:
        loader = source if isinstance(source, data.DataLoader) else None
        self.dataset: Any = source if loader is None else loader.dataset
        if isinstance(self.dataset, data.IterableDataset):
            raise TypeError("an iterable dataset has no example i: pass a map-style Dataset, or list(dataset)")
        if isinstance(self.dataset, str) or not all(hasattr(self.dataset, each) for each in ("__len__", "__getitem__")):
            raise TypeError(f"dataset must be a Dataset with a length or a DataLoader, not {type(source).__name__}")
        if isinstance(source, tuple) and source and all(isinstance(part, torch.Tensor) for part in source):
            raise TypeError("dataset is a tuple of tensors: pass TensorDataset(inputs, targets)")
        if isinstance(self.dataset, Mapping) and isinstance(next(iter(self.dataset), None), str):
            raise TypeError(
                f"dataset holds {list(self.dataset)[:5]} in place of examples: pass one split, or make a table of "
                "columns into a dataset with datasets.Dataset.from_dict"
            )
        if not len(self):
            raise ValueError("dataset is empty")
        usual_size = BATCH_SIZE if loader is None else _batch_size_of(loader)
        self.batch_size = whole_number("batch_size", usual_size if batch_size is None else batch_size, 1, 2**31)
        self._workers = whole_number(
            "workers", getattr(loader, "num_workers", 0) if workers is None else workers, 0, 999
        )
        self._settings = {} if loader is None else {name: getattr(loader, name) for name in LOADER_SETTINGS}
        self._worker_init = None if loader is None else loader.worker_init_fn
        self._collate = data.default_collate if loader is None else loader.collate_fn
        self._seed, self._augmented = seed_number(seed), False
        self.collates_by_default = self._collate is data.default_collate
        self.in_memory = self.collates_by_default and _holds_tensors(self.dataset)
        if not self.collates_by_default:
            self._refuse_reordering()

    def __len__(self) -> int:
        return len(self.dataset)

    def __getitem__(self, request: tuple[Sequence[int], bool]) -> tuple[Any, Digests | None]:
        """One batch, with its digests if asked. It reseeds the global generators, and may share the data's memory."""
        rows, digesting = request
        if self.in_memory:
            batch = read_batch(self.dataset, rows)
            return batch, digest_rows(batch) if digesting else None
        examples = self._decoded(rows)
        digests = self._digests_of(examples, rows) if digesting else None
        return (collated if self._collate is data.default_collate else self._collate)(examples), digests

    def batches(self, rows: Sequence[int]) -> Iterator[tuple[Sequence[int], Any]]:
        """Each run of `rows`, with its batch."""
        return ((run, batch) for run, batch, _ in self.digested_batches(rows, digesting=False))

    def digested_batches(self, rows: Sequence[int], digesting: bool = True) -> Iterator[tuple[Sequence[int], Any, Any]]:
        """Each run of `rows`, with its batch, and its examples' digests or None."""

        def runs() -> Iterator[Sequence[int]]:
            return (rows[start : start + self.batch_size] for start in range(0, len(rows), self.batch_size))

        return (
            (run, batch, digests) for run, (batch, digests) in zip(runs(), self._read(runs(), digesting), strict=True)
        )

    def first_batch(self) -> tuple[Sequence[int], Any]:
        return next(self.batches(range(min(self.batch_size, len(self)))))

    def survey(self) -> tuple[str, bool]:
        """The data's fingerprint, and whether the targets are classes.

        It covers all of a TensorDataset. Elsewhere, to spare a pass, it covers spaced examples and the `LISTS`.
        """
        if self.in_memory:
            rows = range(len(self))
            every = (read_batch(self.dataset, rows[start : start + BATCH_SIZE]) for start in rows[::BATCH_SIZE])
            return fingerprint(every), labels_of(read_batch(self.dataset, [0])) is not None
        sample = [batch for batch, _ in self._read([row] for row in self.spaced(FINGERPRINT_ROWS))]
        return fingerprint([sample, *_lists(self.dataset)]), labels_of(sample[0]) is not None

    def _read(self, runs: Iterable[Sequence[int]], digesting: bool = False) -> Iterable[Any]:
        requests = ((run, digesting) for run in runs)
        if self.in_memory or not self._workers:
            return map(self.__getitem__, requests)
        return data.DataLoader(
            self,  # type: ignore[arg-type]
            batch_size=None,
            sampler=requests,
            collate_fn=_unchanged,
            num_workers=self._workers,
            worker_init_fn=self._start_worker,
            **self._settings,
        )

    def spaced(self, count: int) -> list[int]:
        return [int(row) for row in np.linspace(0, len(self) - 1, min(len(self), count))]

    def _decoded(self, rows: Sequence[int]) -> Any:
        # A seed for each example makes it the same in any batch, but costs more than a cheap example does.
        if not self._augmented:
            seed_host(self._seed)
            untouched = next_draws()
            seed_host(self._seed)
            examples = read_examples(self.dataset, rows)
            if next_draws() == untouched:
                return examples
            self._augmented = True
        examples = []
        for row in rows:
            seed_host(self._seed, row)
            examples += read_examples(self.dataset, [row])
        return examples

    def _digests_of(self, examples: Any, rows: Sequence[int]) -> Digests:
        # With a collate_fn of its own, `__getitems__` may return a finished batch in place of a list of examples.
        is_list = isinstance(examples, list) and len(examples) == len(rows)
        if not is_list or (self._collate is not data.default_collate and isinstance(examples[0], torch.Tensor)):
            examples = [self._decoded([row]) for row in rows]
        return digest_examples(examples)

    def _start_worker(self, number: int) -> None:
        # The user's hook expects to find their own dataset here.
        object.__setattr__(data.get_worker_info(), "dataset", self.dataset)
        if self._worker_init is not None:
            self._worker_init(number)

    def _refuse_reordering(self) -> None:
        """Collating a few examples backwards must reverse the batch, which sorting by length does not."""
        rows = self.spaced(8)
        with generators_restored():
            both = [batch for batch, _ in self._read([rows, rows[::-1]])]
        follows = reorders = False
        for one, other in zip(*map(leaves, both), strict=False):
            if isinstance(one, torch.Tensor) and one.shape[:1] == (len(rows),) and one.shape == other.shape:
                if torch.equal(one, other.flip(0)):
                    follows |= not torch.equal(one, other)
                else:
                    reorders |= torch.equal(one.flatten().sort().values, other.flatten().sort().values)
        if reorders and not follows:
            raise ValueError("the loader's collate_fn reorders the examples of a batch: keep them in the order given")


def read_examples(dataset: Any, rows: Sequence[int]) -> Any:
    """Read as a DataLoader does, in one call where the dataset offers that."""
    several = getattr(dataset, "__getitems__", None)
    return several(list(rows)) if several else [dataset[row] for row in rows]


def read_batch(dataset: Any, rows: Sequence[int]) -> Any:
    """These examples, collated in the default way. The batch may share memory with the dataset."""
    return _sliced(dataset, rows) if _holds_tensors(dataset) else data.default_collate(read_examples(dataset, rows))


def ids_of(dataset: Any, rows: Sequence[int]) -> list[Any] | None:
    """The ids of these rows, if the dataset lists one for each example."""
    if type(dataset) is data.Subset:
        return ids_of(dataset.dataset, [int(dataset.indices[row]) for row in rows])
    ids = np.asarray(getattr(dataset, "ids", None), object)
    return list(ids[list(rows)]) if ids.shape == (len(dataset),) else None


def _lists(dataset: Any) -> Iterator[Any]:
    """What a dataset, and those that it wraps, say about their examples without decoding any."""
    for name in LISTS:
        values: Any = getattr(dataset, name, None)
        if name == "indices" and isinstance(dataset, data.Subset):
            yield np.asarray(values, np.int64)
        elif isinstance(values, list | tuple):
            yield values
        elif hasattr(values, "tolist") and (name == "targets" or np.ndim(values) == 1):  # More axes mean pixels.
            yield values if isinstance(values, torch.Tensor) or values.dtype.kind in "biuf" else values.tolist()
    parts = dataset.datasets if isinstance(dataset, data.ConcatDataset) else [getattr(dataset, "dataset", None)]
    for part in parts:
        if part is not None and part is not dataset:
            yield from _lists(part)


def _batch_size_of(loader: data.DataLoader[Any]) -> int:
    """Refuses a loader whose examples may be other than its dataset's. Shuffling and drop_last are just ignored."""
    mend = "pass its dataset, or Subset(dataset, indices) for a part, and any collate_fn in a plain DataLoader"
    batches: Any = loader.batch_sampler
    if type(loader).__iter__ is not data.DataLoader.__iter__ or type(batches) is not data.BatchSampler:
        raise ValueError(f"the loader forms batches in its own way, so row i might not be example i: {mend}")
    sampler: Any = batches.sampler
    plain = type(sampler) in (data.SequentialSampler, data.RandomSampler) and not getattr(sampler, "replacement", False)
    if not plain or len(sampler) != len(loader.dataset):  # type: ignore[arg-type]
        raise ValueError(f"the loader's {type(sampler).__name__} may skip or repeat examples: {mend}")
    return int(batches.batch_size)


def _holds_tensors(dataset: Any) -> bool:
    return _holds_tensors(dataset.dataset) if type(dataset) is data.Subset else type(dataset) is data.TensorDataset


def _sliced(dataset: Any, rows: Sequence[int]) -> list[torch.Tensor]:
    if type(dataset) is data.Subset:
        if isinstance(rows, range):
            return _sliced(dataset.dataset, dataset.indices[rows.start : rows.stop])
        return _sliced(dataset.dataset, [int(dataset.indices[row]) for row in rows])
    is_run = isinstance(rows, range) and rows.step == 1 and rows.start >= 0
    key = slice(rows[0], rows[-1] + 1) if is_run else torch.as_tensor(rows, dtype=torch.int64)
    return [tensor[key] for tensor in dataset.tensors]


def _unchanged(batch: Any) -> Any:
    return batch
