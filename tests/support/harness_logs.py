"""Runs as lm-evaluation-harness writes them, without its cost. test_round_trips.py checks the real ones."""

import hashlib
import json

import numpy as np


def sha(text):
    return hashlib.sha256(text.encode()).hexdigest()


def write_run(
    folder,
    model,
    values,
    *,
    second=0,
    arguments=None,
    ids=None,
    documents=None,
    shots="",
    filters=("none",),
    metrics=lambda value, _filter: {"acc": value},
    probabilities=None,
    **results,
):
    """`values` has each task's results in full. `ids` are those that were run, on `documents` if those are others."""
    time = f"2026-03-01T10-00-{second:02}.000000"
    (folder := folder / model.replace("/", "__")).mkdir(parents=True, exist_ok=True)
    figures, counts = {}, {}
    for task, own in values.items():
        own = own.tolist() if isinstance(own, np.ndarray) else own
        run = range(len(own)) if ids is None else ids[task]
        counts[task], figures[task] = {"original": len(own), "effective": len(run)}, {"alias": task}
        with (folder / f"samples_{task}_{time}.jsonl").open("w", encoding="utf-8") as file:
            for name in filters:
                for doc_id, document in zip(run, run if documents is None else documents[task], strict=True):
                    question, scores = f"{task} question\u2028{document}", metrics(own[document], name)
                    sample = {
                        "doc_id": doc_id,
                        "doc": {"question": question, "choices": list("ABCD"), "answer": 1},
                        "target": "1",
                        "arguments": {f"gen_args_{k}": {"arg_0": shots + question, "arg_1": " A"} for k in range(4)},
                        "resps": [[["-6.2689", "False"]]] * 4,
                        "filtered_resps": [["-6.2689", "False"]] * 4,
                        "filter": name,
                        "metrics": list(scores),
                        "doc_hash": sha(question),
                        "prompt_hash": sha(shots + question),
                        "target_hash": sha("1"),
                    }
                    if probabilities is not None:
                        right = probabilities[task][document]
                        sample["filtered_resps"] = [[str(np.log(each)), "False"] for each in (1 - right, right)]
                    file.write(json.dumps(sample | scores, ensure_ascii=False) + "\n")
                figures[task] |= {f"{metric}{kind},{name}": 0.5 for metric in scores for kind in ("", "_stderr")}
    config = {"model": "hf", "model_args": {"pretrained": model, **(arguments or {})}}
    content = {"results": figures, "n-samples": counts, "config": config, "model_name": model} | results
    (path := folder / f"results_{time}.json").write_text(json.dumps(content))
    return path
