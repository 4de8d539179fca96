"""Refusing an option that takes one value and was given several, of which click would keep only the last."""

import copy

import click

_ADVICE = {
    "--inventory": "Put the nodes in one inventory, or run the command once for each.",
    "--limit": "Join them with commas.",
}


def refuse_repeats(command: click.Command, ctx: click.Context, arguments: list[str]) -> None:
    """With those of its subcommands. An option of `ctx`'s own command counts as given already."""
    single = [
        copy.copy(each)
        for each in command.params
        if isinstance(each, click.Option) and not (each.multiple or each.is_flag or each.count)
    ]
    for option in single:
        option.multiple = True
    collecting = copy.copy(command)
    collecting.params = [*single, *(each for each in command.params if each.name not in {one.name for one in single})]
    inner = click.Context(collecting, parent=ctx, **command.context_settings)
    try:
        values, rest, _ = collecting.make_parser(inner).parse_args(list(arguments))
    except click.UsageError:
        return  # The real parse says what is wrong.
    for option in single:
        given = [ctx.params.get(str(option.name)), *values.get(option.name or "", ())]
        if len(set(given) - {None}) > 1:
            name = max(option.opts, key=len)  # Not the values, of which one may be a secret.
            advice = _ADVICE.get(name, "Keep one.")
            raise click.UsageError(f"{' / '.join(option.opts)} is given more than once, and takes one value. {advice}")
    if isinstance(command, click.Group) and rest and (subcommand := command.get_command(inner, rest[0])):
        inner.params = {option.name: values[option.name][-1] for option in single if option.name in values}
        refuse_repeats(subcommand, inner, rest[1:])
