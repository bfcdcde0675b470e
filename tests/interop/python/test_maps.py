"""Map: entries, expiry, key locks, listeners and the near cache."""

import time

import pytest
from hazelcast import HazelcastClient, predicate
from hazelcast.core import HazelcastJsonValue
from hazelcast.errors import IllegalMonitorStateError
from hazelcast.proxy.map import BlockingMap

from harness import Connect, Inbox, eventually

SQUARES = {number: number * number for number in range(300)}


@pytest.fixture
def stock(client: HazelcastClient, name: str) -> BlockingMap:
    return client.get_map(name).blocking()


@pytest.fixture
def rival(other: HazelcastClient, name: str) -> BlockingMap:
    """The same map, through another client."""
    return other.get_map(name).blocking()


class TestMap:
    def test_single_entries(self, stock: BlockingMap) -> None:
        assert stock.put("nuts", 1) is None
        assert stock.put("nuts", 2) == 1
        assert stock.put_if_absent("nuts", 3) == 2
        assert stock.replace("nuts", 3) == 2
        assert stock.replace("bolts", 3) is None
        assert not stock.replace_if_same("nuts", 1, 4)
        assert stock.replace_if_same("nuts", 3, 5)
        assert stock.contains_key("nuts")
        assert stock.contains_value(5)
        assert not stock.remove_if_same("nuts", 4)
        assert stock.remove("nuts") == 5
        stock.put_transient("nuts", 6)
        assert stock.get("nuts") == 6
        stock.delete("nuts")
        assert stock.is_empty()

    def test_bulk_calls(self, stock: BlockingMap) -> None:
        stock.put_all(SQUARES)
        assert stock.size() == len(SQUARES)
        assert stock.get_all([2, 3, -1]) == {2: 4, 3: 9}
        assert sorted(stock.entry_set()) == list(SQUARES.items())
        assert sorted(stock.key_set()) == list(SQUARES)
        assert sorted(stock.values()) == list(SQUARES.values())
        stock.clear()
        assert stock.is_empty()

    def test_time_to_live(self, stock: BlockingMap, inbox: Inbox) -> None:
        stock.add_entry_listener(include_value=True, **inbox.on_entries("expired"))
        stock.put("reprieved", 1, ttl=2)
        assert stock.set_ttl("reprieved", 600)
        stock.put("brief", 2, ttl=2)
        stock.put("shortened", 3)
        assert stock.set_ttl("shortened", 1)
        assert not stock.set_ttl("missing", 1)
        assert stock.get("brief") == 2
        expired = [("expired", "brief", 2, None), ("expired", "shortened", 3, None)]
        assert sorted(inbox.take(2)) == expired
        assert stock.get_all(["reprieved", "brief", "shortened"]) == {"reprieved": 1}

    def test_reads_keep_an_idle_entry_alive(self, stock: BlockingMap, inbox: Inbox) -> None:
        stock.add_entry_listener(include_value=True, **inbox.on_entries("expired"))
        stock.put("read", 1, max_idle=2)
        stock.put("idle", 2, max_idle=3)
        eventually(lambda: (inbox.qsize(), stock.get("read")), (1, 1))
        assert inbox.take(2) == [("expired", "idle", 2, None), ("expired", "read", 1, None)]

    def test_entry_views(self, stock: BlockingMap) -> None:
        assert stock.get_entry_view("nuts") is None
        stock.put("nuts", 1)
        first = stock.get_entry_view("nuts")
        stock.put("nuts", 2, ttl=600, max_idle=900)
        view = stock.get_entry_view("nuts")
        assert (view.key, view.value, view.ttl, view.max_idle) == ("nuts", 2, 600_000, 900_000)
        assert view.version > first.version
        assert view.expiration_time / 1000 == pytest.approx(time.time() + 600, abs=30)

    def test_evict(self, stock: BlockingMap, inbox: Inbox) -> None:
        stock.add_entry_listener(include_value=True, **inbox.on_entries("evicted", "evict_all"))
        stock.put_all({"nuts": 1, "bolts": 2, "locked": 3})
        assert stock.evict("nuts")
        assert not stock.evict("nuts")
        assert inbox.take(1) == [("evicted", "nuts", 1, None)]
        stock.lock("locked")
        stock.evict_all()
        assert inbox.take(1) == [("evict_all", None, None, None)]
        assert list(stock.key_set()) == ["locked"]

    def test_key_locks(self, stock: BlockingMap, rival: BlockingMap) -> None:
        stock.lock("nuts")
        assert stock.try_lock("nuts")
        assert not rival.try_lock("nuts", timeout=0.1)
        with pytest.raises(IllegalMonitorStateError):
            rival.unlock("nuts")
        stock.unlock("nuts")
        assert rival.is_locked("nuts")
        stock.unlock("nuts")
        assert rival.try_lock("nuts")
        stock.force_unlock("nuts")
        assert not stock.is_locked("nuts")

    def test_a_lease_ends_and_a_waiter_gets_the_lock(
        self, stock: BlockingMap, rival: BlockingMap
    ) -> None:
        began = time.monotonic()
        stock.lock("nuts", lease_time=1)
        rival.lock("nuts")
        assert time.monotonic() - began > 0.9
        with pytest.raises(IllegalMonitorStateError):
            stock.unlock("nuts")

    def test_a_write_waits_for_the_lock(
        self, stock: BlockingMap, other: HazelcastClient, name: str
    ) -> None:
        stock.lock("nuts")
        waiting = other.get_map(name).put("nuts", "rival's")
        assert not other.get_map(name).try_lock("nuts", timeout=0.2).result()
        assert stock.put("nuts", "holder's") is None
        stock.unlock("nuts")
        assert waiting.result() == "holder's"
        assert stock.get("nuts") == "rival's"

    def test_try_put_and_try_remove(self, stock: BlockingMap, rival: BlockingMap) -> None:
        stock.lock("nuts")
        assert stock.try_put("nuts", 1)
        assert not rival.try_put("nuts", 2, timeout=0.1)
        assert not rival.try_remove("nuts", timeout=0.1)
        assert rival.get("nuts") == 1
        stock.unlock("nuts")
        assert rival.try_put("nuts", 2)
        assert rival.try_remove("nuts")
        assert stock.is_empty()

    def test_listeners(self, stock: BlockingMap, inbox: Inbox) -> None:
        kinds = inbox.on_entries("added", "updated", "removed", "clear_all")
        registration = stock.add_entry_listener(include_value=True, **kinds)
        stock.set("nuts", 1)
        stock.set("nuts", 2)
        stock.remove("nuts")
        stock.set("nuts", 3)
        assert inbox.take(4) == [
            ("added", "nuts", None, 1),
            ("updated", "nuts", 1, 2),
            ("removed", "nuts", 2, None),
            ("added", "nuts", None, 3),
        ]
        stock.clear()
        assert inbox.take(1) == [("clear_all", None, None, None)]
        assert stock.remove_entry_listener(registration)

    def test_listeners_by_key_without_values(self, stock: BlockingMap, inbox: Inbox) -> None:
        stock.add_entry_listener(key=7, **inbox.on_entries("added", "removed"))
        stock.put_all(SQUARES)
        stock.remove(7)
        assert inbox.take(2) == [("added", 7, None, None), ("removed", 7, None, None)]

    def test_listeners_by_predicate(self, stock: BlockingMap, inbox: Inbox) -> None:
        plenty = predicate.greater("this", 10)
        stock.add_entry_listener(True, predicate=plenty, **inbox.on_entries("added", "updated"))
        for count in (1, 20, 2, 30):
            stock.set("nuts", count)
        assert inbox.take(2) == [("updated", "nuts", 1, 20), ("updated", "nuts", 2, 30)]

    def test_listeners_by_key_and_predicate(self, stock: BlockingMap, inbox: Inbox) -> None:
        stock.add_entry_listener(True, 7, predicate.less("this", 10), **inbox.on_entries("updated"))
        stock.put_all(SQUARES)
        stock.put_all(SQUARES)
        stock.set(7, 0)
        assert inbox.take(1) == [("updated", 7, 49, 0)]


class TestNearCache:
    def test_writes_of_another_client_invalidate(
        self, connect: Connect, stock: BlockingMap, name: str
    ) -> None:
        near = connect(near_caches={name: {"in_memory_format": "OBJECT"}}).get_map(name).blocking()
        one, two = HazelcastJsonValue("1"), HazelcastJsonValue("2")
        for write, expected in [
            (lambda: stock.set("nuts", two), two),
            (lambda: stock.delete("nuts"), None),
            (stock.clear, None),
        ]:
            stock.set("nuts", one)
            eventually(lambda: near.get("nuts"), one)
            # Only the cache gives the same object twice.
            eventually(lambda: near.get("nuts") is near.get("nuts"))
            write()
            eventually(lambda: near.get("nuts"), expected)
