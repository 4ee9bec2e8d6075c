"""rankcore's methods, a user's function and the peers, behind one interface."""

import functools
import importlib
import importlib.util
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

import rankcore
from rankcore.bench.case import Case
from rankcore.bench.functions import FUNCTIONS, ON_VOTES
from rankcore.bench.votes import vote_features


class Adapter:
    """The constructor imports and compiles, `prepare` builds the input, and only `select` is timed."""

    setup_seconds: float | None = None
    total_gain: float | None = None

    def prepare(self, losses: NDArray[Any]) -> Any:
        return losses

    def select(self, prepared: Any, /) -> Any:
        raise NotImplementedError


class MethodAdapter(Adapter):
    def __init__(self, name: str, case: Case, options: dict[str, Any]) -> None:
        self.size = case.size
        self.options = {"method": name, "seed": case.seed, "threads": case.threads, "example_axis": 0, **options}
        rankcore.select(np.eye(8, 4), 2, threads=1)  # A process's first call imports modules.

    def select(self, losses: NDArray[Any]) -> Any:
        return rankcore.select(losses, self.size, **{"progress": False, **self.options})


class FunctionAdapter(Adapter):
    def __init__(self, name: str, case: Case, options: dict[str, Any]) -> None:
        source, _, attribute = name.rpartition(":")
        if source.endswith(".py") and (spec := importlib.util.spec_from_file_location("_selector", source)):
            assert spec.loader
            sys.path.append(str(Path(source).resolve().parent))
            module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
            spec.loader.exec_module(module)
        else:
            module = importlib.import_module(source)
        self.case, self.function = case, functools.partial(getattr(module, attribute), **options)

    def select(self, losses: NDArray[Any]) -> Any:
        return self.function(losses, self.case.size, self.case.seed)


class FeatureAdapter(Adapter):
    """Maximises the case's function. It needs about this much memory for each vote, or each pair of rows."""

    module: str
    package: str
    bytes_per_vote, bytes_per_pair = 10, 0

    @classmethod
    def has(cls, function: str) -> bool:
        return True

    def __init__(self, case: Case, options: dict[str, Any]) -> None:
        self.case, self.options, self.library = case, options, importlib.import_module(self.module)

    def prepare(self, losses: NDArray[Any]) -> Any:
        return vote_features(losses) if self.case.function == ON_VOTES else losses.astype(np.float64)


class DropIn(FeatureAdapter):
    module, package = "rankcore.apricot", "rankcore"

    def __init__(self, case: Case, options: dict[str, Any]) -> None:
        if "epsilon" in options:
            options = dict(options)
            options["optimizer_kwds"] = {"epsilon": options.pop("epsilon")}
        super().__init__(case, {"n_jobs": case.threads, "random_state": case.seed, **options})
        self.warm_up()

    def warm_up(self) -> None:
        self._fit(2, np.eye(64, 4) + np.arange(1, 5))

    def select(self, features: NDArray[np.float64]) -> Any:
        selector = self._fit(self.case.size, features)
        self.total_gain = float(selector.gains.sum())
        return selector.ranking

    def _fit(self, size: int, features: NDArray[np.float64]) -> Any:
        return FUNCTIONS[self.case.function].selector(self.library, size, **self.options).fit(features)


class Apricot(DropIn):
    module, package = "apricot", "apricot-select"
    bytes_per_pair = 9

    def warm_up(self) -> None:
        # Each fit calls these two to compile its kernels anew. With a cache, only the first fit does.
        for module in ("featureBased", "facilityLocation", "graphCut", "maxCoverage"):
            kernels = importlib.import_module(f"apricot.functions.{module}")
            for name in {"calculate_gains", "calculate_gains_sieve"} & vars(kernels).keys():
                setattr(kernels, name, functools.cache(getattr(kernels, name)))
        super().warm_up()


class Submodlib(FeatureAdapter):
    module, package = "submodlib", "submodlib-py"
    bytes_per_vote, bytes_per_pair = 130, 55

    @classmethod
    def has(cls, function: str) -> bool:
        return function == ON_VOTES or FUNCTIONS[function].in_submodlib is not None

    def prepare(self, losses: NDArray[Any]) -> Any:
        if (build := FUNCTIONS[self.case.function].in_submodlib) is not None:
            return self._timed(functools.partial(build, self.library, super().prepare(losses)))
        # submodlib maps each feature onto [0, 1]. A row of zeros, whose gain is then the lowest, keeps it from
        # shifting one, and a weight of sqrt(maximum) undoes the scaling.
        features = vote_features(losses)
        if features.min(0).any():
            features = np.pad(features, ((0, 1), (0, 0)))
        weights = np.sqrt(features.max(0)).tolist()
        mode = importlib.import_module("submodlib_cpp").FeatureBased.squareRoot
        return self._timed(
            lambda: self.library.FeatureBasedFunction(
                len(features), features, len(weights), sparse=False, featureWeights=weights, mode=mode
            )
        )

    def _timed(self, construct: Callable[[], Any]) -> Any:
        start = time.perf_counter()
        function = construct()
        self.setup_seconds = time.perf_counter() - start
        return function

    def select(self, function: Any) -> Any:
        options = {"optimizer": "LazyGreedy", "show_progress": False, **self.options}
        return [index for index, _ in function.maximize(self.case.size, **options)]


ON_FEATURES: dict[str, type[FeatureAdapter]] = {"drop-in": DropIn, "apricot": Apricot, "submodlib": Submodlib}


def create_adapter(name: str, case: Case, options: dict[str, Any]) -> Adapter:
    if name in ON_FEATURES:
        return ON_FEATURES[name](case, options)
    return (FunctionAdapter if ":" in name else MethodAdapter)(name, case, options)
