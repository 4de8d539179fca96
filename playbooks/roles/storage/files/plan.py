"""Checks the mounts that are wanted, and says what this node still lacks of each. It changes nothing.

The request comes on stdin, since it holds keys. None of them is in the answer.
"""

from __future__ import annotations

import difflib
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path
from typing import Any

MARK = "x-clusterctl"  # The option by which our lines in fstab are known.
KEYS = ("path", "type", "source", "options", "read_only", "state")
S3_KEYS = ("endpoint", "region", "credentials")
S3_SOURCE = (r"s3://[\w.-]+(/[^\s,]*)?", "s3://BUCKET or s3://BUCKET/PREFIX")
SOURCES = {
    "nfs": (r"[\w\[][^\s,]*:/[^\x00-\x1f]*", "SERVER:/FOLDER"),
    "lustre": (r"\w\S*@\S+:/\S+", "SERVER@tcp:/NAME"),
    "s3fs": S3_SOURCE,
    "mount-s3": S3_SOURCE,
}
CLIENTS = {"nfs": "mount.nfs", "lustre": "mount.lustre", "s3fs": "s3fs", "mount-s3": "mount.mount-s3"}
KEYLESS = ("role", "anonymous")


class Mistake(Exception):
    pass


def check(spec: dict[str, Any]) -> None:
    def require(key: str, pattern: str, form: str, is_needed: bool = False) -> None:
        if (is_needed or key in spec) and not (isinstance(spec.get(key), str) and re.fullmatch(pattern, spec[key])):
            raise Mistake(f"'{key}' must be {form}")

    is_local_kind = spec.get("type") in ("nfs", "lustre")
    for key in spec:
        if key in S3_KEYS and is_local_kind:
            raise Mistake(f"'{key}' is only for S3")
        if key not in KEYS + S3_KEYS:
            like = difflib.get_close_matches(key, KEYS + S3_KEYS, 1)
            advice = (
                "S3 keys go in clusterctl_s3_keys" if "key" in key else f"Did you mean '{like[0]}'?" if like else ""
            )
            raise Mistake(f"there is no key '{key}'. {advice or 'The keys are ' + ', '.join(KEYS + S3_KEYS)}")
    require("path", r"(/(?!\.\.?(/|$))[^/$\x00-\x1f]+)+/?", "an absolute path, such as /data", True)
    require("state", "present|absent", "present or absent")
    if spec.get("state") == "absent":
        return
    require("type", "|".join(SOURCES), f"one of {', '.join(SOURCES)}", True)
    require("source", *SOURCES[spec["type"]], True)
    require("endpoint", r"https?://[^\s,@]+", "an http:// or https:// address with no password in it")
    require("region", r"[\w-]+", "a name such as us-east-1")
    require("credentials", r".+", "role, anonymous, environment, or a name in clusterctl_s3_keys")
    if not isinstance(spec.get("read_only", False), bool):
        raise Mistake("'read_only' must be true or false")
    if not all(isinstance(each, str) and re.fullmatch(r"\w[^\s,]*", each) for each in options_in(spec)):
        raise Mistake("'options' must be a list of mount options, such as [nconnect=8], with no dashes in front")


def options_in(spec: dict[str, Any]) -> list[Any]:
    given = spec.get("options") or []
    return given.replace(",", " ").split() if isinstance(given, str) else given if isinstance(given, list) else [given]


def s3_entry(spec: dict[str, Any], key_file: str, name: str, request: dict[str, Any]) -> tuple[str, str, list[str]]:
    """The files belong to the login, and no other user but root can read them."""
    bucket, _, prefix = spec["source"][len("s3://") :].strip("/").partition("/")
    endpoint, region, credentials = spec.get("endpoint"), spec.get("region"), spec.get("credentials")
    # mount-s3 refuses 0, which is its default anyway, since root mounts.
    owners = [f"{key}={request[key]}" for key in ("uid", "gid") if int(request[key]) or spec["type"] != "mount-s3"]
    options = ["nosuid", "nodev", *owners]
    if spec["type"] == "mount-s3":
        options += ["allow-other", "dir-mode=700", "file-mode=600"]
        options += {"role": [], "anonymous": ["no-sign-request"]}.get(credentials, [f"profile={name}"])
        options += [] if spec.get("read_only") else ["allow-overwrite", "allow-delete"]
        options += [f"endpoint-url={endpoint}", "force-path-style"] if endpoint else []
        options += [f"region={region or 'us-east-1'}"] if region or endpoint else []
        return f"s3://{bucket}/{prefix and prefix + '/'}", "mount-s3", options
    options += ["allow_other", "umask=0077", "mp_umask=0077"]
    options += [{"role": "iam_role=auto", "anonymous": "public_bucket=1"}.get(credentials, f"passwd_file={key_file}")]
    options += [f"url={endpoint}", "use_path_request_style"] if endpoint else []
    options += [f"url=https://s3.{region}.amazonaws.com"] if region and not endpoint else []
    options += [f"endpoint={region}"] if region else []
    # Folders that other programs made have no object of their own. Later versions must be told to see them.
    options += ["compat_dir"] if re.search(r"\bcompat_dir", output_of("s3fs", "--help")) else []
    return bucket + (prefix and f":/{prefix}"), "fuse.s3fs", options


def with_overrides(defaults: list[str], given: list[str]) -> str:
    names = {option.partition("=")[0] for option in given}
    return ",".join([*(option for option in defaults if option.partition("=")[0] not in names), *given])


def keys_are_new(credentials: str, keys: dict[str, Any], stored: str) -> bool:
    """Keys that the node has are kept when the controller's environment has none."""
    if credentials not in keys:
        raise Mistake(f"clusterctl_s3_keys has no '{credentials}'")
    given = keys[credentials] if isinstance(keys[credentials], dict) else {}
    pair = [given.get(half) for half in ("access_key", "secret_key")]
    if credentials == "environment" and not all(pair):
        if stored:
            return False
        raise Mistake(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or give 'credentials': role, anonymous or a name"
        )
    if not all(isinstance(half, str) and re.fullmatch(r"[^\s:]+", half) for half in pair):
        raise Mistake(f"the keys '{credentials}' need an access_key and a secret_key, as text with no space or colon")
    if pair[0].startswith("ASIA"):
        raise Mistake(
            f"the keys '{credentials}' are temporary, and would expire. Use lasting ones, or 'credentials: role'"
        )
    return not set(pair) <= set(re.split(r"[\s:]+", stored))


def output_of(*argv: str) -> str:
    try:
        done = subprocess.run(
            argv, capture_output=True, errors="replace", timeout=10, env={**os.environ, "LC_ALL": "C"}
        )
    except (OSError, subprocess.TimeoutExpired):
        return ""
    return done.stdout + done.stderr


def text_of(path: str) -> str:
    return Path(path).read_text(errors="replace") if os.path.isfile(path) else ""


def entry_at(path: str, table: str) -> dict[str, str] | None:
    """The path as written is tried first, because to resolve it would hang if its server were dead."""
    entries = {}
    for words in (line.split() for line in text_of(table).splitlines()):
        if len(words) > 2 and not words[0].startswith("#"):
            words = [re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), word) for word in [*words, "defaults"]]
            entries[words[1].rstrip("/")] = {"src": words[0], "fstype": words[2], "opts": words[3]}
    return entries.get(path) or entries.get(os.path.realpath(path))


def plan(spec: dict[str, Any], request: dict[str, Any]) -> dict[str, Any] | None:
    """None, if there is nothing to do."""
    path = spec["path"].rstrip("/")
    mounted = entry_at(path, "/proc/self/mounts")
    listed = entry_at(path, "/etc/fstab")
    is_ours = bool(listed) and MARK in listed["opts"].split(",")
    name = "clusterctl-" + hashlib.sha256(path.encode()).hexdigest()[:12]
    key_files = {"s3fs": f"/etc/clusterctl/s3/{name}", "mount-s3": os.path.expanduser("~root/.aws/credentials")}
    step = {"path": path, "name": name, "key_files": key_files, "old": listed if is_ours else None}
    if spec.get("state") == "absent":
        if listed and not is_ours:
            raise Mistake("its line in /etc/fstab is not clusterctl's, so remove that yourself")
        return {**step, "type": "", "is_unwanted": True, "unmounts": bool(mounted)} if is_ours else None

    kind, credentials = spec["type"], spec.get("credentials", "environment")
    key_file = key_files.get(kind, "") if credentials not in KEYLESS else ""
    src, fstype, options = s3_entry(spec, key_file, name, request) if kind in key_files else (spec["source"], kind, [])
    options += ["flock"] * (kind == "lustre") + ["ro"] * spec.get("read_only", False)
    # FUSE 2 refuses `nofail`. s3fs does not need it, since it returns before it asks the server.
    options += ["nofail"] * (kind != "s3fs") + ["_netdev", f"x-systemd.mount-timeout={request['timeout']}", MARK]
    new = {"src": src, "fstype": fstype, "opts": with_overrides(options, options_in(spec))}
    found = None if is_ours else listed or mounted
    if found and found["src"].rstrip("/") != src.rstrip("/"):
        where = "/etc/fstab has a line for it" if listed else "something is mounted there already"
        raise Mistake(f"{where}, from {found['src']}. Remove that, or choose another path")
    if not mounted and os.path.lexists(path) and not os.path.isdir(path):
        raise Mistake("it is not a folder")
    if not mounted and (hidden := next((f"{top}/{files[0]}" for top, _, files in os.walk(path) if files), None)):
        raise Mistake(
            f"a mount would hide the files that are there, such as {hidden}. Move them, or choose another path"
        )

    is_theirs = bool(listed) and not is_ours
    stored = re.search(rf"# BEGIN {name}\n(.*)# END {name}", text_of(key_file), re.DOTALL)
    new_keys = (
        bool(key_file) and not is_theirs and keys_are_new(credentials, request["keys"], stored[1] if stored else "")
    )
    has_died = bool(mounted) and kind in key_files and "not connected" in output_of("stat", "--file-system", path)
    unmounts = bool(mounted) and (has_died or (is_ours and (listed != new or new_keys)))
    writes_line = not is_theirs and listed != new
    if mounted and not unmounts and not writes_line:
        return None
    step.update(type=kind, is_unwanted=False, new=new, writes_line=writes_line, unmounts=unmounts)
    return {
        **step,
        "mounts": unmounts or not mounted,
        "credentials": credentials if new_keys else "",
        "key_file": key_file,
    }


def plan_all(request: dict[str, Any]) -> dict[str, Any]:
    steps, mistakes, paths = [], [], []
    for number, spec in enumerate(request["mounts"], 1):
        try:
            if not isinstance(spec, dict):
                raise Mistake("it must be a mapping with path, type and source")
            check(spec)
            if spec["path"].rstrip("/") in paths:
                raise Mistake("an earlier entry has the same path")
            paths.append(spec["path"].rstrip("/"))
            steps.append(plan(spec, request))
        except (Mistake, OSError) as mistake:
            path = spec.get("path") if isinstance(spec, dict) else None
            mistakes.append(f"clusterctl_mounts, entry {number}{f' ({path})' if path else ''}: {mistake}")
    # A mount within another is removed before it, and made after it.
    steps = sorted(filter(None, steps), key=lambda step: len(step["path"]) * (-1 if step["is_unwanted"] else 1))
    lacking = {step["type"] for step in steps if step["type"] and not shutil.which(CLIENTS[step["type"]])}
    return {"steps": steps, "mistakes": mistakes, "lacking": sorted(lacking)}


if __name__ == "__main__":
    os.environ["PATH"] += ":/usr/sbin:/sbin:/usr/local/bin"
    print(json.dumps(plan_all(json.load(sys.stdin))))
