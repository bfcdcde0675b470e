"""One story: the first member is killed under load, and later returns. The tests run in order."""

import itertools
from concurrent.futures import ThreadPoolExecutor

import pytest
from hazelcast import HazelcastClient
from hazelcast.errors import IndeterminateOperationStateError, TargetDisconnectedError

from echoes import LISTENERS, Echo
from harness import MEMBERS, SINGLE_CONNECTION, Connect, Inbox, ask, eventually, spread
from people import SERIALIZATION
from survivors import STATE

VICTIM_PORT = int(MEMBERS[0].rpartition(":")[2])


class Writer:
    """Writes new keys until it is stopped, and remembers what it was told."""

    def __init__(self, client: HazelcastClient) -> None:
        self.ledger = client.get_map("ledger").blocking()
        self.acknowledged: set[int] = set()
        self.unknown: set[int] = set()
        self.stopped = False

    def run(self) -> None:
        for key in itertools.takewhile(lambda _: not self.stopped, itertools.count()):
            try:
                assert self.ledger.put(key, key) is None, f"{key} was written twice"
                self.acknowledged.add(key)
            except (TargetDisconnectedError, IndeterminateOperationStateError):
                self.unknown.add(key)

    def wait_for_progress(self) -> None:
        goal = len(self.acknowledged) + 100
        eventually(lambda: len(self.acknowledged) >= goal)


class Story:
    """Everything that is in place before the kill."""

    def __init__(self, connect: Connect) -> None:
        self.client, other = connect(**SERIALIZATION), connect()
        self.single = connect(**SINGLE_CONNECTION)
        self.checks = {
            structure: [fill(self.client, other, name) for name in spread(f"kept-{structure}")]
            for structure, fill in STATE.items()
        }
        self.echoes = {structure: Echo(self.client, structure, "heard") for structure in LISTENERS}
        self.single_echo = Echo(self.single, "Map", "heard-by-one")
        self.membership = Inbox()
        self.client.cluster_service.add_listener(
            member_added=lambda member: self.membership.put(("added", member.address.port)),
            member_removed=lambda member: self.membership.put(("removed", member.address.port)),
        )

    def check_one_is_down(self) -> None:
        assert len(self.client.cluster_service.get_members()) == 2


@pytest.fixture(scope="module")
def story(connect_for_module: Connect) -> Story:
    return Story(connect_for_module)


class TestFailover:
    def test_no_acknowledged_write_is_lost_or_repeated(self, story: Story) -> None:
        writer = Writer(story.client)
        with ThreadPoolExecutor() as pool:
            writing = pool.submit(writer.run)
            try:
                writer.wait_for_progress()
                ask("kill")
                writer.wait_for_progress()
            finally:
                writer.stopped = True
                writing.result()
        assert set(writer.ledger.key_set()) - writer.unknown == writer.acknowledged

    def test_a_membership_listener_hears_the_loss(self, story: Story) -> None:
        assert story.membership.take(1) == [("removed", VICTIM_PORT)]

    @pytest.mark.parametrize("structure", STATE)
    def test_state_survives_a_failover(self, story: Story, structure: str) -> None:
        story.check_one_is_down()
        for check in story.checks[structure]:
            check()

    @pytest.mark.parametrize("structure", LISTENERS)
    def test_listeners_survive_a_failover(self, story: Story, structure: str) -> None:
        story.check_one_is_down()
        story.echoes[structure].hears_each_write()

    def test_a_single_connection_moves_with_its_listeners(self, story: Story) -> None:
        eventually(lambda: len(story.single.cluster_service.get_members()), 2)
        story.single_echo.hears_again()

    def test_order_and_events_outlast_a_join(self, story: Story, inbox: Inbox) -> None:
        rising, keys = story.client.get_map("rising"), range(60)
        rising.add_entry_listener(True, **inbox.on_entries("added", "updated")).result()
        with ThreadPoolExecutor() as pool:
            joining = pool.submit(ask, "revive")
            for first in itertools.takewhile(lambda _: not joining.done(), itertools.count(step=5)):
                writes = list(itertools.product(range(first, first + 5), keys))
                for sent in [rising.set(key, number) for number, key in writes]:
                    sent.result()
                assert rising.get_all(keys).result() == dict.fromkeys(keys, first + 4)
                heard = inbox.take(len(writes))
                assert sorted((number, key) for _, key, _, number in heard) == writes
            joining.result()

    def test_writes_keep_their_order_behind_a_lock(self, story: Story) -> None:
        holder, writer = story.client.get_map("locked").blocking(), story.single.get_map("locked")
        for key in range(12):
            holder.lock(key)
        writes = [writer.set(key, number) for number in range(10) for key in range(12)]
        writer.size().result()
        for key in range(12):
            holder.unlock(key)
        for sent in writes:
            sent.result()
        assert holder.get_all(range(12)) == dict.fromkeys(range(12), 9)

    def test_a_membership_listener_hears_the_return(self, story: Story) -> None:
        assert story.membership.take(1) == [("added", VICTIM_PORT)]

    def test_state_and_listeners_survive_the_moves_back(self, story: Story) -> None:
        for check in itertools.chain(*story.checks.values()):
            check()
        for echo in story.echoes.values():
            echo.hears_again()
