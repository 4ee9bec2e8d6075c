"""How a search is described in its journal, and rebuilt from it."""

import hashlib
import math
import re
from collections.abc import Callable, Mapping
from typing import Any

from rankcore._util.arguments import whole_number
from rankcore._util.journal import Event
from rankcore._util.progress import Progress
from rankcore._util.resuming import other_work
from rankcore.search.history import History
from rankcore.search.journal import Journal
from rankcore.search.spaces.base import A
from rankcore.search.strategies import Strategy
from rankcore.search.trials import Result, Trial


def identity(
    history: History[A], strategy: str | Strategy, options: Mapping[str, object], label: str
) -> dict[str, Any]:
    """What must be the same for a search to resume. The number of queries may grow."""
    objective, keys = history.objective, history.listed_keys
    return {
        "label": str(label),
        "space": _described(history.space),
        "strategy": strategy if isinstance(strategy, str) else _described(strategy),
        "options": {name: _described(value) for name, value in options.items()},
        "seed": history.seed,
        "fidelities": history.fidelities,
        "among": None if keys is None else hashlib.sha256(repr(sorted(keys)).encode()).hexdigest()[:16],
        "higher_is_better": bool(objective.higher_is_better),
        "has_cost": objective.cost is not None,
        "cost_weight": float(objective.cost_weight),
        "max_cost": objective.max_cost and float(objective.max_cost),
        "pareto": bool(objective.pareto),
    }


def start_event(history: History[A], trial: Trial[A], proposed: bool) -> Event:
    if history.space.parse(text := str(trial.arch)) != trial.arch:
        raise ValueError(f"a journal needs a space whose parse(str(arch)) equals arch, which fails for {text!r}")
    kind = "ask" if proposed else "claim"
    return {kind: trial.number, "arch": text, "fidelity": trial.fidelity, "cost": history.cost(trial.arch)}


def finish_event(result: Result[A]) -> Event:
    return {"tell": result.number, "value": result.value, "error": result.error}


def replay(journal: Journal, history: History[A], rehearse: Callable[[], object] | None) -> set[int]:
    """Fill the history, and return the numbers of the trials that the search itself chose.

    `rehearse` is called wherever the strategy was asked. Whatever it proposes now, the journal's trials stand.
    """
    proposed = set()
    with Progress(None) as bar:
        bar.stage("Resuming")
        for place, event in enumerate(journal.events):
            try:
                step = _step(event, history)
            except (ValueError, TypeError, KeyError, AttributeError, OverflowError, StopIteration) as error:
                raise journal.damage(place + 2) from error
            if isinstance(step, Result):
                history.finish(step)
            else:
                if "ask" in event:
                    if not history.is_listed(step.arch):  # Version 1 does not record `among`.
                        raise other_work(journal.path, f"among, which held {step.arch}")
                    proposed.add(step.number)
                    if rehearse is not None:
                        rehearse()
                history.begin(step)
            bar.report(place / len(journal.events))
    return proposed


def _step(event: Event, history: History[A]) -> Trial[A] | Result[A]:
    if "tell" in event:
        number, value, error = event["tell"], event["value"], event["error"]
        failed = (result.trial for result in history.results if result.number == number and result.value is None)
        trial = history.pending.get(number) or next(failed)
        is_number = type(value) in (int, float) and math.isfinite(value)
        if not (isinstance(error, str) if value is None else is_number and error is None):
            raise ValueError("a result has a finite value or an error")
        return Result(trial.number, trial.arch, trial.fidelity, value, history.cost(trial.arch), error)
    trial = Trial(event["ask" if "ask" in event else "claim"], history.space.parse(event["arch"]), event["fidelity"])
    whole_number("a trial's number", trial.number, history.asked, history.asked)
    if trial.fidelity not in (None, *history.fidelities):
        raise ValueError("a trial uses the search's fidelities")
    if history.objective.cost is not None:
        history.set_cost(trial.arch, event["cost"])
    return trial


def _described(value: object) -> str:
    """The repr, without the addresses and module names that differ between runs of one program."""
    return re.sub(r" at 0x[0-9a-f]+|(?<=<)(\w+\.)+", "", repr(value))
