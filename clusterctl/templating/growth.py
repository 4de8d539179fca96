"""Sizing a result before it is made, where one step that no signal interrupts could fill the memory."""

import functools
import itertools
import math
import operator
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import jinja2
from jinja2.sandbox import SandboxedFormatter

from clusterctl.templating.effort import MAX_CHARACTERS, MAX_VALUES, size_of, too_large
from clusterctl.templating.errors import Runaway

MAX_DIGITS = 4300  # Python prints no longer number.
_MAX_BITS = MAX_DIGITS / math.log10(2)
_TEXTS = (str, bytes)
_LISTS = (list, tuple)
_PERCENT_FIELD = re.compile(r"%(?:\(([^)]*)\))?[-+ #0]*(\*|\d*)(?:\.(\*|\d*))?[hlL]?(.?)", re.DOTALL)


def require_characters(count: float) -> None:
    if count > MAX_CHARACTERS:
        raise too_large()


def require_values(count: float) -> None:
    if count > MAX_VALUES:
        raise too_large()


def require_indent(value: Any, indent: Any) -> None:
    if indent:
        require_characters(size_of(value) * (len(indent) if isinstance(indent, str) else _count(indent)))


def _require_bits(count: float) -> None:
    if count > _MAX_BITS:
        raise Runaway(f"a number would be too large: the limit is {MAX_DIGITS:,} digits", "Check its powers.")


def joined(texts: Iterable[str]) -> str:
    pieces = list(texts)
    require_characters(sum(map(len, pieces)))
    return "".join(pieces)


def listed(items: Iterator[Any]) -> list[Any]:
    found = list(itertools.islice(items, MAX_VALUES + 1))
    require_values(len(found))
    return found


def _add(left: Any, right: Any) -> Any:
    result = left + right
    if isinstance(result, _TEXTS):
        require_characters(len(result))
    elif isinstance(result, _LISTS):
        require_values(len(result))
    return result


def _multiply(left: Any, right: Any) -> Any:
    repeated, times = (right, left) if isinstance(left, int) else (left, right)
    if isinstance(times, int):
        if isinstance(repeated, int):
            _require_bits(repeated.bit_length() + times.bit_length() - 1)
        elif isinstance(repeated, _TEXTS):
            require_characters(len(repeated) * times)
        elif isinstance(repeated, _LISTS):
            require_values(size_of(repeated) * times)
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and isinstance(exponent, int) and abs(base) > 1 and exponent > 0:
        _require_bits(math.log2(abs(base)) * min(exponent, MAX_CHARACTERS))
    return base**exponent


def _modulo(left: Any, right: Any) -> Any:
    if isinstance(left, _TEXTS):
        require_characters(percent_size(left, right))
    return left % right


OPERATORS: dict[str, Callable[[Any, Any], Any]] = {"+": _add, "*": _multiply, "**": _power, "%": _modulo}


def _length(value: Any) -> int:
    return len(value) if isinstance(value, _TEXTS) else 1


def _count(value: Any) -> int:
    """What is not a whole number is left for the operation itself to refuse."""
    return max(value, 0) if isinstance(value, int) else 0


def _width(digits: str) -> int:
    return int(digits.lstrip("0")[:18] or 0)


def percent_size(template: str | bytes, arguments: Any) -> int:
    """About how long `template % arguments` is."""
    given = iter(arguments if isinstance(arguments, tuple) else [arguments])
    size = 0
    for field in _PERCENT_FIELD.finditer(template if isinstance(template, str) else template.decode("latin-1")):
        key, width, precision, kind = field.groups("")
        if kind != "%":
            for digits in (width, precision):
                size += _width(str(next(given, 0)).lstrip("-")) if digits == "*" else _width(digits)
            size += _length(arguments.get(key) if key and isinstance(arguments, Mapping) else next(given, ""))
    return size


class SizingFormatter(SandboxedFormatter):
    """For one use of `str.format`."""

    _size = 0

    def format_field(self, value: Any, format_spec: str) -> Any:
        if isinstance(value, str | int | float):  # To a date, digits are only digits.
            self._size += sum(map(_width, re.findall(r"\d+", format_spec))) + _length(value)
            require_characters(self._size)
        return super().format_field(value, format_spec)


def _padded(text: Any, width: Any = 0, *_: Any, **__: Any) -> int:
    return _count(width)


def _tabs_expanded(text: Any, tabsize: Any = 8) -> int:
    return int(text.count("\t" if isinstance(text, str) else b"\t") * _count(tabsize))


def _replaced(text: Any, old: Any, new: Any, count: Any = None) -> int:
    if not isinstance(text, bytes):
        text, old, new = str(text), str(old), str(new)
    times = min(text.count(old), count if isinstance(count, int) and count >= 0 else len(text) + 1)
    return int(len(text) + times * (len(new) - len(old)))


def _translated(text: Any, table: Any, *_: Any, **__: Any) -> int:
    longest = max(map(_length, table.values() if isinstance(table, Mapping) else table or ()), default=1)
    return len(text) * longest


def _joined_size(separator: Any, items: Any) -> int:
    try:
        characters = sum(map(len, items))
    except TypeError:
        characters = sum(map(_length, items))
    return characters + _length(separator) * operator.length_hint(items)


def _indented(text: Any, width: Any = 4, *_: Any, **__: Any) -> int:
    return (str(text).count("\n") + 1) * (len(width) if isinstance(width, str) else _count(width))


def _wrapped(
    text: Any, width: Any = 79, break_long_words: Any = True, wrapstring: Any = None, *_: Any, **__: Any
) -> int:
    return (_length(text) // (_count(width) or 1) + str(text).count("\n")) * _length(wrapstring)


# Each takes the arguments of the method or filter, and gives about how many characters it would make.
_METHOD_SIZES: dict[str, Callable[..., int]] = {
    **dict.fromkeys(("center", "ljust", "rjust", "zfill"), _padded),
    "expandtabs": _tabs_expanded,
    "join": _joined_size,
    "replace": _replaced,
    "to_bytes": lambda number, length=1, *_, **__: _count(length),
    "translate": _translated,
}
_FILTER_SIZES: dict[str, Callable[..., int]] = {
    "center": _padded,
    "format": lambda text, *arguments, **named: percent_size(str(text), named or arguments),
    "indent": _indented,
    "replace": _replaced,
    "wordwrap": _wrapped,
}


def checked_arguments(called: Any, arguments: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
    owner = getattr(called, "__self__", None)
    if isinstance(owner, str | bytes | int) and (size := _METHOD_SIZES.get(called.__name__)):
        # Sizing would use an iterator up.
        arguments = tuple(listed(each) if isinstance(each, Iterator) else each for each in arguments)
        _check(size, (owner, *arguments), options)
    return arguments


def _check(size: Callable[..., int], arguments: tuple[Any, ...], options: dict[str, Any]) -> None:
    try:
        count = size(*arguments, **options)
    except TypeError:
        return  # The operation itself says better what is wrong with its arguments.
    require_characters(count)


def _sized(function: Any, size: Callable[..., int]) -> Callable[..., Any]:
    first = int(hasattr(function, "jinja_pass_arg"))  # Jinja gives such a filter its context before the value.

    @functools.wraps(function)
    def wrapper(*arguments: Any, **options: Any) -> Any:
        _check(size, arguments[first:], options)
        return function(*arguments, **options)

    return wrapper


@jinja2.pass_eval_context
def _join(context: Any, value: Any, d: Any = "", attribute: Any = None) -> str:
    if attribute is not None:
        value = map(jinja2.filters.make_attrgetter(context.environment, attribute), value)
    items = list(value if context.autoescape else map(str, value))
    require_characters(_joined_size(str(d), items))
    return jinja2.filters.sync_do_join(context, items, d) if context.autoescape else str(d).join(items)


@jinja2.pass_environment
def _sum(environment: jinja2.Environment, iterable: Any, attribute: Any = None, start: Any = 0) -> Any:
    # Adding up lists takes the square of their number. Through a generator, a signal can come between two.
    items = iterable if isinstance(start, int | float) else (item for item in iterable)
    return jinja2.filters.sync_do_sum(environment, items, attribute, start)


def _batch(value: Any, linecount: Any, fill_with: Any = None) -> Any:
    require_values(0 if fill_with is None else _count(linecount))
    return jinja2.filters.do_batch(value, linecount, fill_with)


def sized_filters(filters: Mapping[str, Any]) -> dict[str, Any]:
    """Those of Jinja's own that need it."""
    sized = {name: _sized(filters[name], size) for name, size in _FILTER_SIZES.items()}
    return sized | {"batch": _batch, "join": _join, "sum": _sum}
