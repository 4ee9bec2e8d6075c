"""The solvers' variants, which are both tested and timed."""

import pytest

SOLVERS = {
    "dpp": {"method": "dpp"},
    "dpp-sample": {"method": "dpp", "mode": "sample"},
    "leverage": {"method": "leverage"},
    "leverage-equal": {"method": "leverage", "weighted": False},
    "herding": {"method": "herding"},
}
each_solver = pytest.mark.parametrize("options", SOLVERS.values(), ids=SOLVERS)
