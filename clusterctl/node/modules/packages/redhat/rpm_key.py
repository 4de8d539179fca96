from __future__ import annotations

from typing import Literal

from clusterctl.node.modules.administration import administer
from clusterctl.node.modules.packages import openpgp
from clusterctl.node.modules.packages.programs import answer_of, scratch_folder
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task


@module()
def rpm_key(
    task: Task,
    *,
    key: str,
    state: Literal["present", "absent"] = "present",
    fingerprint: list[str] | None = None,
    validate_certs: bool = True,
) -> Result:
    """Add or remove a key that rpm trusts.

    It needs no gpg. With `fingerprint`, only the keys that have one of those are imported. It has run only with
    Debian's rpm.
    """
    name = None if "://" in key else openpgp.normal_id(key)
    keys = [] if name else openpgp.require_keys(openpgp.read_source(task, key, validate_certs))
    if fingerprint and keys:
        expected = set(map(openpgp.normal_id, fingerprint))
        found = ", ".join(each.primary.fingerprint for each in keys)
        if not (keys := [each for each in keys if each.primary.fingerprint in expected]):
            raise Failed(f"the key's fingerprint is {found}, which is not in 'fingerprint'")
    name = name or keys[0].primary.fingerprint
    listing = answer_of(task, ["rpm", "-qa", "--qf", "%{name}-%{version}-%{release} %{description}\\f", "gpg-pubkey"])
    entries = (entry.partition(" ") for entry in listing.split("\f"))
    packages = [
        package
        for package, _, text in entries
        if any(each.primary.is_named(name) for each in openpgp.parse_keys(text.encode()))
    ]
    if bool(packages) == (state == "present"):
        return {"changed": False}
    if state == "present" and not keys:
        raise Failed(f"rpm does not have the key {key}: give its file or URL to import it")
    if state == "absent":
        administer(task, ["rpm", "--erase", "--allmatches", *packages])
    elif not task.check:
        with scratch_folder() as folder:
            (folder / "key.asc").write_bytes(b"".join(openpgp.armoured(each.packets) for each in keys))
            administer(task, ["rpm", "--import", str(folder / "key.asc")])
    return {"changed": True}
