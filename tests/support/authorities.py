"""A certificate for loopback that an intermediate authority signed. The root is in no file."""

from datetime import UTC, datetime, timedelta
from ipaddress import ip_address
from typing import NamedTuple

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat


class Chain(NamedTuple):
    intermediate: str
    certificate: str
    key: str


def write_chain(folder, name="leaf"):
    keys = {each: ec.generate_private_key(ec.SECP256R1()) for each in ("root", "intermediate", name)}
    hosts = [x509.DNSName("localhost"), x509.DNSName("api.test"), x509.IPAddress(ip_address("127.0.0.1"))]
    now = datetime.now(UTC)

    def signed(subject, issuer):
        builder = x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string(f"CN={issuer}"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={subject}"),
            public_key=keys[subject].public_key(),
            serial_number=x509.random_serial_number(),
            not_valid_before=now - timedelta(hours=1),
            not_valid_after=now + timedelta(days=1),
        )
        builder = builder.add_extension(x509.BasicConstraints(subject != name, None), critical=True)
        builder = builder.add_extension(x509.SubjectAlternativeName(hosts), critical=False)
        return builder.sign(keys[issuer], hashes.SHA256()).public_bytes(Encoding.PEM)

    contents = {
        "intermediate.crt": signed("intermediate", "root"),
        f"{name}.crt": signed(name, "intermediate"),
        f"{name}.key": keys[name].private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption()),
    }
    for file, content in contents.items():
        (folder / file).write_bytes(content)
    return Chain(*(str(folder / file) for file in contents))
