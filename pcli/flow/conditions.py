"""Working out a decision's condition. Numbers are fractions, so 0.1 + 0.2 is 0.3."""

from __future__ import annotations

import ast
import operator
from calendar import monthrange
from collections.abc import Callable
from datetime import date, datetime
from fractions import Fraction
from typing import Any

from pcli.flow.condition_syntax import TEXT_METHODS, ConditionError, Reference, parse_condition, read_number
from pcli.model.placeholders import Placeholder, Scope
from pcli.model.process_type import Workdays

_LARGEST_NUMBER = 10_000  # bits, above or below the line
_LONGEST_SHOWN = 60  # characters of a value in a message
_TRUTH_WORDS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False, "": False}


class Text(str):
    """Text that is false where a person would say so: empty, 0, false, no or off."""

    def __bool__(self) -> bool:
        truth = read_truth(self)
        return True if truth is None else truth


class _Altered(Text):
    """Made by a method. It is never shown, for masking knows a secret only as it was given."""


Value = Text | Fraction | bool | tuple[Any, ...]

DATE_FACTS: dict[str, Callable[[date, Workdays], Value]] = {
    "year": lambda day, _: Fraction(day.year),
    "month": lambda day, _: Fraction(day.month),
    "day": lambda day, _: Fraction(day.day),
    "weekday": lambda day, _: Fraction(day.isoweekday()),
    "is_last_day": lambda day, _: day.day == monthrange(day.year, day.month)[1],
    "is_workday": lambda day, calendar: calendar.is_workday(day),
    "is_last_workday": lambda day, calendar: calendar.is_last_workday(day),
}


def holds(text: str, scope: Scope, now: datetime, calendar: Workdays) -> bool:
    """Raises ConditionError if a value is missing, or is text where a number is needed."""
    from simpleeval import InvalidExpression, SimpleEval

    condition = parse_condition(text)

    def value_of(node: ast.Name) -> Value:
        term = condition.terms.get(node.id)
        if term is None:
            raise ConditionError(f"{condition.typed(node)} is not a known name.")
        return _look_up(term, scope, now, calendar) if isinstance(term, Reference) else term

    def items(node: ast.List | ast.Tuple | ast.Set) -> Value:
        return tuple(evaluator.eval(text, item) for item in node.elts)

    def call(node: ast.Call) -> Value:
        name, arguments = callee(node)
        if name not in FUNCTIONS:
            raise ConditionError(f"there is no function {name}.")
        return FUNCTIONS[name](*(evaluator.eval(text, argument) for argument in arguments))

    evaluator = SimpleEval(OPERATORS, functions={}, names={}, allowed_attrs={})
    kept = {kind: evaluator.nodes[kind] for kind in (ast.BoolOp, ast.UnaryOp, ast.BinOp, ast.Compare)}
    evaluator.nodes = kept | dict.fromkeys((ast.List, ast.Tuple, ast.Set), items)
    evaluator.nodes |= {ast.Name: value_of, ast.Call: call, ast.Constant: constant}
    try:
        return bool(evaluator.eval(text, condition.tree))
    except ZeroDivisionError:
        raise ConditionError("it divides by zero.") from None
    except (InvalidExpression, TypeError) as error:
        raise ConditionError(f"it cannot be worked out: {error}.") from None


def callee(node: ast.Call) -> tuple[str, list[ast.expr]]:
    """The name in FUNCTIONS, and the arguments. A method has a leading dot, and its text comes first."""
    if isinstance(node.func, ast.Attribute):
        return f".{node.func.attr}", [node.func.value, *node.args]
    return ast.unparse(node.func), node.args


def constant(node: ast.Constant) -> Value:
    if isinstance(node.value, bool):
        return node.value
    if isinstance(node.value, str):
        return Text(node.value)
    raise ConditionError(f"{ast.unparse(node)[:40]} is not a plain number or text.")


def read_truth(text: str) -> bool | None:
    number = read_number(text)
    return _TRUTH_WORDS.get(text.strip().lower()) if number is None else number != 0


def as_number(value: Value) -> Fraction | None:
    return value if isinstance(value, Fraction) else read_number(value) if isinstance(value, str) else None


def _look_up(reference: Reference, scope: Scope, now: datetime, calendar: Workdays) -> Value:
    root, key, step = reference
    if (root, key) == ("now", "time"):
        return Text(f"{now:%H:%M}")
    if root == "run" and key in DATE_FACTS:
        return DATE_FACTS[key](date.fromisoformat(scope.run["date"]), calendar)
    value = scope.value(Placeholder(root, f"{step}.{key}" if step else key))
    if value is None:
        raise ConditionError(f"{reference} has no value.")
    return Text(value)


def _number(value: Value) -> Fraction:
    number = as_number(value)
    if number is None:
        shown = f'"{value}"' if type(value) is Text and len(value) <= _LONGEST_SHOWN else "a value in it"
        raise ConditionError(f"{shown} is not a number.")
    return number


def _text(value: Value) -> str:
    if isinstance(value, str) or (isinstance(value, Fraction) and value.denominator == 1):
        return str(value)
    raise ConditionError("a value in it is not text.")


def _equal(left: Value, right: Value) -> bool:
    if isinstance(left, bool) or isinstance(right, bool):
        truths = [read_truth(each) if isinstance(each, str) else bool(each) for each in (left, right)]
        return truths[0] == truths[1]
    number = as_number(left)
    return left == right if number is None else number == as_number(right)


def _contains(item: Value, whole: Value) -> bool:
    if isinstance(whole, tuple):
        return any(_equal(item, each) for each in whole)
    return _text(item) in _text(whole)


def _ordering(compare: Callable[[Any, Any], bool]) -> Callable[[Value, Value], bool]:
    def ordered(left: Value, right: Value) -> bool:
        if all(isinstance(each, str) and read_number(each) is None for each in (left, right)):
            return compare(left, right)
        return compare(_number(left), _number(right))

    return ordered


def _arithmetic(work_out: Callable[..., Any]) -> Callable[..., Fraction]:
    def result(*values: Value) -> Fraction:
        number = Fraction(work_out(*map(_number, values)))
        if max(number.numerator.bit_length(), number.denominator.bit_length()) > _LARGEST_NUMBER:
            raise ConditionError("a number in it grows too large.")
        return number

    return result


def _text_method(name: str) -> Callable[..., Value]:
    def result(*values: Value) -> Value:
        found = getattr(str, name)(*map(_text, values))
        return found if isinstance(found, bool) else _Altered(found)

    return result


OPERATORS: dict[type[ast.AST], Callable[..., Value]] = {
    ast.Eq: _equal,
    ast.NotEq: lambda left, right: not _equal(left, right),
    ast.In: _contains,
    ast.NotIn: lambda item, whole: not _contains(item, whole),
    ast.Lt: _ordering(operator.lt),
    ast.LtE: _ordering(operator.le),
    ast.Gt: _ordering(operator.gt),
    ast.GtE: _ordering(operator.ge),
    ast.Not: operator.not_,
    ast.Add: _arithmetic(operator.add),
    ast.Sub: _arithmetic(operator.sub),
    ast.Mult: _arithmetic(operator.mul),
    ast.Div: _arithmetic(operator.truediv),
    ast.FloorDiv: _arithmetic(operator.floordiv),
    ast.Mod: _arithmetic(operator.mod),
    ast.USub: _arithmetic(operator.neg),
    ast.UAdd: _arithmetic(operator.pos),
}
FUNCTIONS: dict[str, Callable[..., Value]] = {
    "abs": _arithmetic(abs),
    "min": _arithmetic(min),
    "max": _arithmetic(max),
    "int": _arithmetic(int),
    "float": _arithmetic(operator.pos),
    "len": lambda value: Fraction(len(_text(value))),
    **{f".{name}": _text_method(name) for name in TEXT_METHODS},
}
