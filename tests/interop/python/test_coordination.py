"""Locks, counters, semaphores, latches and ids."""

import pytest
from hazelcast import HazelcastClient
from hazelcast.errors import DistributedObjectDestroyedError, IllegalMonitorStateError

from harness import DEADLINE_SECONDS, Connect, ask


class TestFencedLock:
    def test_reentry_and_rising_fences(
        self, client: HazelcastClient, other: HazelcastClient, name: str
    ) -> None:
        lock, rival = (one.cp_subsystem.get_lock(name).blocking() for one in (client, other))
        fence = lock.lock()
        assert fence > 0
        assert (lock.lock(), lock.get_lock_count()) == (fence, 2)
        assert rival.try_lock(timeout=0.1) == rival.INVALID_FENCE
        with pytest.raises(IllegalMonitorStateError):
            rival.unlock()
        lock.unlock()
        assert lock.is_locked_by_current_thread()
        lock.unlock()
        assert not rival.is_locked()
        assert rival.lock() > fence

    def test_a_waiter_gets_it_when_the_holder_shuts_down(
        self, client: HazelcastClient, connect: Connect, name: str
    ) -> None:
        holder = connect()
        fence = holder.cp_subsystem.get_lock(name).blocking().lock()
        lock = client.cp_subsystem.get_lock(name)
        waiting = lock.try_lock(timeout=10)
        assert lock.is_locked().result()
        assert not waiting.done()
        holder.shutdown()
        assert waiting.result() > fence


class TestAtomicLong:
    def test_arithmetic(self, client: HazelcastClient, name: str) -> None:
        count = client.cp_subsystem.get_atomic_long(name).blocking()
        assert count.increment_and_get() == 1
        assert count.get_and_add(1 << 40) == 1
        assert count.get_and_set(5) == (1 << 40) + 1
        assert not count.compare_and_set(4, 6)
        assert count.compare_and_set(5, 7)
        assert count.get() == 7

    def test_concurrent_increments(
        self, client: HazelcastClient, other: HazelcastClient, name: str
    ) -> None:
        counts = [one.cp_subsystem.get_atomic_long(name) for one in (client, other)]
        pending = [count.get_and_increment() for count in counts * 100]
        assert sorted(future.result() for future in pending) == list(range(200))

    def test_groups_and_destruction(self, client: HazelcastClient, name: str) -> None:
        count = client.cp_subsystem.get_atomic_long(name).blocking()
        namesake = client.cp_subsystem.get_atomic_long(f"{name}@elsewhere").blocking()
        count.set(1)
        count.destroy()
        with pytest.raises(DistributedObjectDestroyedError):
            count.get()
        assert namesake.get() == 0


class TestAtomicReference:
    def test_values(self, client: HazelcastClient, name: str) -> None:
        leader = client.cp_subsystem.get_atomic_reference(name).blocking()
        assert leader.compare_and_set(None, "ada")
        assert not leader.compare_and_set("alan", "grace")
        assert leader.get_and_set("tony") == "ada"
        assert leader.contains("tony")
        assert leader.get() == "tony"
        leader.clear()
        assert leader.is_none()


class TestSemaphore:
    def test_permits(self, client: HazelcastClient, other: HazelcastClient, name: str) -> None:
        seats = client.cp_subsystem.get_semaphore(name).blocking()
        assert seats.init(3)
        assert not seats.init(9)
        seats.acquire(2)
        assert not seats.try_acquire(2, timeout=0.1)
        seats.increase_permits(2)
        seats.reduce_permits(1)
        assert seats.drain_permits() == 2
        waiting = other.cp_subsystem.get_semaphore(name).try_acquire(3, DEADLINE_SECONDS)
        seats.release(4)
        assert waiting.result()
        assert seats.available_permits() == 1

    def test_without_sessions(self, client: HazelcastClient, connect: Connect) -> None:
        ask("set structure.turnstile.semaphore.sessions false")
        seats, holder = client.cp_subsystem.get_semaphore("turnstile").blocking(), connect()
        assert seats.init(2)
        holder.cp_subsystem.get_semaphore("turnstile").blocking().acquire(2)
        holder.shutdown()
        assert not seats.try_acquire(1, timeout=0.1)
        # Anyone may release, and more than was ever acquired.
        seats.release(3)
        assert seats.drain_permits() == 3

    def test_permits_return_when_their_holder_shuts_down(
        self, client: HazelcastClient, connect: Connect, name: str
    ) -> None:
        seats, holder = client.cp_subsystem.get_semaphore(name).blocking(), connect()
        seats.init(2)
        holder.cp_subsystem.get_semaphore(name).blocking().acquire(2)
        assert seats.available_permits() == 0
        holder.shutdown()
        assert seats.try_acquire(2, timeout=10)


class TestCountDownLatch:
    def test_it_opens_at_zero(
        self, client: HazelcastClient, other: HazelcastClient, name: str
    ) -> None:
        latch = client.cp_subsystem.get_count_down_latch(name).blocking()
        assert latch.try_set_count(2)
        assert not latch.try_set_count(5)
        waiting = other.cp_subsystem.get_count_down_latch(name).await_latch(DEADLINE_SECONDS)
        latch.count_down()
        assert not latch.await_latch(0.1)
        assert (latch.get_count(), waiting.done()) == (1, False)
        latch.count_down()
        assert waiting.result()
        assert latch.try_set_count(1)


class TestFlakeIdGenerator:
    def test_ids_are_unique(
        self, client: HazelcastClient, other: HazelcastClient, name: str
    ) -> None:
        generators = [one.get_flake_id_generator(name).blocking() for one in (client, other)]
        ids = {generator.new_id() for generator in generators * 500}
        assert len(ids) == 1000
        assert min(ids) > 0


class TestPNCounter:
    def test_arithmetic(self, client: HazelcastClient, other: HazelcastClient, name: str) -> None:
        likes = client.get_pn_counter(name).blocking()
        assert likes.add_and_get(5) == 5
        assert likes.get_and_subtract(7) == 5
        assert likes.increment_and_get() == -1
        assert other.get_pn_counter(name).blocking().get() == -1
