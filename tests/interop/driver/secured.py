"""A cluster with a secret, users, TLS and plain ports. Its keys are made for each run.

Scenarios find the plain ports in `INTEROP_PLAIN_MEMBERS`, every user's password in
`INTEROP_PASSWORD`, and these in the directory `INTEROP_KEYS`, each as `.pem` and `.key`:

    ca, ada                 the members' authority, and a user who has no password
    other-ca, other-ada     the same names with other keys, which the members do not trust
"""

import secrets
import subprocess
from pathlib import Path

from cluster import HOST, SIZE, Cluster, ClusterError, free_addresses

USERS = {
    "root": ["--role", "admin"],
    "shop": ["--role", "read-write"],
    "reader": ["--role", "read-only"],
    "ada": ["--role", "read-write", "--certificate-only"],
}
AUTHORITY = ["basicConstraints=critical,CA:TRUE", "keyUsage=keyCertSign"]
MEMBER = [f"subjectAltName=IP:{HOST},DNS:grid.test", "extendedKeyUsage=serverAuth,clientAuth"]
CLIENT = ["extendedKeyUsage=clientAuth"]


class SecuredCluster(Cluster):
    def __init__(self, filbert: Path, home: Path) -> None:
        super().__init__(filbert, home)
        both = free_addresses(2 * SIZE)
        self.addresses, self._plain = both[:SIZE], both[SIZE:]
        self._keys = home / "data/keys"
        self._password = secrets.token_hex()

    def environment(self) -> dict[str, str]:
        return super().environment() | {
            "INTEROP_PLAIN_MEMBERS": ",".join(self._plain),
            "INTEROP_PASSWORD": self._password,
            "INTEROP_KEYS": str(self._keys),
        }

    def start(self) -> None:
        if not self._keys.exists():
            self._make_keys()
        super().start()

    def _serve_flags(self, member: int) -> list[str]:
        return [
            *super()._serve_flags(member),
            *("--listen-plain", self._plain[member]),
            *self._file_flags(secret_file="secret", users="users.toml"),
            *self._file_flags(tls_ca="ca.pem", tls_cert="member.pem", tls_key="member.key"),
        ]

    def _connect_flags(self, member: int) -> list[str]:
        files = self._file_flags(tls_ca="ca.pem", password_file="password")
        return [*super()._connect_flags(member), "--user", "root", *files]

    def _file_flags(self, **files: str) -> list[str]:
        return [f"--{flag.replace('_', '-')}={self._keys / name}" for flag, name in files.items()]

    def _make_keys(self) -> None:
        self._keys.mkdir(parents=True)
        (self._keys / "secret").write_text(secrets.token_hex())
        (self._keys / "password").write_text(self._password)
        user = [str(self._filbert), "user", "--password-file", "password"]
        entries = [self._run(*user, name, *flags) for name, flags in USERS.items()]
        (self._keys / "users.toml").write_text("".join(entries))
        for prefix in ("", "other-"):
            self._certify(f"{prefix}ca", AUTHORITY)
            self._certify(f"{prefix}ada", CLIENT, issuer=f"{prefix}ca")
        self._certify("member", MEMBER, issuer="ca")

    def _certify(self, name: str, extensions: list[str], issuer: str | None = None) -> None:
        self._run(
            *("openssl", "req", "-x509", "-config", "/dev/null", "-days", "1"),
            *("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-noenc"),
            *("-subj", f"/CN={name.removeprefix('other-')}"),
            *("-out", f"{name}.pem", "-keyout", f"{name}.key"),
            *(("-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key") if issuer else ()),
            *(word for extension in extensions for word in ("-addext", extension)),
        )

    def _run(self, *command: str) -> str:
        done = subprocess.run(command, cwd=self._keys, capture_output=True, text=True)
        if done.returncode != 0:
            raise ClusterError(f"{' '.join(command)}: {done.stderr.strip()}")
        return done.stdout
