"""The search loop of HEP-ENAS."""

from collections.abc import Iterator
from typing import Any, Generic

import cmaes
import numpy as np
import torch
from numpy.typing import NDArray

from rankcore._util.arguments import one_of, whole_number
from rankcore.search.predictors.neighbours import Neighbours
from rankcore.search.spaces.base import A, count
from rankcore.search.strategies.base import History, Strategy
from rankcore.search.strategies.hep_enas.codec import CellCodec, Codec, NearestCodec, codec_for
from rankcore.search.strategies.hep_enas.isolation import isolated
from rankcore.search.strategies.hep_enas.predictor import ENCODINGS, Predictor
from rankcore.search.strategies.hep_enas.stored import cached_or_pretrained

PARENTS = 3
SIGMA, WIDENING = 0.7, 1.3
GENERATIONS_PER_ROUND, MOST_GENERATIONS_PER_ROUND, GENERATIONS_PER_RESTART = 2, 8, 4
LEAST_NEW_SHARE = 0.15
CELL_PARENTS, CELL_SIGMA, CELL_GENERATIONS = 40, 0.6, 5
INITIAL_TRIES = 20


class HepEnas(Strategy):
    """Runs CMA-ES in an autoencoder's latent space, and evaluates what a predictor likes best.

    For fewer than 100 queries, lower `initial`. The latent space may have from 2 to 256 dimensions. A search that
    resumes repeats the predictor's fits, but no evaluation. The package's docstring lists what the paper leaves open.

    `details()` reports three shares that describe the autoencoder:

    - `reconstruction_accuracy` is the share of held-out architectures that come back whole from their posterior mean.
      If it is poor in a space of your own, raise `pretraining_steps`. A space of under ten architectures holds none
      out.
    - `validity` is the share of 1,000 draws from the prior that decode to a valid architecture. It is 1 by construction
      on NAS-Bench-201 and in a space without genes. On NAS-Bench-101 it counts cells after the cut to nine edges.
    - `uniqueness` is the share of the valid draws that are not isomorphic to an earlier one.

    Args:
        latent: The dimensions of the latent space.
        encodings: What the predictor reads: "vae", "flow" or "both".
        initial: How many random results come first.
        population: How many points a generation of CMA-ES has.
        top_k: How many architectures are evaluated in each round.
        pretraining_steps: How long the autoencoder is trained, once for each space.
    """

    def __init__(
        self,
        *,
        latent: int = 32,
        encodings: str = "both",
        initial: int = 40,
        population: int = 128,
        top_k: int = 5,
        pretraining_steps: int = 3000,
    ) -> None:
        self.latent = whole_number("latent", latent, 2, 256)
        self.encodings = one_of("encodings", encodings, ENCODINGS)
        self.initial = count("initial", initial, 2)
        self.population = whole_number("population", population, 4, 4096)
        self.top_k = whole_number("top_k", top_k, 1, population)
        self.pretraining_steps = count("pretraining_steps", pretraining_steps, 10)
        self._loop: _Loop[Any] | None = None

    def propose(self, history: History[A], rng: np.random.Generator) -> Iterator[A]:
        self._loop = self._loop or _Loop(self, history)
        return self._loop.proposals(rng)

    def details(self) -> dict[str, object]:
        return dict(self._loop.quality._asdict()) if self._loop else {}


class _Loop(Generic[A]):
    def __init__(self, options: HepEnas, history: History[A]) -> None:
        self._options, self._history = options, history
        with isolated(0):
            self._codec: Codec[A] = codec_for(history.space)
            pretrained = cached_or_pretrained(self._codec, options.latent, options.pretraining_steps)
        self._autoencoder, self.quality = pretrained
        self._predictor: Predictor[A] | None = None
        self._cma: Any = None
        self._chosen: list[A] = []

    def proposals(self, rng: np.random.Generator) -> Iterator[A]:
        self._chosen = list(filter(self._history.is_open, self._chosen))
        archs, scores = self._history.scored()
        if len(archs) < self._options.initial:
            return (self._codec.sample(rng) for _ in range(INITIAL_TRIES))
        if not self._chosen:
            with isolated(int(rng.integers(2**63))):
                self._chosen = self._round(archs, scores, rng)
        return iter(self._chosen)

    def _round(self, archs: list[A], scores: NDArray[np.float64], rng: np.random.Generator) -> list[A]:
        """Refit, run a few generations, and choose the best new architectures that they met."""
        options = self._options
        self._predictor = self._predictor or Predictor(self._codec, self._autoencoder, options.encodings, archs[0])
        self._predictor.fit(archs, scores)
        ranked = [archs[i] for i in np.argsort(-scores, kind="stable")]
        explore = self._around_one if isinstance(self._codec, CellCodec) else self._with_restarts
        found = explore(self._predictor, ranked, rng)
        return sorted(found, key=found.__getitem__, reverse=True)[: options.top_k]

    def _around_one(self, predictor: Predictor[A], ranked: list[A], rng: np.random.Generator) -> dict[A, float]:
        """Cells number their vertices differently, so the mean of their latent points resembles none of them."""
        # A log-uniform rank: starts at the best cells alone end in a local optimum.
        parent = ranked[int(min(len(ranked), CELL_PARENTS) ** rng.random()) - 1]
        self._restart(_centre(predictor, [parent]), CELL_SIGMA, rng)
        found: dict[A, float] = {}
        for _ in range(CELL_GENERATIONS):
            found |= self._generation(predictor, [])
        return found

    def _with_restarts(self, predictor: Predictor[A], ranked: list[A], rng: np.random.Generator) -> dict[A, float]:
        options, parents = self._options, ranked[:PARENTS]
        centre = _centre(predictor, parents)
        nearby: list[A] = []
        if isinstance(self._codec, NearestCodec):
            nearby = [child for parent in parents for child in Neighbours(self._history.space)(parent, rng)]
        found: dict[A, float] = {}
        sigma = SIGMA
        for generation in range(1, MOST_GENERATIONS_PER_ROUND + 1):
            if self._cma is None or self._cma.generation == GENERATIONS_PER_RESTART:
                # Half the restarts are from the prior, or an early local optimum would hold the search.
                start = (np.zeros_like(centre), max(sigma, 1)) if rng.random() < 0.5 else (centre, sigma)
                self._restart(*start, rng)
                sigma *= WIDENING
            new = self._generation(predictor, nearby)
            found |= new
            if len(new) < LEAST_NEW_SHARE * options.population:
                self._cma = None
            elif generation >= GENERATIONS_PER_ROUND and len(found) >= options.top_k:
                break
        return found

    def _restart(self, centre: NDArray[np.float64], sigma: float, rng: np.random.Generator) -> None:
        self._cma = cmaes.CMA(centre, sigma, seed=int(rng.integers(2**32)), population_size=self._options.population)

    def _generation(self, predictor: Predictor[A], nearby: list[A]) -> dict[A, float]:
        """Sample, decode, predict, and update CMA-ES. Returns the predictions for new architectures."""
        history = self._history
        points = np.array([self._cma.ask() for _ in range(self._options.population)])
        decoded = self._codec.read(self._autoencoder.decoder(torch.from_numpy(points).float()), nearby)
        is_new = {arch: history.is_open(arch) for arch in dict.fromkeys(decoded)}
        allowed = [arch for arch, new in is_new.items() if new or (arch in history.space and history.is_taken(arch))]
        predicted = dict(zip(allowed, predictor.predict(allowed), strict=True))
        worst = min(predicted.values(), default=0) - 1
        self._cma.tell([(point, -predicted.get(arch, worst)) for point, arch in zip(points, decoded, strict=True)])
        return {arch: score for arch, score in predicted.items() if is_new[arch]}


def _centre(predictor: Predictor[A], archs: list[A]) -> NDArray[np.float64]:
    return predictor.inputs(archs)[0].double().mean(0).numpy()
