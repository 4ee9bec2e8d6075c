"""Which columns of a table are probes, ids and labels. What could be two of these is refused, never guessed."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from fnmatch import fnmatchcase

import numpy as np

from rankcore._matrix.direction import words_of
from rankcore.inputs.cells import MISSING, Column, Kind

# Matched against a whole title, lower-cased and with its words joined by "_".
_LABEL_TITLE = re.compile(
    r"((true|gold|class|target|gt)_)?(labels?|class(es)?|category|subject|ground_?truth|y_true)(_(id|idx|index|name))?"
)
_ID_TITLE = re.compile(
    r"(\w+_)?(ids?|idx|index|u?uid|guid)(_level_\d+)?|unnamed_\d+|level_\d+"
    r"|(row|example|sample|item|instance|image|question|file)_?(id|name|path|no|nr|num|number)?|name|path|key"
)
_DOUBTFUL_TITLE = re.compile(
    r"(\w+_)?(label|class)|y|gt|gold|truth|targets?|answer|fold|split|group|weight|mean|average|avg|total|sum"
)
# Shorter runs of distinct numbers arise by chance.
_FEWEST_ROWS_FOR_AN_ID = 5


class Role(Enum):
    PROBE = "probe"
    ID = "id"
    LABEL = "label"
    IGNORED = "ignored"


@dataclass(frozen=True)
class ColumnChoices:
    """Roles that the caller gave by name. ``ignore_columns`` and ``probe_columns`` also take wildcards."""

    id_column: str | None = None
    label_column: str | None = None
    ignore_columns: Sequence[str] = ()
    probe_columns: Sequence[str] = ()


def role_of_title(title: str) -> Role | None:
    words = _words(title)
    if _LABEL_TITLE.fullmatch(words):
        return Role.LABEL
    return Role.ID if _ID_TITLE.fullmatch(words) else None


def classify(columns: Sequence[Column], choices: ColumnChoices) -> tuple[list[Column], Column | None, Column | None]:
    """Return the probes, the id column and the label column."""
    roles = _chosen_roles(columns, choices)
    for column in columns:
        if column not in roles and (role := _titled_role(column)):
            roles[column] = role
    undecided = [column for column in columns if column not in roles]
    if not choices.probe_columns:
        roles.update(_roles_from_values(undecided, taken=set(roles.values())))

    probes, ids, labels = (
        [column for column in columns if roles.get(column) is role] for role in (Role.PROBE, Role.ID, Role.LABEL)
    )
    if not probes:
        raise ValueError(f"none of the columns ({_listed(columns)}) holds losses: each probe needs a column of numbers")
    if len(labels) > 1 and choices.label_column is None:
        raise ValueError(f"columns {_listed(labels)} all look like class labels: keep one (--label-column)")
    # A column such as "image_id" says more than the row counter that pandas puts before it.
    ids.sort(key=lambda column: (column.name != choices.id_column, not column.is_distinct, _is_row_index(column)))
    labels.sort(key=lambda column: column.name != choices.label_column)
    return probes, next(iter(ids), None), next(iter(labels), None)


def _chosen_roles(columns: Sequence[Column], choices: ColumnChoices) -> dict[Column, Role]:
    roles: dict[Column, Role] = {}
    for role, patterns in (
        (Role.ID, choices.id_column),
        (Role.LABEL, choices.label_column),
        (Role.IGNORED, choices.ignore_columns),
        (Role.PROBE, choices.probe_columns),
    ):
        for pattern in [patterns] if isinstance(patterns, str) else patterns or ():
            matches = [column for column in columns if column.name == pattern]
            if any(roles.get(column, role) is not role for column in matches):
                raise ValueError(f"column {pattern!r} is given two roles: name it in one option only")
            if not matches and role in (Role.IGNORED, Role.PROBE):
                matches = [column for column in columns if fnmatchcase(column.name, pattern)]
                if role is Role.PROBE:  # "*" must not turn an id into a probe
                    matches = [column for column in matches if not role_of_title(column.title)]
            if not matches:
                raise ValueError(f"there is no column {pattern!r}: choose from {_listed(columns)}")
            roles = dict.fromkeys(matches, role) | roles
    return roles


def _titled_role(column: Column) -> Role | None:
    role = role_of_title(column.title)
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
    kinds = Counter(column.kind for column in numeric if not (column.kind is Kind.WHOLE and _counts_up(column)))
    whole_losses = not kinds[Kind.FRACTIONAL] and kinds[Kind.WHOLE] > kinds[Kind.BINARY]
    ties_are_usual = whole_losses and 2 * sum(column.is_distinct for column in numeric) < len(numeric)

    roles: dict[Column, Role] = {}
    for column in columns:
        if column.kind is Kind.TEXT:
            role = _role_of_text(column)
            if role in taken:
                raise _ambiguous(column, f"holds text, and the table already has its {role.value} column")
        elif _DOUBTFUL_TITLE.fullmatch(_words(column.title)):
            raise _ambiguous(column, "has a name that probes seldom have")
        elif column.kind is Kind.WHOLE and (_counts_up(column) or (not whole_losses and _is_leading_id(column))):
            role = Role.ID
        elif column.kind is Kind.WHOLE and (not whole_losses or (ties_are_usual and _could_be_id(column))):
            raise _ambiguous(column, "holds whole numbers unlike the other probes' losses")
        elif column.kind is Kind.BINARY and kinds[Kind.FRACTIONAL] and _could_be_two_classes(column):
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
    if column.distinct_count <= 2:  # as "right" and "wrong" would be
        raise _ambiguous(column, f"holds text such as {column.cells.drop_null()[0].as_py()[:40]!r}, not numbers")
    return Role.ID if column.is_distinct else Role.LABEL


def _could_be_id(column: Column) -> bool:
    return len(column) >= _FEWEST_ROWS_FOR_AN_ID and column.is_distinct


def _is_leading_id(column: Column) -> bool:
    return column.position == 0 and _could_be_id(column)


def _counts_up(column: Column) -> bool:
    return len(column) >= _FEWEST_ROWS_FOR_AN_ID and bool((np.diff(column.numbers.to_numpy()) == 1).all())


def _could_be_two_classes(column: Column) -> bool:
    is_named_float = column.numbers.to_numpy().dtype.kind == "f" and column.title and not column.title.isdigit()
    return column.distinct_count == 2 and not is_named_float


def _is_row_index(column: Column) -> bool:
    return bool(re.fullmatch(r"|index|unnamed_\d+|(index_)?level_\d+", _words(column.title)))


def _words(title: str) -> str:
    return "_".join(words_of(title))


def _listed(columns: Sequence[Column]) -> str:
    return ", ".join(repr(column.name[:40]) for column in columns[:8]) + (", ..." if len(columns) > 8 else "")


def _ambiguous(column: Column, reason: str) -> ValueError:
    return ValueError(
        f"column {column.name!r} {reason}: if it is no probe, call it 'id' or 'label' or remove it (--id-column, "
        "--label-column, --ignore-columns); if it is one, pass the losses as a plain array or list the probes "
        "(--probe-columns, '*' for all)"
    )
