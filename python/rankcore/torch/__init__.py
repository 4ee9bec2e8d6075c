"""From PyTorch models and datasets to probe losses, and from a coreset back to fast evaluation."""

# ruff: noqa: E402

from rankcore._util.extras import require

require("torch", extra="torch")
require("xxhash", extra="torch")

from rankcore.torch.candidates import CandidateLosses
from rankcore.torch.collect import collect_losses
from rankcore.torch.evaluation import Evaluator, class_histogram, evaluate
from rankcore.torch.gradients import last_layer_gradients
from rankcore.torch.probes import Probes, train_probes
from rankcore.torch.racing import BestSoFar, race
from rankcore.torch.sources import Checkpoint
from rankcore.torch.supernet import Supernet, calibration_images
from rankcore.torch.training import Fidelity, seeded, train
from rankcore.torch.training_batches import Resize

__all__ = [
    "BestSoFar",
    "CandidateLosses",
    "Checkpoint",
    "Evaluator",
    "Fidelity",
    "Probes",
    "Resize",
    "Supernet",
    "calibration_images",
    "class_histogram",
    "collect_losses",
    "evaluate",
    "last_layer_gradients",
    "race",
    "seeded",
    "train",
    "train_probes",
]
