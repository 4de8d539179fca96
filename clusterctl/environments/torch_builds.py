"""Which build of torch fits which driver and GPUs. All of it is pure."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from clusterctl.node.environments.model import TORCH_RELEASE, TORCH_REQUIREMENT, Definition, Gpus

ON_PYPI = ""  # The same as cu130, but with no label in its version.
_INDEX_OPTIONS = ("-i", "-f", "--index-url", "--extra-index-url", "--find-links", "--no-index")


class Build(NamedTuple):
    oldest_driver: int  # At least NVIDIA's minimum for that major version of CUDA.
    compiled_for: dict[str, tuple[int, ...]]  # Compute capabilities, by processor. 86 is 8.6.


# The capabilities are those of PYTORCH_RELEASES_CODE_CC in this release's torch.cuda. The best build is first.
_CUDA_13 = Build(580, {"x86_64": (75, 80, 86, 90, 100, 120), "aarch64": (80, 90, 100, 110, 120)})
BUILDS = {
    ON_PYPI: _CUDA_13,
    "cu130": _CUDA_13,
    "cu132": _CUDA_13,
    "cu126": Build(525, {"x86_64": (50, 60, 70, 75, 80, 86, 90), "aarch64": (80, 90)}),
    # The release notes do not list it, so it is only for Blackwell without CUDA 13. Blackwell's first driver is 570.
    "cu129": Build(570, {"x86_64": (75, 80, 86, 90, 100, 120), "aarch64": (80, 90, 100, 120)}),
}


def fitting(gpus: Gpus) -> list[str]:
    """Any build fits a node without a driver. Machine code runs on later GPUs of the same major version."""

    def fits(build: Build) -> bool:
        codes = [divmod(code, 10) for code in build.compiled_for.get(gpus["machine"], ())]
        devices = [tuple(map(int, each.split("."))) for each in gpus["capabilities"]]
        has_code = all(any(code[0] == device[0] and code <= device for code in codes) for device in devices)
        return has_code and int(gpus["driver"].partition(".")[0]) >= build.oldest_driver

    return [name for name, build in BUILDS.items() if not gpus["driver"] or fits(build)]


def choose(environment: str, nodes: dict[str, Gpus]) -> dict[str, str]:
    """One build for all if one fits all, since they may share a home, and their NCCL must agree.

    A build that is installed is kept while it fits, so a newer driver changes nothing.
    """

    def best(among: Collection[Gpus]) -> str | None:
        versions = (each["torch"].get(environment, "").partition("+") for each in among)
        installed = Counter(build for release, _, build in versions if release == TORCH_RELEASE)
        common = [name for name in BUILDS if all(name in fitting(each) for each in among)]
        # pip takes any build for the one without a label, and so would not replace one that does not fit.
        if ON_PYPI in common and installed.keys() - set(common) and any(each["driver"] for each in among):
            common.remove(ON_PYPI)
        return max(common, key=installed.__getitem__, default=None)

    for_all = best([each for each in nodes.values() if fitting(each)])
    return {node: best([each]) or ON_PYPI if for_all is None else for_all for node, each in nodes.items()}


def _words(definition: Definition) -> list[str]:
    return definition["pip_args"] + definition["packages"] + " ".join(definition["files"].values()).split()


def is_open(definition: Definition | None) -> bool:
    """Whether it asks for this torch, and leaves the choice of where that comes from to us."""
    if not definition or TORCH_REQUIREMENT not in definition["packages"]:
        return False
    return not any(word.partition("=")[0] in _INDEX_OPTIONS for word in _words(definition))


def is_for_cpus(definition: Definition) -> bool:
    return any(word.rstrip("/").endswith(("+cpu", "/cpu")) for word in _words(definition) + definition["conda_specs"])


def advice(gpus: Gpus) -> str:
    if not gpus["driver"]:
        return (
            "No NVIDIA driver works here. Install one with -e clusterctl_nvidia_driver=true, or reboot if it is new. "
            "For AMD's GPUs, set clusterctl_torch_build to a ROCm build."
        )
    node = f"the driver {gpus['driver']}" + "".join(f", compute capability {each}" for each in gpus["capabilities"])
    if builds := list(filter(None, fitting(gpus))):
        return (
            f"With {node}, torch {TORCH_RELEASE} fits in the build {' or '.join(builds)}: see clusterctl_torch_build."
        )
    return f"No build of torch {TORCH_RELEASE} fits {node}. Upgrade the driver, or name a torch that fits."
