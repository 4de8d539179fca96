"""The facts that a node's owner keeps in facts.d."""

from __future__ import annotations

import configparser
import json
import os
import stat
import subprocess
from typing import Any

from clusterctl.node.refusal import describe_os_error
from clusterctl.node.system_files import read


def local_fact(path: str, environment: dict[str, str]) -> Any:
    """As in Ansible, the value of one that cannot be had is the text of the problem."""
    try:
        if not os.stat(path).st_mode & stat.S_IXUSR:
            return parse_fact(path, read(path))
        done = subprocess.run([path], env=environment, stdin=subprocess.DEVNULL, capture_output=True, errors="replace")
    except OSError as error:
        return describe_os_error(error)
    if done.returncode != 0:
        return f"{path} exited with status {done.returncode}: {done.stderr.strip()}"
    return parse_fact(path, done.stdout)


def parse_fact(path: str, text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        parser = configparser.ConfigParser()
    try:
        parser.read_string(text)
        return {section: dict(parser[section]) for section in parser.sections()}
    except configparser.Error:
        return f"{path} gives neither JSON nor INI"
