"""Prints the bias, coverage and ranking of metrics that are not means, as a Markdown table.

Each run selects from 32 probes, and estimates the metric of 24 other models. The data are the Fashion-MNIST results in
RANKCORE_DATA: predicted classes and cross-entropies, which do not come with the package. Classes are thinned to make
them uneven. The plain metric on a uniform sample is the baseline. Bias and reach, which is half of an interval's width,
are in standard errors.
"""

import argparse

import numpy as np

import rankcore
from held_out import data_file
from rankcore._coreset.measures import measure_of
from rankcore.metrics import kendall_distance

PROBES, CANDIDATES = 32, 24
THINNINGS = {
    "classes thinned by up to 30": np.geomspace(1, 1 / 30, 10),
    "five classes thinned by 20": np.tile([1, 0.05], 5),
    "the other five by 50": np.tile([0.02, 1], 5),
}


def cases(rng):
    """Each is a name, a metric, the truth, and the models' outputs and losses."""
    file = np.load(data_file("special/fashion_predictions.npz"))
    labels, predictions = file["labels"], file["predictions"]
    for name, kept in THINNINGS.items():
        rows = rng.random(len(labels)) < kept[labels]
        for metric in "macro_f1", "balanced_accuracy":
            yield name, metric, labels[rows], predictions[rows], predictions[rows] != labels[rows, None]

    file = np.load(data_file("fashion_cross_entropy.npz"))
    labels, entropies = file["labels"], file["losses"].astype(np.float64)
    for name, positive in {"half are positive": labels < 5, "3% are positive": labels == 6}.items():
        rows = (rng.random(len(labels)) < 0.28) | ~positive | (positive.mean() > 0.3)
        # Only the probability of the right class is stored, so all the rest counts for the wrong side.
        scores = np.where(positive[:, None], np.exp(-entropies), 1 - np.exp(-entropies))
        yield name, "auc", positive[rows], scores[rows], entropies[rows]

    # Runs of images stand for documents, and single images for their tokens.
    starts = np.append(0, np.cumsum(np.rint(10 ** rng.random(len(labels))).astype(int)))
    starts = starts[starts < len(labels)]
    lengths, sums = np.diff(starts, append=len(labels)), np.add.reduceat(entropies, starts)
    yield "lengths vary tenfold", "perplexity", lengths, sums, sums / lengths[:, None]


def plain(metric, truth, outputs):
    return [measure_of(metric, truth, column).value(np.full(len(truth), 1 / len(truth))) for column in outputs.T]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=500)
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1, help="of the thinning and the candidates")
    arguments = parser.parse_args()
    rng, size = np.random.default_rng([arguments.seed, 1]), arguments.size
    print(
        "| metric | data | selected with | bias / error | worst model | covered | reach / error | flipped | uniform |"
    )
    print("|---|---|---|---|---|---|---|---|---|")
    for name, metric, truth, outputs, losses in cases(rng):
        candidates, others = np.split(rng.permutation(outputs.shape[1]), [CANDIDATES])
        outputs = outputs[:, candidates]
        full = np.array(plain(metric, truth, outputs))
        draws = (rng.choice(len(truth), size, replace=False) for _ in range(arguments.runs))
        uniform = np.mean([kendall_distance(plain(metric, truth[rows], outputs[rows]), full) for rows in draws])
        designs = {"defaults": {}} | ({} if metric == "perplexity" else {"`tasks=labels`": {"tasks": truth}})
        for design, options in designs.items():
            results = []
            for seed in range(arguments.runs):
                coreset = rankcore.select(losses[:, rng.permutation(others)[:PROBES]], size, seed=seed, **options)
                scorer = coreset.metric(metric, truth[coreset.indices])
                results.append([(scorer.score(each), *scorer.interval(each)) for each in outputs[coreset.indices].T])
            scores, low, high = np.moveaxis(results, 2, 0)
            bias, reach = np.abs(scores.mean(0) - full) / scores.std(0), (high - low).mean(0) / 2 / scores.std(0)
            covered = np.mean((low <= full) & (full <= high))
            wrong = np.mean([kendall_distance(each, full) for each in scores])
            cells = f"{bias.mean():.2f} | {bias.max():.2f} | {covered:.1%} | {reach.mean():.1f} | {wrong:.1%}"
            print(f"| {metric} | {name} | {design} | {cells} | {uniform:.1%} |", flush=True)


if __name__ == "__main__":
    main()
