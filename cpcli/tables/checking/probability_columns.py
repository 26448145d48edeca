"""Recognising the columns in which people save class probabilities."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from cpcli.arrays import is_list, is_number, is_text
from cpcli.choices import Values
from cpcli.messages import InputError, listed, quoted
from cpcli.names import Names, without_affixes
from cpcli.tables.checking import cells
from cpcli.tables.checking.labels import LabelMatcher
from cpcli.tables.checking.pairs import holds_pairs, pair_names
from cpcli.tables.roles import Role
from cpcli.tables.table import Table

PREDICTED = (
    "pred", "preds", "predict", "predicted", "prediction", "predictions", "y_pred", "y_hat",
    "pred_label", "pred_class", ".pred_class", "predicted_label", "predicted_class",
    "prediction_label",
)  # fmt: skip
CONFIDENCE = ("confidence", "conf", "max_prob", "top_prob", "prediction_score")
PREDICTED_CLASS = Role("prediction", "--predicted", names=PREDICTED)
_SCORES = ("y_score", "y_prob", "y_proba", "score", "prob", "proba", "probability", "p", "logit")
_LISTS = (
    "probs",
    "probabilities",
    "proba",
    "prob",
    "probability",
    "p",
    "scores",
    "logits",
    "logprobs",
    "log_probs",
)
_PREFIXED = re.compile(
    r"(\.?(?:p|prob[as]?|probability|pred|prediction|score|logits?|log_?probs?|alpha|evidence)"
    r"[_. ])(.+)"
    r"|((?:.+_)?(?:p|prob|proba|logit))(\d+)",
    re.IGNORECASE | re.DOTALL,
)
_IMPLIED: dict[str, Values] = {
    "logit": "logits", "logprob": "log-probabilities", "log_prob": "log-probabilities",
    "alpha": "dirichlet", "evidence": "evidence",
}  # fmt: skip
_LOGARITHMS = ("logits", "log-probabilities")
_HEADLESS = re.compile(r"column_\d+")


@dataclass(frozen=True)
class Found:
    layout: Literal["columns", "list", "pairs", "single"]
    columns: list[str]
    classes: list[str]
    """The class names, if the column names give them."""
    values: Values | None = None


def _split(column: str) -> tuple[str, str] | None:
    match = _PREFIXED.fullmatch(column)
    return ((match[1] or match[3]).casefold(), match[2] or match[4]) if match else None


def split_prefix(column: str) -> tuple[str, str] | None:
    return None if column.casefold() in (*PREDICTED, *CONFIDENCE) else _split(column)


def are_headless(columns: Sequence[str]) -> bool:
    """Whether these have the names that `--no-header` gives, which say nothing of classes."""
    return len(columns) > 1 and all(map(_HEADLESS.fullmatch, columns))


def _fields(table: Table, column: str) -> list[str]:
    """The fields of a struct column, which may have one for each class."""
    kind = table.types[column]
    if not isinstance(kind, pa.StructType) or cells.is_spark_vector(kind):
        return []
    return [name for name in table.types if name.startswith(f"{column}.")]


def families(columns: Sequence[str]) -> dict[str, dict[str, str]]:
    """For each prefix, its columns and their classes."""
    found: dict[str, dict[str, str]] = {}
    for column in columns:
        if parts := split_prefix(column):
            found.setdefault(parts[0], {})[column] = parts[1]
    return found


def implied(name: str) -> Values | None:
    return next((values for word, values in _IMPLIED.items() if word in name.casefold()), None)


def _as_labelled(names: list[str], labels: Callable[[], Sequence[str]]) -> list[str]:
    """Take off the further prefix that makes the names match the labels, as in `score_yes`."""
    shared = os.path.commonprefix(names)
    cuts = [match.end() for match in re.finditer(r"[_. ]", shared)]
    if not cuts or _are_numbered_names(names, shared[: cuts[-1]]):
        return names
    known = labels()
    readings = [[name[cut:] for name in names] for cut in (0, *cuts)]

    def matches(reading: list[str]) -> int:
        return sum(map(bool, map(LabelMatcher(reading, {}).match, known)))

    return max(filter(all, readings), key=matches)


def _are_numbered_names(names: list[str], prefix: str) -> bool:
    """`class_0` and `class_1` are names of classes, which the labels 0 and 1 count."""
    counted = ([f"{prefix}{first + n}" for n in range(len(names))] for first in (0, 1))
    return names in counted and names == sorted(names) and not _split(names[0])


def named_columns(table: Table, columns: list[str], labels: Sequence[str]) -> Found:
    """The layout of the columns that `--probs` names."""
    if len(columns) == 1 and len(fields := _fields(table, columns[0])) > 1:
        classes = [name[len(columns[0]) + 1 :] for name in fields]
        return Found("columns", fields, classes, _logits_only(columns[0]))
    if len(columns) == 1 and holds_pairs(table, columns[0]):
        return Found("pairs", columns, pair_names(table, columns[0]), _logits_only(columns[0]))
    prefixes = families(columns)
    prefix, family = next(iter(prefixes.items()), ("", {}))
    if len(columns) == 1:
        layout: Literal["list", "single"] = "list" if _lists(table, columns) else "single"
        return Found(layout, columns, list(family.values()), _logits_only(prefix or columns[0]))
    if Names(columns).find_all(labels):
        return Found("columns", columns, columns)
    if len(family) == len(columns):
        classes = _as_labelled(list(family.values()), lambda: labels)
        return Found("columns", columns, classes, _logits_only(prefix))
    return Found("columns", columns, without_affixes(columns))


def _logits_only(name: str) -> Values | None:
    return implied(name) if implied(name) in _LOGARITHMS else None


def _with_lookalikes(
    table: Table, free: Sequence[str], labels: Callable[[], Sequence[str]]
) -> dict[str, dict[str, str]]:
    """`families`, plus columns such as `pred_class` that look like a predicted label but hold the
    probabilities of a class named `class`."""
    found, added = families(free), False
    for column in Names(free).find_all((*PREDICTED, *CONFIDENCE)):
        prefix, name = _split(column) or ("", "")
        if prefix in found and not table.types[column].num_fields:
            values = cells.parse_shares(cells.as_text(table.first_chunk([column]), column))
            has_fractions = column.casefold() in PREDICTED and (values % 1 > 0).any()
            if not values.has_nulls() and (has_fractions or Names(labels()).find(name)):
                found[prefix][column], added = name, True
    if not added:
        return found
    return {p: {c: family[c] for c in free if c in family} for p, family in found.items()}


def prefixed_columns(
    table: Table,
    free: Sequence[str],
    values: Values | None,
    labels: Callable[[], Sequence[str]] = list,
    some_labels: Callable[[], Sequence[str]] = list,
) -> Found | None:
    """`labels` gives all the labels and `some_labels` the first rows'. Few tables need either."""
    found = _with_lookalikes(table, free, labels)
    several = {prefix: family for prefix, family in found.items() if len(family) > 1}
    wanted = None if values == "probabilities" else values
    fitting = [prefix for prefix in several if implied(prefix) == wanted]
    fitting = fitting or [p for p in several if implied(p) in (None, "logits")]
    fitting = fitting or [p for p in several if implied(p) in _LOGARITHMS]
    if len(fitting) > 1 and "p_" not in fitting:
        readings = " or ".join(f"--probs '{prefix}*'" for prefix in fitting)
        raise InputError(f"{table.name} has more than one set of class columns. Use {readings}.")
    if not fitting:
        return None
    prefix = "p_" if "p_" in fitting else fitting[0]
    classes = _as_labelled(list(several[prefix].values()), some_labels)
    return Found("columns", list(several[prefix]), classes, implied(prefix))


def other_columns(table: Table, free: Sequence[str], labels: Sequence[str]) -> Found:
    """Bare class names, a list in one column, or one score for two classes."""
    names = Names(free)
    if are_headless(free) and len(shares := _headless_shares(table, free)) > 1:
        return Found("columns", shares, shares)
    if bare := _bare(table, free, names.find_all(labels)):
        return Found("columns", bare, bare)
    lists = _lists(table, free)
    lone = [c for family in families(free).values() if len(family) == 1 for c in family]
    scores = [*names.find_all((*_SCORES, *CONFIDENCE)), *lone]
    nested = [column for column in names.find_all(_LISTS) if _fields(table, column)]
    scores += _headless_shares(table, free) if are_headless(table.columns) else []
    likely = Names(lists).find_all(_LISTS) or nested or (scores if len(scores) else lists)
    if not likely or likely == lists:
        likely = _pair_columns(table, free) or likely
    if len(likely) == 1:
        return named_columns(table, likely, labels)
    if likely:
        readings = " or ".join(f"--probs {column}" for column in likely[:4])
        raise InputError(f"{table.name}: several columns may hold the predictions. Use {readings}.")
    raise _no_probabilities(table)


def _no_probabilities(table: Table) -> InputError:
    if predicted := table.find(*PREDICTED):
        chunk = table.first_chunk([predicted])
        return InputError(
            f"{table.name} has no probability columns, and {quoted(predicted)} holds values such "
            f"as {chunk.shown(0, predicted)}. Intervals need plain numbers there and in the "
            "labels, and sets need a probability for each class. Name those with "
            "--probs COL,GLOB."
        )
    separator = ", or check --separator" if len(table.columns) == 1 else ""
    return InputError(
        f"{table.name} has no probability columns. Expected p_<class> columns beside label, or "
        f"p_<tier> beside success_<tier>, but found {listed(table.columns, 12)}. Name them with "
        f"--probs COL,GLOB, or name a predicted number with --prediction COL{separator}."
    )


def _pair_columns(table: Table, free: Sequence[str]) -> list[str]:
    """Only text that begins like a list is looked at again, since a table may have many columns."""
    texts = [column for column in free if is_text(table.types[column])]
    lists = [column for column in free if is_list(table.types[column])]
    if texts:
        chunk = table.first_chunk(texts)
        lists += [c for c in texts if (cells.as_text(chunk, c)[0] or "").lstrip().startswith("[")]
    return [column for column in lists if holds_pairs(table, column)]


def _headless_shares(table: Table, free: Sequence[str]) -> list[str]:
    """From the first column with fractions to the last. Ids and labels stand before or after."""
    chunk = table.first_chunk(free)
    numbers = [cells.parse_shares(cells.as_text(chunk, column)) for column in free]
    fractional = [n for n, each in enumerate(numbers) if (each % 1 > 0).any() or each.max() == 0]
    return list(free[fractional[0] : fractional[-1] + 1]) if fractional else []


def _lists(table: Table, columns: Sequence[str]) -> list[str]:
    stored = [c for c in columns if is_list(table.types[c])]
    found = [c for c in stored if is_number(table.types[c].value_type)]
    found += [c for c in columns if cells.is_spark_vector(table.types[c])]
    if texts := [column for column in columns if is_text(table.types[column])]:
        chunk = table.first_chunk(texts)
        firsts = {column: cells.as_text(chunk, column)[0] or "" for column in texts}
        found += [c for c in texts if re.match(r"[\s\[]*\[\s*([-+.\d]|np\.)", firsts[c])]
    return found


def _bare(table: Table, free: Sequence[str], matching: list[str]) -> list[str]:
    """Columns named like labels, with those of absent classes if they make rows add up to 1."""
    flat = [c for c in free if is_number(table.types[c]) or is_text(table.types[c])]
    flat = [column for column in flat if column.casefold() not in PREDICTED or column in matching]
    if len(flat) < 2:
        return []
    chunk = table.first_chunk(flat)
    numbers = {c: cells.parse_shares(cells.as_text(chunk, c)).to_numpy() for c in flat}
    shares = [c for c, values in numbers.items() if np.mean((values >= 0) & (values <= 1)) > 0.9]
    totals = np.sum([numbers[column] for column in shares], axis=0)
    if len(shares) > 1 and set(matching) <= set(shares) and np.mean(abs(totals - 1) < 0.02) > 0.9:
        return shares
    return Names(matching).find_all(flat) if len(matching) > 1 else []
