"""Training the autoencoder on random architectures, without any label."""

from typing import NamedTuple

import torch

from rankcore._util.progress import Progress
from rankcore.search.spaces.base import A
from rankcore.search.strategies.hep_enas.autoencoder import Autoencoder
from rankcore.search.strategies.hep_enas.codec import Codec

BATCH, DRAWS_PER_STEP, MOST_DRAWS = 128, 10, 50_000
MOST_VALUES = 2**25
LEARNING_RATE = 5e-3
DIVERGENCE_WEIGHT = 0.3
HELD_OUT_SHARE, MOST_HELD_OUT = 0.1, 1000
PRIOR_DRAWS = 1000


class Quality(NamedTuple):
    reconstruction_accuracy: float  # held-out architectures that come back whole
    validity: float  # draws from the prior that decode to a valid architecture
    uniqueness: float  # valid draws that are isomorphic to no earlier one


class Pretrained(NamedTuple):
    autoencoder: Autoencoder
    quality: Quality


def pretrain(codec: Codec[A], latent: int, steps: int) -> Pretrained:
    with Progress(None) as progress:
        progress.stage("Pretraining")
        drawn = codec.draws(min(steps * DRAWS_PER_STEP, MOST_DRAWS, MOST_VALUES // codec.tokens.shape[1]))
        # Architectures with equal vectors must not fall on both sides.
        vectors, kind_of = torch.unique(codec.vectors(drawn), dim=0, return_inverse=True)
        arch_of = dict(zip(kind_of.tolist(), drawn, strict=True))
        order = torch.randperm(len(vectors))
        held = min(int(HELD_OUT_SHARE * len(order)), MOST_HELD_OUT)
        training = vectors[order[held:]]

        autoencoder = Autoencoder(codec.tokens, latent)
        optimizer = torch.optim.Adam(autoencoder.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, LEARNING_RATE, total_steps=steps)
        for step in range(steps):
            batch = training[torch.randint(len(training), (BATCH,))]
            outputs, divergence = autoencoder(batch)
            optimizer.zero_grad()
            torch.autograd.backward(codec.loss(outputs, batch) + DIVERGENCE_WEIGHT * divergence)
            optimizer.step()
            schedule.step()
            progress.report(step / steps)
        # A space of under ten architectures has none to spare.
        checked = [arch_of[kind] for kind in order[: held or None].tolist()]
        return Pretrained(autoencoder.requires_grad_(False), _quality(codec, autoencoder, checked))


def _quality(codec: Codec[A], autoencoder: Autoencoder, archs: list[A]) -> Quality:
    vectors = codec.vectors(archs)
    returned = codec.read(autoencoder.decoder(autoencoder.encode(vectors)[0]), archs)
    generated = codec.read(autoencoder.decoder(torch.randn(PRIOR_DRAWS, autoencoder.latent)))
    keys = [codec.space.key(arch) for arch in generated if arch in codec.space]
    whole = int((codec.vectors(returned) == vectors).all(1).sum())
    return Quality(whole / len(archs), len(keys) / PRIOR_DRAWS, len(set(keys)) / max(len(keys), 1))
