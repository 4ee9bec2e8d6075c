"""An experiment that trains its own models. Importing it needs no PyTorch."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from rankcore._matrix.arranging import MAX_PROBES
from rankcore._util.arguments import one_of, whole_number
from rankcore.experiments.gap import MIN_MODELS
from rankcore.search.spaces import Space
from rankcore.search.strategies import STRATEGIES

if TYPE_CHECKING:
    from rankcore.torch.examples import MapDataset
    from rankcore.torch.training import Fidelity


@dataclass(frozen=True, eq=False)
class Task:
    """A search space, three datasets with no example in common, and two fidelities.

    All networks have one training seed, and gradient matching uses the gradients of four probes. A search runs on the
    stored losses of the pool's held-out architectures, so "evolution" finds few neighbours unless the pool covers most
    of the space. Each distinct winner is retrained once. `rankcore experiments` takes a third of the held-out images
    for `test`.

    Args:
        space: The architectures to draw from.
        train: What the networks are trained on.
        evaluation: What the subsets are selected from.
        test: Used only for the accuracy of retrained networks.
        low: How the pool of architectures is trained. For a supernet's space, how the supernet is.
        high: How the references and the searches' winners are retrained, each on its own.
        architectures: The size of the pool, which gives the probes and the candidates.
        references: How many of the pool are retrained to measure the fidelity gap.
        candidates: How many architectures a search scores, if so many are held out. With 0 there are no searches.
        strategy: The searches' strategy: "random", "evolution", "guided" or "hep-enas".
        loss: What is collected: "cross_entropy", "error" or one like "top5_error".
        device: Where to train and evaluate, or "auto" for an accelerator if there is one.
    """

    space: Space[Any]
    train: "MapDataset"
    evaluation: "MapDataset"
    test: "MapDataset"
    low: "Fidelity"
    high: "Fidelity"
    architectures: int = 256
    references: int = 32
    candidates: int = 100
    strategy: str = "random"
    loss: str = "cross_entropy"
    device: str | None = None

    def __post_init__(self) -> None:
        whole_number("architectures", self.architectures, MIN_MODELS, MAX_PROBES)
        whole_number("references", self.references, MIN_MODELS, self.architectures)
        whole_number("candidates", self.candidates, 0, MAX_PROBES)
        one_of("strategy", self.strategy, [name for name in STRATEGIES if name != "halving"])
        if self.test is self.train or self.test is self.evaluation:
            raise ValueError("test must hold examples that neither the training nor the search sees: hold more out")
