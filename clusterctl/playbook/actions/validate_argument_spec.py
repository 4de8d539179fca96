from collections.abc import Iterator, Mapping
from typing import Any

from clusterctl.errors import Unsupported
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Result
from clusterctl.playbook.conversion import convert
from clusterctl.playbook.execution.call import Call

_TYPES = {"bool": bool, "dict": dict[str, Any], "float": float, "int": int, "list": list[Any]}
_RELATIONS = ("mutually_exclusive", "required_by", "required_if", "required_one_of", "required_together")


@module(read_only=True)
async def validate_argument_spec(
    call: Call, *, argument_spec: dict[str, Any], provided_arguments: dict[str, Any] | None = None
) -> Result:
    """Check variables against a specification. A role that has `argument_specs` begins with this.

    It checks `required`, `type`, `elements`, `choices` and `options`. A rule that relates two variables, such as
    `required_if`, is refused.
    """
    values = {name: call.scope[name] for name in argument_spec if name in call.scope} | (provided_arguments or {})
    errors = list(_errors(argument_spec, values))
    return {"failed": True, "msg": "; ".join(errors), "argument_errors": errors} if errors else {}


def _errors(specification: Any, values: Mapping[str, Any]) -> Iterator[str]:
    for name, rules in specification.items() if isinstance(specification, dict) else ():
        if not isinstance(rules, dict):
            continue
        if values.get(name) is None:
            if rules.get("required"):
                yield f"'{name}' is required"
            continue
        for rule in filter(rules.get, _RELATIONS):
            raise Unsupported(f"the rule '{rule}' of '{name}' is not supported", "Check it with an 'assert' task.")
        try:
            value = convert(values[name], _TYPES.get(str(rules.get("type")), Any))
            items = value if isinstance(value, list) else [value]
            items = [convert(item, _TYPES.get(str(rules.get("elements")), Any)) for item in items]
        except ValueError as expected:
            yield f"'{name}' must be {expected}"
            continue
        choices = list(map(str, rules["choices"])) if isinstance(rules.get("choices"), list) else []
        if choices and any(str(item) not in choices for item in items):
            yield f"'{name}' must be one of {', '.join(choices)}"
        for item in (item for item in items if isinstance(item, dict)):
            yield from _errors(rules.get("options"), item)
