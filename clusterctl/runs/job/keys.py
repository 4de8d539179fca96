"""Every key of a job. The parser, `clusterctl schema job` and docs/job-keys.md all come from these tables.

To add a key, add a row with a type to JobKeys, Recovery or ContainerKeys. It is read for you, and becomes an attribute:
`job.launcher`, `job.recovery.restarts`, `job.container.pull`. A list, such as WORDS, becomes a tuple.
A row without a type is only accepted and documented: a module beside this one has to read it.
Then run `python -m clusterctl.runs.job.reference > docs/job-keys.md`.

The keys under `slurm` are in inventory/keys.py.
"""

# isort: skip_file
from dataclasses import dataclass

from clusterctl.documents.keys import (
    BLANK, DURATION, FLAG, NULL, SIZE, STRING, TEXT, TEXTS, VARIABLES, VERSION, Key, Section, at_least, by_name, choice,
    count, either, field, list_of, matching, one_or_more,
)  # fmt: skip
from clusterctl.inventory.keys import MAX_SLOTS, SLURM
from clusterctl.node.images.engines import ENGINES
from clusterctl.runs.job.kinds import (
    IMAGE, JOB_NAME, LAUNCHER, LIMIT, NAME, RATE, REGEX, SIGNAL, VARIABLE_NAMES, WORDS, literal,
)  # fmt: skip
from clusterctl.runs.job.networks import NETWORKS

# fmt: off
STEP = Section("a step", {
    "name": Key(TEXT, "`status`, the log and errors call the step by this name."),
    "run": Key(WORDS, "The step runs this program and arguments, as in `command`. A step may be only this list."),
    "where": Key(literal("every", "first", "filesystem"),
        "The step runs on `every` node, on the `first`, or on one node for each `filesystem`.",
        "every", may_be_empty=False),
    "creates": Key(TEXT, "The step is skipped where this path exists. Make it last, so that a half-done step reruns."),
    "chdir": Key(TEXT, "The step runs in this folder, not the working directory, and its relative paths start there."),
    "when": Key(FLAG, "The step is skipped where this expression is false.", may_be_empty=False),
    "share": Key(WORDS, "With `where: first`, these paths are then copied to the other nodes, even if `creates` "
        "skipped the step. A file that differs there is replaced, and none is deleted."),
}, ["run"], ["share"])

OUTPUTS = Section("'outputs'", {
    "paths": Key(WORDS, "These files or folders are the outputs. Relative paths start in the working directory."),
    "where": Key(literal("any", "first", "every"),
        "They come from `any` node that wrote to them, from the `first` node, or from `every` node.",
        "any", may_be_empty=False),
    "upload": Key(WORDS, "This command runs for each path, which is `{{ output }}`. Without it, the paths come to "
        "`./outputs`."),
}, ["paths"])

REQUIREMENT = Section("a requirement", {
    "that": Key(FLAG, 'Every node must meet this condition, such as `"{{ world_size % tp == 0 }}"`.',
        may_be_empty=False),
    "else": Key(TEXT, "Otherwise the launch fails with this text: a sentence for the problem, and then the fix."),
}, ["that"])

CHECKPOINTS = Section("'checkpoints'", {
    "path": Key(STRING, "The job saves in this folder. A relative path starts in the working directory."),
    "rate": Key(RATE, "A node copies at most this much in a second.", "256MiB"),
    "exclude": Key(TEXTS, "What fits these patterns, written as in `.gitignore`, is neither copied nor restored."),
    "restore": Key(choice("all", "own"), "Before a restart, a node gets `all` parts of the checkpoint, or only its "
        "`own`.", "all"),
    "everywhere": Key(TEXTS, "With `restore: own`, every node also gets what fits these patterns."),
    "upload": Key(WORDS, "This command [uploads](uploads.md) each safe checkpoint in the background. A node's files "
        "of it are in the folder `{{ checkpoint }}`."),
    "upload_timeout": Key(at_least(DURATION, "1s"), "An `upload` command that reads nothing for so long is ended, and "
        "tried again.", "1h"),
}, ["path"])

NOTIFY = Section("'notify'", {
    "webhook": Key(TEXT, "Notices are posted to this URL. It is stored with the run, so it must not be a secret."),
    "webhook_env": Key(TEXT, "This variable of your environment holds the URL, which is never stored or logged."),
    "command": Key(WORDS, "This program gets each notice as JSON on its standard input. It runs in the home folder "
        "of the coordinator's node, outside any container."),
    "events": Key(TEXTS, "Notices are sent only for these: `stall` (the run may be hung), `failure` (an attempt "
        "failed), `waiting` (the run waits for nodes), `restart` (a new attempt begins) and `finish` (the run is "
        "over). Without it, all are sent."),
}, ["webhook_env"], ["webhook"], ["command"])

SIGNATURE = Section("a signature", {
    "name": Key(NAME, "The report gives this name as the cause's `kind`. It replaces a built-in one of that name.",
        may_be_empty=False),
    "pattern": Key(TEXTS, "Give a Python regular expression, or a list of alternatives. Case is ignored, and `^` "
        "and `$` match at each line."),
    "source": Key(choice("output", "clean_exit", "kernel"), "The pattern is looked for in a failed process's "
        "`output`, in that of a rank with a `clean_exit`, which then fails, or in the `kernel` log.",
        "output", may_be_empty=False),
    "role": Key(choice("hardware", "root", "wrapper", "echo", "note"), "Output can be a `hardware` fault, another "
        "`root` cause, a launcher's `wrapper` or an `echo` of a peer's failure. A kernel line can be `hardware`, "
        "`root` or only a `note`, and a clean exit is `root`.", "root"),
    "restartable": Key(FLAG, "With `false`, the run is not restarted after this failure.", "true", may_be_empty=False),
    "faults_node": Key(FLAG, "If this is true and the node's own evidence agrees, the node is drained and replaced. "
        "Without it, that is so for the role `hardware`.", may_be_empty=False),
    "fix": Key(TEXT, "The failure report gives this advice."),
}, ["name", "pattern"])

MOUNT = Section("a mount", {
    "source": Key(TEXT, "This path on the node is mounted. It starts with `/` or `~`."),
    "target": Key(TEXT, "The container sees it at this path. Without it, the path is the same as on the node."),
    "read_only": Key(FLAG, "With `true`, the container cannot write there.", "false", may_be_empty=False),
}, ["source"])


@dataclass(frozen=True, kw_only=True)
class ContainerKeys:
    image: str | None = field(IMAGE, "Give a name to pull, or the name or id of an image that a node holds. "
        "`clusterctl:NAME` is a built-in image, and with `tarball` the name picks one of the images in it.")
    pull: str = field(choice("missing", "always", "never"), "The image is pulled if it is `missing`, `always` or "
        "`never`. With `always`, a Dockerfile is built on a fresh base at every launch.", "missing")
    pull_on: str = field(choice("first", "every"), "The `first` node pulls and the others copy from it, or `every` "
        "node pulls the same digest, which suits a nearby registry. A node that cannot pull gets a copy.", "first")
    tarball = field(TEXT, "The image is loaded from what `docker save` wrote: plain, gzip, bzip2, xz or zip. Give an "
        "http or https URL, or a path on the controller or on any node.")
    checksum = field(TEXT, "A `tarball` needs its checksum, as `sha256:DIGITS`. sha512, sha1 and md5 work too.")
    dockerfile = field(TEXT, "The image is built from this Dockerfile or folder, which is relative to the job file. "
        "The first node builds it, with the host's network.")
    context = field(TEXT, "`COPY` sees this folder, of at most 2 GiB, instead of the Dockerfile's. `.dockerignore` "
        "applies, and `.git`, `.ssh` and `__pycache__` are left out.")
    build_args = field(by_name(TEXT), "The Dockerfile's `ARG` lines get these values. They show in `ps` and in "
        "the image's history, so keep secrets out.")
    scratch: str | None = field(TEXT, "Each node keeps an image in transit here, not in `~/.local/state/clusterctl`.")
    engine: str | None = field(choice(*ENGINES), "Choose `docker` or `podman`, rootless or not. Without it, the "
        "first that the login can use is taken.")
    gpus: str = field(choice("auto", "hook", "cdi", "none"), "NVIDIA's GPUs come through the `hook` (`--gpus`) or "
        "`cdi`, and `auto` takes the hook where Docker has it. `none` gives no accelerator of any make.", "auto")
    network: str = field(matching(r"\w[\w.:-]*", "the name of a network, such as host"), "The container joins this "
        "network. With any but `host`, ranks on different nodes cannot reach each other.", "host")
    ipc: str | None = field(choice("host", "private", "shareable"), "With `private` or `shareable`, the container "
        "has its own `/dev/shm`. Without this key it is `host`, or `private` if there is a `shm_size`.")
    shm_size: int | None = field(SIZE, "The container's own `/dev/shm` has this size instead of 16 GiB.")
    infiniband: bool = field(FLAG, "The container gets `/dev/infiniband` (also for EFA) and `/dev/gdrdrv`.", "true")
    memlock: int | None = field(LIMIT, "This size limits locked memory. Without it memory is `unlimited`, unless the "
        "engine cannot lift the limit, as when it is rootless.")
    stack: int | None = field(LIMIT, "The stack's limit is this size, or `unlimited`. Without it the limit is 64 MiB, "
        "if the engine can set that.")
    workdir: str | None = field(matching(r"/+[^/].*", "an absolute path below /"),
        "The working directory is mounted here, instead of at its path on the node.")
    mounts = field(one_or_more(either(STRING, MOUNT.kind), takes_list=True), "Each is `SOURCE` or `SOURCE:TARGET`, "
        "with `:ro` to make it read-only, and `~` is the login's home. For a path with a colon, write a "
        "[mapping](#a-mount).")
    user: str = field(choice("login", "root"), "The ranks run with the uid and groups of the `login`, or as `root`. "
        "Root's files in the run's own folder pass to the login at the end, and others stay root's.", "login")
    home: str | None = field(TEXT, "This folder on the node is `$HOME` inside, where caches last. Without it, the "
        "login gets `~/clusterctl/container-home` and `root` keeps the image's.")
    privileged: bool = field(FLAG, "The container starts with `--privileged`.", "false")
    keep_entrypoint: bool = field(FLAG, "The image's entrypoint is kept. It must `exec` its arguments.", "false")
    args = field(WORDS, "These options, one word an item, are added last to `docker run`.")


CONTAINER = Section("the container", vars(ContainerKeys))
_STEPS = list_of(either(STEP.kind, list_of(TEXT)))


@dataclass(frozen=True, kw_only=True)
class JobKeys:
    format = field(VERSION, "The file is written in this version of the [format](formats.md).", "1")
    name: str = field(JOB_NAME, "The ids of the job's runs start with this instead of the file's name.",
        may_be_empty=False)
    description = field(TEXT, "`clusterctl jobs` shows this line.")
    extends = field(TEXT, "The job starts from this other job, given by its name or by a path relative to this file.")
    launcher: str = field(LAUNCHER, "This [launcher](launchers.md) starts the ranks.", "torchrun", may_be_empty=False)
    launcher_args = field(WORDS, "These arguments go to the launcher itself.")
    slurm_variables: bool = field(FLAG, "With the `node` launcher, the script also gets `SLURM_*` variables.",
        "false", may_be_empty=False)
    check_world_size: bool = field(FLAG, "With the `node` launcher, `false` lets the script start another number of "
        "ranks than was planned.", "true", may_be_empty=False)
    nodes = field(WORDS, "A count takes the first nodes that are [free](sharing.md), and a `--limit` pattern takes "
        "those that it names. Without it, the job takes all but the spares.")
    procs_per_node: int | None = field(count(1, MAX_SLOTS), "Each node runs this many ranks, and needs the slots for "
        "them. Without it, a node runs one for each slot, or one if it has none.", may_be_empty=False)
    devices_per_proc: int | None = field(count(1, MAX_SLOTS),
        "Each rank takes this many accelerators instead of one.", may_be_empty=False)
    sync = field(TEXT, "Each run works in its own copy of this folder, which is relative to the job file. Without it, "
        "the job file's folder is sent if the command names a script there.")
    workdir: str | None = field(TEXT, "The job runs in this folder, which is already on the nodes. It replaces `sync`.")
    python: str | None = field(TEXT, "The job runs under this interpreter. Without it, `venv` or `conda`, the job "
        "uses bootstrap's environment, or else `python3`.")
    venv: str | None = field(TEXT, "The job runs in this virtual [environment](environments.md), a name or a path.")
    conda: str | None = field(TEXT, "The job runs in this conda environment, a name or a path.")
    container = field(either(CONTAINER.kind, STRING), "The job runs in a [container](containers.md). Give an image's "
        "name, or [more settings](#container).")
    source = field(WORDS, "These bash scripts on the node are sourced after `venv` or `conda` is activated.")
    command = field(WORDS, "Each rank runs this program and arguments, with no shell between. A first word that "
        "ends in `.py` runs under the job's Python.")
    env = field(by_name(TEXT), "Every rank and step gets these environment variables.")
    prepend = field(by_name(WORDS), "These folders are put first in variables such as `PATH`.")
    network: str | None = field(choice(*NETWORKS), "This [preset](jobs.md#devices-and-networks) sets the variables for "
        "`ethernet`, `infiniband`, `efa` or `hccl`.")
    secrets: tuple[str, ...] = field(VARIABLE_NAMES,
        "These [secrets](secrets.md) are taken from your own environment, and are stored nowhere.")
    vars = field(VARIABLES, "`{{ }}` can use these variables. They override the inventory's, and `-e` overrides them.")
    require = field(one_or_more(REQUIREMENT.kind), "Each [requirement](#a-requirement) is checked before the start.")
    files = field(by_name(TEXT), "Each name in the working directory is rendered from a Jinja template beside the job.")
    before = field(_STEPS, "These [steps](#a-step) run before the ranks. All nodes finish one before the next starts.")
    after = field(_STEPS, "These [steps](#a-step) run once every rank has succeeded.")
    outputs = field(either(WORDS, OUTPUTS.kind), "These paths are fetched or uploaded after a success. Give a list, "
        "or [more settings](#outputs).")
    checkpoints = field(either(CHECKPOINTS.kind, STRING), "The [checkpoints](checkpoints.md) in this folder are copied "
        "to a peer, and restored before a restart. Give the folder, or [more settings](#checkpoints).")
    signatures = field(either(STRING, list_of(either(STRING, SIGNATURE.kind))), "These [signatures](#a-signature), or "
        "files of them, describe the job's own [failures](failures.md). They are tried before the built-in ones.")
    notify = field(either(NOTIFY.kind, BLANK), "A [webhook or a command](#notify) is told what happens to the run.")
    log_size: int = field(at_least(SIZE, "64KiB"), "Each node keeps this much log, at least `64KiB`.",
        "1GiB", may_be_empty=False)
    group: str | None = field(TEXT, "The nodes are chosen from this group or `--limit` pattern. On Slurm it names the "
        "partition.")
    slurm = field(either(SLURM.kind, NULL), "These [settings](#slurm) override the inventory's on [Slurm](slurm.md).")


@dataclass(frozen=True, kw_only=True)
class Recovery:
    restarts: int = field(count(0, 100_000), "A failed run is [restarted](restarts.md) up to this many times.", "0")
    spares: int = field(count(0, 100_000), "This many of the nodes that follow the workers stand by, with the code, "
        "image and secrets.", "0")
    min_nodes: int | None = field(count(1, 100_000), "The job may go on with as few nodes as this, instead of all.")
    wait_for_nodes: float = field(DURATION, "A run with restarts left waits this long for enough nodes.", "1h")
    stall_timeout: float | None = field(at_least(DURATION, "3s"), "An attempt that makes no progress for this long "
        "is ended. Without it, the limit is [learned](restarts.md#hangs) from the run.")
    progress: str | None = field(REGEX, "Only lines that fit this regular expression count as progress. Without it, "
        "any output does.")
    on_nan: str = field(choice("fail", "warn", "stop", "ignore"), "With `fail`, a loss that stays NaN fails the "
        "attempt, and with `stop` the first NaN does. `warn` only warns, and `ignore` does not look.", "fail")
    save_signal: str | None = field(SIGNAL, "The ranks get this signal before a stop, so that they can save.")
    save_time: float = field(DURATION, "The ranks get this long to save after `save_signal`.", "5m")
    stop_grace: float = field(DURATION, "After SIGTERM, the ranks get this long before SIGKILL.", "10s")
    failure_timeout: float = field(at_least(DURATION, "3s"), "A node that is out of touch for this long, at least "
        "`3s`, is lost. In a job with restarts the default is `15s`.", "10m")
# fmt: on


JOB = Section("the job", {**vars(JobKeys), **vars(Recovery)}, ["command"], ["extends"])
SECTIONS = (STEP, OUTPUTS, REQUIREMENT, CONTAINER, MOUNT, CHECKPOINTS, NOTIFY, SIGNATURE, SLURM)
