import functools

import apricot
import pytest


@pytest.fixture(scope="package", autouse=True)
def compile_apricot_once():
    """It compiles its kernels again in every fit. Their last three arguments are parallel, fastmath and cache."""
    functions = apricot.functions
    with pytest.MonkeyPatch.context() as patch:
        for module in functions.featureBased, functions.facilityLocation, functions.maxCoverage, functions.graphCut:
            for name in dir(module):
                if name.startswith("calculate_gains"):
                    cached = functools.cache(getattr(module, name))
                    patch.setattr(module, name, lambda *given, cached=cached: cached(*given[:-3], False, *given[-2:]))
        yield
