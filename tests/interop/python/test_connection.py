"""Routing, the list of objects, and calls that block."""

from typing import Any

import pytest
from hazelcast import HazelcastClient

from harness import MEMBERS, SINGLE_CONNECTION, Connect, Inbox, eventually

KEYS = list(range(300))


class TestConnection:
    @pytest.mark.parametrize("options", [{}, SINGLE_CONNECTION], ids=["routing", "single"])
    def test_it_sees_every_member_and_hears_each_event_once(
        self, connect: Connect, options: dict[str, Any], name: str, inbox: Inbox
    ) -> None:
        client = connect(**options)
        addresses = [member.address for member in client.cluster_service.get_members()]
        assert sorted(f"{one.host}:{one.port}" for one in addresses) == sorted(MEMBERS)
        numbers = client.get_map(name).blocking()
        numbers.add_entry_listener(**inbox.on_entries("added", "removed"))
        for kind, write in [
            ("added", lambda key: numbers.set(key, 0)),
            ("removed", numbers.delete),
        ]:
            for key in KEYS:
                write(key)
            assert sorted(inbox.take(len(KEYS))) == [(kind, key, None, None) for key in KEYS]

    def test_objects_are_listed_announced_and_destroyed(
        self, connect: Connect, other: HazelcastClient, name: str, inbox: Inbox
    ) -> None:
        def note(event: Any) -> None:
            if event.name == name:
                inbox.put((event.event_type, event.service_name))

        def is_listed() -> bool:
            return name in [found.name for found in watcher.get_distributed_objects()]

        watcher = connect()
        watcher.add_distributed_object_listener(note).result()
        jobs = other.get_queue(name).blocking()
        jobs.put("job")
        assert inbox.take(1) == [("CREATED", "hz:impl:queueService")]
        eventually(is_listed)
        jobs.destroy()
        assert inbox.take(1) == [("DESTROYED", "hz:impl:queueService")]
        eventually(is_listed, False)
        assert other.get_queue(name).blocking().is_empty()

    def test_blocked_calls_hold_up_no_other(self, connect: Connect, name: str) -> None:
        client = connect(**SINGLE_CONNECTION)
        jobs, numbers = client.get_queue(name), client.get_map(name).blocking()
        takers = [jobs.take() for _ in range(50)]
        numbers.put_all(dict.fromkeys(KEYS, 0))
        assert numbers.size() == len(KEYS)
        assert not any(taker.done() for taker in takers)
        jobs.add_all(KEYS[:50]).result()
        assert sorted(taker.result() for taker in takers) == KEYS[:50]

    def test_a_take_whose_client_has_gone_takes_nothing(
        self, client: HazelcastClient, connect: Connect, name: str
    ) -> None:
        leaver, jobs = connect(), client.get_queue(name).blocking()
        leaver.get_queue(name).take()
        assert leaver.get_queue(name).poll(timeout=0.1).result() is None
        leaver.shutdown()
        # Nothing tells a client that a member has seen another go, so this allows it a second.
        assert jobs.poll(timeout=1) is None
        jobs.put("job")
        assert jobs.poll() == "job"
