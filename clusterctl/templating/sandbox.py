"""Jinja's sandbox, with limits on what operators and methods may make. Playbooks and jobs both build on it."""

from collections.abc import Callable
from typing import Any

from jinja2 import nodes
from jinja2.compiler import CodeGenerator, Frame
from jinja2.parser import Parser
from jinja2.runtime import Context
from jinja2.sandbox import SandboxedEnvironment

from clusterctl.templating import growth


class BoundedCodeGenerator(CodeGenerator):
    def visit_Concat(self, node: nodes.Concat, frame: Frame) -> None:
        """Jinja has no hook for `~`, as it has for the other operators."""
        if frame.eval_ctx.volatile or frame.eval_ctx.autoescape:
            return super().visit_Concat(node, frame)
        self.write("environment.join_texts(map(str, (")
        for operand in node.nodes:
            self.visit(operand, frame)
            self.write(", ")
        return self.write(")))")


class BoundedEnvironment(SandboxedEnvironment):
    code_generator_class: type[CodeGenerator] = BoundedCodeGenerator
    intercepted_binops = frozenset(growth.OPERATORS)
    join_texts = staticmethod(growth.joined)

    def __init__(self, **options: Any) -> None:
        # Unoptimized, so that nothing is worked out while compiling: neither `'%H' | strftime` nor a huge constant.
        super().__init__(optimized=False, **options)
        self.binop_table.update(growth.OPERATORS)
        self.filters.update(growth.sized_filters(self.filters))

    def parse_expression(self, source: str) -> nodes.Expr:
        parser = Parser(self, source, state="variable")
        expression = parser.parse_expression()
        if not parser.stream.eos:
            parser.fail(f"unexpected '{parser.stream.current.value}' after the expression")
        return expression

    def call(__self, __context: Context, __obj: Any, *args: Any, **kwargs: Any) -> Any:
        return super().call(__context, __obj, *growth.checked_arguments(__obj, args, kwargs), **kwargs)

    def wrap_str_format(self, value: Any) -> Callable[..., str] | None:
        if (safe := super().wrap_str_format(value)) is None:
            return None

        def sized(*arguments: Any, **named: Any) -> str:
            is_map = value.__name__ == "format_map" and len(arguments) == 1
            given = ((), arguments[0]) if is_map else (arguments, named)
            text = growth.SizingFormatter(self).vformat(value.__self__, *given)
            is_plain_format = type(value.__self__) is str and value.__name__ == "format"
            return text if is_plain_format else safe(*arguments, **named)

        return sized
