"""The Debian root that machine and light nodes share: what a rented server has before anyone logs in."""

import hashlib
import os
import platform
import re
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlsplit

from clusterctl.errors import BadInput
from clusterctl.lab import tools
from clusterctl.lab.record import DEBIAN_SUITES, cache_folder

USER = "lab"
USER_ID = 1000

_PACKAGES = (
    "ca-certificates cron dbus dbus-user-session iproute2 libpam-systemd openssh-server polkitd procps python3 sudo "
    "systemd systemd-sysv"
)
# They would act on the host's kernel or consoles, or call out by themselves.
_MASKED_UNITS = (
    "apt-daily.timer apt-daily-upgrade.timer console-getty.service dev-hugepages.mount e2scrub_all.timer "
    "e2scrub_reap.service fstrim.timer getty@tty1.service getty-static.service proc-sys-fs-binfmt_misc.automount "
    "sys-kernel-config.mount sys-kernel-debug.mount sys-kernel-tracing.mount systemd-binfmt.service "
    "systemd-modules-load.service systemd-pstore.service"
)
_KEYRING = "usr/share/keyrings/debian-archive-keyring.gpg"
_RECIPE = (
    "--mode=root",
    "--variant=apt",
    f"--include={_PACKAGES}",
    "--dpkgopt=force-unsafe-io",
    *(f"--dpkgopt=path-exclude=/usr/share/{folder}/*" for folder in ("doc", "locale")),
    f'--customize-hook=chroot "$1" useradd --create-home --uid {USER_ID} --shell /bin/bash {USER}',
    f'--customize-hook=chroot "$1" systemctl mask {_MASKED_UNITS}',
    f'--customize-hook=echo "{USER} ALL=(ALL:ALL) NOPASSWD: ALL" > "$1"/etc/sudoers.d/{USER}',
    # Without systemd, this cron job would do what the masked timer does.
    '--customize-hook=rm "$1"/etc/ssh/ssh_host_* "$1"/etc/cron.daily/apt-compat',
)


def _mirror() -> list[str]:
    """With none, mmdebstrap uses Debian's own."""
    mirror = os.environ.get("CLUSTERCTL_LAB_MIRROR")
    if mirror and not mirror.startswith("http://"):
        raise BadInput("CLUSTERCTL_LAB_MIRROR must start with http://", "apt checks signatures, so that is safe.")
    return [mirror] if mirror else []


def _recipe(debian: int) -> tuple[str, ...]:
    return tuple(each.replace(" polkitd ", " policykit-1 ") if debian == 11 else each for each in _RECIPE)


def image_path(debian: int) -> Path:
    digest = hashlib.sha256(repr((_recipe(debian), _mirror())).encode()).hexdigest()[:10]
    return cache_folder() / "images" / f"{DEBIAN_SUITES[debian]}-{platform.machine()}-{digest}"


def ensure_image(debian: int, progress: Callable[[str], None]) -> None:
    with tools.built_once(image_path(debian)) as building:
        if building:
            mmdebstrap = tools.require_program("mmdebstrap", "mmdebstrap", progress)
            options = [*_recipe(debian), *_keyring_options(progress), *_host_date_checks()]
            progress(f"Building the node image in {image_path(debian)}. This takes about a minute, once.")
            # In its own namespaces, an interrupted build leaves no mount or process behind.
            isolated = ["unshare", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"]
            tools.run_tool([*isolated, mmdebstrap, *options, DEBIAN_SUITES[debian], str(building), *_mirror()])


def _keyring_options(progress: Callable[[str], None]) -> list[str]:
    if Path("/", _KEYRING).exists():
        return []
    return [f"--keyring={tools.unpack('debian-archive-keyring', progress) / _KEYRING}"]


def _host_date_checks() -> list[str]:
    """A host behind a snapshot mirror has relaxed these, and its nodes use the same mirror."""
    settings = tools.run_tool(["apt-config", "dump"]).splitlines()
    return [f"--aptopt={line}" for line in settings if line.startswith(("Acquire::Check-Valid", "Acquire::Check-Date"))]


def mirror_hosts(image: Path) -> frozenset[str]:
    sources = [image / "etc/apt/sources.list", *(image / "etc/apt/sources.list.d").glob("*")]
    text = "\n".join(path.read_text() for path in sources if path.is_file())
    return frozenset(urlsplit(url).netloc for url in re.findall(r"http://\S+", text))
