"""How far a coreset can be trusted."""

from typing import TYPE_CHECKING

from rankcore._util.lazy import lazy_exports
from rankcore.assessment.forecasting import assess, assess_sizes
from rankcore.assessment.results import Agreement, Assessment, Estimate, Forecast, HeldOut
from rankcore.assessment.text import describe

if TYPE_CHECKING:
    from rankcore.assessment.costs import Costs
    from rankcore.assessment.report import write_report
else:
    __getattr__, __dir__ = lazy_exports(__name__, Costs=f"{__name__}.costs", write_report=f"{__name__}.report")

__all__ = [
    "Agreement",
    "Assessment",
    "Costs",
    "Estimate",
    "Forecast",
    "HeldOut",
    "assess",
    "assess_sizes",
    "describe",
    "write_report",
]
