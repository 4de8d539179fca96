"""The `clusterctl` command. A subcommand's code is imported only when it runs, so that --help is quick."""

import gc
import importlib
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

import click

from clusterctl import __version__
from clusterctl.cli.repeats import refuse_repeats
from clusterctl.errors import ClusterctlError, suggest

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

INTERRUPTED = 130
PIPE_CLOSED = 141

COMMANDS = {
    "init": "Write a starter inventory and job, or copy a built-in job.",
    "inventory": "Show the nodes as understood.",
    "bootstrap": "Make the nodes a training cluster.",
    "play": "Run a playbook.",
    "exec": "Run a command on the nodes.",
    "ssh": "Open a shell on a node, or forward a port.",
    "push": "Send a file or folder to the nodes.",
    "pull": "Bring one back from each node.",
    "jobs": "List the jobs, or show one's variables.",
    "doctor": "Check that the cluster is fit, and fit for a job.",
    "launch": "Start a run.",
    "logs": "Show a run's output.",
    "runs": "List the runs.",
    "status": "Show one run's state.",
    "top": "Watch the nodes and runs, live.",
    "report": "Show how a run went: timeline, curves and goodput.",
    "wait": "Wait for a run to end.",
    "outputs": "Bring back what a run made.",
    "stop": "End a run.",
    "restart": "Continue a run that has ended.",
    "drain": "Keep runs off some nodes.",
    "undrain": "Bring drained nodes back.",
    "clean": "Remove finished runs and their files.",
    "schema": "Print a JSON Schema, for editors.",
    "completion": "Print the script for your shell's completion.",
    "lab": "A practice cluster on this machine.",
    "demo": "Lab, bootstrap, launch and logs in one go.",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, name: str) -> click.Command | None:
        if name not in COMMANDS:
            return None
        gc.disable()  # Imports make no garbage. Frozen, what they made is never walked.
        command: click.Command = getattr(importlib.import_module(f"clusterctl.cli.commands.{name}"), name)
        gc.freeze()
        gc.set_threshold(50_000)
        gc.enable()
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Commands"):
            formatter.write_dl(list(COMMANDS.items()))

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list["CompletionItem"]:
        """Without importing every command, as click would."""
        from click.shell_completion import CompletionItem

        fitting = [CompletionItem(name, help=text) for name, text in COMMANDS.items() if name.startswith(incomplete)]
        return fitting + click.Command.shell_complete(self, ctx, incomplete)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        if not ctx.resilient_parsing:
            refuse_repeats(self, ctx, args)
        return super().parse_args(ctx, args)

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in COMMANDS and not args[0].startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"No such command '{args[0]}'. {suggest(args[0], COMMANDS)}")
        return super().resolve_command(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except ClusterctlError as error:
            from clusterctl.cli.render import terminal

            terminal.error(error)
            sys.exit(error.exit_status)
        except click.Abort:
            click.echo(err=True)  # To end the prompt's line.
            sys.exit(INTERRUPTED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
        except BrokenPipeError:
            # The reader, such as `head`, has all that it wants. Not 0: that would say that a followed run succeeded.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            sys.exit(PIPE_CLOSED)
        except OSError as error:
            click.echo(f"error: {error}", err=True)
            sys.exit(1)
        finally:
            gc.freeze()  # Which spares the exit a last collection.


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="clusterctl")
@click.option("-i", "--inventory", "inventory_file", metavar="FILE", help="The inventory, for any command.")
def main(inventory_file: str | None) -> None:
    """From a list of addresses to a supervised multi-node training run, over SSH alone.

    \b
      clusterctl init ADDRESS...
      clusterctl bootstrap inventory.yaml
      clusterctl launch pretrain-gpt
      clusterctl logs --follow
    """
    warnings.simplefilter("ignore", FutureWarning)  # `re` has them for odd patterns, and no user can act on them.
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
