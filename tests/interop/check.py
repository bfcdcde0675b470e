"""Hazelcast's official Python client against a running cluster of three. `run` starts both.

Usage: check.py RUST_HALF ADDRESS, where RUST_HALF is the built `tests/examples/interop.rs`.
"""

import queue
import subprocess
import sys
import unittest
from typing import Any

import hazelcast
from hazelcast.core import HazelcastJsonValue
from hazelcast.errors import UnsupportedOperationError
from hazelcast.proxy.base import EntryEventType, ItemEventType

RUST_HALF, ADDRESS = sys.argv[1:3]
DEADLINE_SECONDS = 30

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


def connect(**options: Any) -> hazelcast.HazelcastClient:
    return hazelcast.HazelcastClient(
        cluster_members=[ADDRESS], cluster_connect_timeout=DEADLINE_SECONDS, **options
    )


def rust_half(mode: str) -> None:
    subprocess.run([RUST_HALF, mode, ADDRESS], check=True, timeout=DEADLINE_SECONDS)


def take(events: queue.Queue[Any], count: int) -> list[Any]:
    return [events.get(timeout=DEADLINE_SECONDS) for _ in range(count)]


class OfficialClient(unittest.TestCase):
    def setUp(self) -> None:
        self.client = connect()
        self.addCleanup(self.client.shutdown)
        self.events: queue.Queue[Any] = queue.Queue()

    def test_it_sees_three_members(self) -> None:
        self.assertEqual(len(self.client.cluster_service.get_members()), 3)

    def test_single_map_entries(self) -> None:
        stock = self.client.get_map("stock").blocking()
        self.assertIsNone(stock.put("nuts", 1))
        self.assertEqual(stock.put("nuts", 2), 1)
        self.assertEqual(stock.put_if_absent("nuts", 3), 2)
        self.assertFalse(stock.replace_if_same("nuts", 1, 4))
        self.assertTrue(stock.replace_if_same("nuts", 2, 5))
        self.assertTrue(stock.contains_key("nuts"))
        self.assertEqual(stock.remove("nuts"), 5)
        self.assertIsNone(stock.get("nuts"))

    def test_whole_maps(self) -> None:
        squares = self.client.get_map("squares").blocking()
        squares.put_all(SQUARES)
        self.assertEqual(squares.size(), len(SQUARES))
        self.assertEqual(squares.get_all([2, 3, -1]), {2: 4, 3: 9})
        self.assertCountEqual(squares.entry_set(), SQUARES.items())
        self.assertCountEqual(squares.key_set(), SQUARES.keys())
        self.assertCountEqual(squares.values(), SQUARES.values())
        squares.clear()
        self.assertTrue(squares.is_empty())

    def test_map_listeners_and_expiry(self) -> None:
        logins = self.client.get_map("logins").blocking()
        note = self.events.put
        registration = logins.add_entry_listener(
            include_value=True,
            added_func=note,
            updated_func=note,
            removed_func=note,
            expired_func=note,
        )
        logins.set("ada", "a")
        logins.set("ada", "b")
        logins.remove("ada")
        logins.set("ada", "c", ttl=0.2)
        seen = [(e.event_type, e.key, e.old_value, e.value) for e in take(self.events, 5)]
        expected = [
            (EntryEventType.ADDED, "ada", None, "a"),
            (EntryEventType.UPDATED, "ada", "a", "b"),
            (EntryEventType.REMOVED, "ada", "b", None),
            (EntryEventType.ADDED, "ada", None, "c"),
            (EntryEventType.EXPIRED, "ada", "c", None),
        ]
        self.assertEqual(seen, expected)
        self.assertIsNone(logins.get("ada"))
        self.assertTrue(logins.remove_entry_listener(registration))

    def test_a_listener_hears_each_partition_once(self) -> None:
        heard = self.client.get_map("heard").blocking()
        heard.add_entry_listener(added_func=self.events.put)
        heard.put_all(SQUARES)
        self.assertCountEqual([e.key for e in take(self.events, len(SQUARES))], SQUARES.keys())

    def test_sets(self) -> None:
        seen = self.client.get_set("seen").blocking()
        note = self.events.put
        seen.add_listener(include_value=True, item_added_func=note, item_removed_func=note)
        self.assertTrue(seen.add("a"))
        self.assertFalse(seen.add("a"))
        self.assertTrue(seen.remove("a"))
        changes = [(e.event_type, e.item) for e in take(self.events, 2)]
        self.assertEqual(changes, [(ItemEventType.ADDED, "a"), (ItemEventType.REMOVED, "a")])
        self.assertTrue(seen.add_all(ITEMS))
        self.assertTrue(seen.contains_all(ITEMS[:10]))
        self.assertFalse(seen.contains("a"))
        self.assertEqual(seen.size(), len(ITEMS))
        self.assertCountEqual(seen.get_all(), ITEMS)

    def test_topics_keep_their_order(self) -> None:
        news = self.client.get_topic("news").blocking()
        news.add_listener(self.events.put)
        for item in ITEMS:
            news.publish(item)
        self.assertEqual([e.message for e in take(self.events, len(ITEMS))], ITEMS)

    def test_an_unknown_message_is_refused_and_the_connection_lives(self) -> None:
        unknown = self.client.get_map("unknown").blocking()
        with self.assertRaises(UnsupportedOperationError):
            unknown.add_index(attributes=["owner"])
        with self.assertRaises(UnsupportedOperationError):
            self.client.get_ringbuffer("ring").blocking().size()
        self.assertEqual(unknown.size(), 0)

    def test_it_reads_what_the_rust_sdk_wrote(self) -> None:
        rust_half("write")
        written = self.client.get_map("from-rust").blocking()
        for key, value in (PLAIN | {"long": LONG}).items():
            found = written.get(key)
            self.assertEqual((type(found), found), (type(value), value))
        cart = written.get("cart")
        self.assertIsInstance(cart, HazelcastJsonValue)
        self.assertEqual(cart.loads(), CART)
        self.assertEqual({number: written.get(number) for number in SQUARES}, SQUARES)
        self.assertCountEqual(self.client.get_set("from-rust").blocking().get_all(), ITEMS)

    def test_the_rust_sdk_reads_what_it_wrote(self) -> None:
        written = self.client.get_map("from-python").blocking()
        written.put_all(PLAIN | SQUARES | {"cart": HazelcastJsonValue(CART)})
        self.client.get_set("from-python").blocking().add_all(ITEMS)
        # A client writes all its integers in one width, which is 32 bits by default.
        wide = connect(default_int_type="LONG")
        self.addCleanup(wide.shutdown)
        wide.get_map("from-python").blocking().set("long", LONG)
        rust_half("read")


if __name__ == "__main__":
    unittest.main(argv=sys.argv[:1], verbosity=2)
