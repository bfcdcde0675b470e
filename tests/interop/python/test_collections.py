"""Set, Queue, List, MultiMap and ReplicatedMap."""

import pytest
from hazelcast import HazelcastClient, predicate
from hazelcast.errors import IndexOutOfBoundsError

from harness import SINGLE_CONNECTION, Connect, Inbox, ask, eventually

ITEMS = [f"item-{number:03}" for number in range(300)]


class TestSet:
    def test_items(self, client: HazelcastClient, name: str) -> None:
        seen = client.get_set(name).blocking()
        assert seen.add_all(ITEMS)
        assert not seen.add(ITEMS[0])
        assert seen.size() == len(ITEMS)
        assert seen.contains_all(ITEMS[:10])
        assert seen.remove_all(ITEMS[:10])
        assert not seen.contains(ITEMS[0])
        assert seen.retain_all(ITEMS[:20])
        assert sorted(seen.get_all()) == ITEMS[10:20]
        seen.clear()
        assert seen.is_empty()

    def test_listeners(self, client: HazelcastClient, name: str, inbox: Inbox) -> None:
        seen = client.get_set(name).blocking()
        registration = seen.add_listener(**inbox.on_items())
        assert seen.add("a")
        assert not seen.add("a")
        assert seen.remove("a")
        assert inbox.take(2) == [("added", "a"), ("removed", "a")]
        assert seen.remove_listener(registration)


class TestQueue:
    def test_items(self, client: HazelcastClient, name: str) -> None:
        jobs = client.get_queue(name).blocking()
        assert jobs.poll(timeout=0.1) is None
        assert jobs.offer("a")
        assert jobs.add_all(list("bcdefg"))
        assert (jobs.peek(), jobs.poll(), jobs.size()) == ("a", "a", 6)
        assert jobs.remove("c")
        assert jobs.contains_all(["b", "d"])
        assert not jobs.contains("c")
        drained: list[str] = []
        assert jobs.drain_to(drained, 2) == 2
        assert drained == ["b", "d"]
        assert jobs.retain_all(["g", "e"])
        assert list(jobs.iterator()) == ["e", "g"]
        jobs.clear()
        assert jobs.is_empty()

    def test_take_blocks_until_an_offer(
        self, client: HazelcastClient, other: HazelcastClient, name: str
    ) -> None:
        jobs = client.get_queue(name)
        taking = jobs.take()
        assert jobs.poll(timeout=0.2).result() is None
        assert not taking.done()
        other.get_queue(name).blocking().put("job")
        assert taking.result() == "job"

    def test_put_blocks_while_it_is_full(self, client: HazelcastClient) -> None:
        ask("bound bounded 2")
        jobs = client.get_queue("bounded").blocking()
        assert jobs.remaining_capacity() == 2
        assert jobs.add_all(["a", "b"])
        putting = client.get_queue("bounded").put("c")
        assert not jobs.offer("d", timeout=0.2)
        assert not putting.done()
        assert jobs.take() == "a"
        putting.result()
        assert list(jobs.iterator()) == ["b", "c"]

    def test_listeners(self, client: HazelcastClient, name: str, inbox: Inbox) -> None:
        jobs = client.get_queue(name).blocking()
        registration = jobs.add_listener(**inbox.on_items())
        jobs.put("a")
        jobs.take()
        assert inbox.take(2) == [("added", "a"), ("removed", "a")]
        assert jobs.remove_listener(registration)


class TestList:
    def test_items(self, client: HazelcastClient, name: str) -> None:
        steps = client.get_list(name).blocking()
        assert steps.add_all(list("ada"))
        steps.add_at(1, "b")
        assert steps.add_all_at(2, ["c", "x"])
        assert steps.set_at(3, "y") == "x"
        assert list(steps.get_all()) == list("abcyda")
        assert (steps.index_of("a"), steps.last_index_of("a"), steps.index_of("z")) == (0, 5, -1)
        assert steps.remove_at(3) == "y"
        assert steps.remove("a")
        assert list(steps.sub_list(1, 3)) == ["c", "d"]
        assert (steps.get(3), steps.size()) == ("a", 4)
        with pytest.raises(IndexOutOfBoundsError):
            steps.get(4)
        steps.clear()
        assert steps.is_empty()

    def test_listeners(self, client: HazelcastClient, name: str, inbox: Inbox) -> None:
        steps = client.get_list(name).blocking()
        registration = steps.add_listener(**inbox.on_items())
        steps.add("a")
        steps.remove("a")
        assert inbox.take(2) == [("added", "a"), ("removed", "a")]
        assert steps.remove_listener(registration)


class TestMultiMap:
    def test_entries(self, client: HazelcastClient, name: str) -> None:
        tags = client.get_multi_map(name).blocking()
        assert tags.put("a", 1)
        assert not tags.put("a", 1)
        tags.put_all({"a": [2, 3], "b": [1]})
        assert sorted(tags.get("a")) == [1, 2, 3]
        assert (tags.size(), tags.value_count("a")) == (4, 3)
        assert tags.remove("a", 2)
        assert not tags.contains_entry("a", 2)
        assert tags.contains_value(3)
        assert sorted(tags.key_set()) == ["a", "b"]
        assert sorted(tags.values()) == [1, 1, 3]
        assert sorted(tags.remove_all("a")) == [1, 3]
        assert list(tags.entry_set()) == [("b", 1)]
        tags.clear()
        assert not tags.contains_key("b")

    def test_key_locks(self, client: HazelcastClient, other: HazelcastClient, name: str) -> None:
        tags, rival = (one.get_multi_map(name).blocking() for one in (client, other))
        tags.lock("a")
        assert rival.is_locked("a")
        assert not rival.try_lock("a", timeout=0.1)
        tags.unlock("a")
        assert rival.try_lock("a")

    def test_listeners(self, connect: Connect, name: str, inbox: Inbox) -> None:
        # This client asks each connection for all of a MultiMap's events, so it needs to have one.
        tags = connect(**SINGLE_CONNECTION).get_multi_map(name).blocking()
        registration = tags.add_entry_listener(True, **inbox.on_entries("added", "removed"))
        tags.put("a", 1)
        tags.remove("a", 1)
        assert inbox.take(2) == [("added", "a", None, 1), ("removed", "a", 1, None)]
        assert tags.remove_entry_listener(registration)


class TestReplicatedMap:
    def test_entries(self, client: HazelcastClient, name: str) -> None:
        rates = client.get_replicated_map(name).blocking()
        assert rates.put("a", 1) is None
        assert rates.put("a", 2) == 1
        rates.put_all({"b": 3, "c": 4})
        assert (rates.get("a"), rates.size()) == (2, 3)
        assert rates.remove("c") == 4
        assert not rates.contains_key("c")
        assert rates.contains_value(3)
        assert sorted(rates.entry_set()) == [("a", 2), ("b", 3)]
        assert (sorted(rates.key_set()), sorted(rates.values())) == (["a", "b"], [2, 3])
        rates.clear()
        assert rates.is_empty()

    def test_time_to_live(self, client: HazelcastClient, name: str) -> None:
        rates = client.get_replicated_map(name).blocking()
        rates.put("lasting", 2, ttl=3600)
        rates.put("a", 1, ttl=1)
        eventually(lambda: rates.get("a"), None)
        assert rates.get("lasting") == 2

    def test_listeners(self, client: HazelcastClient, name: str, inbox: Inbox) -> None:
        rates, high = client.get_replicated_map(name).blocking(), Inbox()
        rates.add_entry_listener(**inbox.on_entries("added", "updated", "removed"))
        rates.add_entry_listener("a", predicate.equal("this", 2), **high.on_entries("updated"))
        rates.put("a", 1)
        rates.put("a", 2)
        rates.remove("a")
        expected = [("added", "a", None, 1), ("updated", "a", 1, 2), ("removed", "a", 2, None)]
        assert inbox.take(3) == expected
        assert high.take(1) == [("updated", "a", 1, 2)]
