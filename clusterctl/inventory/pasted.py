"""Refusing pasted text in which not every word is a node: tables, titles, and Horovod's `host:slots`.

What looks like one of these may yet be a list of nodes. So nothing is dropped or reread on that guess, and each error
gives a spelling that leaves no doubt.
"""

import re
from collections.abc import Sequence

from clusterctl import nodeset
from clusterctl.documents.fields import located
from clusterctl.errors import BadInput, Place
from clusterctl.inventory.model import is_ip_address

Entries = Sequence[tuple[str, Place | None]]

_HEADING_WORD = (
    "addr|address|addresse|cluster|dns|external|fqdn|gpu|host|hostfile|id|instance|internal|inventory|ip|ipv4|ipv6|list"
    "|machine|name|node|port|private|public|server|slot|state|status|user|vm|worker"
)
_HEADING = re.compile(rf"(?i)(?:[\s,;|_\"'-]*+(?:{_HEADING_WORD})s?)+[\s,;|\"']*")
_LONGEST_HEADING = 200
_SEPARATOR = re.compile(r"[\s,;|]")
# In lower case, these are what people call a machine: `gpu`, `gpu-server`.
_USUAL_NAME = re.compile(r"[a-z_-]*(gpu|vm|worker)|[a-z_-]+(host|instance|machine|node|server)")
_AMOUNT = re.compile(r"(?i)\d{1,2}x\w*|\d+[gt]i?b")
_ROLES = ("controller", "gpu", "head", "localhost", "login", "main", "master", "vm", "worker")
_ONE_A_LINE = "Write one node a line. To give it a name and an address: 'NAME ansible_host=ADDRESS'."
_IN_YAML = "If it is a node, write it as USER@NAME, or list it under 'nodes:' in YAML."


_DEBRIS = {
    r"\x1b\[": "The file has a terminal's colour codes in it. Take them out.",
    r"(?m)^```": "Remove the ``` lines, which came along from a Markdown page.",
    r"^sep=.\n": "Remove the line 'sep=', which a spreadsheet wrote.",
}


def debris_in(text: str) -> str | None:
    """What to do about the likely cause, for a file that has been refused."""
    return next((fix for sign, fix in _DEBRIS.items() if re.search(sign, text)), None)


def unquoted(entry: str) -> str:
    """Spreadsheets, jq and Terraform put quotes around each value."""
    is_plain = "'" not in entry and '"' not in entry
    return entry if is_plain or is_ssh_command(entry) else re.sub(r"""(["'])([^"']*)\1""", r"\2", entry)


def is_ssh_command(entry: str) -> bool:
    return entry.startswith(("ssh ", "ssh\t", "$ ssh "))


def is_heading_row(line: str) -> bool:
    return len(line) < _LONGEST_HEADING and bool(_HEADING.fullmatch(line)) and not _USUAL_NAME.fullmatch(line)


def may_be_slots(term: str) -> bool:
    """Whether the number in `host:N` is likelier a count of GPUs or cores than a port of sshd."""
    if ":" not in term or re.fullmatch(r"127\.[0-9.]+:[19]", term):  # The customary node that never answers.
        return False
    match = re.fullmatch(r"(?:\[[^\[\]]*\]|[^:\[\]])*:([0-9]{1,3})", term)
    number = int(match[1]) if match else 0
    return 0 < number < 22 or (0 < number <= 256 and number % 4 == 0)


def refuse_slots_as_port(term: str) -> None:
    if may_be_slots(term := term.rpartition("@")[2]):
        host, _, number = term.rpartition(":")
        problem = f"the {number} in '{term}' could be its slots, as for Horovod and MPICH, or its SSH port"
        fix = f"In a file, write '{host} slots={number}'. For a port, write '{host} ansible_port={number}'."
        raise BadInput(problem, f"{fix}\nIn YAML, a node has 'slots' and 'ssh: {{port: {number}}}'.")


def _columns(entry: str) -> list[str]:
    """A line with a range in it, as commands print them, is no row of a table."""
    return [entry] if "[" in entry or is_ssh_command(entry) else nodeset.split_terms(re.sub("[;|]", ",", entry))


def _is_address(term: str) -> bool:
    host = term.rpartition("@")[2]
    return is_ip_address(host) or is_ip_address(host.rpartition(":")[0]) or bool(re.match(r"[0-9.]+\.\[", host))


def refuse_row(entry: str) -> None:
    """A row of a table or of /etc/hosts would count its node twice."""
    columns = _columns(entry) if _SEPARATOR.search(entry) else [entry]
    if "ssh" in columns[1:]:
        raise BadInput("the line has words before an ssh command", "Begin the line with 'ssh'.")
    if amount := next(filter(_AMOUNT.fullmatch, columns[1:]), None):
        raise BadInput(
            f"'{amount}' looks like a description of {columns[0].rpartition('@')[2]}, and not a node",
            f"Put # before it. {_ONE_A_LINE}",
        )
    if len(columns) > 1 and any(map(_is_address, columns)) and any(not _is_address(each) for each in columns):
        # Not the row itself, in which a column may be a password.
        address = next(filter(_is_address, columns)).rpartition("@")[2]
        raise BadInput(f"the row with {address} could be several nodes, or one node's name and address", _ONE_A_LINE)


def refuse_headings(entries: Entries) -> None:
    if len(entries) == 1 and entries[0][0] in ("cluster", "node", "server"):
        return  # With nothing under it, it heads nothing.
    capitalised = [entry for entry, _ in entries if entry != entry.lower() and "@" not in entry]
    for number, (entry, place) in enumerate(entries):
        if entry[-1:].isdigit() and not _SEPARATOR.search(entry) and not entry.lower().endswith(("ipv4", "ipv6")):
            continue  # Most lines of a long list.
        words = entry.split()
        is_text = len(words) > 1 and "=" not in entry and not is_ssh_command(entry)
        is_a_word = re.fullmatch(r"[^\W\d]+(?:-[^\W\d]+)*", entry) is not None and entry.lower() not in _ROLES
        is_a_word = is_a_word and not _USUAL_NAME.fullmatch(entry)
        is_title = len(entries) > 1 and (
            (is_text and any(map(str.isalpha, words)) and not any(map(_is_address, _columns(entry))))
            or (is_a_word and capitalised == [entry])
            or (is_a_word and number == 0 and all(_is_address(other.split()[0]) for other, _ in entries[1:]))
        )
        if is_heading_row(entry) or is_title:
            problem = f"'{words[0]}{' ...' * (len(words) > 1)}' looks like a title or a table's heading, and not a node"
            raise BadInput(problem, f"Take it out. {_ONE_A_LINE if len(_columns(entry)) > 1 else _IN_YAML}", place)


def refuse_pasted(entries: Entries) -> None:
    """For the lines of a plain list."""
    rows = [(entry, place) for entry, place in entries if _SEPARATOR.search(entry) and len(_columns(entry)) > 1]
    refuse_headings(entries)
    for entry, place in rows:
        with located(place or ""):
            refuse_row(entry)
    if len(rows) > 1:
        problem = "this looks like a table, whose columns could be several nodes or one node's names and addresses"
        raise BadInput(problem, _ONE_A_LINE, rows[0][1])


def refuse_pasted_arguments(arguments: Sequence[str]) -> None:
    """The shell has split what was pasted at its spaces."""
    if "ssh" in arguments:
        raise BadInput("'ssh' is a command, and not a node", "Leave it out, or put quotes around each whole command.")
    refuse_pasted([(argument.strip(), None) for argument in arguments if argument.strip()])
    kinds = list(map(_is_address, arguments))
    if len(kinds) >= 4 and len(kinds) % 2 == 0 and kinds == [kinds[0], not kinds[0]] * (len(kinds) // 2):
        raise BadInput(
            "names and addresses take turns, as in a table with a row for each node", "Give only one column."
        )
