"""Last-layer gradients, for the gradient-matching baseline."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from torch import Tensor, nn

from rankcore._methods.base import MAX_GRAM_COLUMNS
from rankcore._util.arguments import seed_number, whole_number
from rankcore._util.progress import Progress
from rankcore.torch.batches import placed
from rankcore.torch.borrowing import borrowed, check_model
from rankcore.torch.examples import DatasetOrLoader, Examples
from rankcore.torch.losses import class_numbers
from rankcore.torch.randomness import generators_restored
from rankcore.torch.scoring import Device, usable
from rankcore.torch.sources import Models, built, named_sources


def last_layer_gradients(
    models: Models,
    dataset: DatasetOrLoader,
    *,
    dimensions: int = 256,
    batch_size: int | None = None,
    device: Device = None,
    seed: int = 0,
    progress: bool | None = None,
) -> NDArray[np.float32]:
    """Sketch each example's cross-entropy gradient in every model's last `nn.Linear`, for "gradient-matching".

    Args:
        models: A list or mapping of modules or factories, whose logits come straight from an `nn.Linear`.
        dataset: A map-style Dataset of (input, class), or a DataLoader of one.
        dimensions: The length of each example's sketch.
        batch_size: By default the loader's, or 256.
        device: Where to run, or "auto" for an accelerator if there is one. By default each model runs where it is.
        seed: Fixes the sketch, each example's random augmentation, and whatever factories draw.
        progress: Whether to show a bar. By default it shows on a terminal, after a second.

    Returns:
        An array shaped (examples, dimensions). Inner products of its rows are, on average, those of the gradients.
    """
    dimensions = whole_number("dimensions", dimensions, 1, MAX_GRAM_COLUMNS)
    examples, target = Examples(dataset, batch_size, None, seed_number(seed)), usable(device)
    sources = [source for seeds in named_sources(models, None, None).values() for source in seeds]
    sketch, rng = np.zeros((len(examples), dimensions), np.float32), np.random.default_rng(seed)
    with generators_restored(), Progress(progress) as bar:
        bar.stage("Collecting gradients")
        for place, source in enumerate(sources):
            bar.part(place / len(sources), (place + 1) / len(sources))
            model, signs = built(source, seed, place), list[Tensor]()
            check_model(f"model {place}", model)
            with borrowed([model], target) as (loan,):
                for rows, batch in examples.batches(range(len(examples))):
                    # The gradient is the outer product of these two, so its sketch is the product of theirs.
                    with loan.running_batch():
                        factors = _gradient_factors(model, *placed(batch, loan.device, fresh=True))
                    signs = signs or [
                        each.new_tensor(rng.choice([-1, 1], (each.shape[1], dimensions))) for each in factors
                    ]
                    product = (factors[0] @ signs[0]) * (factors[1] @ signs[1]) / dimensions**0.5
                    sketch[rows[0] : rows[-1] + 1] += product.numpy(force=True)
                    bar.report((rows[-1] + 1) / len(examples))
    return sketch


def _gradient_factors(model: nn.Module, inputs: Any, targets: Tensor) -> tuple[Tensor, Tensor]:
    """The loss's gradient in the logits, and the last layer's input with a one for its bias."""
    last: list[Any] = []

    def remember(layer: nn.Module, arguments: tuple[Tensor, ...], output: Tensor) -> None:
        last[:] = layer, arguments[0], output

    hooks = [each.register_forward_hook(remember) for each in model.modules() if isinstance(each, nn.Linear)]
    try:
        outputs = model(inputs)
    finally:
        for hook in hooks:
            hook.remove()
    if not last or last[2] is not outputs or outputs.ndim != 2:
        raise ValueError("last-layer gradients need models whose logits come straight from an nn.Linear")
    layer, features, logits = last
    errors = logits.float().softmax(1) - nn.functional.one_hot(class_numbers(targets, logits), logits.shape[1])
    return errors, nn.functional.pad(features.float(), (0, int(layer.bias is not None)), value=1)
