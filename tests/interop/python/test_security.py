"""TLS, logins and roles. `driver/secured.py` has the users and the certificates."""

import os
from typing import Any

import pytest
from hazelcast.errors import AccessControlError, IllegalStateError

from harness import Connect, ask, eventually, spread

KEYS = os.environ["INTEROP_KEYS"]
TLS = {"ssl_enabled": True, "ssl_cafile": f"{KEYS}/ca.pem", "ssl_check_hostname": True}


def login(user: str, password: str = os.environ["INTEROP_PASSWORD"]) -> dict[str, Any]:
    return TLS | {"creds_username": user, "creds_password": password}


def certificate(name: str) -> dict[str, Any]:
    return TLS | {"ssl_certfile": f"{KEYS}/{name}.pem", "ssl_keyfile": f"{KEYS}/{name}.key"}


def refused(connect: Connect, options: dict[str, Any]) -> None:
    with pytest.raises(IllegalStateError, match="Unable to connect to any cluster"):
        connect(**options, cluster_connect_timeout=0.5)


class TestSecurity:
    def test_a_password_logs_in_to_every_member_over_tls(self, connect: Connect, name: str) -> None:
        stock = connect(**login("shop")).get_map(name).blocking()
        eventually(lambda: ask("connections"), "1 1 1")
        # Each value takes many TLS records.
        large = "nuts" * 100_000
        for key in spread("key"):
            stock.set(key, large)
            assert stock.get(key) == large

    def test_a_certificate_logs_in(self, connect: Connect, name: str) -> None:
        stock = connect(**certificate("ada")).get_map(name).blocking()
        stock.set("nuts", 1)
        assert stock.get("nuts") == 1

    def test_a_wrong_password_is_refused(self, connect: Connect) -> None:
        before = int(ask("failed-logins"))
        refused(connect, login("shop", "wrong"))
        assert int(ask("failed-logins")) > before

    def test_neither_side_trusts_another_authority(self, connect: Connect) -> None:
        refused(connect, login("shop") | {"ssl_cafile": f"{KEYS}/other-ca.pem"})
        refused(connect, certificate("other-ada"))

    def test_a_reader_cannot_write(self, connect: Connect, name: str) -> None:
        connect(**login("shop")).get_map(name).blocking().set("nuts", 1)
        stock = connect(**login("reader")).get_map(name).blocking()
        with pytest.raises(AccessControlError, match="needs the role `read-write`"):
            stock.set("nuts", 2)
        assert stock.get("nuts") == 1
