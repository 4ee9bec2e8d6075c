"""Each benchmark times rankcore beside a baseline in the same run, and reports the ratio. None fails on a time."""

import timeit

import pytest

from tests.support.synthetic import stacked

RATIOS = []


def best_seconds(call, rounds):
    return min(timeit.repeat(call, number=1, repeat=rounds))


@pytest.fixture
def record(request):
    return lambda text: RATIOS.append(f"{request.node.name:75}{text}")


@pytest.fixture
def race(benchmark, record):
    """Times both sides, each at its best of several rounds, and returns our result."""

    def run(ours, theirs, name, rounds=5, their_rounds=None):
        other = best_seconds(theirs, their_rounds or rounds)
        result = benchmark.pedantic(ours, rounds=rounds, warmup_rounds=1)
        own = benchmark.stats["min"]
        benchmark.extra_info[name] = other
        ratio = f"{other / own:.1f} times faster than" if other > own else f"{own / other:.2f} times as long as"
        record(f"{own * 1e3:9.1f} ms, {ratio} {name} ({other * 1e3:.1f} ms)")
        return result

    return run


@pytest.fixture(scope="module")
def large():
    return stacked(10_000_000, 64)


def pytest_terminal_summary(terminalreporter):
    terminalreporter.section("ratios")
    for line in RATIOS:
        terminalreporter.line(line)
