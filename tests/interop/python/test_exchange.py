"""Values pass between this client and the Rust SDK, whose half is `tests/examples/interop.rs`."""

import os
import subprocess
from typing import Any

import pytest
from hazelcast import HazelcastClient
from hazelcast.core import HazelcastJsonValue

from harness import DEADLINE_SECONDS, MEMBERS, Connect

RUST_HALF = os.environ["INTEROP_RUST_HALF"]

# The Rust half has the same values.
PLAIN: dict[str, Any] = {
    "text": "héllo 🌰",
    "int": -7,
    "double": 2.5,
    "flag": True,
    "bytes": bytearray([0, 127, 255]),
}
LONG = 1 << 40
CART = {"owner": "ada", "items": [1, 2]}
SQUARES = {number: number * number for number in range(300)}
ITEMS = [f"item-{number}" for number in range(300)]


def rust_half(mode: str) -> None:
    subprocess.run([RUST_HALF, mode, MEMBERS[0]], check=True, timeout=DEADLINE_SECONDS)


@pytest.mark.skipif(not os.path.exists(RUST_HALF), reason="the Rust example is not built")
class TestRustExchange:
    def test_it_reads_what_the_sdk_wrote(self, client: HazelcastClient) -> None:
        rust_half("write")
        written = client.get_map("from-rust").blocking()
        for key, value in (PLAIN | {"long": LONG}).items():
            found = written.get(key)
            assert (type(found), found) == (type(value), value)
        cart = written.get("cart")
        assert isinstance(cart, HazelcastJsonValue)
        assert cart.loads() == CART
        assert {number: written.get(number) for number in SQUARES} == SQUARES
        assert sorted(client.get_set("from-rust").blocking().get_all()) == sorted(ITEMS)

    def test_the_sdk_reads_what_it_wrote(self, client: HazelcastClient, connect: Connect) -> None:
        written = client.get_map("from-python").blocking()
        written.put_all(PLAIN | SQUARES | {"cart": HazelcastJsonValue(CART)})
        client.get_set("from-python").blocking().add_all(ITEMS)
        # A client writes all its integers in one width, which is 32 bits by default.
        connect(default_int_type="LONG").get_map("from-python").blocking().set("long", LONG)
        rust_half("read")
