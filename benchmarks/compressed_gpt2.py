"""Builds the errors and cross-entropies of 100 pruned and quantised variants of distilgpt2.

    python benchmarks/compressed_gpt2.py OUTPUT

The variants differ in the last MLP and the output layer, so the rest runs once. The text is Python's own reference.

| name | task |
|---|---|
| gpt2_choices | The next token among four: the right one, and three that are drawn by their frequency |
| gpt2_tokens | The next token among the text's 512 commonest |
"""

import argparse
from pathlib import Path
from pydoc_data.topics import topics

import numpy as np
import torch
from torch.nn import functional
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"
MODELS, EXAMPLES, VOCABULARY, CONTEXT, PASSAGES = 100, 10_000, 512, 64, 220


def compressed(weight, sparsity, bits):
    """Magnitude pruning, then rounding to a grid. Each output, which is a column, has its own cut and step."""
    sizes = weight.abs()
    cut = sizes.kthvalue(max(1, int(sparsity * len(weight))), 0).values
    step = sizes.amax(0) / (2 ** (bits - 1) - 1)
    return (weight * (sizes > cut) / step).round() * step


def last_mlp_inputs(model, passages):
    inputs = []
    hook = model.transformer.h[-1].ln_2.register_forward_pre_hook(lambda _, given: inputs.append(given[0]))
    for batch in passages.split(16):
        model.transformer(batch)
    hook.remove()
    return torch.cat(inputs).flatten(0, 1)


@torch.no_grad()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("output", type=Path)
    output = parser.parse_args().output
    torch.manual_seed(0)
    model, rng = AutoModelForCausalLM.from_pretrained(NAME).eval(), np.random.default_rng(0)
    paragraphs = dict.fromkeys(" ".join(each.split()) for text in topics.values() for each in text.split("\n\n"))
    prose = " ".join(each for each in paragraphs if len(each) > 200)
    tokens = torch.tensor(AutoTokenizer.from_pretrained(NAME)(prose, verbose=False).input_ids)[: PASSAGES * CONTEXT + 1]
    counts, vocabulary = tokens.bincount().topk(VOCABULARY)
    rows, labels = (each[:EXAMPLES] for each in torch.nonzero(tokens[1:, None] == vocabulary, as_tuple=True))
    others = torch.multinomial(counts.float() * (1 - functional.one_hot(labels, VOCABULARY)), 3)
    choices = torch.column_stack([labels, others])

    block = model.transformer.h[-1]
    stream = last_mlp_inputs(model, tokens[:-1].view(PASSAGES, CONTEXT))[rows]
    normed = block.ln_2(stream)
    weights = block.mlp.c_fc.weight, block.mlp.c_proj.weight, model.lm_head.weight[vocabulary].T
    columns = {f"gpt2_{task}_{kind}": [] for task in ("choices", "tokens") for kind in ("error", "cross_entropy")}
    for _ in range(MODELS):
        up, down, head = (
            compressed(weight, rng.uniform(0, most), rng.integers(fewest, 9))
            for weight, most, fewest in zip(weights, (0.7, 0.7, 0.2), (3, 3, 6), strict=True)
        )
        hidden = functional.gelu(torch.addmm(block.mlp.c_fc.bias, normed, up), approximate="tanh")
        logits = model.transformer.ln_f(stream + torch.addmm(block.mlp.c_proj.bias, hidden, down)) @ head
        for task, offered, right in ("choices", logits.gather(1, choices), 0 * labels), ("tokens", logits, labels):
            columns[f"gpt2_{task}_error"].append((offered.argmax(1) != right).byte())
            columns[f"gpt2_{task}_cross_entropy"].append(functional.cross_entropy(offered, right, reduction="none"))
    output.mkdir(parents=True, exist_ok=True)
    for name, each in columns.items():
        np.savez(output / f"{name}.npz", losses=(losses := torch.column_stack(each).numpy()))
        print(name, losses.shape, "quartiles of mean losses:", np.quantile(losses.mean(0), np.linspace(0, 1, 5)))


if __name__ == "__main__":
    main()
