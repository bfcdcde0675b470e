"""State to leave in each structure before a fault."""

from collections.abc import Callable
from typing import Any

from hazelcast import HazelcastClient, predicate

from people import PEOPLE

Check = Callable[[], None]


def a_map(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    stock, rival = client.get_map(name).blocking(), other.get_map(name).blocking()
    stock.set(name, 1, ttl=600)
    stock.lock(name)

    def check() -> None:
        view = stock.get_entry_view(name)
        assert (view.value, view.ttl) == (1, 600_000)
        assert not rival.try_lock(name)
        assert stock.try_lock(name)

    return check


def a_query(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    people = client.get_map(name).blocking()
    people.add_index(["age"], "SORTED")
    people.put_all({f"{name}-{person.name}": person for person in PEOPLE})
    elders = predicate.greater("age", 70)
    return holds(lambda: sorted(one.age for one in people.values(elders)), [72, 85])


def a_set(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    seen = client.get_set(name).blocking()
    seen.add_all(["a", name])
    return holds(lambda: set(seen.get_all()), {"a", name})


def a_queue(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    jobs = client.get_queue(name).blocking()
    jobs.add_all([1, 2, 3])
    jobs.take()
    return holds(lambda: list(jobs.iterator()), [2, 3])


def a_list(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    steps = client.get_list(name).blocking()
    steps.add_all([1, 3])
    steps.add_at(1, 2)
    return holds(lambda: list(steps.get_all()), [1, 2, 3])


def a_multi_map(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    tags = client.get_multi_map(name).blocking()
    tags.put_all({name: [1, 2]})
    return holds(lambda: sorted(tags.get(name)), [1, 2])


def a_replicated_map(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    rates = client.get_replicated_map(name).blocking()
    rates.put(name, 1)
    return holds(lambda: rates.get(name), 1)


def a_ringbuffer(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    ring = client.get_ringbuffer(name).blocking()
    ring.add_all([1, 2])
    return holds(lambda: list(ring.read_many(0, 0, 10)), [1, 2])


def a_fenced_lock(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    lock, rival = (one.cp_subsystem.get_lock(name).blocking() for one in (client, other))
    fence = lock.lock()

    def check() -> None:
        assert rival.try_lock() == rival.INVALID_FENCE
        assert lock.try_lock() == fence
        lock.unlock()

    return check


def an_atomic_long(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    count = client.cp_subsystem.get_atomic_long(name).blocking()
    count.set(7)
    return holds(count.get, 7)


def an_atomic_reference(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    leader = client.cp_subsystem.get_atomic_reference(name).blocking()
    leader.set("ada")
    return holds(leader.get, "ada")


def a_semaphore(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    seats = client.cp_subsystem.get_semaphore(name).blocking()
    seats.init(3)
    seats.acquire()
    return holds(seats.available_permits, 2)


def a_latch(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    latch = client.cp_subsystem.get_count_down_latch(name).blocking()
    latch.try_set_count(3)
    latch.count_down()
    return holds(latch.get_count, 2)


def an_id_generator(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    generator = client.get_flake_id_generator(name).blocking()
    issued = {generator.new_id()}

    def check() -> None:
        # More than the client fetches at a time.
        fresh = {generator.new_id() for _ in range(150)}
        assert len(fresh - issued) == 150
        issued.update(fresh)

    return check


def a_pn_counter(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    likes = client.get_pn_counter(name).blocking()
    likes.add_and_get(7)
    return holds(likes.get, 7)


def a_catalog(client: HazelcastClient, other: HazelcastClient, name: str) -> Check:
    datasets = client.get_map("catalog:survivors").blocking()
    datasets.put(name, "soil")
    return holds(lambda: datasets.get(name), "soil")


def holds(read: Callable[[], Any], expected: Any) -> Check:
    def check() -> None:
        assert read() == expected

    return check


# Each fills the structure of a name, and returns a check that may be run again and again.
STATE: dict[str, Callable[[HazelcastClient, HazelcastClient, str], Check]] = {
    "Map": a_map,
    "Index": a_query,
    "Set": a_set,
    "Queue": a_queue,
    "List": a_list,
    "MultiMap": a_multi_map,
    "ReplicatedMap": a_replicated_map,
    "Ringbuffer": a_ringbuffer,
    "FencedLock": a_fenced_lock,
    "AtomicLong": an_atomic_long,
    "AtomicReference": an_atomic_reference,
    "Semaphore": a_semaphore,
    "CountDownLatch": a_latch,
    "FlakeIdGenerator": an_id_generator,
    "PNCounter": a_pn_counter,
    "Catalog": a_catalog,
}
