"""HEP-ENAS (Xiao, Yu, Zhao and Liu): CMA-ES in an autoencoder's latent space, led by a predictor."""

from rankcore._util.extras import require

require("torch", extra="search")
require("cmaes", extra="search")
from rankcore.search.strategies.hep_enas.strategy import HepEnas  # noqa: E402

__all__ = ["HepEnas"]
