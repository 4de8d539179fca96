"""Mutual TLS between a run's nodes. They share one certificate, made for that run, and trust nothing else."""

from __future__ import annotations

import os
import ssl
from pathlib import Path
from typing import TypedDict

from clusterctl.node.files import temporary_beside

MAX_MESSAGE_BYTES = 1024 * 1024
# Long, since a busy coordinator would never catch up with handshakes that keep beginning anew.
HANDSHAKE_SECONDS = 20.0


class Credentials(TypedDict):
    """`key` is encrypted with `password`, because ssl can load a key only from a file."""

    certificate: str
    key: str
    password: str


def context_for(credentials: Credentials, folder: Path, server: bool) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER if server else ssl.PROTOCOL_TLS_CLIENT)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    # Holding the run's key is the identity. Addresses differ behind NAT, so the certificate names none.
    context.check_hostname = False
    context.verify_mode = ssl.CERT_REQUIRED
    context.load_verify_locations(cadata=credentials["certificate"])
    path = temporary_beside(folder / "tls")
    try:
        path.write_text(credentials["certificate"] + credentials["key"])
        context.load_cert_chain(path, password=credentials["password"])
    finally:
        os.unlink(path)
    return context
