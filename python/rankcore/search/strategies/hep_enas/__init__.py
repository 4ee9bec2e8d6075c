"""HEP-ENAS (Xiao, Yu, Zhao and Liu): CMA-ES in an autoencoder's latent space, led by a predictor.

This is Algorithm 1 of their paper, "Evolutionary Neural Architecture Search with Performance Predictor Based on Hybrid
Encodings". The paper gives the latent size and few other details, so the choices below are this package's. The loss,
the rounds and the restarts were compared with other settings, and the rest were chosen for speed.

- The autoencoder has two Transformer layers of width 32, and an MLP decoder. A token is a gene, a NAS-Bench-101 vertex,
  or one of 16 runs of a longer row. The KL term has weight 0.3, and pretraining takes batches of 128.
- The graph flow has gated flows of width 32, which run forward, backward, and after an update of the embeddings forward
  again. A cell is its graph without dead parts. Anything else is the chain of its tokens.
- The predictor reads the decoded architecture's graph and its own posterior mean, so that all points which decode alike
  score alike.
- Its loss is the squared error on normal quantiles of the ranks, for 40 steps at first and 15 at each refit. A pairwise
  ranking loss was no better.
- Invalid and too costly points rank last for CMA-ES, and those already seen keep their prediction. Neither costs a
  query. A round that finds nothing new gives way to a random trial.
- In a space without genes, a point decodes to the nearest encoding among 2,000 fixed draws and some mutations of the
  three best results.
- A round has two generations, and up to eight while too few architectures are new.
- CMA-ES restarts after four generations, or when under 15% of one is new. Half the restarts are at the three best
  results and half at the prior, since with the former alone some runs stay in a local optimum.

NAS-Bench-101 has settings of its own. Of its table's cells 85% have five operations, but under 1% of the space's draws
do, and an autoencoder that is trained on those draws decodes mostly to poor cells of three operations.

- Pretraining and the first trials use cells that are built with three to five operations and no dead vertex.
- Of more than nine decoded edges, the nine likeliest are kept.
- In each round CMA-ES starts anew at one of the best 40 results, of log-uniform rank, and runs five generations.
"""

from rankcore._util.extras import require

require("torch", extra="search")
require("cmaes", extra="search")
from rankcore.search.strategies.hep_enas.strategy import HepEnas  # noqa: E402

__all__ = ["HepEnas"]
