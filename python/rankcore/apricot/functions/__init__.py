"""The selectors, in modules that are named as apricot's are."""

from rankcore.apricot.functions.base import BaseGraphSelection, BaseSelection
from rankcore.apricot.functions.custom import CustomGraphSelection, CustomSelection
from rankcore.apricot.functions.facilityLocation import FacilityLocationSelection
from rankcore.apricot.functions.featureBased import FeatureBasedSelection
from rankcore.apricot.functions.graphCut import GraphCutSelection
from rankcore.apricot.functions.maxCoverage import MaxCoverageSelection
from rankcore.apricot.functions.mixture import MixtureSelection
from rankcore.apricot.functions.saturatedCoverage import SaturatedCoverageSelection
from rankcore.apricot.functions.sumRedundancy import SumRedundancySelection

__all__ = [
    "BaseGraphSelection",
    "BaseSelection",
    "CustomGraphSelection",
    "CustomSelection",
    "FacilityLocationSelection",
    "FeatureBasedSelection",
    "GraphCutSelection",
    "MaxCoverageSelection",
    "MixtureSelection",
    "SaturatedCoverageSelection",
    "SumRedundancySelection",
]
