"""Tasks for Inspect's mock model, which answers by its name. Its tokens are given, so that it loads no tokenizer."""

import random

from inspect_ai import Epochs, Task, task
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageUser, ModelOutput, ModelUsage, get_model
from inspect_ai.scorer import Score, match, mean, scorer
from inspect_ai.solver import solver

ODD_IDS = ["a*", "ab", "a?", "[x]", "x", " lead", "lead", "7", "007", "odd:1", "1", "$(touch hacked)", "a,b"]


@solver
def answer(failing=()):
    async def solve(state, _):
        if state.sample_id in failing:
            raise RuntimeError("the model is down")
        text = random.Random(f"{state.model} {state.input_text} {state.epoch}").choice(["yes", "yes", "no"])
        output = ModelOutput.from_content("mock", text)
        output.usage = ModelUsage(total_tokens=len(state.input_text))
        state.output = await get_model("mockllm/answers", custom_outputs=[output], memoize=False).generate("?")
        return state

    return solve


@scorer(metrics={"length": [mean()], "polite": [mean()]})
def style():
    async def score(state, _):
        return Score(value={"length": len(state.output.completion), "polite": "P"})

    return score


@task
def sums(failing=None, turned=False):
    samples = [Sample([ChatMessageUser(content=f"{k} + " * (k + 30))], target="yes") for k in range(16)]
    samples = samples[::-1] if turned else samples
    return Task(samples, solver=answer([failing]), scorer=match(), fail_on_error=False)


@task
def odd():
    return Task([Sample(f"Is it {each}?", target="yes", id=each) for each in ODD_IDS], solver=answer(), scorer=match())


@task
def repeated():
    samples = [Sample(str(k), target="yes") for k in range(6)]
    return Task(samples, solver=answer(), scorer=[match(), style()], epochs=Epochs(2, ["mean", "max"]))
