import math
import subprocess
import sys
import warnings
from collections import Counter

import numpy as np
import pytest

import rankcore
from rankcore.search import SPACES, Choices, Objective, Search, Space, Strategy, best_so_far, plot_search
from tests.support.search_cases import SPACE, height, size


def finished(strategy="evolution", evaluate=height, space=SPACE, **settings):
    search = Search(space, strategy, **{"queries": 60} | settings)
    search.run(evaluate)
    return search


@pytest.fixture(params=["random", "evolution", "halving"])
def strategy(request):
    return request.param


@pytest.mark.parametrize("name", SPACES)
def test_every_query_goes_to_a_new_valid_architecture(strategy, name):
    space, seen = SPACES[name](), []

    def evaluate(arch, fidelity=None):
        seen.append((space.key(arch), fidelity))
        assert space.can_learn(arch)
        return space.encode(arch)[::3].sum()

    search = finished(strategy, evaluate, space, queries=40, fidelities=[1])
    assert len(set(seen)) == len(seen) == 40
    assert search.best.value == max(result.value for result in search.results if result.fidelity is None)


def test_the_seed_decides_the_search(strategy):
    first, again, other = (finished(strategy, fidelities=[1], seed=seed).results for seed in (1, 1, 2))
    assert first == again != other


def test_a_small_space_is_used_up_and_the_search_ends(strategy):
    space = Choices({"a": range(6), "b": range(6)}, valid=lambda config: config["a"] != config["b"])
    search = finished(strategy, space=space, queries=500, fidelities=[1])
    assert len(search.top(500)) == 30 and search.ask() is None


def test_batches_may_be_told_in_any_order(strategy):
    search = Search(SPACE, strategy, queries=50, fidelities=[1, 4])
    while batch := [trial for _ in range(8) if (trial := search.ask())]:
        for trial in reversed(batch):
            search.tell(trial, height(trial.arch, trial.fidelity))
    assert len({(result.arch, result.fidelity) for result in search.results}) == 50 and search.best


def test_evolution_and_halving_beat_random_search():
    def mean_best(strategy, **settings):
        return np.mean([finished(strategy, seed=seed, **settings).best.value for seed in range(6)])

    assert mean_best("evolution", queries=100) > mean_best("random", queries=100) + 1
    # Halving's 14 full evaluations are the only dear ones.
    assert mean_best("halving", queries=56, fidelities=[4]) > mean_best("random", queries=14) + 1


def test_halving_promotes_each_rungs_best_third():
    results = finished("halving", queries=39, fidelities=[4, 1]).results
    assert Counter(result.fidelity for result in results) == {1: 27, 4: 9, None: 3}
    for below, rung in (1, 4), (4, None):
        ranked = sorted((result for result in results if result.fidelity == below), key=lambda result: -result.value)
        assert [r.arch for r in results if r.fidelity == rung] == [r.arch for r in ranked[: len(ranked) // 3]]


@pytest.mark.parametrize("queries", range(1, 9))
def test_halving_always_ends_with_a_full_evaluation(queries):
    assert finished("halving", queries=queries, fidelities=[1, 2, 3], candidates=9).best.fidelity is None


def test_isomorphic_invalid_and_endless_proposals_cost_no_query():
    space = SPACES["nasbench101"]()
    cell, twin = space.parse("maxpool3x3|0-1,1-2"), space.parse("conv3x3-bn-relu,maxpool3x3|0-2,2-3")

    class Stubborn(Strategy):
        def propose(self, history, rng):
            while True:
                yield from ("no cell", cell, twin)

    archs = [result.arch for result in finished(Stubborn(), lambda arch: 0, space, queries=3).results]
    assert archs[0] == cell and len({space.key(arch) for arch in archs}) == 3


def test_failures_are_recorded_and_the_search_goes_on(strategy):
    def evaluate(config, fidelity=None):
        return [lambda: 1 / 0, lambda: math.nan, lambda: None, lambda: 3, lambda: 4][config["a"]]()

    with pytest.warns(UserWarning, match="of 60 trials failed"):
        search = finished(strategy, evaluate, fidelities=[1])
    for result in search.results:
        cause = ["ZeroDivisionError (test_search.py:", "the value is nan", "must be a number", None, None][
            result.arch["a"]
        ]
        assert result.error is None if cause is None else cause in result.error and result.value is None
    assert len(search.results) == 60 and search.best.value == 4
    with pytest.raises(ValueError, match=r"no winner: 10 of 10 .*KeyError"):
        finished(strategy, lambda config, fidelity=None: config["typo"], fidelities=[1])


def test_an_interrupted_run_takes_up_its_trial_again():
    search, calls = Search(SPACE, "random", queries=5), []

    def evaluate(config):
        calls.append(config)
        if len(calls) == 3:
            raise KeyboardInterrupt
        return height(config)

    with pytest.raises(KeyboardInterrupt):
        search.run(evaluate)
    search.run(evaluate)
    assert search.results == finished("random", queries=5).results


def test_known_results_count_once_and_steer_the_search():
    search, peak = Search(SPACE, "evolution", queries=2, population=1), SPACE.config(a=3, b=3, c=3, d=3, e=3)
    assert search.add(peak, 0) == search.add(peak, 9) == search.best
    assert sum(value != 3 for value in search.ask().arch.values()) == 1
    assert search.ask() is None


def test_lower_can_be_better():
    lowest = finished(evaluate=lambda config: -height(config), objective=Objective(higher_is_better=False))
    assert [result.arch for result in lowest.results] == [result.arch for result in finished().results]
    assert lowest.best.value == min(result.value for result in lowest.results)


def test_a_hardware_term_moves_the_winner():
    search = finished(queries=200, objective=Objective(cost=size, cost_weight=2.4))
    assert dict(search.best.arch) == dict.fromkeys("abcde", 2) and search.best.cost == 11
    assert best_so_far(search)[-1] == (search.best.number + 1, search.best)


def test_nothing_above_the_cost_limit_is_evaluated_or_wins(strategy):
    search = finished(strategy, queries=30, fidelities=[1], objective=Objective(cost=size, max_cost=7))
    assert max(size(result.arch) for result in search.results) == 7
    search.add(SPACE.config(a=3, b=3, c=3, d=3, e=3), 0)
    assert search.best.cost <= 7
    with pytest.raises(ValueError, match="the cheapest costs 1"):
        finished(strategy, space=Choices({"a": range(9)}), fidelities=[1], objective=Objective(cost=size, max_cost=0.5))


def test_a_pareto_search_finds_a_better_front_than_a_plain_one():
    def area(search):
        return sum(max([r.value for r in search.front if r.cost <= limit], default=-60) for limit in range(1, 17))

    spread, plain = (
        [finished(queries=150, seed=seed, objective=Objective(cost=size, pareto=pareto)) for seed in range(4)]
        for pareto in (True, False)
    )
    assert sum(map(area, spread)) > sum(map(area, plain))
    points = {(result.cost, result.value) for result in spread[0].results}
    unbeaten = [p for p in points if not any(q != p and q[0] <= p[0] and q[1] >= p[1] for q in points)]
    assert [(result.cost, result.value) for result in spread[0].front] == sorted(unbeaten)


def test_a_space_of_ones_own_needs_five_methods():
    class Widths(Space):
        def sample(self, rng):
            return int(rng.integers(25))

        def mutate(self, arch, rng):
            return (arch + int(rng.choice([-1, 1]))) % 25

        def validate(self, arch):
            if arch not in range(25):
                raise ValueError("no width")

        def parse(self, text):
            return int(text)

        def encode(self, arch):
            return np.float32([arch])

    search = finished(space=Widths(), evaluate=lambda width: -abs(width - 7))
    assert search.best.arch == 7 and len(search.results) == 25


def test_choices_keep_their_values_through_text():
    space = Choices({"x": [1, 1.0, True, "1", None], "shape": [(3, 3), (1, 5)], "n": np.arange(2), 'a="b",': ["$"]})
    configs = [space.from_number(number) for number in range(20)]
    assert len(set(configs)) == 20
    assert [repr(space.parse(str(config))) for config in configs] == list(map(repr, configs))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: Search(SPACE, "annealing"), "strategy must be one of"),
        (lambda: Search(SPACE, "random", population=3), "no option 'population'"),
        (lambda: Search(SPACE, "evolution", population=3, tournament=4), "tournament must be"),
        (lambda: Search("nasbench201", "random"), "must be a Space"),
        (lambda: Search(SPACE, "random", queries=0), "queries must be"),
        (lambda: Search(SPACE, "random", objective=height), "goes to `run`"),
        (lambda: Search(SPACE, "random", fidelities=[0]), "fidelities must be"),
        (lambda: Search(SPACE, "random").run(height), "number of queries"),
        (lambda: Search(SPACE, "halving").ask(), "give `fidelities`"),
        (lambda: Search(SPACE, "random").tell(Search(SPACE, "random").ask(), 1), "not pending"),
        (lambda: Search(SPACE, "random").tell(SPACE.from_number(0), 1), "`add` takes"),
        (lambda: Search(SPACE, "random").add(SPACE.from_number(0), "1"), "must be a number"),
        (lambda: Search(SPACE, "random", objective=Objective(cost=lambda _: math.nan)).ask(), "the cost of"),
        (lambda: Objective(max_cost=1), "need a cost"),
        (lambda: Objective(cost=size, cost_weight=1, pareto=True), "not both"),
        (lambda: Choices({"a": "relu"}), "list of values"),
        (lambda: Choices({"a": [1, 1]}), "distinct"),
        (lambda: Choices({"a": [int]}), "by name"),
        (lambda: SPACE.config(a=1), "has the names"),
        (lambda: SPACE.cost(SPACE.from_number(0)), "your own cost"),
    ],
)
def test_mistakes_are_named(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call()


def test_the_plot_keeps_labels_as_text(tmp_path):
    pytest.importorskip("matplotlib")
    search = finished(objective=Objective(cost=size, pareto=True))
    plot_search(search, tmp_path / "p.svg", value=r"$\broken{$", cost="$ per $")
    assert r"$\broken{$" in (text := (tmp_path / "p.svg").read_text()) and "Pareto front" in text
    running = np.maximum.accumulate([result.value for result in search.results])
    assert [(spent, r.value) for spent, r in best_so_far(search)] == [
        (list(running).index(v) + 1, v) for v in sorted(set(running))
    ]


def test_importing_the_search_loads_no_extra():
    script = "import sys, rankcore.search; print({'torch', 'scipy', 'matplotlib', 'optuna'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_a_direction_is_given_once_or_else_warned_of():
    with pytest.warns(UserWarning, match="no direction was given"):
        highest = finished().best
    with warnings.catch_warnings(action="error"):
        assert finished(higher_is_better=True).best == highest
        assert finished(evaluate=lambda config: -height(config), higher_is_better=False).best.arch == highest.arch
    with pytest.raises(ValueError, match="contradicts"):
        Search(SPACE, higher_is_better=True, objective=Objective(higher_is_better=False))


def test_a_winner_on_a_subset_has_its_value_on_all_examples(tmp_path):
    torch = pytest.importorskip("torch")
    from rankcore.torch import Evaluator

    torch.manual_seed(0)
    space, inputs = Choices({f"gene {place}": [-1, 1] for place in range(8)}), torch.randn(2000, 8)
    labels, rows = torch.randint(2, (2000,)), np.arange(50)
    coreset = rankcore.Coreset(rows, np.full(50, 1 / 50), 2000)
    evaluator = Evaluator(torch.utils.data.TensorDataset(inputs, labels), coreset, "error")

    def model_of(config):
        model = torch.nn.Linear(8, 2, bias=False).requires_grad_(False)
        model.weight.copy_(torch.tensor([[0] * 8, list(config.values())]))
        return model

    def errors(config):
        return (model_of(config)(inputs).argmax(1) != labels).numpy()

    for _ in "new", "resumed":
        with Search(space, "evolution", queries=60, higher_is_better=False, journal=tmp_path / "j") as search:
            best = search.run(lambda config: 100 * evaluator(model_of(config)))
        assert best == search.best and best.value == pytest.approx(100 * errors(best.arch).mean())
        assert search.results[best.number].value == pytest.approx(100 * errors(best.arch)[rows].mean())
        assert search.results[best.number].value < best.value - 8
    with pytest.warns(UserWarning, match="too good"):
        Search(space, queries=3, higher_is_better=False).run(lambda config: coreset.score(errors(config)[rows]))


@pytest.mark.parametrize("how", ["call", "losses", "collect"])
def test_our_own_errors_are_never_maximised(how):
    pytest.importorskip("torch")
    from rankcore.torch import Evaluator, collect_losses
    from tests.support.torch_cases import network, networks, tensors

    coreset = rankcore.select(collect_losses(networks(4), tensors(), "error"), 20)
    evaluator = Evaluator(tensors(), coreset, "error")
    error_of = {
        "call": evaluator,
        "losses": lambda model: evaluator.losses(model).mean(),
        "collect": lambda model: collect_losses([model], tensors(), "error").mean(),
    }[how]

    def evaluate(config):
        return float(error_of(network(config["a"]))) + 0.001 * size(config)

    with pytest.raises(ValueError, match="higher_is_better=False"):
        finished(evaluate=evaluate, objective=Objective(cost=size))
    trial = (search := Search(SPACE, "random")).ask()
    with pytest.raises(ValueError, match="higher_is_better=False"):
        search.tell(trial, evaluate(trial.arch))
    search = finished(evaluate=evaluate, queries=5, higher_is_better=False)
    assert search.best.arch == min(search.results, key=lambda result: result.value).arch


def test_an_added_result_outside_the_list_does_not_win():
    search = finished(among=[SPACE.from_number(0)])
    search.add(SPACE.from_number(1), 99)
    assert search.best.arch == SPACE.from_number(0)
