"""A job's `container` as the engine's options, for hardware that the lab lacks too."""

import csv
import os
from pathlib import Path

import pytest

from clusterctl.documents.fields import Fields
from clusterctl.documents.yaml_file import parse_yaml
from clusterctl.errors import BadInput, Place
from clusterctl.node.images import scratch
from clusterctl.node.images.store import described
from clusterctl.node.refusal import Refusal
from clusterctl.node.run.workers import containers
from clusterctl.runs.job.build_context import read_context
from clusterctl.runs.job.container import read_container
from clusterctl.runs.job.image_source import Build
from clusterctl.runs.job.keys import CONTAINER
from clusterctl.runs.planning.container_plan import plan_container
from harness import REPOSITORY

DOCKER = {
    "name": "docker", "program": "docker", "problem": "", "fix": "", "version": [27, 1], "rootless": False,
    "store": "/var/lib/docker", "machine": "x86_64", "login": "ada", "uid": 1000, "gid": 1000, "groups": [27, 1000],
    "home": "/home/ada", "memlock": -1, "stack": -1, "ceilings": {}, "devices": {}, "nvidia_files": {},
    "nvidia_hook": True, "nvidia_cdi": False, "ascend_driver": [],
}  # fmt: skip
ROOTLESS = {"name": "podman", "rootless": True, "memlock": 8 << 20, "nvidia_cdi": True}


def read(text, folder=Path("/jobs")):
    table = parse_yaml(f"container: {text}", "job.yaml", as_written=True)
    return read_container(Fields(table, "the job", ["container"], Place("job.yaml")), folder)


def plan(keys="", accelerator="cpu", assigned=(), **engine):
    container = read(f"{{image: a, {keys}}}")
    places = {"run_id": "r", "node": "n", "workdir": "/work/r"}
    return plan_container(container, DOCKER | engine, accelerator=accelerator, devices=list(assigned), **places)


def options(*arguments, **engine):
    return containers.run_argv(plan(*arguments, **engine), "/run-folder", ["python3", "container_init"])


def values(argv, option):
    return [word.partition("=")[2] for word in argv if word.startswith(f"{option}=")]


def test_the_defaults_suit_training_and_give_no_privilege():
    argv = options()
    assert {"--network=host", "--ipc=host", "--user=1000:1000", "--group-add=27", "--workdir=/work/r"} <= set(argv)
    assert values(argv, "--ulimit") == ["memlock=-1:-1", "stack=67108864:67108864"]
    assert "--privileged" not in argv
    assert values(argv, "--entrypoint") == ["python3"] and argv[-2:] == ["a", "container_init"]


def test_each_default_can_be_changed():
    keys = "network: bridge, shm_size: 1GiB, memlock: 4MiB, stack: unlimited, workdir: /code, user: root"
    argv = options(f"{keys}, privileged: true, keep_entrypoint: true, args: [--cpus, 2]")
    assert {"--network=bridge", "--ipc=private", f"--shm-size={1 << 30}", "--user=0:0", "--privileged"} <= set(argv)
    assert values(argv, "--ulimit") == ["memlock=4194304:4194304", "stack=-1:-1"]
    assert values(argv, "--workdir") == ["/code"] and "type=bind,source=/work/r,target=/code" in values(argv, "--mount")
    assert not values(argv, "--entrypoint") and not values(argv, "--env")
    assert argv[-5:] == ["--cpus", "2", "a", "python3", "container_init"]


def test_a_rootless_engine_gives_what_it_has_and_refuses_more():
    argv = options(**ROOTLESS)
    assert "--user=0:0" in argv and "memlock=8388608:8388608" in values(argv, "--ulimit")
    with pytest.raises(Refusal, match=r"podman cannot raise memlock above 8\.0 MiB"):
        containers.prepare(plan("memlock: unlimited", **ROOTLESS))


def test_an_old_docker_is_not_given_an_option_that_it_lacks():
    assert "--pull=never" in options() and "--pull=never" not in options(version=[18, 9])


def test_nvidia_gpus_are_also_named_by_their_files_whose_numbers_can_differ():
    files = {"0": "/dev/nvidia2", "1": "/dev/nvidia0", "2": "/dev/nvidia1"}
    present = dict.fromkeys([*files.values(), "/dev/nvidiactl", "/dev/nvidia-uvm"], 0)
    argv = options("", "nvidia", ["0", "2"], nvidia_files=files, devices=present)
    assert next(csv.reader(values(argv, "--gpus"))) == ["device=0,2"]
    assert values(argv, "--device") == ["/dev/nvidia1", "/dev/nvidia2", "/dev/nvidiactl", "/dev/nvidia-uvm"]


@pytest.mark.parametrize(
    ("keys", "engine"), [("", ROOTLESS), ("gpus: cdi", {}), ("", {"nvidia_hook": False, "nvidia_cdi": True})]
)
def test_nvidia_gpus_by_cdi(keys, engine):
    argv = options(keys, "nvidia", ["1", "3"], **engine)
    assert values(argv, "--device") == ["nvidia.com/gpu=1", "nvidia.com/gpu=3"] and not values(argv, "--gpus")


@pytest.mark.parametrize("keys", ["gpus: hook", "gpus: cdi"])
def test_nvidia_gpus_come_with_the_logins_imex_channel(keys):
    channel = "/dev/nvidia-caps-imex-channels/channel0"
    assert channel in values(options(keys, "nvidia", ["0"], devices={channel: 0}), "--device")


def test_gpus_that_the_engine_cannot_give_are_refused_unless_unwanted():
    with pytest.raises(Refusal, match="no NVIDIA Container Toolkit"):
        containers.prepare(plan("", "nvidia", ["0"], nvidia_hook=False))
    assert "CDI" in plan("", "nvidia", ["0"], name="podman")["lacks"][0]
    assert not plan("gpus: none", "nvidia", ["0"], nvidia_hook=False)["lacks"]


def test_amd_and_infiniband_devices_come_with_their_groups():
    present = {"/dev/kfd": 109, "/dev/dri/renderD128": 109, "/dev/infiniband/uverbs0": 120}
    argv = options("", "amd", ["0", "1"], devices=present)
    assert values(argv, "--device") == list(present) and values(argv, "--group-add") == ["27", "109", "120"]
    assert "ROCR_VISIBLE_DEVICES=0,1" in values(argv, "--env")
    assert not values(options("infiniband: false", devices=present), "--device")


def test_ascend_chips_are_counted_among_those_present_and_bring_the_driver():
    present = dict.fromkeys(["/dev/davinci10", "/dev/davinci8", "/dev/davinci9", "/dev/davinci_manager"], 1001)
    argv = options("", "ascend", ["1", "2"], devices=present, ascend_driver=["/usr/local/dcmi"])
    assert values(argv, "--device") == ["/dev/davinci9", "/dev/davinci10", "/dev/davinci_manager"]
    assert "type=bind,source=/usr/local/dcmi,target=/usr/local/dcmi,readonly" in values(argv, "--mount")


def test_a_mount_replaces_a_default_one_at_the_same_place():
    mounts = values(options("mounts: ['~/data:ro', '/big:~/clusterctl']"), "--mount")
    assert "type=bind,source=/home/ada/data,target=/home/ada/data,readonly" in mounts
    assert [each for each in mounts if each.endswith("target=/home/ada/clusterctl")] == [
        "type=bind,source=/big,target=/home/ada/clusterctl"
    ]


@pytest.mark.parametrize("text", ['""', "", '{image: "", user: root}'])
def test_an_empty_image_means_no_container(text):
    assert read(text) is None


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("--privileged", "must be an image's name"),
        ("[a]", "must be a mapping"),
        ("{user: root}", "has no image"),
        ("{image: a, mount: [/a]}", "Did you mean 'mounts'"),
        ("clusterctl:megatorn", "Did you mean 'megatron'"),
        ("{tarball: a.tar}", "has no checksum"),
        ("{tarball: a.tar, checksum: 'sha256:" + "0" * 32 + "'}", "64 hexadecimal digits"),
        ("{tarball: 's3://b/a.tar'}", "http or https"),
        ("{dockerfile: nowhere}", "no Dockerfile at /jobs/nowhere"),
        ("{dockerfile: a, image: b}", "has both"),
        ("{image: a, mounts: [data:/data]}", "a mount must be"),
        ("{image: a, mounts: ['/a:/b:z']}", "a mount must be"),
        ("{image: a, mounts: [[/a, /b]]}", "a mount must be"),
        ("{image: a, ipc: host, shm_size: 1g}", "has no effect"),
        ("{image: a, args: [--cap-add SYS_PTRACE]}", "one word an item"),
        ("{image: a, args: [--cpus=2, stray]}", "one word an item"),
        ("{image: a, args: [-it]}", "must stay attached"),
        ("{image: a, memlock: lots}", "unlimited, or a size"),
    ],
)
def test_a_mistake_is_refused_at_its_line(text, said):
    with pytest.raises(BadInput, match=said) as refusal:
        read(text)
    assert refusal.value.place == Place("job.yaml", 1)


def test_the_manual_has_every_key():
    manual = (REPOSITORY / "docs/job-keys.md").read_text()
    assert [key for key in CONTAINER if f"| `{key}` |" not in manual] == []


def test_a_context_follows_dockerignore_and_not_gitignore(tmp_path):
    files = {
        "Dockerfile": "FROM a\nCOPY . /a\n",
        ".dockerignore": "# logs\n*.log\n./data/\n!data/small\n**/*.tmp\n.*\n",
        ".gitignore": "wheels\n",
    }
    others = ["top.log", "src/kept.log", "src/a.tmp", "data/large", "data/small", "wheels/a.whl"]
    for name, text in (files | dict.fromkeys(others, "")).items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    build = Build(tmp_path / "Dockerfile", tmp_path)
    context = read_context(build)
    sent = [entry["path"] for entry in context.snapshot.entries if "digest" in entry]
    assert sent == ["Dockerfile", "data/small", "src/kept.log", "wheels/a.whl"]

    (tmp_path / "data/large").write_text("more")
    os.utime(tmp_path / "data/small", (0, 0))
    assert read_context(build).digest == context.digest
    assert read_context(Build(build.dockerfile, tmp_path, {"A": "1"})).digest != context.digest
    (tmp_path / "data/small").write_text("more")
    assert read_context(build).digest != context.digest


def test_one_image_is_known_under_the_ids_of_different_stores():
    def content(image_id, layer="sha256:1", **config):
        inspected = {"Id": image_id, "RootFS": {"Layers": [layer]}, "Architecture": "amd64", "Config": config}
        return described(inspected)["content"]

    assert content("sha256:a", Env=["A=1"], User="", Cmd=None) == content("b", Env=["A=1"])
    assert len({content("a"), content("a", Env=["A=1"]), content("a", layer="sha256:2")}) == 3


def test_needs_on_one_disk_add_up(tmp_path):
    most = os.statvfs(tmp_path).f_bavail * os.statvfs(tmp_path).f_frsize * 2 // 3
    scratch.require_room({str(tmp_path): most})
    with pytest.raises(Refusal, match="MiB free"):
        scratch.require_room({str(tmp_path): most, str(tmp_path.parent): most})
