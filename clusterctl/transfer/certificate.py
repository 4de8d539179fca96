"""The certificate that the nodes of one run, or one push, know each other by."""

import datetime
import secrets

from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from clusterctl.node.tls import Credentials

# The key dies with the processes that hold it, so dates protect nothing; and a node's clock may be anywhere.
_VALID_FROM = datetime.datetime(1970, 1, 1)
_VALID_UNTIL = datetime.datetime(9999, 12, 31)


def new_credentials() -> Credentials:
    key = ec.generate_private_key(ec.SECP256R1())
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "clusterctl run")])
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), _VALID_FROM, _VALID_UNTIL)
        .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
        .sign(key, hashes.SHA256())
    )
    password = secrets.token_hex(32)
    encryption = serialization.BestAvailableEncryption(password.encode())
    return {
        "certificate": certificate.public_bytes(serialization.Encoding.PEM).decode(),
        "key": key.private_bytes(serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, encryption).decode(),
        "password": password,
    }
