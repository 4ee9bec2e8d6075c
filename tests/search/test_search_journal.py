import contextlib
import os
import resource
import shutil
import signal
import subprocess
import sys

import numpy as np
import pytest

import rankcore
from rankcore.search import Choices, Objective, Search
from tests.support import FIXTURES, ROOT
from tests.support.search_cases import SPACE, Walker, height, size


@pytest.fixture
def path(tmp_path):
    return tmp_path / "search.jsonl"


def run(journal, strategy="evolution", evaluate=height, space=SPACE, **settings):
    with Search(space, strategy, journal=journal, **{"queries": 30} | settings) as search:
        search.run(evaluate)
    return search.results


def counting(calls):
    return lambda config, fidelity=None: calls.append(config) or height(config, fidelity)


@pytest.mark.parametrize("strategy", [lambda: "evolution", lambda: "halving", Walker])
def test_a_journal_cut_anywhere_resumes_as_the_uninterrupted_search(path, strategy):
    settings = {"verify": False, "fidelities": [2], "objective": Objective(cost=size, pareto=True)}
    expected, whole = run(path, strategy(), **settings), path.read_bytes()
    line_ends = [place for place, byte in enumerate(whole) if byte == 10]
    for number, cut in enumerate(
        [0, 5, 60, *line_ends[::17], *(end + 1 for end in line_ends[::19]), *range(999, len(whole), 997)]
    ):
        path.write_bytes(whole[:cut] + b" " * (number % 2 * 100))
        told, calls = sum(line.startswith(b'{"tell"') and line.endswith(b"}") for line in whole[:cut].split(b"\n")), []
        assert run(path, strategy(), counting(calls), **settings) == expected
        assert calls == [result.arch for result in expected[told:]] and path.read_bytes() == whole


def test_a_killed_search_resumes_while_its_forked_worker_lives(path):
    script = """
import os, signal, sys
from rankcore.search import Search
from tests.support.search_cases import SPACE, height
search = Search(SPACE, "evolution", queries=30, journal=sys.argv[1])
def evaluate(config):
    if len(search.results) == 25:
        if os.fork():
            os.kill(os.getpid(), signal.SIGKILL)
        print(flush=True)
        sys.stdin.read()
        os._exit(0)
    return height(config)
search.run(evaluate)
"""
    pipes, calls = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}, []
    with subprocess.Popen([sys.executable, "-c", script, path], cwd=ROOT, **pipes) as process:
        assert process.stdout.readline() and process.wait() == -signal.SIGKILL
        assert run(path, evaluate=counting(calls)) == run(None) and len(calls) == 2 + 5


def test_pending_failed_and_added_trials_come_back(path):
    known = SPACE.from_number(0)
    with Search(SPACE, "random", journal=path) as search:
        search.add(known, -1)
        first, second, third = (search.ask() for _ in range(3))
        search.fail(second, MemoryError("é\n\ud800" * 5000))
    with Search(SPACE, "random", journal=path) as resumed:
        resumed.add(known, -1)
        assert resumed.results == search.results and len(resumed.results) == 2
        assert (resumed.ask(), resumed.ask(), resumed.ask().number) == (first, third, 4)


def test_more_queries_extend_a_finished_search_and_measured_costs_stand(path):
    rng = np.random.default_rng(0)
    objective = Objective(cost=lambda config: size(config) * rng.lognormal(0, 0.05))
    before, after = (run(path, queries=queries, objective=objective) for queries in (30, 40))
    assert after[:30] == before and len(after) == 40


def noisy(function, deviation, seed):
    rng = np.random.default_rng(seed)
    return lambda config: function(config) + rng.normal(0, deviation)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"evaluate": lambda config: -height(config)}, "evaluator"),
        ({"evaluate": lambda config: height(config) - 0.1 * size(config)}, "evaluator"),
        ({"evaluate": lambda config: height(config) if height(config) > -12 else -99}, "evaluator"),
        ({"evaluate": noisy(lambda config: -height(config), 0.05, 0)}, "evaluator"),
        ({"evaluate": lambda config: config["typo"]}, "evaluator.*KeyError"),
        ({"objective": Objective(cost=lambda config: 2 * size(config), max_cost=20)}, "cost function"),
        ({"objective": Objective(cost=noisy(lambda config: 2 * size(config), 0.1, 0), max_cost=20)}, "cost function"),
        ({"objective": Objective(cost=lambda config: size(config) + (config["a"] == 0), max_cost=20)}, "cost function"),
        ({"among": [SPACE.from_number(number) for number in range(99)]}, "among"),
    ],
)
def test_changed_functions_and_lists_are_refused(path, change, name):
    usual = {"objective": Objective(cost=size, max_cost=20)}
    run(path, **usual)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"another {name}"):
        run(path, **usual | change)
    assert path.read_bytes() == before


def test_a_loop_of_ones_own_can_verify_and_a_run_can_trust(path):
    expected = run(path)
    with Search(SPACE, "evolution", journal=path) as search, pytest.raises(ValueError, match="another evaluator"):
        search.verify(size)
    assert run(path, evaluate=pytest.fail, verify=False) == expected


@pytest.mark.parametrize("digits", [1, 9])
def test_noisy_evaluators_resume_after_a_few_evaluations(tmp_path, digits):
    calls = []
    for seed in range(40):
        blurred = noisy(height, 1, seed)
        first = run(path := tmp_path / str(seed), "random", blurred, queries=10)
        assert run(path, "random", lambda c, f=blurred: calls.append(c) or round(f(c), digits), queries=10) == first
    assert len(calls) < 3 * 40


def test_a_typo_stops_the_search_early_and_the_mended_program_finishes_it(path):
    calls = []
    with pytest.raises(ValueError, match=r"10 of 10 trials failed.*KeyError"):
        run(path, "random", lambda config: calls.append(config) or config[f"typo {config}"])
    assert len(calls) == 10
    with Search(SPACE, "random", journal=path) as search:
        assert search.ask().arch == calls[0]
    assert run(path, "random") == run(path, "random") == run(None, "random")


def test_failures_are_tried_again_unless_the_user_gave_a_reason(path):
    with Search(SPACE, "random", queries=30, journal=path) as search, pytest.warns(UserWarning, match="trials failed"):
        search.fail(search.ask(), "crashes: in the driver")
        search.run(lambda config: [lambda: 1 / 0, lambda: np.nan][config["a"]]() if config["a"] < 2 else height(config))
    with pytest.warns(UserWarning, match="1 of 30 trials failed"):
        first, *rest = run(path, "random")
    assert first.error == "crashes: in the driver" and rest == run(None, "random")[1:]


def test_repeating_the_call_gets_through_a_space_in_which_most_trials_fail():
    search = Search(SPACE, "random", queries=30)
    sound = [result.arch for result in run(None, "random")[15:]]
    with pytest.raises(ValueError, match="no winner"):
        search.run(sound.index)
    with pytest.warns(UserWarning, match="15 of 30"):
        assert search.run(sound.index).value == 14


@pytest.mark.parametrize("wrapped", [float, lambda loss: loss + 0.1, lambda loss: np.float32(100 * loss)])
@pytest.mark.filterwarnings("ignore:the winner's value")
def test_losses_are_not_maximised_and_the_mended_program_runs(path, wrapped):
    coreset = rankcore.select(np.random.default_rng(0).random((50, 4)), 5, method="uniform")

    def evaluate(config):
        return wrapped(coreset.score(np.full(5, float(size(config)))))

    with pytest.raises(ValueError, match="higher_is_better=False"):
        run(path, evaluate=evaluate)
    with Search(SPACE, "evolution", queries=30, higher_is_better=False, journal=path) as search:
        assert search.run(evaluate).value == min(result.value for result in search.results)


@contextlib.contextmanager
def files_limited_to(limit):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


@pytest.mark.parametrize("limit", range(100, 5000, 613))
def test_a_full_disk_stops_the_search_between_evaluations(path, limit):
    calls = []
    with pytest.raises(OSError, match="resumes from its journal") as error, files_limited_to(limit):
        run(path, evaluate=counting(calls))
    assert error.value.filename == os.fspath(path)
    assert run(path, evaluate=counting(calls), verify=False) == run(None) and len(calls) == 30


def test_a_second_writer_is_refused_until_the_first_closes(path):
    with Search(SPACE, "evolution", journal=path) as search:
        trial = search.ask()
        (link := path.with_name("link")).symlink_to(path)
        for name in path, link:
            with pytest.raises(ValueError, match="another search is writing"):
                run(name)
    with pytest.raises(ValueError, match="is closed"):
        search.tell(trial, 1)
    assert run(path) == run(None)


@pytest.mark.parametrize(
    ("change", "name"),
    [
        ({"seed": 1}, "seed"),
        ({"strategy": "random"}, "strategy"),
        ({"population": 5}, "options"),
        ({"label": "other data"}, "label"),
        ({"space": Choices({name: range(6) for name in "abcde"})}, "space"),
        ({"objective": Objective(higher_is_better=False)}, "higher_is_better"),
    ],
)
def test_the_journal_of_another_search_is_refused_unchanged(path, change, name):
    run(path, queries=3)
    before = path.read_bytes()
    with pytest.raises(ValueError, match=f"made with another {name}"):
        run(path, **change)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda text: "my notes", "not a search journal"),
        (lambda text: " " * 99 + "my notes", "not a search journal"),
        (lambda text: '{"format": 1}\n', "not a search journal"),
        (lambda text: text.replace('"version": 2', '"version": 3'), "version 3"),
        (lambda text: text.replace('"version": 2', '"version": 1'), "line 1 .* is damaged"),
        (lambda text: text.replace('"value": -', '"value": ', 1), "line 3 .* is damaged"),
        (lambda text: text.replace('null, "crc"', 'null, "other"', 1), "line 2 .* is damaged"),
        (lambda text: text.replace('{"tell": 0', '{"te'), "line 3 .* is damaged"),
        (lambda text: text.replace('{"tell": 1', '{"tell": 0'), "line 5 .* is damaged"),
        (lambda text: text.replace('{"ask": 1', '{"ask": 7'), "line 4 .* is damaged"),
    ],
)
def test_foreign_and_damaged_files_are_refused_unchanged(path, edit, message):
    run(path, queries=3)
    path.write_text(text := edit(path.read_text()))
    for _ in range(2):  # The first refusal must not keep the lock.
        with pytest.raises(ValueError, match=message):
            run(path)
    assert path.read_text() == text


def test_a_refused_search_leaves_no_journal(path):
    with pytest.raises(ValueError, match="fidelities"):
        run(path, "halving")
    assert not path.exists()


@pytest.mark.parametrize("version", [1, 2])
def test_every_version_opens_whole(path, version):
    shutil.copy(FIXTURES / f"search_journal_v{version}.jsonl", path)
    objective = Objective(cost=size, max_cost=15)
    with Search(
        SPACE, "halving", fidelities=[2], objective=objective, seed=3, label="hill", journal=path, factor=2
    ) as search:
        held = [(result.number, result.fidelity, result.value, result.cost, result.error) for result in search.results]
        assert held == [(0, None, -1.5, 6, None), (2, 2, 0.25, 12, None), (1, 2, None, 10, "out of memory")]
        assert dict(search.best.arch) == dict.fromkeys("abcde", 1)
        assert search.ask().number == 3 and search.history.asked == 4


def test_version_1_is_refused_for_a_list_that_lacks_its_trials(path):
    shutil.copy(FIXTURES / "search_journal_v1.jsonl", path)
    settings = {"fidelities": [2], "objective": Objective(cost=size, max_cost=15), "seed": 3, "label": "hill"}
    with pytest.raises(ValueError, match="another among"):
        run(path, "halving", among=[SPACE.from_number(0)], factor=2, **settings)
