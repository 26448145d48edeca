"""`--where`: a condition in polars' SQL, applied to each chunk as it is read."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import islice, product

import numpy as np

from cpcli.batches import Ints
from cpcli.lazy import pl
from cpcli.messages import InputError, listed, quoted
from cpcli.names import nearest
from cpcli.tables.checking import cells
from cpcli.tables.checking.times import times
from cpcli.tables.chunk import Chunk
from cpcli.tables.table import Table

_WORD = re.compile(r"""'(?:[^']|'')*'|"((?:[^"]|"")*)"|`([^`]*)`|\b([^\W\d][\w.]*)(\s*[('])?""")
"""A string; a quoted name; or a bare word, with any bracket or string that it stands before."""
_KEYWORDS = "and or not in is null like ilike between true false case when then else end as"
_ACROSS_ROWS = ("select", "over")
_MOST_READINGS = 256
_DAY_OR_MONTH_FIRST = r"^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b"
_YEAR_FIRST = r"^\d{4}[-/]\d\d?[-/]\d"
_SQL_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d:\d\d.*)?")
_ORDERS = re.compile(r"<(?!>)|(?<!<)>|\bbetween\b", re.IGNORECASE)
_CHAINED = re.compile(r"[<>]=?\s*x\s*[<>]")
"""Such as `30 < age < 50`, once each quoted name or string is replaced by x."""

Reading = Callable[[Chunk, str], "pl.Series"]


@dataclass(frozen=True)
class Condition:
    text: str
    """As the user gave it."""
    sql: str
    """With each column's name as the table spells it."""
    readings: Mapping[str, Reading]
    """How each of those columns is read: a text file does not say what its values are."""

    @staticmethod
    def parse(table: Table, text: str) -> Condition:
        """Take the likeliest reading of the columns under which the condition makes sense.

        So in a CSV, `zip = '02134'` compares text and `age > 9` numbers.
        """
        sql, columns = _with_exact_names(table, text)
        if _CHAINED.search(_WORD.sub(lambda word: word[0] if word[3] else "x", sql)):
            raise InputError(
                f"--where {quoted(text, 200)} has two comparisons in a row, which SQL does not "
                "read as a range. Join them with AND, or use BETWEEN."
            )
        sample = table.first_chunk(columns)
        possible = [list(_readings(sample, column, sql)) for column in columns]
        errors = []
        for readings in islice(product(*possible), _MOST_READINGS):
            condition = Condition(text, sql, dict(zip(columns, readings, strict=True)))
            try:
                condition.rows_of(sample)
            except InputError as error:
                errors.append(error)
            else:
                return condition
        unknown = re.search(r'unable to find column "(.*?)"', str(errors[0]))
        if unknown:
            raise InputError(
                f"--where: {table.name} has no column {quoted(unknown[1])}."
                f"{nearest(unknown[1], table.types)} Text goes in single quotes, and a name with "
                f"spaces in double ones. Its columns are {listed(table.columns, 20)}."
            )
        raise errors[0]

    @property
    def sources(self) -> list[str]:
        return list(self.readings)

    def rows_of(self, chunk: Chunk) -> Ints:
        """The places of the rows that meet it. A blank meets no comparison."""
        columns = {name: read(chunk, name) for name, read in self.readings.items()}
        frame = pl.DataFrame({" row": np.arange(len(chunk)), **columns})
        try:
            return frame.sql(f'SELECT " row" FROM self WHERE ({self.sql}\n)')[" row"].to_numpy()
        except pl.exceptions.PolarsError as error:
            cause = re.sub(r" at Line: .*|; valid columns.*", "", str(error).partition("\n")[0])
            raise InputError(f"--where {quoted(self.text, 200)} cannot be used: {cause}.") from None


def _with_exact_names(table: Table, text: str) -> tuple[str, list[str]]:
    """Names are found as for any flag: in any letter case, or as a dotted path."""
    columns = []

    def exact(word: re.Match[str]) -> str:
        in_quotes, in_ticks, bare, follower = word.groups()
        if bare and bare.lower() in _ACROSS_ROWS and (follower or not table.find(bare)):
            raise InputError(
                f"--where looks at one row at a time, so it cannot use {bare.upper()}."
            )
        if bare and (follower or bare.lower() in _KEYWORDS.split()):
            return word[0]
        if not (column := table.find((in_quotes or "").replace('""', '"'), in_ticks, bare)):
            return word[0]
        columns.append(column)
        return sql_name(column)

    return _WORD.sub(exact, text), list(dict.fromkeys(columns))


def sql_name(column: str, only_if_needed: bool = False) -> str:
    if only_if_needed and re.fullmatch(r"[a-z][a-z0-9_]*", column) and _reads_as_a_name(column):
        return column
    return '"' + column.replace('"', '""') + '"'


def _reads_as_a_name(word: str) -> bool:
    """`_with_exact_names` quotes every other bare word that is a column."""
    return word not in (*_KEYWORDS.split(), *_ACROSS_ROWS)


def sql_value(value: str | float | datetime) -> str:
    if isinstance(value, datetime):
        value = value.isoformat(" ").removesuffix(" 00:00:00")
    if isinstance(value, str):
        return "'" + value.replace("'", "''") + "'"
    return str(value).lower().removesuffix(".0")


def as_compared(chunk: Chunk, column: str) -> pl.Series:
    """A column's values, of the type that a condition most likely compares them as."""
    return next(_readings(chunk, column, ""))(chunk, column)


def _readings(sample: Chunk, column: str, sql: str) -> Iterator[Reading]:
    """The ways in which a column can be read, the likeliest first."""
    stored = sample.series(column)
    if stored.dtype in (pl.Date, pl.Datetime):
        yield _as_time
        return
    if stored.dtype.is_temporal() or stored.dtype.is_nested():
        yield _as_stored
        return
    values = cells.names(sample, column).str.to_lowercase()
    values = values.filter(~cells.is_blank(values))
    is_date, bounds = values.str.contains(_YEAR_FIRST), _quoted_bounds(sql, column)
    if len(values) and values.str.contains(_DAY_OR_MONTH_FIRST).all() and _ORDERS.search(sql):
        problem = "may be day or month first, so --where cannot order it. Write 2024-01-31."
        raise sample.error(0, column, f"{sample.shown(0, column)} {problem}")
    if any((len(values) and is_date.all()) or re.match(_YEAR_FIRST, bound) for bound in bounds):
        _check_dates(sample, column, bounds)
        yield _as_time
        return
    if stored.dtype.is_numeric():
        yield _as_number
    elif stored.dtype == pl.Boolean:
        yield _as_truth
    elif stored.dtype != pl.String and stored.dtype != pl.Null:
        yield _as_stored
    elif len(values) and values.is_in(["true", "false"]).all():
        yield _as_truth
    elif len(values) and cells.parse_shares(values).is_not_null().all():
        if bounds and len({*values.str.len_chars().unique(), *map(len, bounds)}) > 1:
            raise InputError(
                f"--where would order the numbers in {quoted(column)} as text, where '9' is above "
                f"'30'. Write {quoted(bounds[0])} without quotes."
            )
        yield _as_number
    elif len(values) and is_date.all():
        yield _as_time
    if stored.dtype in (pl.String, pl.Null):
        yield _as_text
    if values.is_in([*cells.TRUE, *cells.FALSE]).all():
        yield _as_truth
    if not len(values):
        yield _as_number


def _quoted_bounds(sql: str, column: str) -> list[str]:
    """The texts in quotes that the condition puts above or below this column."""
    name, text = re.escape(sql_name(column)), r"(?:(?:date|timestamp)\s+)?'([^']*)'"
    order, between = r"\s*[<>]=?\s*", r"\s+(?:not\s+)?between\s+"
    pattern = rf"{name}{order}{text}|{text}{order}{name}|{name}{between}{text}\s+and\s+{text}"
    return [bound for found in re.findall(pattern, sql, re.IGNORECASE) for bound in found if bound]


def _check_dates(sample: Chunk, column: str, bounds: Sequence[str]) -> None:
    """Dates in any other spelling would be ordered as text, which is not their order."""
    values = _as_text(sample, column)
    problem = "is not a date that begins with the year, so --where cannot order it."
    is_other = ~values.str.contains(_YEAR_FIRST).fill_null(True) & ~cells.is_blank(values)
    sample.refuse(is_other.fill_null(False).to_numpy(), [column], f"{problem} Write 2024-01-31.")
    for bound in bounds:
        if not _SQL_DATE.fullmatch(bound):
            raise InputError(
                f"--where cannot compare the dates in {quoted(column)} with {quoted(bound)}. Write "
                "it as '2024-01-31' or '2024-01-31 09:30:00'."
            )


def _as_stored(chunk: Chunk, column: str) -> pl.Series:
    values = chunk.series(column)
    if values.dtype.is_float():
        return values.fill_nan(None)  # in SQL, NaN would be above every number
    return values


def _as_text(chunk: Chunk, column: str) -> pl.Series:
    return cells.tidy(cells.as_text(chunk, column)).replace("", None)


def _as_number(chunk: Chunk, column: str) -> pl.Series:
    if chunk.series(column).dtype.is_numeric():  # a table's files may differ in format
        return _as_stored(chunk, column)
    text = cells.as_text(chunk, column).str.strip_chars()
    whole = text.cast(pl.Int64, strict=False)
    if (whole.is_not_null() | cells.is_blank(text)).all():  # a float would round long ones
        return whole
    return pl.Series(cells.amounts(chunk, [column])[:, 0]).fill_nan(None)


def _as_truth(chunk: Chunk, column: str) -> pl.Series:
    true, false = cells.outcomes(chunk, column)
    return pl.Series(true).set(pl.Series(~(true | false)), None)


def _as_time(chunk: Chunk, column: str) -> pl.Series:
    """In UTC."""
    if (stored := chunk.series(column)).dtype in (pl.Date, pl.Datetime):
        return stored.cast(pl.Datetime("us"))
    present = np.flatnonzero(~cells.is_blank(cells.as_text(chunk, column)).to_numpy())
    blank = pl.repeat(None, len(chunk), dtype=pl.Datetime("us"), eager=True)
    return blank.scatter(present, times(chunk.only(present), column)) if len(present) else blank
