from __future__ import annotations

import grp
import os
import pwd
import time
from pathlib import Path
from typing import Literal

from clusterctl.node.modules.accounts import shadow
from clusterctl.node.modules.accounts.home import KeyPair, make_home
from clusterctl.node.modules.accounts.shadow import change_account, options
from clusterctl.node.modules.schema import module
from clusterctl.node.modules.task import Failed, Result, Task

_DAY = 24 * 60 * 60


@module(aliases={"user": "name", "createhome": "create_home"}, secrets=("password", "ssh_key_passphrase"), edits=True)
def user(
    task: Task,
    *,
    name: str,
    state: Literal["present", "absent"] = "present",
    uid: int | None = None,
    non_unique: bool = False,
    uid_min: int | None = None,
    uid_max: int | None = None,
    system: bool = False,
    group: str | None = None,
    groups: list[str] | None = None,
    append: bool = False,
    comment: str | None = None,
    shell: str | None = None,
    home: str | None = None,
    create_home: bool = True,
    move_home: bool = False,
    skeleton: str | None = None,
    umask: str | None = None,
    password: str | None = None,
    update_password: Literal["always", "on_create"] = "always",
    password_lock: bool | None = None,
    password_expire_min: int | None = None,
    password_expire_max: int | None = None,
    password_expire_warn: int | None = None,
    password_expire_account_disable: int | None = None,
    expires: float | None = None,
    remove: bool = False,
    force: bool = False,
    generate_ssh_key: bool = False,
    ssh_key_type: str = "rsa",
    ssh_key_bits: int | None = None,
    ssh_key_file: str | None = None,
    ssh_key_comment: str | None = None,
    ssh_key_passphrase: str | None = None,
) -> Result:
    """Add, change or remove a user.

    It needs the shadow programs (useradd), so BusyBox will not do. `password_expire_account_disable` reports a change
    only when it makes one. `umask` also holds for a home whose parent folder has to be made.
    """
    if set(name + (password or "")) & set(":\n\0") or "\n" in (ssh_key_passphrase or ""):
        raise Failed("'name' and 'password' cannot hold a colon or a line break, nor the key's passphrase a line break")
    old = shadow.find_user(name)
    if task.check and bool(old) != (state == "present"):
        return {"changed": True}
    result: Result = {"changed": False, "name": name, "state": state}
    if state == "absent":
        if old:
            result.update(change_account(task, "userdel", options({"-f": force, "-r": remove}), name))
            result.update(force=force, remove=remove)
        return result

    home, shell = home and task.expand(home), shell and task.expand(shell)
    gid = None if group is None else shadow.require_group(group).gr_gid
    names = [each.strip() for each in ",".join(groups or []).split(",")]
    wanted = None if groups is None else [shadow.require_group(each).gr_name for each in names if each]
    fields = {"-u": uid, "-g": gid, "-c": comment, "-d": home, "-s": shell}
    ageing = {"-m": password_expire_min, "-M": password_expire_max, "-W": password_expire_warn}
    ageing["-I"] = password_expire_account_disable
    needs_secrets = any(each is not None for each in (password, password_lock, expires, *ageing.values()))
    secrets = shadow.secrets_of(name) if old and needs_secrets else shadow.Secrets()

    if old:
        arguments = _differences(old, fields, non_unique, move_home) + _membership(name, wanted, append)
        keeps_password = update_password == "on_create" or (password or "").lstrip("!") == secrets.password.lstrip("!")
        new_password = None if keeps_password else password
        if new_password is None and password_lock not in (None, secrets.password.startswith("!")):
            arguments.append("-L" if password_lock else "-U")
        result.update(append=append, move_home=move_home)
    else:
        arguments = options({**fields, "-o": non_unique and uid is not None, "-G": ",".join(wanted or []) or None})
        arguments += options({"-r": system, "-N": gid is None and bool(shadow.find_group(name))})
        arguments += shadow.id_range("UID", uid_min, uid_max)
        arguments += options({"-m": True, "-k": skeleton, "-K": umask and f"UMASK={umask}"}) if create_home else ["-M"]
        if create_home and home and os.path.isabs(home):
            Path(home).parent.mkdir(parents=True, exist_ok=True)  # An older useradd does not.
        new_password = password
        result.update(system=system, create_home=create_home)
    if expires is not None and max(expires // _DAY, -1) != secrets.expiry:
        arguments += ["-e", _date(expires)]
    if arguments:
        result.update(change_account(task, "usermod" if old else "useradd", arguments, name))
    if new_password is not None:
        shadow.set_password(task, name, f"!{new_password}" if password_lock else new_password)
        result["changed"] = True
    if any(days is not None for days in ageing.values()):
        now = shadow.secrets_of(name)
        current = dict(zip(ageing, (now.minimum, now.maximum, now.warning, now.inactive)))
        if arguments := options({flag: days for flag, days in ageing.items() if days != current[flag]}):
            result.update(change_account(task, "chage", arguments, name))

    account = shadow.find_user(name)
    if not account:
        raise Failed(f"the user {name} was added but cannot be looked up: see /etc/nsswitch.conf", name=name)
    if create_home and not os.path.exists(home or account.pw_dir):
        if not task.check:
            make_home(home or account.pw_dir, account, skeleton or "/etc/skel", umask)
        result["changed"] = True
    if generate_ssh_key:
        path = Path(account.pw_dir, task.expand(ssh_key_file or f".ssh/id_{ssh_key_type}"))
        label = f"ansible-generated on {os.uname().nodename}" if ssh_key_comment is None else ssh_key_comment
        result.update(KeyPair(path, ssh_key_type, ssh_key_bits, label, ssh_key_passphrase).ensure(task, account, force))
    result.update(uid=account.pw_uid, group=account.pw_gid, comment=account.pw_gecos)
    result.update(home=account.pw_dir, shell=account.pw_shell)
    result.update({} if groups is None else {"groups": ",".join(groups)})
    return result if password is None else {**result, "password": "NOT_LOGGING_PASSWORD"}


def _differences(
    old: pwd.struct_passwd, fields: dict[str, str | int | None], non_unique: bool, move_home: bool
) -> list[str]:
    current = {"-u": old.pw_uid, "-g": old.pw_gid, "-c": old.pw_gecos, "-d": old.pw_dir, "-s": old.pw_shell}
    new = {flag: value for flag, value in fields.items() if value not in (None, current[flag])}
    return options({**new, "-o": non_unique and "-u" in new, "-m": move_home and "-d" in new})


def _membership(name: str, wanted: list[str] | None, append: bool) -> list[str]:
    if wanted is None:
        return []
    current = {each.gr_name for each in grp.getgrall() if name in each.gr_mem}
    if append:
        missing = [each for each in wanted if each not in current]
        return ["-a", "-G", ",".join(missing)] if missing else []
    return [] if current == set(wanted) else ["-G", ",".join(wanted)]


def _date(seconds: float) -> str:
    """Empty for never."""
    try:
        return "" if seconds < 0 else time.strftime("%Y-%m-%d", time.gmtime(seconds))
    except (OverflowError, ValueError):
        raise Failed("'expires' must be a time in seconds since 1970, or -1 for never") from None
