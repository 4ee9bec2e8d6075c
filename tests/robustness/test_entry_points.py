"""Odd and bad input, for the calls and commands that `test_contract.py` does not reach."""

import functools
import json
import math
import subprocess
import sys
import warnings

import ml_dtypes
import numpy as np
import pandas as pd
import pytest

import rankcore
from rankcore.assessment import bounds, objectives, sizing
from rankcore.assessment.costs import Costs, break_even
from rankcore.assessment.cross_validation import CrossValidation
from rankcore.cli import main
from rankcore.search import Objective, Search
from rankcore.search.coreset_loop import search_on_coreset
from tests.support.mutation import is_deliberate
from tests.support.search_cases import SPACE, height, size
from tests.support.sharded import save_npy
from tests.support.synthetic import cross_entropies, errors

pytest.importorskip("jinja2")
pytest.importorskip("matplotlib")
from rankcore.assessment.report import page

N, PROBES = 200, 6
LOSSES, ERRORS = cross_entropies(N, PROBES), errors(N, PROBES)
QUICK = {"splits": 4}
TEMPLATE = functools.cache(page._template)


def figures(assessment):
    return [assessment.kendall_distance, assessment.uniform_kendall_distance, assessment.worth]


def assess(losses, size, folder, **options):
    return figures(rankcore.assess(losses, size, **QUICK, **options))


def report(losses, size, folder, **options):
    findings = page.write_report(losses, size, folder / "page.html", sizes=[], baselines=[], **QUICK, **options)
    return figures(findings.assessment)


def target_tau(losses, size, folder, **options):
    return rankcore.select(losses, target_tau=0.3, method="uniform", **options).indices.tolist()


def shards(losses, size, folder, **options):
    (folder := folder / f"shards-{len(list(folder.iterdir()))}").mkdir()
    return rankcore.select(save_npy(folder, np.asarray(losses), [len(losses) // 3]), size, **options).indices.tolist()


@pytest.fixture(autouse=True)
def quickly(monkeypatch):
    """A report without its drawings, and a search for a size with fewer splits."""
    monkeypatch.setattr(
        sizing, "CrossValidation", lambda request, groups, _, bar: CrossValidation(request, groups, 12, bar)
    )
    monkeypatch.setattr(page, "_figures", lambda _: dict.fromkeys(["all", "scores", "margins", "cost", "classes"]))
    monkeypatch.setattr(page, "_inline_svg", lambda *_: "")
    monkeypatch.setattr(page, "_template", TEMPLATE)


@pytest.fixture(params=[assess, report, target_tau, shards])
def call(request, tmp_path):
    return lambda losses, size=20, **options: request.param(losses, size, tmp_path, **options)


def test_equal_values_give_equal_results(call, tmp_path):
    np.save(tmp_path / "losses.npy", ERRORS)
    forms = [ERRORS.astype(dtype) for dtype in (bool, "i8", "f2", ml_dtypes.bfloat16)]
    forms += [ERRORS.tolist(), pd.DataFrame(ERRORS, columns=list("abcdef")), np.asfortranarray(ERRORS)]
    forms += [np.load(tmp_path / "losses.npy", mmap_mode="r"), np.repeat(ERRORS, 2, 0)[::2]]
    expected = call(ERRORS.astype("f4"))
    for losses in forms:
        assert call(losses) == pytest.approx(expected, rel=1e-9)
    assert call(1 - ERRORS, higher_is_better=True) == pytest.approx(expected, rel=1e-9)


def test_a_tensor_that_requires_grad(tmp_path):
    tensor = pytest.importorskip("torch").tensor(LOSSES, requires_grad=True)
    for call in assess, report, target_tau:
        assert call(tensor, 20, tmp_path) == call(LOSSES, 20, tmp_path)


def test_scale_does_not_matter(call):
    expected = call(wide := LOSSES.astype("f8") - 1)
    for factor in 2.0**-27, 2.0**27:
        assert call(wide * factor) == pytest.approx(expected, rel=1e-6)


def test_named_axes(tmp_path):
    for call in assess, report, target_tau:
        expected = call(ERRORS, 20, tmp_path)
        assert call(ERRORS.T, 20, tmp_path, example_axis=1) == pytest.approx(expected)
        assert call(np.stack([ERRORS] * 2, 2), 20, tmp_path, third_axis="seeds") == pytest.approx(expected)


@pytest.mark.parametrize(
    ("losses", "size"),
    [
        (LOSSES, 1),
        (LOSSES, N),
        (np.tile(LOSSES[0], (N, 1)), 20),
        (np.tile(LOSSES[:, :3], (1, 2)), 20),
        (np.vstack([np.zeros((N - 5, PROBES)), LOSSES[:5]]), 20),
    ],
    ids=["size 1", "size n", "equal rows", "twin probes", "few informative rows"],
)
@pytest.mark.parametrize("call", [assess, report, shards], indirect=True)
def test_degenerate_input_gives_finite_results(call, losses, size):
    assert np.isfinite(call(losses, size)).all()


def with_cell(value):
    losses = LOSSES.copy()
    losses[150, 3] = losses[199, 0] = value
    return losses


BAD_MATRICES = {
    "NaN": (with_cell(np.nan), "NaN.* row 150, column 3"),
    "infinity": (with_cell(-np.inf), "infinite.* row 150, column 3"),
    "one probe": (LOSSES[:, :1], "one probe"),
    "empty": (LOSSES[:0], "empty"),
    "1-D": (LOSSES[:, 0], "shape"),
    "transposed": (LOSSES.T, "probably transposed"),
    "3-D": (LOSSES.reshape(N, 3, 2), "third_axis"),
    "text": (LOSSES.astype(str), "real numbers"),
}


def test_bad_matrices_are_refused(call, tmp_path):
    for losses, cause in BAD_MATRICES.values():
        with pytest.raises((ValueError, TypeError), match=cause):
            call(losses, 2)
    assert not list(tmp_path.glob("*.html"))


@pytest.mark.parametrize("call", [assess, report, target_tau], indirect=True)
def test_what_cannot_be_cross_validated_is_refused_at_once(call):
    for losses, cause in [
        (np.zeros((N, PROBES)), "same|differ"),
        (LOSSES[:, :3], "at least 4"),
        (np.broadcast_to(0.0, (10**9, 20_000)), "limit is 16,384"),
    ]:
        with pytest.raises(ValueError, match=cause):
            call(losses)


CORESET = rankcore.select(LOSSES, 50, method="uniform", loss_kind="error")
SUBSET, SCORES, COSTS = LOSSES[CORESET.indices], LOSSES.mean(0), np.arange(PROBES) + 1.0
RANGE = {"loss_range": (0, 1)}


def searched(**arguments):
    with Search(**arguments) as search:
        return search.run(height).value


def losses_of(arch, coreset):
    return LOSSES[slice(None) if coreset is None else coreset.indices, arch["a"]]


# Each call, with sound arguments. Every one of those is then replaced by each odd value in turn.
CALLS = {
    "assess": (
        lambda **given: figures(rankcore.assess(**given)),
        {"losses": ERRORS, "size": 9, "method": "uniform", "splits": 4, "groups": range(PROBES), "seed": 1},
    ),
    "assess_sizes": (lambda sizes: len(rankcore.assess_sizes(ERRORS, sizes, **QUICK)), {"sizes": [9]}),
    "target_tau": (lambda **given: len(rankcore.select(ERRORS, method="uniform", **given)), {"target_tau": 0.3}),
    "report": (
        lambda **given: page.write_report(ERRORS, method="uniform", **QUICK, **given).against_full.overhead,
        {
            "size": 9,
            "path": "page.html",
            "labels": np.arange(N) % 3,
            "costs": Costs(evaluation=1),
            "sizes": [],
            "baselines": [],
        },
    ),
    "compare": (
        lambda **given: CORESET.compare(**given).margin,
        {"first": SUBSET[:, 0], "second": SUBSET[:, 1], "confidence": 0.8, "reference": LOSSES},
    ),
    "rank": (lambda **given: CORESET.rank(**given).scores, {"losses": SUBSET, "confidence": 0.9}),
    "measure_deviation": (
        lambda **given: bounds.measure_deviation(**given).epsilon,
        {"subset_scores": SCORES, "full_scores": SCORES + 0.1, "centre": True},
    ),
    "guarantee": (lambda **given: bounds.guarantee(**given).epsilon, {"coreset": CORESET, "models": 9, **RANGE}),
    "deviation_bound": (bounds.deviation_bound, {"size": 9, "models": 9, "examples": 99, "confidence": 0.9, **RANGE}),
    "sufficient_size": (bounds.sufficient_size, {"epsilon": 0.1, "pseudo_dimension": 9, "confidence": 0.9, **RANGE}),
    "necessary_size": (bounds.necessary_size, {"epsilon": 0.1, "pseudo_dimension": 9, "confidence": 0.9, **RANGE}),
    "tradeoff": (
        lambda **given: objectives.tradeoff(**given).values,
        {"scores": SCORES, "costs": COSTS, "weight": 0.1, "epsilon": 0.1},
    ),
    "best_feasible": (
        lambda **given: objectives.best_feasible(**given).regret_bound,
        {"scores": SCORES, "costs": COSTS, "limit": 3, "epsilon": 0.1},
    ),
    "pareto_front": (
        lambda **given: objectives.pareto_front(**given).models,
        {"scores": SCORES, "costs": COSTS, "epsilon": 0.1, "higher_is_better": True},
    ),
    "break_even": (
        lambda evaluation, **given: break_even(Costs(evaluation=evaluation), **given).overhead,
        {"evaluation": 0.1, "examples": 99, "size": 9, "probes": 4, "worth": 2},
    ),
    "Objective": (
        lambda **given: searched(space=SPACE, strategy="random", queries=2, objective=Objective(**given)),
        {"cost": size, "cost_weight": 0.1, "max_cost": 20, "higher_is_better": True},
    ),
    "Search": (
        searched,
        {
            "space": SPACE,
            "strategy": "evolution",
            "queries": 2,
            "seed": 1,
            "fidelities": [1],
            "journal": "j",
            "among": [SPACE.from_number(1)],
            "population": 5,
        },
    ),
    "search_on_coreset": (
        lambda **given: search_on_coreset(SPACE, strategy="random", **given).best.value,
        {
            "losses": losses_of,
            "queries": 4,
            "size": 5,
            "probes": 2,
            "confidence": 0.9,
            "tolerance": 0.01,
            "call_cost": 5,
            "journal": "j",
        },
    ),
}
ODD_VALUES = [-1, 0, 0.5, math.nan, math.inf, 10**400, True, 1j, "", "text", b"x", [], [math.nan], [[1, 2]], object()]


@pytest.mark.parametrize(("function", "sound"), CALLS.values(), ids=CALLS)
def test_an_odd_argument_works_or_is_refused_on_purpose(function, sound, tmp_path, monkeypatch):
    faults = []
    for number, change in enumerate([{}, *({name: value} for name in sound for value in ODD_VALUES)]):
        (folder := tmp_path / str(number)).mkdir()
        monkeypatch.chdir(folder)
        try:
            with warnings.catch_warnings(action="ignore", category=UserWarning):
                assert np.isfinite(function(**sound | change)).all()
        except Exception as error:
            is_no_path = isinstance(error, TypeError) and "os.PathLike" in str(error)
            if not (change and (is_no_path or is_deliberate(error)) and not any(folder.iterdir())):
                faults.append(f"{change!r:.50}: {error!r:.150}")
    assert not faults, "\n".join(faults)


TABLE = pd.DataFrame(ERRORS * 0.5, columns=list("abcdef"))
MESSY_TABLES = {
    "ids": TABLE.assign(id=np.arange(N) + 1000).to_csv(index=False),
    "index": TABLE.to_csv(),
    "semicolons and decimal commas": TABLE.to_csv(index=False, sep=";", decimal=","),
    "BOM, title and empty rows": "\ufeffOur losses\n\n" + TABLE.to_csv(index=False) + "\n\n",
}
COMMANDS = {
    "assess": ["assess", "--size", "20", "--splits", "4"],
    "report": [
        "report",
        "--size",
        "20",
        "--splits",
        "4",
        "--other-size=20",
        "--baseline=uniform",
        "--output",
        "out.html",
    ],
    "target-tau": ["select", "--target-tau", "0.3", "--method", "uniform", "--output", "out.npz"],
}


@pytest.mark.parametrize("command", COMMANDS.values(), ids=COMMANDS)
def test_commands_read_messy_tables_and_refuse_in_one_line(command, tmp_path, monkeypatch, capsys):
    def run(name, content):
        (tmp_path / name).write_bytes(content)
        return main([*command, name, "--json"]), *capsys.readouterr()

    def result(text):
        status, output, _ = run("losses.csv", text.encode())
        return status, {key: value for key, value in json.loads(output).items() if key != "example_ids"}

    monkeypatch.chdir(tmp_path)
    np.save("nan.npy", with_cell(np.nan))
    np.save("objects.npy", LOSSES.astype(object))
    np.savez("whole.npz", losses=LOSSES)
    whole = (tmp_path / "whole.npz").read_bytes()
    files = {name: (tmp_path / name).read_bytes() for name in ("nan.npy", "objects.npy")}
    files |= {"cut.npz": whole[:-9], "foreign.parquet": b"notes", "empty.csv": b"", "cut.npy": files["nan.npy"][:-9]}
    for name, content in files.items():
        status, output, error = run(name, content)
        assert (status, output, error.count("\n")) == (1, "", 1) and not list(tmp_path.glob("out.*"))
    clean = result(TABLE.to_csv(index=False))
    assert all(result(text) == clean for text in MESSY_TABLES.values())


def test_the_store_and_the_journal_import_without_posix():
    code = """if True:
        import os, sys, numpy, random, threading, logging
        sys.modules["fcntl"] = sys.modules["resource"] = None
        del os.register_at_fork, os.pread, os.pwrite, os.sched_getaffinity
        import rankcore.search, rankcore.store.writer
        rankcore.select(numpy.eye(9), 3)
    """
    subprocess.run([sys.executable, "-c", code], check=True)
