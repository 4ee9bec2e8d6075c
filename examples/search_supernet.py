"""Search a supernet's paths on coresets. Needs the torch extra, and no download."""

import torch

from rankcore.search import search_on_coreset
from rankcore.search.spaces import SupernetSpace
from rankcore.torch import CandidateLosses, Fidelity, Supernet, calibration_images, seeded, train
from rankcore.torch.data import open_dataset

torch.set_num_threads(1)  # With networks this small, more threads mostly wait for each other.
data = open_dataset()  # scikit-learn's digits; pass a folder for your own images
space, fidelity = SupernetSpace(stages=2, expansions=(1, 2)), Fidelity(steps=150, batch_size=32)
with seeded(0):
    supernet = train(Supernet(space, channels=1, classes=len(data.classes)), data.train, fidelity)

# Any function from an architecture to a model would do here.
images = calibration_images(data.train, fidelity, count=64)
losses = CandidateLosses(lambda arch: supernet.fused(arch, images), data.evaluation)

# The digits have only 600 evaluation images. The defaults suit tens of thousands.
outcome = search_on_coreset(space, losses, queries=80, size=60, call_cost=20)
sweep = len(outcome.results) * len(data.evaluation)
print(f"{len(outcome.results)} candidates took {outcome.evaluations:,} evaluations, and not {sweep:,}")
print("cross-entropy  path")
for result in outcome.finalists[:5]:
    print(f"{result.value:13.4f}  {result.arch}")
