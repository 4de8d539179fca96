"""Help, its examples, and completion."""

import re
import shlex
import shutil
import subprocess
import sysconfig

import click
import pytest

from clusterctl.cli.main import main
from clusterctl.cli.manual import contexts, manual
from harness import REPOSITORY


def parse(command, words, parent=None):
    """As far as running it."""
    context = command.make_context(command.name, words, parent)
    if isinstance(command, click.Group):
        name, *rest = words
        parse(command.get_command(context, name), rest, context)


@pytest.mark.parametrize("context", list(contexts()), ids=lambda context: context.command_path)
def test_each_command_has_examples_that_it_accepts(context):
    lines = context.command.help.partition("\b")[2]
    examples = re.findall(r"""clusterctl ((?:'[^']*'|[^&>)|#\n])*)""", lines)
    assert any(f"clusterctl {each}".startswith(context.command_path) for each in examples)
    for example in examples:
        parse(main, shlex.split(example))


def test_the_page_of_commands_is_up_to_date():
    assert (REPOSITORY / "docs/commands.md").read_text() == manual(), "see its first paragraph"


def test_every_link_in_the_docs_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
        return {re.sub(r"[^\w\- ]", "", each).lower().replace(" ", "-") for each in headings}

    for page in (REPOSITORY / "README.md", *REPOSITORY.glob("docs/*.md")):
        prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", prose):
            target = page.parent / path if path else page
            assert target.exists() and (not anchor or anchor in anchors(target)), f"{page.name}: {path}#{anchor}"


@pytest.mark.skipif(not shutil.which("bash"), reason="there is no bash")
@pytest.mark.parametrize(
    ("typed", "offered"),
    [
        ("la", "launch lab"),
        ("launch pretrain-gpt-", "pretrain-gpt-megatron pretrain-gpt-megatron-core"),
        ("doctor min", "mine.yaml"),
        ("logs --fo", "--follow"),
        ("exec --limit a,h", "a,h100 a,head"),
        ("ssh he", "head"),
        ("drain he", "head"),
        ("logs dd", "ddp"),
        ("init --job fs", "fsdp"),
        ("bootstrap inv", "files"),
        ("push mi", "files"),
        ("launch ../x", "files"),
    ],
)
def test_bash_completes(user, typed, offered):
    user.write("inventory.yaml", "nodes: [a, {name: head, groups: [h100]}]")
    user.write("mine.yaml", "")
    script = (
        'eval "$(clusterctl completion bash)"; COMP_WORDS=(clusterctl "$@"); COMP_CWORD=$#\n'
        'compopt() { echo files; }; _clusterctl_completion clusterctl; echo "${COMPREPLY[*]}"'
    )
    env = user.env | {"PATH": f"{sysconfig.get_path('scripts')}:{user.env['PATH']}"}
    done = subprocess.run(
        ["bash", "-c", script, "bash", *typed.split()], cwd=user.cwd, env=env, capture_output=True, text=True
    )
    assert done.stdout.split() == offered.split(), done.stderr


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("--steps 10", "set it with: -e steps=VALUE"),
        ("steps=10 --dry-run", "To set the variable, write: -e steps=10"),
        ("-e restarts=1", 'It is a key of the job file. Set it there, or write there: restarts: "{{ restarts }}"'),
    ],
)
def test_a_newcomers_launch_is_told_how_to_set_a_variable(user, words, said):
    user.write("inventory.yaml", "nodes: ['127.0.0.1:1']")
    user.write("train.yaml", "{command: [echo, '{{ steps }}'], vars: {steps: 1}}")
    assert said in " ".join(user("launch", "train.yaml", *words.split(), status=None).stderr.split())
