"""Reading what ansible-vault wrote: formats 1.1 and 1.2, which differ only in a label."""

import codecs
import hashlib
import hmac
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from clusterctl.errors import BadInput, Place

_HEADER = re.compile(rb"(?:%s)?\s*\$ANSIBLE_VAULT;" % codecs.BOM_UTF8)
_HOW_TO_OPEN = "Give its password with --vault-password-file or --ask-vault-pass."


def is_encrypted(data: bytes) -> bool:
    return _HEADER.match(data) is not None


@dataclass(frozen=True)
class Sealed:
    """A `!vault` value. It stays encrypted until a scope resolves it."""

    data: bytes = field(repr=False)
    place: Place


class Decrypted(str):
    """The text of a `!vault` value. YAML that is written from it has the ciphertext again, as in Ansible."""

    ciphertext: str


class Vault:
    def __init__(self, passwords: Sequence[bytes] = ()) -> None:
        self._passwords = tuple(passwords)
        self._opened: dict[bytes, bytes | None] = {}  # Deriving a key is slow on purpose, and every node asks.

    def decrypt(self, data: bytes, place: Place | str | None) -> bytes:
        if data not in self._opened:
            self._opened[data] = self._open(*_unpack(data, place))
        if (content := self._opened[data]) is None:
            reason = "the password does not fit" if self._passwords else "no password was given"
            raise BadInput(
                f"is encrypted with Ansible Vault, and {reason}", "" if self._passwords else _HOW_TO_OPEN, place
            )
        return content

    def unseal(self, sealed: Sealed) -> Decrypted:
        text = Decrypted(self.decrypt(sealed.data, sealed.place).decode(errors="surrogateescape"))
        text.ciphertext = sealed.data.decode()
        return text

    def _open(self, salt: bytes, signature: bytes, ciphertext: bytes) -> bytes | None:
        from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes

        for password in self._passwords:
            keys = hashlib.pbkdf2_hmac("sha256", password, salt, 10_000, dklen=80)
            if hmac.compare_digest(hmac.digest(keys[32:64], ciphertext, "sha256"), signature):
                padded = Cipher(algorithms.AES(keys[:32]), modes.CTR(keys[64:])).decryptor().update(ciphertext)
                return padded[: -padded[-1]] if padded else b""
        return None


NO_PASSWORDS = Vault()


def _unpack(data: bytes, place: Place | str | None) -> tuple[bytes, bytes, bytes]:
    header, _, body = data.removeprefix(codecs.BOM_UTF8).strip().partition(b"\n")
    if not re.fullmatch(rb"\$ANSIBLE_VAULT;1\.[12];AES256(;.*)?", header.strip()):
        fix = "Its first line, by itself, must start with $ANSIBLE_VAULT;1.1;AES256 or $ANSIBLE_VAULT;1.2;AES256."
        raise BadInput("is not in a Vault format that clusterctl reads", fix, place)
    try:
        lines = bytes.fromhex(b"".join(body.split()).decode()).decode().split("\n")
        salt, signature, ciphertext = map(bytes.fromhex, lines)
    except ValueError:
        raise BadInput("has damaged Vault data", "Copy it again, with all of its lines.", place) from None
    return salt, signature, ciphertext
