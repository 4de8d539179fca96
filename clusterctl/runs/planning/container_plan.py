"""From a job's container and the facts about a node's engine, to the engine's options. Nothing here does I/O."""

import posixpath
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from clusterctl.errors import BadInput
from clusterctl.node.images.engines import UNLIMITED, Engine
from clusterctl.node.run.model.plan import ContainerPlan, Mount
from clusterctl.runs.job.container import Container
from clusterctl.units import format_size

# Jobs keep data and checkpoints there, and what is written anywhere that is not mounted goes with the container.
_LASTING = "~/clusterctl"
_DEFAULT_HOME = f"{_LASTING}/container-home"
_STACK = 64 * 1024**2
_PRIVATE_SHM = 16 * 1024**3  # Only what is used counts. The engines' own 64 MiB is too little for NCCL.
_TOOLKIT_FIX = "Run: clusterctl bootstrap --tags nvidia_toolkit"
_CDI_FIX = "With the NVIDIA Container Toolkit there, run: sudo nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml"


@dataclass
class _Hardware:
    options: list[str] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    driver: list[str] = field(default_factory=list)
    lacks: list[str] = field(default_factory=list)


def plan_container(
    container: Container, engine: Engine, *, run_id: str, node: str, workdir: str, accelerator: str, devices: list[str]
) -> ContainerPlan:
    """`devices` are the node's ids of those that the run was assigned."""
    hardware = _accelerators(container, engine, accelerator, devices)
    if container.infiniband:
        hardware.files += _device_files(engine, "infiniband/.*|gdrdrv")
    wanted_home = container.home or (_DEFAULT_HOME if container.user == "login" else None)
    home = wanted_home and _on_node(wanted_home, engine)
    mounts: list[Mount] = [{"source": path, "target": path, "read_only": True} for path in hardware.driver]
    folders = [_on_node(_LASTING, engine), *([home] if home else [])]
    mounts += [{"source": folder, "target": folder, "read_only": False} for folder in folders]
    for mount in container.mounts:
        mounts.append(
            {**mount, "source": _on_node(mount["source"], engine), "target": _on_node(mount["target"], engine)}
        )
    options = [
        *_basics(container, engine),
        *_limits(container, engine),
        *_identity(container, engine, hardware.files),
        *([f"--env=HOME={home}"] if home else []),
        *hardware.options,
        *(f"--device={file}" for file in hardware.files),
        *container.args,
    ]
    unusable = [engine["problem"], engine["fix"]] if engine["problem"] else []
    return {
        "program": engine["program"],
        "image": container.title,
        "labels": [f"clusterctl.run={run_id}", f"clusterctl.node={node}"],
        "options": options,
        "mounts": mounts,
        "workdir": {"source": workdir, "target": posixpath.normpath(container.workdir or workdir), "read_only": False},
        "folders": folders,
        "keep_entrypoint": container.keep_entrypoint,
        "lacks": unusable or hardware.lacks or _too_high(container, engine),
    }


def require_mounted(plan: ContainerPlan, paths: Iterable[str], home: str) -> None:
    """`paths` are where the job says that its results will be on the node. Elsewhere they go with the container."""
    if any(re.match(r"-v|--volume|--mount", option) for option in plan["options"]):
        return  # The user's own `args` mount more.
    workdir = plan["workdir"]["source"]
    folders = [workdir, *(mount["source"] for mount in plan["mounts"] if not mount["read_only"])]
    for written in paths:
        path = PurePosixPath(posixpath.normpath(posixpath.join(workdir, re.sub(r"^~(?=/|$)", lambda _: home, written))))
        if not any(map(path.is_relative_to, folders)):
            problem = f"what the job saves in {written} would go with its container, since it is in no writable mount"
            raise BadInput(problem, "Add that folder to the container's 'mounts', or save in the working directory.")


def _on_node(path: str, engine: Engine) -> str:
    return posixpath.normpath(posixpath.join(engine["home"], re.sub(r"^~(/+|$)", "", path)))


def _basics(container: Container, engine: Engine) -> list[str]:
    ipc = container.ipc or ("private" if container.shm_size else "host")
    options = [f"--network={container.network}", f"--ipc={ipc}"]
    if ipc != "host":
        options.append(f"--shm-size={container.shm_size or _PRIVATE_SHM}")
    # SYS_NICE opens the NUMA calls that NCCL makes. SELinux would deny every mount that was not relabelled.
    options += ["--cap-add=IPC_LOCK", "--cap-add=SYS_NICE", "--security-opt=label=disable"]
    options += ["--log-driver=none", "--no-healthcheck"]
    if engine["name"] == "podman":
        options.append("--pids-limit=-1")  # Its default of 2048 counts threads.
    if engine["name"] == "podman" or engine["version"] >= [20, 10]:
        options.append("--pull=never")
    return options + ["--privileged"] * container.privileged


def _limits(container: Container, engine: Engine) -> list[str]:
    stack = _STACK if _is_within(_STACK, engine["stack"]) else None
    limits = {
        "memlock": engine["memlock"] if container.memlock is None else container.memlock,
        "stack": stack if container.stack is None else container.stack,
        **engine["ceilings"],
    }
    return [f"--ulimit={name}={value}:{value}" for name, value in limits.items() if value is not None]


def _is_within(limit: int, highest: int | None) -> bool:
    return highest in (None, UNLIMITED) or 0 <= limit <= (highest or 0)


def _too_high(container: Container, engine: Engine) -> list[str]:
    """podman would lower the limit silently."""
    limits = ("memlock", container.memlock, engine["memlock"]), ("stack", container.stack, engine["stack"])
    for name, limit, highest in limits:
        if limit is not None and not _is_within(limit, highest):
            problem = f"{engine['name']} cannot raise {name} above {format_size(highest or 0)} here"
            return [problem, f"Lower the container's '{name}', or raise the login's limit on the node."]
    return []


def _identity(container: Container, engine: Engine, device_files: list[str]) -> list[str]:
    if container.user == "root":
        return ["--user=0:0"]
    names = [f"--env=USER={engine['login']}", f"--env=LOGNAME={engine['login']}"]
    if engine["rootless"]:
        # There, root inside is the login outside. To map the login to itself, podman would first copy the image.
        return ["--user=0:0", *(["--group-add=keep-groups"] if engine["name"] == "podman" else []), *names]
    groups = {*engine["groups"], *(engine["devices"][file] for file in device_files)} - {0, engine["gid"]}
    return [f"--user={engine['uid']}:{engine['gid']}", *(f"--group-add={group}" for group in sorted(groups)), *names]


def _device_files(engine: Engine, pattern: str) -> list[str]:
    return [file for file in engine["devices"] if re.fullmatch(f"/dev/(?:{pattern})", file)]


def _accelerators(container: Container, engine: Engine, accelerator: str, devices: list[str]) -> _Hardware:
    if container.gpus == "none":
        # Where NVIDIA's runtime is the default, an image can ask for every GPU by this variable.
        return _Hardware(["--env=NVIDIA_VISIBLE_DEVICES=void"])
    if accelerator == "nvidia":
        return _nvidia(container, engine, devices)
    if accelerator == "amd":
        visible = [f"--env=ROCR_VISIBLE_DEVICES={','.join(devices)}"] if devices else []
        return _Hardware(visible, _device_files(engine, "kfd|dri/.*"))
    if accelerator == "ascend":
        # A logical id is a place among the chips that are present. Inside, those given count from 0 again.
        chips = sorted(_device_files(engine, r"davinci\d+"), key=lambda file: (len(file), file))
        given = [chip for index, chip in enumerate(chips) if not devices or str(index) in devices]
        shared = _device_files(engine, "davinci_manager|devmm_svm|hisi_hdc")
        return _Hardware(files=given + shared, driver=engine["ascend_driver"])
    return _Hardware()


def _nvidia(container: Container, engine: Engine, devices: list[str]) -> _Hardware:
    needs_cdi = engine["name"] == "podman" or (engine["nvidia_cdi"] and not engine["nvidia_hook"])
    is_checked = container.gpus == "auto"
    imex = _device_files(engine, "nvidia-caps-imex-channels/.*")
    if container.gpus == "cdi" or (is_checked and needs_cdi):
        lacks = ["has no CDI description of its GPUs", _CDI_FIX] if is_checked and not engine["nvidia_cdi"] else []
        return _Hardware([f"--device=nvidia.com/gpu={device}" for device in devices or ["all"]], imex, lacks=lacks)
    # The hook opens the GPUs behind systemd's back, so a daemon-reload closes those that the engine was not told of.
    cards = {file for name, file in engine["nvidia_files"].items() if not devices or name in devices}
    files = sorted(cards & engine["devices"].keys()) + _device_files(engine, "nvidiactl|nvidia-uvm.*") + imex
    lacks = ["has no NVIDIA Container Toolkit", _TOOLKIT_FIX] if is_checked and not engine["nvidia_hook"] else []
    return _Hardware([f'--gpus="device={",".join(devices)}"' if devices else "--gpus=all"], files, lacks=lacks)
