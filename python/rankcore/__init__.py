"""Compare many models with few evaluations: race them to find the best, or rank them on a small subset."""

from typing import TYPE_CHECKING

from rankcore import metrics
from rankcore._coreset.coreset import Coreset, load
from rankcore._coreset.metric import CoresetMetric
from rankcore._coreset.results import Comparison, Ranking
from rankcore._matrix.table import LossTable
from rankcore._race.ask_tell import Race
from rankcore._race.one_call import race
from rankcore._race.results import Batch, RaceResult, Standing
from rankcore._select.fidelities import select_per_fidelity, select_shared
from rankcore._select.gains import GainTracker, marginal_gains
from rankcore._select.refinement import refine
from rankcore._select.selection import select
from rankcore._select.streaming import StreamingSelector
from rankcore._util.lazy import lazy_exports
from rankcore._version import __version__ as __version__
from rankcore.assessment import Assessment, assess, assess_sizes
from rankcore.store import LossStore

if TYPE_CHECKING:
    from rankcore.inputs.files import read_losses
else:
    __getattr__, __dir__ = lazy_exports(__name__, read_losses="rankcore.inputs.files")

__all__ = [
    "Assessment",
    "Batch",
    "Comparison",
    "Coreset",
    "CoresetMetric",
    "GainTracker",
    "LossStore",
    "LossTable",
    "Race",
    "RaceResult",
    "Ranking",
    "Standing",
    "StreamingSelector",
    "assess",
    "assess_sizes",
    "load",
    "marginal_gains",
    "metrics",
    "race",
    "read_losses",
    "refine",
    "select",
    "select_per_fidelity",
    "select_shared",
]
