"""Times the public calls that take a loss matrix, or its results, on a small, a tall and a wide one.

A read is one `losses.max()`. Each call runs in a forked process, which is stopped after `--limit` seconds.
"""

import argparse
import multiprocessing
import re
import signal
import sys
import tempfile
import time
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

import rankcore
from rankcore import apricot, metrics
from rankcore._methods import METHODS
from rankcore.assessment import bounds, describe, objectives, write_report
from rankcore.bench.synthetic import cross_entropies

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.support.harness_logs import write_run

SHAPES = {"small": (2000, 16), "tall": (1_000_000, 32), "wide": (14_000, 1000)}
SIZE = 300
LOGGED_CELLS = 100_000  # A harness writes about a kilobyte for each.


class Case:
    """The inputs of one shape. Each is made on first use, outside the time."""

    def __init__(self, losses, folder):
        self.losses, self.folder, (self.n, self.probes) = losses, folder, losses.shape
        self.rng = np.random.default_rng(0)
        self.classes, self.amounts = self.rng.integers(20, size=self.n), self.rng.uniform(1, 3, self.n)
        self.means = losses.mean(0)

    def select(self, **options):
        return partial(rankcore.select, self.losses, SIZE, **options)

    @cached_property
    def coreset(self):
        return self.select(tasks=self.classes % 4)()

    @cached_property
    def subset(self):
        return self.losses[self.coreset.indices]

    @cached_property
    def frame(self):
        return pd.DataFrame(self.losses, columns=[f"net{at}" for at in range(self.probes)])

    def with_ids(self):
        return self.frame.assign(id=[f"item{row}" for row in range(self.n)])

    def with_gaps(self):
        return np.where(self.rng.random(self.losses.shape, np.float32) < 0.1, np.nan, self.losses)

    def long_table(self):
        return self.frame.reset_index(names="id").melt("id", var_name="model", value_name="loss")

    def written(self, name, write):
        write(self.folder / name)
        return self.folder / name

    def csv(self, path):
        import pyarrow as pa
        import pyarrow.csv

        pyarrow.csv.write_csv(pa.table(self.frame), path)

    def logs(self, path):
        for at, column in enumerate(self.losses[: LOGGED_CELLS // self.probes].T):
            write_run(path, f"net{at}", {"task": (column < 0.7).astype(float)})

    def stream(self):
        selector = rankcore.StreamingSelector(SIZE, objective="split", pairs=64)
        for chunk in np.array_split(self.losses, 10):
            selector.partial_fit(chunk)
        return selector.result()

    def race(self, **options):
        columns = np.ascontiguousarray(self.losses.T)
        return partial(rankcore.race, lambda at, rows: columns[at][rows], range(self.probes), self.n, **options)

    def by_ids(self):
        frame = self.with_ids()
        return partial(rankcore.select(frame, SIZE).score, frame)

    def metric(self, name):
        truth = self.classes[self.coreset.indices]
        return partial(self.coreset.metric(name, truth).interval, np.where(self.subset[:, 0] < 0.7, truth, 0))


NEEDS = {"stratified": lambda c: {"labels": c.classes}, "gradient-matching": lambda c: {"gradients": c.losses}}
# Each takes a case, and returns the call to time.
CALLS = {
    **{
        f"select {name}": lambda c, name=name: c.select(method=name, **NEEDS.get(name, lambda _: {})(c))
        for name in METHODS
    },
    "select greedy, split": lambda c: c.select(method="greedy", objective="split"),
    "select dpp, sample": lambda c: c.select(method="dpp", mode="sample"),
    "select tasks": lambda c: c.select(tasks=c.classes, aggregate="macro"),
    "select example_weights": lambda c: c.select(example_weights=c.amounts),
    "select budget": lambda c: partial(rankcore.select, c.losses, costs=c.amounts, budget=2 * SIZE),
    "select allow_missing": lambda c: partial(rankcore.select, c.with_gaps(), SIZE, allow_missing=True),
    "select target_tau": lambda c: partial(rankcore.select, c.losses, target_tau=0.8),
    "select DataFrame": lambda c: partial(rankcore.select, c.frame, SIZE),
    "select DataFrame, text ids": lambda c: partial(rankcore.select, c.with_ids(), SIZE),
    "select long table": lambda c: partial(rankcore.select, c.long_table(), SIZE),
    "select_shared": lambda c: partial(rankcore.select_shared, np.hsplit(c.losses, 2), SIZE),
    "select_per_fidelity": lambda c: partial(rankcore.select_per_fidelity, np.hsplit(c.losses, 2), SIZE),
    "refine": lambda c: partial(rankcore.refine, c.select()(), c.losses, size=2 * SIZE, keep=True),
    "marginal_gains": lambda c: partial(rankcore.marginal_gains, c.losses, range(SIZE), pairs=64),
    "StreamingSelector": lambda c: c.stream,
    "assess": lambda c: partial(rankcore.assess, c.losses, SIZE),
    "assess tasks": lambda c: partial(rankcore.assess, c.losses, SIZE, tasks=c.classes, aggregate="macro"),
    "assess_sizes": lambda c: partial(rankcore.assess_sizes, c.losses, [100, SIZE, 1000]),
    "describe": lambda c: partial(describe, rankcore.assess(c.losses, SIZE)),
    "write_report": lambda c: partial(write_report, c.losses, SIZE, c.folder / "report.html"),
    "score": lambda c: partial(c.coreset.score, c.subset),
    "score by ids": lambda c: c.by_ids(),
    "score_by_task": lambda c: partial(c.coreset.score_by_task, c.subset),
    "interval": lambda c: partial(c.coreset.interval, c.subset),
    "compare": lambda c: partial(c.coreset.compare, *c.subset.T[:2]),
    "compare, reference": lambda c: partial(c.coreset.compare, *c.subset.T[:2], reference=c.losses),
    "rank": lambda c: partial(c.coreset.rank, c.subset),
    "metric macro_f1": lambda c: c.metric("macro_f1"),
    "save": lambda c: partial(c.coreset.save, c.folder / "coreset.npz"),
    "load": lambda c: partial(rankcore.load, c.written("coreset.npz", c.coreset.save)),
    "export": lambda c: partial(c.coreset.export, c.folder / "coreset.csv"),
    "race": lambda c: c.race(),
    "race, probes": lambda c: c.race(probes=c.losses[:, ::2]),
    "read_losses .npz": lambda c: partial(rankcore.read_losses, c.written("a.npz", partial(np.savez, losses=c.losses))),
    "read_losses .parquet": lambda c: partial(rankcore.read_losses, c.written("a.parquet", c.frame.to_parquet)),
    "read_losses .csv": lambda c: partial(rankcore.read_losses, c.written("a.csv", c.csv)),
    "read_losses logs": lambda c: partial(rankcore.read_losses, c.written("logs", c.logs)),
    **{
        name: lambda c, name=name: partial(getattr(metrics, name), *c.losses.T[:2])
        for name in ("kendall_tau", "kendall_distance", "sign_accuracy", "spearman")
    },
    "top_k_overlap": lambda c: partial(metrics.top_k_overlap, *c.losses.T[:2], SIZE),
    "measure_deviation": lambda c: partial(bounds.measure_deviation, c.subset.mean(0), c.means),
    "close_pairs": lambda c: partial(bounds.close_pairs, c.means, 0.01),
    "pareto_front": lambda c: partial(objectives.pareto_front, c.losses[:, 0], c.amounts, epsilon=0.01),
    "preserved": lambda c: partial(objectives.preserved, c.subset.mean(0), c.means, c.amounts[: c.probes]),
    **{
        name: lambda c, name=name: partial(getattr(apricot, name)(SIZE).fit, (c.losses > 1).astype(np.float32))
        for name in ("FeatureBasedSelection", "MaxCoverageSelection")
    },
}


def best_seconds(call, cpu_time):
    times, clock = [], time.process_time if cpu_time else time.perf_counter
    while len(times) < 5 and sum(times) < 1:
        start = clock()
        call()
        times.append(clock() - start)
    return min(times)


def measure(prepare, case, cpu_time, limit, sender):
    try:
        call = prepare(case)
        signal.setitimer(signal.ITIMER_REAL, 0 if cpu_time else limit)
        sender.send(best_seconds(call, cpu_time))
    except ValueError as refusal:
        sender.send(f"refused: {refusal}"[:24])


def outcome(prepare, losses, cpu_time, limit):
    context = multiprocessing.get_context("fork")
    receiver, sender = context.Pipe(duplex=False)
    with tempfile.TemporaryDirectory() as folder:
        child = context.Process(target=measure, args=(prepare, Case(losses, Path(folder)), cpu_time, limit, sender))
        child.start()
        child.join()
    if child.exitcode == -signal.SIGALRM:
        return f"over {limit:g} s"
    return "failed" if child.exitcode else receiver.recv()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pattern", nargs="?", default="", help="only the calls that match it")
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    parser.add_argument("--limit", type=float, default=20)
    parser.add_argument(
        "--cpu-time", action="store_true", help="for a busy machine, with no limit; set OMP_NUM_THREADS=1"
    )
    options = parser.parse_args()
    matrices = [cross_entropies(*SHAPES[name]) for name in options.shapes]
    reads = [best_seconds(losses.max, options.cpu_time) for losses in matrices]
    print(f"{'ms (reads)':28}" + "".join(f"{name} {SHAPES[name]}".rjust(26) for name in options.shapes))
    for name in filter(partial(re.search, options.pattern), CALLS):
        results = [outcome(CALLS[name], losses, options.cpu_time, options.limit) for losses in matrices]
        cells = (
            each if isinstance(each, str) else f"{each * 1e3:,.1f} ({each / read:,.0f})"
            for each, read in zip(results, reads, strict=True)
        )
        print(f"{name:28}" + "".join(cell.rjust(26) for cell in cells), flush=True)


if __name__ == "__main__":
    main()
