"""`collect_losses`: runs groups of probes over a dataset, into memory or into a store."""

import functools
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
import torch
from torch import nn

from rankcore._cluster import workers_for
from rankcore._matrix.probe_losses import ProbeLosses
from rankcore._util.arguments import flag, seed_number, whole_number
from rankcore._util.atomic import PathLike
from rankcore._util.loss_watch import note_losses
from rankcore._util.memory import available_bytes
from rankcore._util.progress import Progress
from rankcore.store.reader import Manifest, listed
from rankcore.store.writer import StoreWriter, writing
from rankcore.torch.batches import fingerprint, labels_of
from rankcore.torch.borrowing import borrowed, check_model, tensors_of
from rankcore.torch.examples import DatasetOrLoader, Examples
from rankcore.torch.group_runs import Group, MatrixSink, Sink, run_group, run_on_cluster, wants_gpu
from rankcore.torch.randomness import generators_restored, seed_device
from rankcore.torch.scoring import Device, Forward, Loss, Scorer, usable
from rankcore.torch.sources import Build, Models, built, named_sources, stamp

Stamps = dict[str, list[object]]
TOLERANCE, HALF_TOLERANCE = 5e-3, 5e-2
FLIP_SHARE = 0.02


def collect_losses(
    models: Models,
    dataset: DatasetOrLoader,
    loss: Loss = "cross_entropy",
    *,
    names: Iterable[object] | None = None,
    build: Build | None = None,
    forward: Forward | None = None,
    loss_kind: str | None = None,
    batch_size: int | None = None,
    workers: int | None = None,
    device: Device = None,
    autocast: torch.dtype | None = None,
    memory: int | None = None,
    seed: int = 0,
    out: PathLike | None = None,
    verify: bool = True,
    cluster: str | None = None,
    progress: bool | None = None,
) -> ProbeLosses:
    """Compute each model's loss on each example.

    The models are left as they were. A probe with a NaN or infinite loss is named in a warning, and its whole
    column is NaN.

    Each model runs in eval mode without gradients, and gets its own copy of a batch, which it may change in place. A
    factory is called when its turn comes, with the global generators seeded from `seed` and its name. The seed fixes an
    example's augmentation whatever the batch size and workers, if that draws from the global generators of PyTorch,
    numpy or Python. Those get their state back. A probe's training seeds are in memory together.

    An iterator that reuses a module, a factory that reloads a network still in use (pass `memory=0`), a lazy module
    without weights, and a `collate_fn` that drops or reorders examples are refused. Batch norm without running
    statistics gives a warning, since its losses depend on the batch.

    Indexing, copying and pickling keep the result's `loss_kind`, `probe_names` and `example_digests`, and arithmetic
    drops them. `np.hstack`, `np.column_stack` and `np.concatenate` keep a kind and digests that all parts share, and
    names that stay distinct. The default kind of a lambda includes a hash of its code.

    Reopening a store refuses these changes:

    - Another model under a stored name is known by a hash of its `repr`, its state dict and `autocast`.
    - Other code in `forward`, the loss or a model is known by running each stored probe of the call on the first batch.
      It must match within 0.5% of the loss plus the batch's mean loss, or 5% in half precision. Of 0/1 errors, 2% may
      flip, or one in a batch of 8 to 49. So include a stored probe in a call, to check a further probe's `forward`.
    - Other data are known by the digest of every example, for which the whole dataset is read once.
    - Another loss is known by its kind, and by a callable's code and plain settings unless `loss_kind` is given.

    No finished row is rewritten. A call that raises an error before its first row leaves the store as usable as it was,
    and one that omits unfinished probes drops them with a warning.

    Args:
        models: A list, or a mapping from names, of modules, factories without arguments, checkpoint files or
            `save_pretrained` folders. A nested list holds the training seeds of one probe, whose losses are averaged.
        dataset: A map-style Dataset of (input, target) or of dicts with "labels", or a DataLoader, whose shuffling and
            drop_last are ignored.
        loss: "cross_entropy", "error", "top5_error" or another k, or `loss(outputs, targets)` with one value a row.
        names: The probes' names. By default "probe 0", "probe 1" and so on.
        build: The architecture of the checkpoints that are given as paths: a factory, or a module to copy.
        forward: `forward(model, batch) -> (outputs, targets)`, for batches other than pairs and dicts.
        loss_kind: The name under which the coreset remembers the loss. By default a callable's own name.
        batch_size: By default the loader's, or 256.
        workers: How many processes decode. By default as many as the loader has, or none.
        device: Where to run, or "auto" for an accelerator if there is one. By default each model runs where it is.
        autocast: torch.bfloat16 or torch.float16 runs the models in mixed precision.
        memory: Models are built or moved until their weights exceed this many bytes, and then share a pass over the
            data. By default a quarter of the free memory; 0 takes one probe at a time.
        seed: Fixes each example's random augmentation, and whatever factories and models draw.
        out: The folder of a loss store to create, resume or extend. The result is then memory-mapped and read-only.
        verify: Whether to check stored probes, by their weights and by running them on the first batch. With False,
            which needs names, finished probes are trusted by name, and their factories are not called.
        cluster: Run the models on Ray: "local", "auto" or an address. `device` is then each worker's.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.

    Returns:
        A float32 array shaped (examples, models), in which row i is example i. It tells `select` its kind of loss,
        its probes' names, a digest of each example and, for errors, the `probabilities` of the right answers.

    Example:
        >>> import torch
        >>> from rankcore.torch import collect_losses
        >>> dataset = torch.utils.data.TensorDataset(torch.randn(200, 8), torch.arange(200) % 3)
        >>> losses = collect_losses([torch.nn.Linear(8, 3) for _ in range(4)], dataset, "error")
        >>> losses.shape, losses.loss_kind
        ((200, 4), 'error')
    """
    sources, verify = named_sources(models, names, build), flag("verify", verify)
    if out is not None and not verify and names is None and not isinstance(models, Mapping | nn.ModuleDict):
        raise ValueError("verify=False trusts probes by name, and default names fit any model: pass names")
    scorer, seed = Scorer(loss, loss_kind, forward, autocast), seed_number(seed)
    examples = Examples(dataset, batch_size, workers, seed)
    pool = workers_for(cluster, gpus=wants_gpu(device))
    target = None if pool.remote else usable(device)
    memory = 0 if memory is None and pool.remote else memory
    budget = _usual_budget(examples, target) if memory is None else whole_number("memory", memory, 0, 2**63)

    with generators_restored(), Progress(progress) as bar, ExitStack() as stack:
        sink: Sink
        if out is None:
            sink = MatrixSink(len(examples), list(sources), scorer.has_probabilities)
        else:
            wanted = Manifest(len(examples), scorer.kind, scorer.fingerprint, *examples.survey())
            wanted.has_probabilities = scorer.has_probabilities
            sink = stack.enter_context(writing(out, wanted))
            if not sink.is_empty():
                _check_data(examples, sink, bar)
            stack.enter_context(sink.collecting(list(sources)))
        bar.stage("Collecting losses")
        # What the store holds comes first, so that other models are refused before anything is written.
        queue = sorted(sources, key=lambda name: (not sink.ended(name), -sink.rows(name)))

        def groups() -> Iterator[Group]:
            group: Group = {}
            stamps: Stamps = {}
            fingerprints, held, first_batch = {}, 0, functools.cache(examples.first_batch)
            first_new = next((name for name in queue if not sink.rows(name)), None)
            for count, name in enumerate(queue, 1):
                if name == first_new:
                    sink.plan(list(sources))  # A factory may train for hours, and be killed in that time.
                if verify or not sink.ended(name):
                    group[name], stamps[name] = _seeds_of(name, sources[name], group, seed)
                    if not isinstance(sink, MatrixSink):
                        fingerprints[name] = _fingerprint_of(group[name], autocast)
                        sink.check(name, fingerprints[name])
                        if verify and sink.rows(name):
                            _refuse_reloaded(group, stamps)
                            _compare(name, group[name], first_batch(), scorer, target, seed, sink)
                            stamps[name] = [stamp(model) for model in group[name]]  # Running may raise versions.
                    if sink.ended(name):
                        del group[name]
                    else:
                        held += _added_bytes(sources[name], group[name], target)
                if group and (held > budget or memory == 0 or count == len(queue)):
                    _refuse_reloaded(group, stamps)
                    if not pool.remote:
                        bar.part((count - len(group)) / len(queue), count / len(queue))
                    sink.begin({name: fingerprints.get(name, "") for name in group}, list(sources))
                    yield group
                    group, held = {}, 0

        if pool.remote:
            run_on_cluster(pool, groups(), len(queue), examples, scorer, device, seed, sink, bar.report)
        else:
            for group in groups():
                lacking = range(min(map(sink.rows, group)), len(examples))
                run_group(group, lacking, examples, scorer, target, seed, sink, bar.report, sink.digests() is None)
                sink.end(list(group))
                group.clear()  # Frees its models before the next are built.
        sink.plan(list(sources))
        losses = sink.columns(list(sources)).view(ProbeLosses)
        losses.example_digests, losses.probabilities = sink.digests(), sink.probabilities(list(sources))

    note_losses()
    losses.loss_kind, losses.probe_names = scorer.kind, tuple(sources)
    if diverged := [name for name, first in zip(sources, losses[0], strict=True) if np.isnan(first)]:
        warnings.warn(
            f"{listed(diverged, len(diverged))} diverged to a NaN or infinite loss, and got a column of NaN: "
            "select from the others with losses[:, np.isfinite(losses[0])]",
            stacklevel=2,
        )
    return losses


def _check_data(examples: Examples, store: StoreWriter, bar: Progress) -> None:
    """Stored losses are stale if any example has changed, and only reading them all can show that none has."""
    bar.stage("Checking the data")
    for rows, batch, digests in examples.digested_batches(range(len(examples))):
        store.label(rows[0], labels_of(batch))
        store.digest(rows[0], digests)
        bar.report((rows[-1] + 1) / len(examples))


def _compare(
    name: str,
    seeds: list[nn.Module],
    first: tuple[Sequence[int], Any],
    scorer: Scorer,
    target: torch.device | None,
    seed: int,
    sink: StoreWriter,
) -> None:
    """No hash covers all the code behind a loss, so a stored probe has to give its first batch again."""
    rows, batch = first
    stored = sink.head(name, len(rows))
    if np.isnan(stored[0]):
        return
    runs = []
    for model in seeds:
        with borrowed([model], target) as (loan,), generators_restored():
            seed_device(loan.device, seed, 0)
            runs.append(scorer(loan, batch, len(rows)).numpy(force=True)[: len(stored)])
    half = scorer.autocast or any(each.dtype in (torch.float16, torch.bfloat16) for each in tensors_of(seeds[0]))
    allowed = (HALF_TOLERANCE if half else TOLERANCE) * (np.abs(stored) + np.abs(stored).mean()) + 1e-6
    differing = np.count_nonzero(~(np.abs(np.mean(runs, 0) - stored) <= allowed))
    # Rounding can flip a 0/1 error near a tie.
    flips = max(FLIP_SHARE * len(stored), len(stored) >= 8) * len(seeds) if np.isin(runs, (0, 1)).all() else 0
    if differing > flips:
        raise ValueError(
            f"the store holds other losses for {name!r}, on {differing:,} of the first {len(stored):,} examples: "
            "pass the same model, loss and forward, or collect into a new folder"
        )


def _refuse_reloaded(group: Group, stamps: Stamps) -> None:
    for name, seeds in group.items():
        if [stamp(model) for model in seeds] != stamps[name]:
            raise ValueError(
                f"a later factory changed the weights of {name!r}, which is still in use: "
                "return a new network, or run one probe at a time with memory=0"
            )


def _seeds_of(name: str, sources: list[Build], group: Group, seed: int) -> tuple[list[nn.Module], list[object]]:
    models: list[nn.Module] = []
    stamps: list[object] = []
    for place, source in enumerate(sources):
        model = built(source, seed, name, place)
        if model is not source and any(model is other for seeds in (models, *group.values()) for other in seeds):
            raise ValueError(
                f"the factory of {name!r} gave a module that is still in use, so both would get the same losses: "
                "return a new module, or run one probe at a time with memory=0"
            )
        check_model(repr(name), model)
        models.append(model)
        stamps.append(stamp(model))
    return models, stamps


def _fingerprint_of(seeds: list[nn.Module], autocast: torch.dtype | None) -> str:
    return fingerprint([autocast, [(repr(model), model.state_dict()) for model in seeds]])


def _added_bytes(sources: list[Build], models: list[nn.Module], target: torch.device | None) -> int:
    """The weights that take room only for the sake of this pass."""
    return sum(
        tensor.numel() * tensor.element_size()
        for source, model in zip(sources, models, strict=True)
        for tensor in tensors_of(model)
        if model is not source or target not in (None, tensor.device)
    )


def _usual_budget(examples: Examples, target: torch.device | None) -> int:
    if examples.in_memory and (target is None or target.type == "cpu"):
        return 0  # There is no decoding to share.
    free = available_bytes() or 4 << 30
    if target is not None and target.type == "cuda":
        free = min(free, torch.cuda.mem_get_info(target)[0])
    return free // 4
