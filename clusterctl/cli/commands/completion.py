import click
from click.shell_completion import get_completion_class

# A new zsh has no completion system loaded. This comes second, since `#compdef` has to be the first line.
_ZSH_SET_UP = "(( $+functions[compdef] )) || { autoload -Uz compinit && compinit; }"


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print what makes your shell complete commands, options, jobs, nodes and the last run. It dials no node.

    Put your shell's line in ~/.bashrc, ~/.zshrc or ~/.config/fish/config.fish.

    \b
      eval "$(clusterctl completion bash)"
      eval "$(clusterctl completion zsh)"
      clusterctl completion fish | source
    """
    completer = get_completion_class(shell)
    assert completer
    root = click.get_current_context().find_root().command
    first_line, _, rest = completer(root, {}, "clusterctl", "_CLUSTERCTL_COMPLETE").source().partition("\n")
    click.echo("\n".join([first_line, *[_ZSH_SET_UP] * (shell == "zsh"), rest]))
