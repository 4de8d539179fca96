"""Every key of clusterctl's own inventory format. `clusterctl schema inventory` comes from these tables."""

# isort: skip_file
import re

from clusterctl.documents.keys import (
    DURATION, FLAG, NULL, SIZE, STRING, TEXT, TEXTS, VARIABLES, VERSION, Key, Kind, Section, amount, checked, choice,
    count, either, matching, one_or_more,
)  # fmt: skip
from clusterctl.units import parse_duration

MAX_SLOTS = 1024


def _time(written: str) -> float:
    """Slurm's own spellings too, but no bare number: that is minutes to Slurm, and seconds everywhere else here."""
    if parts := re.fullmatch(r"(?:(\d{1,4})-)?(\d{1,5}):(\d\d):(\d\d)", written):
        written = "{}d{}h{}m{}s".format(*parts.groups("0"))
    if not re.fullmatch(r"(?i)\d[\d. dhms]*[dhms]", written) or (seconds := parse_duration(written)) < 60:
        raise ValueError("at least a minute, such as 90m, 12h or 2-00:00:00")
    return seconds


# These values go into a batch script, so each has a strict form.
_NAME = matching(r"\w[\w.+-]*", "one name, of letters, digits, '.', '_' and '-'")
_MEMORY = checked(SIZE, lambda size: size >= 1024**2, "a size such as 64GiB")

# fmt: off
SLURM = Section("'slurm'", {
    "partition": Key(_NAME, "The job goes to this partition. Without it, the job's `group` or Slurm chooses one."),
    "account": Key(_NAME, "The job is charged to this account."),
    "qos": Key(_NAME, "The job asks for this quality of service."),
    "gpu_type": Key(_NAME, "The job asks for this type of GRES, such as `h100`."),
    "time": Key(amount(_time), "This limit, such as `90m`, `12h` or `2-00:00:00`, replaces the partition's."),
    "nodes": Key(count(1, 100_000), "A job without its own `nodes` takes this many. Without either, it takes all of "
        "the partition's, if they are no more than 16."),
    "gpus": Key(count(0, 1024), "The job asks for this many GPUs on each node. Without it, the job asks for as many "
        "as its ranks take, or for all that the partition's usual node has. Where Slurm has no GRES, it is needed, "
        "and the job takes whole nodes."),
    "cpus": Key(count(1, 100_000), "The job asks for this many CPUs on each node. Without it, the job takes the same "
        "share of a node's CPUs as of its GPUs."),
    "memory": Key(_MEMORY, "The job asks for this much on each node. The partition's default is often too little."),
    "accelerator": Key(choice("nvidia", "amd", "ascend"), "The GPUs are `amd` or `ascend` if they are not `nvidia`."),
    "options": Key(one_or_more(STRING), "These options go to `sbatch` too, each as `--name` or `--name=value`."),
})

SSH = Section("'ssh'", {
    "user": Key(TEXT, "SSH logs in as this user. Without it, the SSH configuration decides."),
    "port": Key(count(1, 65535), "SSH connects to this port.", may_be_empty=False),
    "key": Key(TEXT, "SSH uses this private key, whose path is relative to this file."),
    "jump": Key(TEXT, "SSH goes through this bastion, `[user@]host[:port]`, or through several with commas."),
    "known_hosts": Key(TEXT, "Host keys are checked and recorded only in this file."),
    "connect_timeout": Key(DURATION, "A connection may take this long instead of `15s`.", may_be_empty=False),
    "options": Key(TEXTS, "Give more arguments of `ssh`, as a line or a list."),
})

NODE = Section("a node", {
    "name": Key(TEXT, "Commands and logs call the node this instead of its address."),
    "address": Key(TEXT, "SSH connects here instead of to the name. It may be a range, such as `gpu[01-16]`."),
    "cluster_address": Key(TEXT, "The other nodes dial this instead of the node's end of the SSH connection."),
    "slots": Key(count(0, MAX_SLOTS), "It takes this many ranks instead of one for each GPU.", may_be_empty=False),
    "python": Key(TEXT, "Jobs that name no Python or environment use the interpreter at this path on the node."),
    "groups": Key(TEXTS, "`--limit` and playbooks can pick the node by these names."),
    "ssh": Key(either(SSH.kind, NULL), "This overrides the inventory's `ssh`, key by key."),
    "local": Key(FLAG, "The node is this machine, and is used without SSH.", "false", may_be_empty=False),
}, ["address"], ["name"])

ENTRY = either(NODE.kind, TEXT)
SLURM_LOGIN = Section("'slurm'", {"login": Key(ENTRY, "Jobs are submitted on this node."), **SLURM})

INVENTORY = Section("the inventory", {
    "format": Key(VERSION, "The file is written in this version of the format.", "1"),
    "name": Key(TEXT, "This names the cluster's key. Clusters that share a node need different names.", "default"),
    "ssh": Key(either(SSH.kind, NULL), "These login settings hold for every node."),
    "nodes": Key(one_or_more(ENTRY), "List the nodes in rank order, each as `[user@]address[:port]`, or a mapping."),
    "head": Key(TEXT, "This node coordinates runs instead of their first worker. It trains unless it has `slots: 0`."),
    "work_root": Key(Kind({"type": ["string", "null"], "pattern": "^[/~]"}),
        "The runs' working directories go in this folder on the nodes.", "~/clusterctl"),
    "vars": Key(VARIABLES, "Playbooks and jobs can use these variables."),
    "lab": Key(TEXT, "`lab up` writes this, so that connections go only through that lab."),
    "slurm": Key(either(SLURM_LOGIN.kind, NULL), "Jobs go through this Slurm. It replaces `nodes`."),
}, ["nodes"], ["slurm"])
# fmt: on
