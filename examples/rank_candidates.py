"""From a dataset to a coreset to ranked candidates. Needs the torch extra, and no download."""

import torch

import rankcore
from rankcore.search.spaces import MacroSpace, sample_distinct
from rankcore.torch import Evaluator, Fidelity, collect_losses, seeded, train, train_probes
from rankcore.torch.data import open_dataset

torch.set_num_threads(1)  # With networks this small, more threads mostly wait for each other.
data = open_dataset()  # scikit-learn's digits; pass a folder for your own images
space, fidelity = MacroSpace(stages=2, depths=(1,), widths=(8, 16)), Fidelity(steps=25, batch_size=32)

# The probes see every evaluation example, once. Their losses choose the subset.
probes = train_probes(space, data.train, data.evaluation, 10, fidelity)
coreset = rankcore.select(probes.losses, 60, example_ids=data.ids)
print(f"Picked {len(coreset)} of {coreset.n} images: {', '.join(coreset.example_ids[:3])}, ...")

# Candidates, which the selection has never seen, need only the subset.
unseen = [arch for arch in sample_distinct(space, 16, seed=1) if arch not in probes.architectures][:6]
with seeded(0):
    candidates = [train(space.build(arch, 1, len(data.classes)), data.train, fidelity) for arch in unseen]
evaluator = Evaluator(data.evaluation, coreset)
scores = [evaluator(model) for model in candidates]

# The full set is evaluated here only to compare. To search for the best candidate, see search_supernet.py.
full = collect_losses(candidates, data.evaluation).mean(0).tolist()
print("subset   full  candidate")
for score, truth, name in sorted(zip(scores, full, map(str, unseen), strict=True)):
    print(f"{score:6.3f} {truth:6.3f}  {name}")
print(f"Kendall tau: {rankcore.metrics.kendall_tau(scores, full):.2f}")
