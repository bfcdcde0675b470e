"""All three members are killed and started again, under clients that keep running."""

import pytest

from echoes import Echo
from harness import SINGLE_CONNECTION, Connect, Inbox, ask, eventually
from people import PEOPLE, SERIALIZATION


class TestRestart:
    @pytest.mark.parametrize(
        ("fault", "record"),
        [("restart", "soil"), ("replace", None)],
        ids=["same directories", "new directories"],
    )
    def test_data_is_gone_and_clients_carry_on(
        self, connect: Connect, name: str, inbox: Inbox, fault: str, record: str | None
    ) -> None:
        client, single = connect(**SERIALIZATION), connect(**SINGLE_CONNECTION)
        people = client.get_map(name).blocking()
        people.set("ada", PEOPLE[0])
        datasets = client.get_map(f"catalog:{fault}").blocking()
        datasets.put("doi:1", "soil")
        lock = client.cp_subsystem.get_lock(name).blocking()
        lock.lock()
        echoes = [Echo(client, "Map", fault), Echo(single, "Topic", fault)]
        for one in (client, single):
            one.lifecycle_service.add_listener(inbox.put)

        ask(fault)
        eventually(lambda: inbox.queue.count("CONNECTED") >= 2)

        assert people.is_empty()
        assert datasets.get("doi:1") == record
        for echo in echoes:
            echo.hears_again()
        # The old client believes that the cluster has its schema, and the new one needs it.
        people.set("alan", PEOPLE[1])
        newcomer = connect(**SERIALIZATION)
        assert newcomer.get_map(name).blocking().get("alan") == PEOPLE[1]
        assert newcomer.cp_subsystem.get_lock(name).blocking().try_lock() != lock.INVALID_FENCE
