"""One metric from a samples file of lm-evaluation-harness, a block of lines at a time. Prompts are never kept."""

import hashlib
import io
import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.json
from numpy.typing import NDArray

from rankcore._matrix.source import Hashes
from rankcore.inputs.containers import refusing_damage
from rankcore.inputs.logs import lm_eval_choices
from rankcore.inputs.logs.task_log import Results
from rankcore.inputs.text import open_utf8

BLOCK_BYTES = 1 << 21
_KEYS = {"doc_id": pa.int64(), "filter": pa.string(), "doc_hash": pa.string(), "prompt_hash": pa.string()}
_NUMBER, _PAIR = pa.float64(), pa.list_(pa.float64())
_PROBABILITY = pa.field("probability of the right answer", _NUMBER)
_HASH_LENGTH = 64
# Coresets store hashes that were made with these odd numbers, so they must never change.
_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15) ** np.arange(1, _HASH_LENGTH // 8 + 1, dtype=np.uint64)


def read_samples(path: Path, metric: str, filter_name: str, *, pairs: bool, delimiter: str | None = None) -> Results:
    """With `pairs`, each value is a numerator and a denominator, as a log-likelihood and a count of words are.

    With the `delimiter` that stands before each choice, the probabilities of the right answers are read too.
    """
    schema = pa.schema(_KEYS | {metric: _PAIR if pairs else _NUMBER})
    delimiter = delimiter if metric in lm_eval_choices.LENGTHS and not pairs else None
    empty = schema.append(_PROBABILITY).empty_table()
    table = pa.concat_tables([empty, *_tables(path, schema, delimiter)], promote_options="default")
    if table["doc_id"].null_count:
        raise ValueError("a line has no doc_id, so this is not a samples file of lm-eval: put the harness's own back")
    # Older versions of the harness do not name the filter.
    table = table.filter(pc.equal(table["filter"], filter_name).fill_null(True))
    table = table.take(np.argsort(table["doc_id"].to_numpy(), kind="stable"))
    ids, values = table["doc_id"].to_numpy(), table[metric]
    if len(repeated := ids[1:][ids[1:] == ids[:-1]]):
        raise ValueError(f"it has the doc_id {repeated[0]} twice under one filter: run the task again")
    if pairs and not pc.all(pc.equal(pc.list_value_length(values).fill_null(0), 2), min_count=0).as_py():
        raise ValueError(f"its {metric[:60]!r} is not a pair of a log-likelihood and a count: choose another --metric")
    numbers: Any = pc.list_flatten(values).to_numpy().reshape(-1, 2).T if pairs else [values.to_numpy(), None]
    hashes, given = (_hashes(table["doc_hash"]), _hashes(table["prompt_hash"])), table[_PROBABILITY.name].to_numpy()
    probabilities = None if np.isnan(given).all() else given
    return Results(ids, numbers[0], *hashes, denominators=numbers[1], probabilities=probabilities)


def task_hash(path: Path) -> str:
    """The hash of all lines' hashes, which the results file has too."""
    digest, names = hashlib.sha256(), ("doc_hash", "prompt_hash", "target_hash")
    for block in _blocks(path):
        table = _parsed(block, pa.schema(dict.fromkeys(names, pa.string())))
        digest.update("".join(pc.binary_join_element_wise(*table.columns, "").fill_null("").to_pylist()).encode())
    return digest.hexdigest()


def _tables(path: Path, schema: pa.Schema, delimiter: str | None) -> Iterator[pa.Table]:
    start = 0
    for block in _blocks(path):
        try:
            yield _parsed(block, schema) if delimiter is None else _with_probabilities(block, schema, delimiter)
        except pa.ArrowInvalid:
            yield pa.Table.from_pylist(list(_checked_lines(block, schema, start)), schema)
        start += len(block)


def _with_probabilities(block: bytes, schema: pa.Schema, delimiter: str) -> pa.Table:
    try:
        table = _parsed(block, pa.schema([*schema, *lm_eval_choices.FIELDS]))
        probabilities = lm_eval_choices.probabilities_of(table, schema.names[-1], delimiter)
    except pa.ArrowInvalid:  # Tasks that generate text log no log-likelihoods.
        return _parsed(block, schema)
    return table.select(schema.names).append_column(_PROBABILITY, pa.array(probabilities))


def _blocks(path: Path) -> Iterator[bytes]:
    """Arrow refuses a line that is longer than its own blocks, so these end with a line."""
    with refusing_damage("a samples file of lm-eval"), io.BufferedReader(open_utf8(path, None)) as file:
        while block := file.read(BLOCK_BYTES) + file.readline():
            yield block


def _parsed(block: bytes, schema: pa.Schema) -> pa.Table:
    return pyarrow.json.read_json(
        pa.BufferReader(block),
        pyarrow.json.ReadOptions(use_threads=False, block_size=len(block) + 1),
        pyarrow.json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
    )


def _checked_lines(block: bytes, schema: pa.Schema, start: int) -> Iterator[dict[str, Any]]:
    """Names what Arrow refused. That may only be `true` and `false` as values, which are 1 and 0."""
    metric = schema.field(len(_KEYS))
    for line in io.BytesIO(block):
        try:
            sample = json.loads(line) if line.strip() else None
            keys = {} if sample is None else {name: pa.scalar(sample.get(name), kind) for name, kind in _KEYS.items()}
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            raise ValueError(
                f"the line at byte {start:,} is cut short, damaged or no sample of lm-eval: copy the file again, or "
                "run the task again"
            ) from None
        start += len(line)
        if sample is None:
            continue
        value = sample.get(metric.name)
        terms = value if metric.type == _PAIR and isinstance(value, list) else [value]
        if value is not None and not all(isinstance(term, int | float) for term in terms):
            raise ValueError(
                f"its {metric.name[:60]!r} has no single number for each document, but values such as "
                f"{json.dumps(value)[:60]}: choose another --metric"
            )
        numbers = None if value is None else list(map(float, terms)) if metric.type == _PAIR else float(value)
        yield keys | {metric.name: numbers}


def _hashes(texts: pa.ChunkedArray) -> Hashes:
    """Eight bytes in place of the harness's 64 characters. A missing hash gives 0."""
    padded = pc.binary_slice(pc.ascii_rpad(texts.fill_null(""), _HASH_LENGTH, "\0").cast(pa.binary()), 0, _HASH_LENGTH)
    fixed = padded.cast(pa.binary(_HASH_LENGTH)).combine_chunks()
    words: NDArray[np.uint64] = np.frombuffer(fixed.buffers()[1] or b"", "<u8", len(fixed) * len(_MULTIPLIERS))
    words = words.reshape(-1, len(_MULTIPLIERS))
    return np.asarray((words ^ words >> np.uint64(29)) @ _MULTIPLIERS, np.uint64)
