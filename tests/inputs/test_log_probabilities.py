import json

import numpy as np
import pytest

from rankcore.inputs.logs.lm_eval_samples import read_samples


def read(tmp_path, lines, metric="acc"):
    """Each line is a target, the metric's value, and the choices' texts with their likelihoods."""
    with (path := tmp_path / "samples.jsonl").open("w", encoding="utf-8") as file:
        for doc_id, (target, value, choices) in reversed(list(enumerate(lines))):
            arguments = {f"gen_args_{k}": {"arg_0": "Q:", "arg_1": f" {text}"} for k, (text, _) in enumerate(choices)}
            responses = [[str(np.log(each)), "False"] if each else text for text, each in choices]
            sample = {"doc_id": doc_id, "target": target, "arguments": arguments, "filtered_resps": responses}
            file.write(json.dumps(sample | {metric: value}) + "\n")
    return read_samples(path, metric, "none", pairs=False, delimiter=" ").probabilities


def test_the_right_choice_is_found_by_its_number_its_text_or_the_result(tmp_path):
    letters, digits = [("A", 0.25), ("B", 0.15), ("C", 0.1)], [("1", 0.25), ("2", 0.15), ("3", 0.1)]
    lines = [
        (("1", 0, letters), 0.3),
        (("C", 0, letters), 0.2),
        (("3", 0, digits), 0.2),
        (("1", 1, digits), 0.5),
        (("the same end", 0, [("the same end", 0.3), ("the same end", 0.1)]), 0.25),
        (("word", 0, [("word", 0.125)]), 0.125),
        (("[1, 2]", 0, letters), np.nan),
    ]
    np.testing.assert_allclose(read(tmp_path, [line for line, _ in lines]), [expected for _, expected in lines])


@pytest.mark.parametrize(("metric", "lengths"), [("acc_norm", [1, 3]), ("acc_bytes", [2, 3])])
def test_a_metric_that_divides_by_lengths_does_so_for_the_probability(tmp_path, metric, lengths):
    shares = np.array([0.1, 0.05]) ** (np.mean(lengths) / np.array(lengths))
    assert read(tmp_path, [("1", 1, [("é", 0.1), ("abc", 0.05)])], metric) == pytest.approx(shares[1] / shares.sum())


def test_generated_text_and_other_metrics_have_none(tmp_path):
    assert read(tmp_path, [("4", 1, [("It is 4.", None)])]) is None
    assert read(tmp_path, [("0", 1, [("A", 0.3), ("B", 0.1)])], "f1") is None
