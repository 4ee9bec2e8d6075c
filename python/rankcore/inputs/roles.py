"""Which columns of a table are probes, ids and labels. What could be two of these is refused, never guessed.

Names are compared without regard to case or separators. The first rule that fits a column applies:

- One that an option names is what the option says.
- One that is named like labels or ids is that, unless it holds what look like losses. Then it is refused.
- Text with numbers in it, such as "tensor(0.5)", is a damaged probe, and is refused with its row.
- Text with at most two values is refused. Other text is ids if all values differ, and otherwise labels.
- The mean or sum of all other columns of numbers, or of all on one side, is left out.
- Fractions that are seldom 0 or 1 are left out, where at least four columns and most of all hold only 0 and 1.
- Numbers that are unrelated to the others are refused, if they are on another scale or named like latency or cost.
- Numbers under a name such as "y", "target", "fold" or "mean" are refused.
- Whole numbers that rise by 1 in each row are ids.
- Whole numbers among other kinds of values are ids if they come first and all differ, and are otherwise refused.
- 0 and 1 among fractions are refused, unless the column has a name and is stored as floats.
- Any other numbers are a probe.

Summaries and scales are judged on a sample of 512 rows. Models at chance, twins and classifiers that diverged stay
probes. Of several id columns, one whose values all differ gives the ids, and a row counter from pandas comes last.
"""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
from numpy.typing import NDArray

from rankcore._matrix.direction import direction_of, words_of
from rankcore.inputs import content
from rankcore.inputs.cells import MISSING, Column, Kind
from rankcore.inputs.other_numbers import OtherNumbers

# Matched against a whole title, lower-cased and with its words joined by "_".
_LABEL_TITLE = re.compile(
    r"((true|gold|class|target|gt)_)?(labels?|class(es)?|category|subject|ground_?truth|y_true)(_(id|idx|index|name))?"
)
_ID_TITLE = re.compile(
    r"(\w+_)?(ids?|idx|index|u?uid|guid)(_level_\d+)?|unnamed_\d+|level_\d+"
    r"|(row|example|sample|item|instance|image|question|file)_?(id|name|path|no|nr|num|number)?|name|path|key"
)
_MODEL_TITLE = re.compile(r"(model|probe|system|llm|checkpoint|arch(itecture)?)s?(_(id|name|index))*")
METRIC_TITLE = re.compile(r"(\w+_)?(metric|measure|variable|statistic|scorer)s?(_(name|type))?")
_DOUBTFUL_TITLE = re.compile(
    r"(\w+_)?(label|class)|y|gt|gold|truth|targets?|answer|fold|split|group|weight|mean|average|avg|total|sum"
)
# Shorter runs of distinct numbers arise by chance.
_FEWEST_ROWS_FOR_AN_ID = 5


class Role(Enum):
    PROBE = "probe"
    ID = "id"
    LABEL = "label"
    MODEL = "model"
    TASK = "task"
    COST = "cost"
    IGNORED = "ignored"


@dataclass(frozen=True)
class ColumnChoices:
    """Roles that the caller gave by name. ``ignore_columns`` and ``probe_columns`` also take wildcards."""

    id_column: str | None = None
    label_column: str | None = None
    ignore_columns: Sequence[str] = ()
    probe_columns: Sequence[str] = ()
    model_column: str | None = None
    any_model: bool = False
    task_column: str | None = None
    cost_column: str | None = None
    metric: str | None = None
    usual_metric: str | None = None
    """That of a coreset, which is taken if the table has it."""
    allow_missing: bool = False


@dataclass(frozen=True)
class Roles:
    """In a long table, `models` names each row's model, and the one column in `probes` holds all values."""

    probes: list[Column]
    ids: Column | None
    labels: Column | None
    models: Column | None
    left_out: tuple[str, ...]
    metrics: tuple[str, ...]
    """What columns such as "metric" call the values of a long table."""
    tasks: Column | None = None
    costs: Column | None = None


def role_of_title(title: str) -> Role | None:
    words = title_words(title)
    if _LABEL_TITLE.fullmatch(words):
        return Role.LABEL
    if _MODEL_TITLE.fullmatch(words):
        return Role.MODEL
    return Role.ID if _ID_TITLE.fullmatch(words) else None


def classify(columns: Sequence[Column], choices: ColumnChoices) -> Roles:
    roles = _chosen_roles(columns, choices)
    reasons: dict[Column, str] = {}
    for column in columns:
        if column not in roles and (role := _titled_role(column)):
            roles[column] = role
    undecided = [column for column in columns if column not in roles]
    if keys := _long_table_keys(roles, undecided, choices):
        undecided = [column for column in undecided if column not in keys]
        roles = {column: role for column, role in roles.items() if role not in (Role.ID, Role.MODEL)}
        roles |= {keys[0]: Role.ID, keys[1]: Role.MODEL}
        chosen = [column for column in roles if roles[column] is Role.PROBE and column not in keys]
        roles[_value_column(chosen or undecided, keys, chosen=bool(chosen))] = Role.PROBE
    elif not choices.probe_columns:
        others = OtherNumbers([each for each in undecided if each.kind is not Kind.TEXT and not _counts_up(each)])
        for column, reason in () if choices.any_model else others.doubtful.items():
            raise _ambiguous(column, reason)
        reasons = {column: f" ({reason})" for column, reason in others.certain.items()}
        roles |= _roles_from_values([column for column in undecided if column not in reasons], set(roles.values()))

    probes, ids, labels = (
        [column for column in columns if roles.get(column) is role] for role in (Role.PROBE, Role.ID, Role.LABEL)
    )
    if not probes:
        raise ValueError(f"none of the columns ({_listed(columns)}) holds losses: each probe needs a column of numbers")
    if len(labels) > 1 and choices.label_column is None:
        raise ValueError(f"columns {_listed(labels)} all look like class labels: keep one (--label-column)")
    # A column such as "image_id" says more than the row counter that pandas puts before it, even if its ids repeat.
    ids.sort(key=lambda column: (not column.is_distinct, is_row_index(column)))
    ids.sort(key=lambda each: (each.name != choices.id_column, is_row_index(each) and each.kind is not Kind.TEXT))
    labels.sort(key=lambda column: column.name != choices.label_column)
    if not keys and not choices.probe_columns and all(probe.kind is not Kind.TEXT for probe in probes):
        rows = content.sampled_rows(len(probes[0]))
        classes = labels[0].sample(rows) if labels and labels[0].kind is not Kind.TEXT else None
        refuse_predictions(np.column_stack([each.sample(rows) for each in probes]), classes, [p.name for p in probes])
    tasks, costs = (next((each for each in roles if roles[each] is role), None) for role in (Role.TASK, Role.COST))
    used = {*probes, *ids[:1], *labels[:1], *(keys or ()), tasks, costs}
    left_out = tuple(f"column {column.name!r}{reasons.get(column, '')}" for column in columns if column not in used)
    metrics = tuple(str(column.cells[0].as_py()) for column in columns if keys and _names_one_metric(column))
    models = keys[1] if keys else None
    return Roles(probes, next(iter(ids), None), next(iter(labels), tasks), models, left_out, metrics, tasks, costs)


def refuse_predictions(sample: content.Floats, labels: NDArray[Any] | None, names: Sequence[str]) -> None:
    if any(direction_of(name) is None for name in names) and content.are_predictions(sample, labels):
        raise ValueError(
            "the values look like predicted classes, not losses: compare them with the labels to get errors; if they "
            "are losses, pass a plain array, or name them (--probe-columns '*' for a table, --key for an array)"
        )


def _long_table_keys(
    roles: dict[Column, Role], undecided: list[Column], choices: ColumnChoices
) -> tuple[Column, Column] | None:
    """The columns of ids and of models, if the table has a row for each pair of them."""
    ids = [column for column in roles if roles[column] is Role.ID]
    named = [column for column in roles if roles[column] is Role.MODEL]
    if not named and (not ids or any(column.is_distinct and not is_row_index(column) for column in ids)):
        return None
    # A candidate may come alone.
    alone = choices.any_model and bool(named) and named[0].distinct_count == 1
    ids = [each for each in ids if choices.id_column in (None, each.name) and (alone or not each.is_distinct)]
    if not ids and not named:
        return None
    # A row counter says nothing about which rows belong together, where a real id stands beside it.
    ids = [column for column in ids if not is_row_index(column)] or ids
    others = [each for each in undecided if not each.is_nested and each.kind in (Kind.TEXT, Kind.WHOLE)]
    for key in ids or others:
        for models in named or [column for column in others if column.kind is Kind.TEXT]:
            if key.distinct_count * models.distinct_count == len(key) > key.distinct_count:
                rivals = [
                    each for each in ids if each.distinct_count == key.distinct_count and not each.pairs_with(key)
                ]
                if rivals:
                    raise ValueError(
                        f"columns {_listed([key, *rivals])} match up different rows: name one (--id-column)"
                    )
                return key, models
    if named and not ids:
        raise ValueError(
            f"column {named[0].name!r} names each row's model, but no column gives the ids that the models share: "
            "name that one (--id-column), or, if the tables hold different examples of the same probes, leave this one "
            "out (--ignore-columns)"
        )
    return (ids[0], named[0]) if named else None


def _names_one_metric(column: Column) -> bool:
    return (
        bool(METRIC_TITLE.fullmatch(title_words(column.title))) and not column.is_nested and column.distinct_count == 1
    )


def _value_column(columns: list[Column], keys: tuple[Column, Column], *, chosen: bool) -> Column:
    named = [] if chosen else [column for column in columns if direction_of(column.title) is not None]
    numeric = (column for column in columns if not column.is_nested and column.kind is not Kind.TEXT)
    values = columns if chosen or len(columns) == 1 else named or list(numeric)
    if len(values) != 1:
        raise ValueError(
            f"the ids in {keys[0].name!r} stand once for each {keys[1].name!r}, so one column must hold all losses: "
            f"choose among {_listed(values or columns)} (--metric), or give different examples different ids"
        )
    return values[0]


def _chosen_roles(columns: Sequence[Column], choices: ColumnChoices) -> dict[Column, Role]:
    roles: dict[Column, Role] = {}
    for role, patterns in (
        (Role.ID, choices.id_column),
        (Role.LABEL, choices.label_column),
        (Role.MODEL, choices.model_column),
        (Role.TASK, choices.task_column),
        (Role.COST, choices.cost_column),
        (Role.IGNORED, choices.ignore_columns),
        (Role.PROBE, choices.probe_columns),
    ):
        for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
            matches = [column for column in columns if column.name == pattern]
            if any(roles.get(column, role) is not role for column in matches):
                raise ValueError(f"column {pattern!r} is given two roles: name it in one option only")
            if not matches and role in (Role.IGNORED, Role.PROBE):
                matches = [column for column in columns if fnmatchcase(column.name, pattern)]
                if role is Role.PROBE:  # "*" must not turn an id into a probe.
                    matches = [column for column in matches if not _is_titled_key(column)]
            if not matches:
                raise ValueError(f"there is no column {pattern!r}: choose from {_listed(columns)}")
            roles = dict.fromkeys(matches, role) | roles
    return roles


def _is_titled_key(column: Column) -> bool:
    role = role_of_title(column.title)
    return role is not None and (role is not Role.MODEL or column.kind in (Kind.TEXT, Kind.WHOLE))


def _titled_role(column: Column) -> Role | None:
    role = role_of_title(column.title) if _is_titled_key(column) else None
    if role is Role.MODEL and column.is_distinct:
        return Role.ID  # The table has a row for each model.
    if role and column.is_empty:
        return Role.IGNORED
    looks_like_losses = role and (
        column.kind is Kind.FRACTIONAL or (role is Role.ID and column.kind is Kind.BINARY and not column.is_distinct)
    )
    if looks_like_losses:
        raise _ambiguous(column, f"stands where an id or a label would, but holds {column.kind.value}")
    return role


def _roles_from_values(columns: Sequence[Column], taken: set[Role]) -> dict[Column, Role]:
    numeric = [column for column in columns if column.kind is not Kind.TEXT]
    kinds = Counter(column.kind for column in numeric if not _counts_up(column))
    whole_losses = not kinds[Kind.FRACTIONAL] and kinds[Kind.WHOLE] > kinds[Kind.BINARY]
    ties_are_usual = whole_losses and 2 * sum(column.is_distinct for column in numeric) < len(numeric)

    roles: dict[Column, Role] = {}
    for column in columns:
        if column.kind is Kind.TEXT:
            role = _role_of_text(column)
            if role in taken:
                raise _ambiguous(column, f"holds text, and the table already has its {role.value} column")
        elif _DOUBTFUL_TITLE.fullmatch(title_words(column.title)):
            raise _ambiguous(column, "has a name that probes seldom have")
        elif _counts_up(column) or (column.kind is Kind.WHOLE and not whole_losses and _is_leading_id(column)):
            role = Role.ID
        elif column.kind is Kind.WHOLE and (not whole_losses or (ties_are_usual and _could_be_id(column))):
            raise _ambiguous(column, "holds whole numbers unlike the other probes' losses")
        elif column.kind is Kind.BINARY and kinds[Kind.FRACTIONAL] and _could_be_two_classes(column):
            if kinds[Kind.BINARY] > kinds[Kind.FRACTIONAL]:
                odd = next(each for each in numeric if each.kind is Kind.FRACTIONAL)
                raise _ambiguous(odd, "holds fractions, while most probes hold only 0 and 1")
            raise _ambiguous(column, "holds only 0 and 1, while other probes hold fractions")
        else:
            role = Role.PROBE
        roles[column] = role
        if role is not Role.PROBE:
            taken = taken | {role}
    return roles


def _role_of_text(column: Column) -> Role:
    # Numbers among the text, or text around a number ("12%", "tensor(0.5)"), mark a damaged probe. Calling it a
    # probe has its first bad cell reported.
    if column.has_text_matching(r"^\PL*\d\PL*$|(^|[\s(\[=])-?\d+[.,]\d|(?i:^(true|false)$)"):
        return Role.PROBE
    if column.has_text_matching(MISSING) and column.distinct_count <= 2:
        return Role.PROBE
    if column.distinct_count <= 2:  # These could be "right" and "wrong".
        raise _ambiguous(column, f"holds text such as {column.cells.drop_null()[0].as_py()[:40]!r}, not numbers")
    return Role.ID if column.is_distinct else Role.LABEL


def _could_be_id(column: Column) -> bool:
    return len(column) >= _FEWEST_ROWS_FOR_AN_ID and column.is_distinct


def _is_leading_id(column: Column) -> bool:
    return column.position == 0 and _could_be_id(column)


def _counts_up(column: Column) -> bool:
    is_long_enough = len(column) >= _FEWEST_ROWS_FOR_AN_ID
    return is_long_enough and column.kind is Kind.WHOLE and bool((np.diff(column.numbers.to_numpy()) == 1).all())


def _could_be_two_classes(column: Column) -> bool:
    is_named_float = column.numbers.to_numpy().dtype.kind == "f" and column.title and not column.title.isdigit()
    return column.distinct_count == 2 and not is_named_float


def is_row_index(column: Column) -> bool:
    return bool(re.fullmatch(r"|index|unnamed_\d+|(index_)?level_\d+", title_words(column.title)))


def title_words(title: str) -> str:
    return "_".join(words_of(title))


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(repr(column.name[:40]) for column in columns[:8]) + (", ..." if len(columns) > 8 else "")


def _ambiguous(column: Column, reason: str) -> ValueError:
    return ValueError(
        f"column {column.name!r} {reason}: if it is no probe, call it 'id' or 'label' or remove it (--id-column, "
        "--label-column, --ignore-columns); if it is one, pass the losses as a plain array or list the probes "
        "(--probe-columns, '*' for all)"
    )
