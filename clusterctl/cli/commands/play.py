import asyncio
import os
import signal
import sys
import warnings
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any

import click

from clusterctl.cli import options
from clusterctl.cli.render import play_summary, terminal
from clusterctl.cli.render.play_display import PlayDisplay
from clusterctl.documents.text import as_bytes
from clusterctl.documents.vault import Vault
from clusterctl.errors import BadInput
from clusterctl.playbook.execution.engine import Driver, Engine
from clusterctl.playbook.execution.recap import Recap
from clusterctl.playbook.loading import preflight
from clusterctl.playbook.loading.ansible_config import read_ansible_config
from clusterctl.playbook.loading.extra_variables import read_extra_variables
from clusterctl.playbook.loading.loader import load_playbook
from clusterctl.playbook.loading.sources import Sources
from clusterctl.playbook.model import Play, merged
from clusterctl.playbook.options import Options, split_tags
from clusterctl.service import play as operation
from clusterctl.service.password_files import read_vault_passwords

_FILE = click.Path(path_type=Path)


def playbook_options(command: Callable[..., None]) -> Callable[..., None]:
    for option in (
        options.json_option,
        click.option("-J", "--ask-vault-pass", is_flag=True, help="Ask for the password of Vault files."),
        click.option("--vault-password-file", metavar="FILE", multiple=True, type=_FILE, help="Read it from here."),
        click.option("--stream", is_flag=True, help="Print the tasks' output while they run."),
        click.option("--skip-tags", metavar="TAGS", multiple=True, help="Leave out tasks with these tags."),
        click.option("-t", "--tags", metavar="TAGS", multiple=True, help="Only tasks with these tags."),
        click.option("-D", "--diff", is_flag=True, help="Show how files change."),
        click.option("-C", "--check", is_flag=True, help="Change nothing; report what would change."),
        click.option(
            "-e", "--extra-vars", metavar="KEY=VALUE", multiple=True, help="Set variables. Also JSON or @FILE."
        ),
        options.limit_option,
        options.inventory_option,
    ):
        command = option(command)
    return command


def open_vault(files: list[Path], ask: bool) -> Vault:
    passwords = read_vault_passwords(files)
    if ask and not terminal.can_ask():
        raise BadInput("there is no terminal to ask for the Vault password on", "Use --vault-password-file.")
    if ask:
        passwords.append(as_bytes(click.prompt("Vault password", hide_input=True, err=True).strip()))
    return Vault(passwords)


def sources_for(
    *,
    extra_vars: Iterable[str],
    tags: Iterable[str],
    skip_tags: Iterable[str],
    vault_password_file: Iterable[Path],
    ask_vault_pass: bool,
    **chosen: Any,
) -> Sources:
    """From the values of `playbook_options`."""
    warnings.showwarning = lambda message, *place, **more: terminal.warn(str(message))
    vault = open_vault(list(vault_password_file), ask_vault_pass)
    variables = merged(*(read_extra_variables(each, vault) for each in extra_vars))
    return Sources(
        Options(variables=variables, vault=vault, tags=split_tags(tags), skip_tags=split_tags(skip_tags), **chosen)
    )


def driver(display: PlayDisplay, as_json: bool) -> Driver:
    """Runs plays with their progress shown. Ctrl-C stops them after the running task, and a second one at once."""

    async def drive(engine: Engine, plays: list[Play]) -> None:
        running, loop = asyncio.create_task(engine.run(plays)), asyncio.get_running_loop()

        def interrupt() -> None:
            if engine.interrupt.is_set():
                display.left_running()
                running.cancel()
            else:
                engine.interrupt.set()
                display.stopping()

        loop.add_signal_handler(signal.SIGINT, interrupt)
        with display:
            await asyncio.wait([running])
        if not engine.interrupt.is_set():
            loop.remove_signal_handler(signal.SIGINT)
        if not running.cancelled() and running.exception():
            if engine.recap.counts:
                play_summary.report(engine.recap, display.durations, engine.recap.as_json() if as_json else None)
            running.result()

    return drive


def exit_unless_successful(recap: Recap) -> None:
    if recap.was_interrupted:
        raise KeyboardInterrupt
    if recap.to_retry():
        sys.exit(1)


@click.command()
@click.argument("playbook", type=_FILE)
@playbook_options
@click.option("-b", "--become", is_flag=True, help="Use sudo where the playbook does not say.")
@click.option("--become-user", metavar="USER", help="The user that sudo goes to, likewise.")
@click.option("-u", "--user", "remote_user", metavar="USER", help="The login, where the inventory names none.")
@click.option("-f", "--forks", "throttle", metavar="N", type=click.IntRange(1), help="At most this many nodes at once.")
@click.option("--force-handlers", is_flag=True, help="Run a node's handlers even after it has failed.")
@click.option("--roles-path", metavar="FOLDER", multiple=True, type=_FILE, help="Also look for roles here.")
@click.option("--syntax-check", is_flag=True, help="Only list what clusterctl could not run.")
@click.option("-v", "verbosity", count=True, help="Show all of a failed task's output, and more 'debug' tasks.")
def play(
    playbook: Path, inventory_file: str | None, as_json: bool, stream: bool, syntax_check: bool, **chosen: Any
) -> None:
    """Run an Ansible playbook. docs/reference.md lists the modules and keywords.

    Without -i it runs on the inventory that ansible.cfg names, $CLUSTERCTL_INVENTORY or ./inventory.yaml, and
    never on the one that was last bootstrapped.

    Ctrl-C starts no further task and waits for the running one. A second Ctrl-C leaves that to finish on the nodes.

    \b
      clusterctl play setup.yml --check --diff
    """
    config = read_ansible_config(os.environ)
    for warning in config.warnings:
        terminal.warn(warning)
    settings = {keyword: chosen.pop(keyword) for keyword in ("become", "become_user", "remote_user", "throttle")}
    chosen["settings"] = {keyword: value for keyword, value in settings.items() if value}
    chosen["roles_path"] = tuple(path.absolute() for path in chosen["roles_path"])
    has_password = chosen["vault_password_file"] or chosen["ask_vault_pass"]
    chosen["vault_password_file"] = operation.vault_files(
        config, chosen["vault_password_file"], chosen["ask_vault_pass"]
    )
    chosen["ask_vault_pass"] |= config.ask_vault_pass and not has_password and terminal.can_ask()
    sources = Sources(config.applied_to(sources_for(**chosen).options))
    plays = load_playbook(playbook, sources)
    if syntax_check:
        play_summary.report_findings(preflight.check(plays, sources), len(plays))
        return
    named = operation.inventory_for_play(
        options.named_inventory(inventory_file), config.inventory, options.show_message
    )
    inventory = options.open_inventory(named, sources.options.vault)
    options.default_passwords(*operation.configured_passwords(config), config.ask_pass, config.ask_become_pass)
    names_plays = len(plays) > 1 or any(play.schedule["serial"] for play in plays)
    display = PlayDisplay(stream, sources.options.verbosity > 0, names_plays)
    drive = driver(display, as_json)
    recap = options.with_service(inventory, lambda service: operation.play(service, plays, sources, display, drive))
    play_summary.report(recap, display.durations, recap.as_json() if as_json else None)
    exit_unless_successful(recap)
