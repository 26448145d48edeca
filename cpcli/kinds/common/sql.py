"""What the kinds' SQL shares: each row's group and thresholds, and the input's precision."""

import operator
import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from cpcli.batches import FLOAT32_ROUNDING, Floats
from cpcli.formats.thresholds import Thresholds
from cpcli.messages import InputError, listed, note, quoted, warn
from cpcli.names import bin_names
from cpcli.sql.query import Query
from cpcli.sql.values import Value, case, combined, lower_case, to_float32
from cpcli.tables.checking.cells import BLANKS, MISSING_GROUP
from cpcli.tables.checking.probabilities import value_range

LAST_BITS = 1e-13
"""More than the relative error by which two programs' exponentials and sums can differ. It is
allowed for like rounding, so that ties with a threshold fall on the same side."""
_DECIMAL_OR_TIME = re.compile(r"-?\d*[.,]\d+|.*\d\d:\d\d.*")
_BOOLEAN_PAIRS = ({"yes", "no"}, {"y", "n"}, {"t", "f"})


def refuse(what: str, way_out: str) -> NoReturn:
    raise InputError(f"SQL cannot make the same decisions with {what}. {way_out}")


def class_columns(layout: str, probs: Sequence[str], order: Sequence[str]) -> dict[str, str]:
    """The column of each class or label."""
    if layout != "columns":
        probs = [f"p_{name}" for name in order]
        note(f"Calibration read lists. The SQL reads the columns {listed(probs, 3)} instead.")
    return dict(zip(order, probs, strict=True))


class Inputs:
    """A model's values, at the calibration's precision."""

    def __init__(
        self, query: Query, thresholds: Thresholds, columns: Sequence[str], kind: str
    ) -> None:
        """`kind` is that of `--values`."""
        low, high = value_range(kind)
        self.values = [query.required(column, float(low), float(high)) for column in columns]
        self.allowance = query.let("allowance", 0)
        """As `Rounding.allowance`."""
        if thresholds.settings.precision == "float32":
            finite = [each.clip(-1e30) if low == -np.inf else each for each in self.values]
            self.values = [query.let("rounded", to_float32(each)) for each in finite]
        else:
            is_narrow = query.is_float32(columns)
            self.allowance = query.let("allowance", case([(is_narrow, FLOAT32_ROUNDING)], 0))


class Groups:
    """Each row's place among the calibration's groups."""

    def __init__(self, query: Query, thresholds: Thresholds) -> None:
        self._query, self._place, rows = query, None, thresholds.values_of_groups
        if not rows:
            return
        by_column = zip(thresholds.group_columns, zip(*rows, strict=True), strict=True)
        conditions = []
        for column, names in by_column:
            places = {name: place for place, name in enumerate(dict.fromkeys(names))}
            edges = thresholds.settings.group_edges.get(column)
            tests = _in_bins(query, column, edges) if edges else _named(query, column, list(places))
            found = case((test, places.get(name, -1)) for name, test in tests)
            value = query.let("value", found)
            conditions.append([value.equals(places[name]) for name in names])
        branches = (combined(operator.and_, each) for each in zip(*conditions, strict=True))
        self._place = query.let("group", case((test, at) for at, test in enumerate(branches)))

    def choose(self, values: Floats) -> Value:
        """`values` has one for each group, and a last for those that calibration did not have."""
        *known, unseen = values.tolist()
        if self._place is None:
            return self._query.let("threshold", known[0])
        branches = (
            (self._place.equals(at), each) for at, each in enumerate(known) if each != unseen
        )
        return self._query.let("threshold", case(branches, unseen))


def spellings(name: str) -> list[str]:
    """The texts that a table's reader takes for this name."""
    if re.fullmatch(r"-?\d+", name):
        return [name, f"{name}.0", f"{name}.00"]
    if re.fullmatch(r".* \d\d:\d\d:\d\d\.0+", name):  # a stored timestamp
        return [name, name.rpartition(".")[0]]
    return [name, name.title(), name.upper()] if name in ("true", "false") else [name]


def _named(query: Query, column: str, names: Sequence[str]) -> list[tuple[str, Value]]:
    text = query.text(column)
    tests = [(name, text.is_in(spellings(name))) for name in names]
    present = [name for name in names if name != MISSING_GROUP]
    _warn_of_spellings(column, present)
    are_numbers = all(re.fullmatch(r"-?[\d.]+", name) for name in present)
    blanks = ["", "nan", "NaN"] if are_numbers else [""]
    return [*tests, (MISSING_GROUP, text.is_null() | text.is_in(blanks))]


def _warn_of_spellings(column: str, names: Sequence[str]) -> None:
    """A warehouse may store these as decimals, timestamps or booleans, and print them otherwise."""
    are_booleans = {name.lower() for name in names} in _BOOLEAN_PAIRS
    if unsure := [name for name in names if are_booleans or _DECIMAL_OR_TIME.fullmatch(name)]:
        warn(
            f"The SQL finds the groups of {quoted(column)} by their text, such as "
            f"{quoted(unsure[0])}. If the warehouse prints them otherwise, it takes them for "
            "unseen groups. Compare a sample with the command's own decisions."
        )


def _in_bins(query: Query, column: str, edges: Sequence[float]) -> list[tuple[str, Value]]:
    """The first that is true counts. A float32 is binned as it is printed, so 0.3 is up to 0.3."""
    value, is_narrow = query.number(column), query.is_float32([column])
    text = query.text(column)
    # Text such as 1,200.50 is a number to the commands, and must not pass for a missing one.
    query.require(~value.is_null() | text.is_null() | lower_case(text).is_in(BLANKS))
    tests = []
    for edge in edges:
        narrow = np.float32(edge)
        if float(str(narrow)) > edge:
            narrow = np.nextafter(narrow, np.float32(-np.inf))
        tests.append(
            value <= case([(is_narrow, float(narrow))] if narrow != np.float64(edge) else [], edge)
        )
    *lower, highest = bin_names(edges)
    return [
        *zip(lower, tests, strict=True),
        (highest, ~value.is_null()),
        (MISSING_GROUP, value.is_null()),
    ]
