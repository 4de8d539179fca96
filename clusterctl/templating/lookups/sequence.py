"""Numbers as text: `start=1 end=9 stride=2 format=gpu%02d`, or `1-9/2:gpu%02d` for short."""

import re
from typing import Any

from clusterctl.errors import BadInput
from clusterctl.templating.effort import MAX_VALUES
from clusterctl.templating.growth import percent_size, require_characters, require_values
from clusterctl.templating.lookups.terms import with_inline_options
from clusterctl.templating.scope import Scope

_SHORT = re.compile(r"(?:(?P<start>\d+)-)?(?P<end>\d+)(?:/(?P<stride>\d+))?(?::(?P<format>.+))?")


def sequence_lookup(
    terms: list[Any],
    scope: Scope,
    *,
    start: Any = 1,
    end: Any = None,
    count: Any = None,
    stride: Any = 1,
    format: str = "%d",  # noqa: A002
) -> list[Any]:
    given = {"start": start, "end": end, "count": count, "stride": stride, "format": format}
    texts = []
    for term in terms or [""]:
        rest, options = with_inline_options("sequence", term, given)
        if short := _SHORT.fullmatch(rest):
            options |= {name: value for name, value in short.groupdict().items() if value is not None}
        elif rest:
            raise BadInput(f"'{rest}' is not a sequence", "Write it as 'start=1 end=4'.")
        pattern = options.pop("format")
        numbers = _numbers(**{name: _whole(name, value) for name, value in options.items()})
        require_values(count := len(numbers[: MAX_VALUES + 1]))
        require_characters(count * (len(pattern) + percent_size(pattern, 0)))
        texts += [pattern % number for number in numbers]
    return texts


def _whole(name: str, value: Any) -> Any:
    try:
        return None if value is None else int(value)
    except ValueError:
        raise BadInput(f"a sequence's '{name}' must be a whole number, but is '{value}'") from None


def _numbers(start: int, end: int | None, count: int | None, stride: int) -> range:
    if count is not None and end is None:
        if not count:
            return range(0)
        end = start + count * stride - 1  # As in Ansible, where counting down goes on for longer than was asked.
    elif end is None or count is not None:
        raise BadInput("a sequence needs either 'end' or 'count'")
    if (end - start) * stride < 0:
        raise BadInput(f"a sequence cannot go from {start} to {end} in strides of {stride}")
    return range(start, end + (1 if stride > 0 else -1), stride) if stride else range(0)
