"""Narrowing a table to one metric, and finding its tasks, before its other columns are judged."""

import re
from dataclasses import replace
from fnmatch import fnmatchcase

import pyarrow as pa
import pyarrow.compute as pc

from rankcore.inputs.cells import Column, Kind
from rankcore.inputs.logs.choosing import listed
from rankcore.inputs.roles import METRIC_TITLE, ColumnChoices, Role, is_row_index, role_of_title, title_words
from rankcore.inputs.task_ids import task_ids

_TASK_TITLE = re.compile(r"(sub)?task(_name)?")


def of_one_metric(table: pa.Table, choices: ColumnChoices) -> tuple[pa.Table, ColumnChoices]:
    """A metric is a column of values, or the rows that a column such as "metric" gives its name.

    The choices that come back have a `metric` only if one was applied.
    """
    wanted = choices.metric or (None if choices.probe_columns else choices.usual_metric)
    titles = _titles(table)
    if named := titled(titles, wanted):
        return table, replace(choices, metric=wanted, probe_columns=[named])
    for column in _text_columns(table, METRIC_TITLE, choices):
        names = column.cells.unique().drop_null().to_pylist()
        if wanted in names:
            return table.filter(pc.equal(column.cells, wanted)), replace(choices, metric=wanted)
        if choices.metric or 1 < len(names) < len(column):
            raise ValueError(f"column {column.name!r} names the metrics {listed(names)}: choose one of them (--metric)")
    if choices.metric:
        raise ValueError(f"there is no metric {choices.metric[:80]!r}: choose among {listed(titles)} (--metric)")
    return table, choices


def titled(titles: list[str], name: str | None) -> str | None:
    """The title that is this name, or else differs from it only in case and separators."""
    alike = (title for title in titles if name and title_words(title) == title_words(name) != "")
    return name if name in titles else next(alike, None)


def with_tasks(table: pa.Table, choices: ColumnChoices) -> tuple[pa.Table, ColumnChoices]:
    """Names the column of tasks. Ids that start again in each task get their task's name before them."""
    titles = _titles(table)
    named = [at for at, title in enumerate(titles) if role_of_title(title) is Role.ID or title == choices.id_column]
    id_columns = [Column(titles[at], at, table.column(at)) for at in named]
    ids = min(id_columns, key=lambda each: (each.name != choices.id_column, is_row_index(each)), default=None)
    if choices.task_column is None:
        is_long = choices.model_column is not None or Role.MODEL in map(role_of_title, titles)
        found = [each for each in _text_columns(table, _TASK_TITLE, choices) if not each.is_distinct]
        # Where nothing else tells a long table's examples apart, the tasks are the examples.
        if len(found) != 1 or (is_long and (ids is None or is_row_index(ids))):
            return table, choices
        choices = replace(choices, task_column=found[0].name)
    if ids is not None and choices.task_column in titles:
        at = titles.index(choices.task_column)
        if not ids.pairs_with(tasks := Column(titles[at], at, table.column(at))):
            joined = task_ids(tasks.to_keys().tolist(), ids.to_keys().tolist())
            table = table.set_column(ids.position, ids.title, pa.array(joined))
    return table, choices


def _titles(table: pa.Table) -> list[str]:
    return [title.strip() for title in table.column_names]


def _text_columns(table: pa.Table, pattern: re.Pattern[str], choices: ColumnChoices) -> list[Column]:
    """Those with such a title, which no option gives another role."""
    taken = choices.id_column, choices.label_column, choices.model_column
    ignored = [choices.ignore_columns] if isinstance(choices.ignore_columns, str) else choices.ignore_columns
    titled = (
        Column(title, at, table.column(at))
        for at, title in enumerate(_titles(table))
        if pattern.fullmatch(title_words(title))
        and title not in taken
        and not any(fnmatchcase(title, each) for each in ignored)
    )
    return [column for column in titled if not column.is_nested and column.kind is Kind.TEXT]
