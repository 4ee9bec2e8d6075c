"""Telling harnesses' logs from other files, by the names that the harnesses give them."""

import os
import re
from pathlib import Path

_TIME = r"\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d(?:\.\d+)?"
LM_EVAL_SAMPLES = re.compile(rf"samples_(?P<task>.+)_(?P<time>{_TIME})\.jsonl(\.(gz|bz2|zst))?")
# The name starts with "results", unless --output_path named a file.
LM_EVAL_RESULTS = re.compile(rf"[^.].*_(?P<time>{_TIME})\.json")
_INSPECT_LOG = re.compile(rf"[^.].*\.eval|{_TIME}.*\.json")


def is_lm_eval(path: Path) -> bool:
    return bool(LM_EVAL_SAMPLES.fullmatch(path.name) or LM_EVAL_RESULTS.fullmatch(path.name))


def logs_at(path: Path) -> list[Path]:
    """The logs in and below a folder, or the file itself if it is one. No other reader takes a .json file."""
    if not path.is_dir():
        return [path] * (is_lm_eval(path) or path.suffix in (".eval", ".json"))
    found, seen = [], set()
    for folder, folders, names in os.walk(path, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            folders.clear()
            continue
        seen.add(real)
        # lm-eval names the folder of the model "./checkpoint" ".__checkpoint".
        folders[:] = sorted(name for name in folders if not name.startswith(".") or "__" in name)
        files = (Path(folder, name) for name in sorted(names) if ".json" in name or name.endswith(".eval"))
        found += [file for file in files if is_lm_eval(file) or _INSPECT_LOG.fullmatch(file.name)]
    return found
