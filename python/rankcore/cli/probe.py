import dataclasses
import json
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from rankcore.cli.options import Cluster, Json, Seed, ShowProgress, named_values

STEPS = 40


def probe(
    output: Annotated[Path, Option(help="The .npz file of losses, for `rankcore select`.")],
    data: Annotated[
        Path | None, Argument(help="A folder of IDX files, CIFAR binaries or class folders. By default, 8 x 8 digits.")
    ] = None,
    count: Annotated[int, Option(help="How many probes to train.")] = 12,
    loss: Annotated[str, Option(help="cross_entropy, error, or one like top5_error.")] = "cross_entropy",
    space: Annotated[str, Option(help="macro, nasbench201, nasbench101, nasbench_macro or supernet.")] = "macro",
    space_option: Annotated[list[str] | None, Option(help="A setting of the space as NAME=VALUE; repeatable.")] = None,
    max_cost: Annotated[float | None, Option(help="The most multiply-adds that a probe may take for an image.")] = None,
    diverse: Annotated[bool, Option("--diverse", help="Choose probes that differ most.")] = False,
    tie_seeds: Annotated[int, Option(help="Further training seeds for near-tied probes.")] = 0,
    steps: Annotated[int | None, Option(help=f"Training steps; {STEPS} unless --epochs is given.")] = None,
    epochs: Annotated[float | None, Option(help="Passes over the training images.")] = None,
    batch_size: Annotated[int, Option(help="Images in a training step.")] = 64,
    data_fraction: Annotated[float, Option(help="The share of the training images to use.")] = 1.0,
    augmentation: Annotated[bool, Option("--augmentation", help="Shift training images at random.")] = False,
    margin_loss: Annotated[str | None, Option(help="Train embeddings, as for faces: arcface or cosface.")] = None,
    balance_classes: Annotated[bool, Option("--balance-classes", help="Train on each class equally often.")] = False,
    resolution: Annotated[int | None, Option(help="The images' side. By default their own; 64 for folders.")] = None,
    keep_class: Annotated[list[str] | None, Option("--class", help="A class to keep, by name; repeatable.")] = None,
    class_count: Annotated[int | None, Option(help="Keep this many classes, drawn by the seed.")] = None,
    min_per_class: Annotated[int, Option(help="Leave out classes with fewer images.")] = 1,
    max_per_class: Annotated[int | None, Option(help="Draw this many images from larger classes.")] = None,
    eval_fraction: Annotated[float, Option(help="The share of each class to hold out.", show_default="1/3")] = 1 / 3,
    with_test: Annotated[bool, Option("--with-test", help="Also evaluate on the published test images.")] = False,
    store: Annotated[Path | None, Option(help="A folder that keeps finished probes, to resume from.")] = None,
    seed: Seed = 0,
    threads: Annotated[int, Option(help="CPU threads. More pay only on idle cores.")] = 1,
    device: Annotated[str, Option(help="auto, or a PyTorch device such as cpu or cuda:1.")] = "auto",
    cluster: Cluster = None,
    progress: ShowProgress = None,
    as_json: Json = False,
) -> None:
    """Train probe networks, and save their per-example losses.

    Select from the output file, since only it has the examples' ids, and the store does not. With --json the command
    prints output, examples, training_examples, classes, loss_kind, probe_names, mean_losses, costs and diverged.
    """
    from rankcore.torch.data import open_dataset
    from rankcore.torch.probe_file import check_output, write_probes
    from rankcore.torch.training import Fidelity

    if keep_class and class_count is not None:
        raise ValueError("give --class or --class-count, not both")
    check_output(output, store)
    steps = STEPS if steps is None and epochs is None else steps
    fidelity = Fidelity(steps, epochs, resolution, batch_size, data_fraction, augmentation)
    splits = open_dataset(
        data,
        classes=keep_class or class_count,
        resolution=resolution,
        eval_fraction=eval_fraction,
        with_test=with_test,
        min_per_class=min_per_class,
        max_per_class=max_per_class,
        seed=seed,
    )
    result = write_probes(
        output,
        splits,
        space,
        named_values(space_option or []),
        count,
        fidelity,
        loss=loss,
        margin_loss=margin_loss,
        threads=threads,
        seed=seed,
        max_cost=max_cost,
        diverse=diverse,
        tie_seeds=tie_seeds,
        balance_classes=balance_classes,
        out=store,
        device=device,
        cluster=cluster,
        progress=progress,
    )
    if as_json:
        print(json.dumps(dataclasses.asdict(result)))
        return
    means = result.mean_losses
    print(f"Trained {len(means):,} probes on {result.training_examples:,} images of {len(result.classes):,} classes.")
    print(f"Their mean {loss} on {result.examples:,} other images runs from {min(means):.3f} to {max(means):.3f}.")
    for name in result.diverged:
        print(f"Left out {name}, which diverged.")
    print(f"Wrote {output}, for `rankcore select`.")
