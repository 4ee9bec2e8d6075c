"""The time of `rankcore.torch.race`, against bare forward passes on the same rows and against a full sweep.

    python benchmarks/torch_race.py mlp cnn gpt

The fields are noisy copies of one random network, whose own outputs are the targets. `bare` has its models and its
batches at hand, and pads texts in batches of 32. The sweep's time is that of one model, times their number.
"""

import argparse
import copy
import tempfile
import time
from pathlib import Path
from unittest import mock

import torch
from torch import nn
from torch.utils.data import TensorDataset

from rankcore.torch import race, seeded
from rankcore.torch.contenders import ContenderLosses

MODELS = 20


def classifier(network, inputs):
    with torch.no_grad():
        targets = torch.cat([network.eval()(part) for part in inputs.split(256)])
    network[-1].bias.data -= targets.mean(0)
    targets = (targets - targets.mean(0)).argmax(1)

    def bare(model, rows):
        for part in torch.as_tensor(rows).split(256):
            nn.functional.cross_entropy(model(inputs[part]), targets[part], reduction="none")

    return network, TensorDataset(inputs, targets), bare


def mlp():
    return classifier(nn.Sequential(nn.Linear(784, 256), nn.ReLU(), nn.Linear(256, 10)), torch.randn(30_000, 784))


def cnn():
    layers = nn.Conv2d(3, 16, 3, 2), nn.ReLU(), nn.Conv2d(16, 32, 3, 2), nn.ReLU(), nn.Flatten(), nn.Linear(1568, 10)
    return classifier(nn.Sequential(*layers), torch.randn(10_000, 3, 32, 32))


def gpt():
    import transformers

    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    network = transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=1000, n_embd=96, n_layer=2, n_head=2))
    texts = [torch.randint(1000, (int(length),)) for length in torch.randint(8, 64, (2000,))]

    def bare(model, rows):
        for part in torch.as_tensor(rows).split(32):
            labels = nn.utils.rnn.pad_sequence([texts[row] for row in part], True, -100)
            model(labels.clamp(min=0), attention_mask=labels >= 0, labels=labels, use_cache=False)

    return network.eval(), [{"input_ids": each.tolist()} for each in texts], bare


def noisy(network, scale):
    model = copy.deepcopy(network)
    for weight in model.parameters():
        weight.data += scale * weight.data.std() * torch.randn_like(weight)
    return model


def seconds(function):
    start = time.perf_counter()
    function()
    return time.perf_counter() - start


def saved(model, path):
    model.save_pretrained(path) if hasattr(model, "save_pretrained") else torch.save(model.state_dict(), path)
    return path


def measure(name, network, dataset, bare):
    models = {str(place): noisy(network, scale) for place, scale in enumerate(torch.linspace(0.1, 2, MODELS))}
    with mock.patch.object(ContenderLosses, "__call__", autospec=True, side_effect=ContenderLosses.__call__) as spy:
        result = race(models, dataset)
    calls = [(models[each.args[1].name], each.args[2]) for each in spy.call_args_list]
    raced = seconds(lambda: race(models, dataset))
    with torch.no_grad():
        alone = seconds(lambda: [bare(*each) for each in calls])
        sweep = MODELS * seconds(lambda: bare(network, range(len(dataset))))
    with tempfile.TemporaryDirectory() as folder:
        paths = [saved(model, Path(folder, key)) for key, model in models.items()]
        loaded = seconds(lambda: race(paths, dataset, build=network))
    print(
        f"{name}: {result.evaluations:,} evaluations in {len(calls)} calls. Race {raced:.2f} s, bare {alone:.2f} s, "
        f"from checkpoints {loaded:.2f} s, sweep {sweep:.2f} s.",
        flush=True,
    )


def main():
    fields = {"mlp": mlp, "cnn": cnn, "gpt": gpt}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("names", nargs="+", choices=fields)
    torch.set_num_threads(1)
    for name in parser.parse_args().names:
        with seeded(0):
            measure(name, *fields[name]())


if __name__ == "__main__":
    main()
