"""Enough of OpenPGP (RFC 9580) to tell public keys apart, since many nodes have no gpg. It verifies nothing."""

from __future__ import annotations

import base64
import hashlib
import re
import textwrap
from typing import Iterator, NamedTuple

from clusterctl.node.modules.task import Failed, Task

BEGIN, _END = b"-----BEGIN PGP PUBLIC KEY BLOCK-----", b"-----END PGP PUBLIC KEY BLOCK-----"
_SIGNATURE, _SECRET_KEY, _KEY, _SUBKEY = 2, 5, 6, 14
_CERTIFICATIONS = (0x10, 0x11, 0x12, 0x13, 0x1F)
_CREATED, _LIFETIME = 2, 9


class Part(NamedTuple):
    """A primary key or a subkey."""

    fingerprint: str
    expires: float

    @property
    def id(self) -> str:
        return self.fingerprint[-16:] if len(self.fingerprint) == 40 else self.fingerprint[:16]

    def is_named(self, name: str) -> bool:
        return name in (self.fingerprint, self.id, self.id[-8:])


class Key(NamedTuple):
    primary: Part
    subkeys: list[Part]
    packets: bytes

    def valid_parts(self, now: float) -> list[Part]:
        return [each for each in (self.primary, *self.subkeys) if min(each.expires, self.primary.expires) > now]


class _Packet(NamedTuple):
    tag: int
    body: bytes
    whole: bytes


def normal_id(text: str) -> str | None:
    """Of a short id, a long id or a fingerprint."""
    digits = re.sub("^0X| ", "", text.upper())
    return digits if re.fullmatch("[0-9A-F]+", digits) and len(digits) in (8, 16, 40, 64) else None


def read_source(task: Task, source: str, validate_certs: bool) -> bytes:
    if "://" not in source:
        return task.path(source).read_bytes()
    from clusterctl.node.modules.transfers.http import read_url  # Slow to import, and seldom needed.

    return read_url(task, source, validate_certs)


def require_keys(data: bytes) -> list[Key]:
    if not (keys := parse_keys(data)):
        raise Failed("what was given as the key is not an OpenPGP public key")
    return keys


def parse_keys(data: bytes) -> list[Key]:
    """Armoured or binary. Anything else has no keys."""
    groups: list[list[list[_Packet]]] = []  # Keys, their parts, and each part's packets.
    try:
        for packet in _packets(_without_armour(data) if BEGIN in data else data):
            if packet.tag == _SECRET_KEY:
                return []
            if packet.tag == _KEY:
                groups.append([])
            if packet.tag in (_KEY, _SUBKEY):
                groups[-1].append([])
            groups[-1][-1].append(packet)
        return [_key(parts) for parts in groups]
    except (ValueError, IndexError, OverflowError):
        return []


def armoured(packets: bytes) -> bytes:
    checksum = 0xB704CE
    for byte in packets:
        checksum ^= byte << 16
        for _ in range(8):
            checksum = (checksum << 1) ^ (0x1864CFB if checksum & 0x800000 else 0)
    lines = map(str.encode, textwrap.wrap(base64.b64encode(packets).decode(), 64))
    return b"\n".join([BEGIN, b"", *lines, b"=" + base64.b64encode(checksum.to_bytes(3, "big")), _END, b""])


def _without_armour(data: bytes) -> bytes:
    blocks = (block.partition(_END)[0].splitlines() for block in data.split(BEGIN)[1:])
    texts = (b"".join(line for line in lines if b":" not in line and line.strip()[:1] != b"=") for lines in blocks)
    return b"".join(map(base64.b64decode, texts))


def _number(data: bytes) -> int:
    return int.from_bytes(data, "big")


def _length_at(data: bytes, at: int) -> tuple[int, int]:
    """A length, and where what it measures starts."""
    if data[at] < 192:
        return data[at], at + 1
    if data[at] < 255:
        return ((data[at] - 192) << 8) + data[at + 1] + 192, at + 2
    return _number(data[at + 1 : at + 5]), at + 5


def _packets(data: bytes) -> Iterator[_Packet]:
    at = 0
    while at < len(data):
        if data[at] & 0x40:
            tag, (length, start) = data[at] & 0x3F, _length_at(data, at + 1)
        else:
            tag, start = (data[at] >> 2) & 0xF, at + 1 + (1 << (data[at] & 3))
            length = _number(data[at + 1 : start])
        if not data[at] & 0x80 or start + length > len(data):
            raise ValueError("not a packet")
        yield _Packet(tag, data[start : start + length], data[at : start + length])
        at = start + length


def _key(parts: list[list[_Packet]]) -> Key:
    owner = bytes.fromhex(Part(_fingerprint(parts[0][0].body), 0).id)
    primary, *subkeys = (Part(_fingerprint(packets[0].body), _expiry(packets, owner)) for packets in parts)
    return Key(primary, subkeys, b"".join(packet.whole for packets in parts for packet in packets))


def _fingerprint(body: bytes) -> str:
    if body[0] <= 4:
        return hashlib.sha1(b"\x99" + len(body).to_bytes(2, "big") + body).hexdigest().upper()
    return hashlib.sha256(bytes([0x95 + body[0]]) + len(body).to_bytes(4, "big") + body).hexdigest().upper()


def _expiry(packets: list[_Packet], owner: bytes) -> float:
    """The owner's newest signature decides."""
    kinds = _CERTIFICATIONS if packets[0].tag == _KEY else (0x18,)
    signatures = [each.body for each in packets if each.tag == _SIGNATURE and owner in each.body]
    claims = [_signed_values(body) for body in signatures if body[0] >= 4 and body[1] in kinds]
    lifetime = max(claims, key=lambda values: values.get(_CREATED, 0)).get(_LIFETIME) if claims else None
    return _number(packets[0].body[1:5]) + lifetime if lifetime else float("inf")


def _signed_values(signature: bytes) -> dict[int, int]:
    at = 8 if signature[0] == 6 else 6
    end = at + _number(signature[4:at])
    values = {}
    while at < end:
        length, start = _length_at(signature, at)
        at = start + length
        values[signature[start] & 0x7F] = _number(signature[start + 1 : at])
    return values
