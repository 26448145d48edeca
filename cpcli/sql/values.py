"""SQL expressions with Python's operators, so that the kinds' own formulas can run on them."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from sqlglot import exp

Operand: TypeAlias = "Value | str | float | None"


def _operator(kind: Callable[..., Any], swapped: bool = False) -> Callable[[Value, Operand], Value]:
    def method(self: Value, other: Operand) -> Value:
        left, right = (other, self) if swapped else (self, other)
        return Value(kind(this=_bracketed(left), expression=_bracketed(right)))

    return method


@dataclass(frozen=True)
class Value:
    node: Any

    __add__, __radd__ = _operator(exp.Add), _operator(exp.Add, swapped=True)
    __sub__, __rsub__ = _operator(exp.Sub), _operator(exp.Sub, swapped=True)
    __mul__, __rmul__ = _operator(exp.Mul), _operator(exp.Mul, swapped=True)
    __lt__, __le__ = _operator(exp.LT), _operator(exp.LTE)
    __gt__, __ge__ = _operator(exp.GT), _operator(exp.GTE)
    __and__, __or__ = _operator(exp.And), _operator(exp.Or)
    equals = _operator(exp.EQ)

    def __truediv__(self, other: Operand) -> Value:
        """The left side is always a float, so no dialect needs to cast it."""
        return Value(exp.Div(this=_bracketed(self), expression=_bracketed(other), typed=True))

    def __invert__(self) -> Value:
        return Value(exp.Not(this=_bracketed(self)))

    def __neg__(self) -> Value:
        return 0 - self

    def __abs__(self) -> Value:
        return Value(exp.Abs(this=self.node))

    def clip(self, lowest: float) -> Value:
        return case([(self < lowest, lowest)], self)

    def between(self, low: float, high: float) -> Value:
        """False for NaN, which every dialect puts above all numbers or outside their order."""
        return Value(exp.Between(this=_bracketed(self), low=node_of(low), high=node_of(high)))

    def is_in(self, values: Iterable[Operand]) -> Value:
        return Value(exp.In(this=_bracketed(self), expressions=list(map(node_of, values))))

    def is_null(self) -> Value:
        return _operator(exp.Is)(self, None)

    def cast(self, to: str) -> Value:
        return Value(exp.Cast(this=self.node, to=exp.DataType.build(to)))


def node_of(value: Operand) -> Any:
    if isinstance(value, Value):
        return value.node
    if isinstance(value, str):
        # Spark replaces ${name} even within a string.
        parts = list(map(exp.Literal.string, re.split(r"(?<=\$)(?=\{)", value)))
        return exp.Concat(expressions=parts) if parts[1:] else parts[0]
    if isinstance(value, float):
        # Several dialects read 0.1 as a decimal, which need not become the nearest double.
        return Value(exp.Literal.string(repr(float(value)))).cast("double").node
    return exp.convert(value)


def _bracketed(value: Operand) -> Any:
    node = node_of(value)
    needs_brackets = isinstance(node, exp.Binary | exp.Not | exp.Between | exp.In)
    return exp.Paren(this=node) if needs_brackets else node


def case(branches: Iterable[tuple[Value, Operand]], otherwise: Operand = None) -> Value:
    """The value of the first branch whose condition is true."""
    ifs = [exp.If(this=condition.node, true=node_of(value)) for condition, value in branches]
    if not ifs:
        return Value(node_of(otherwise))
    return Value(exp.Case(ifs=ifs, default=None if otherwise is None else node_of(otherwise)))


def call(function: Callable[..., Any], first: Operand, *others: Operand) -> Value:
    rest = {"expressions": list(map(node_of, others))} if others else {}
    return Value(function(this=node_of(first), **rest))


def greatest(values: Sequence[Value]) -> Value:
    """Of values that are not NULL, on which the dialects differ."""
    return call(exp.Greatest, *values) if values[1:] else values[0]


def exponential(value: Value) -> Value:
    """PostgreSQL raises an error where the result would be too small or large for a float."""
    return call(exp.Exp, case([(value < -300, -300), (value > 300, 300)], value))


def lower_case(value: Value) -> Value:
    return call(exp.Lower, value)


def rounded(value: Value) -> Value:
    return call(exp.Round, value)


def combined(operator: Callable[[Value, Value], Value], values: Sequence[Value]) -> Value:
    """In halves, since a thousand classes in one chain would be too deep for a parser."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    return operator(combined(operator, values[:middle]), combined(operator, values[middle:]))


def to_float32(value: Value) -> Value:
    """The nearest float32, by Veltkamp's splitting. BigQuery and Snowflake have no such type."""
    scaled = value * (2**29 + 1)
    return scaled - (scaled - value)


def names_where(members: Iterable[tuple[str, Value]]) -> Value:
    """An array of the names whose condition is true."""
    every = exp.Array(expressions=[case([(is_in, name)]).node for name, is_in in members])
    item = exp.to_identifier("item")
    present = exp.Lambda(this=(~Value(item).is_null()).node, expressions=[item])
    return Value(exp.ArrayFilter(this=every, expression=present))


def length(array: Value) -> Value:
    return call(exp.Coalesce, call(exp.ArraySize, array), 0)  # PostgreSQL has NULL for none
