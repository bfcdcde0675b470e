"""Transactions over every kind of structure that has them."""

import pytest
from hazelcast import HazelcastClient
from hazelcast.transaction import ONE_PHASE, TWO_PHASE, Transaction


def write_everywhere(transaction: Transaction, name: str) -> None:
    transaction.get_map(name).set("nuts", 1)
    assert transaction.get_map(name).get_for_update("nuts") == 1
    assert transaction.get_multi_map(name).put("nuts", 1)
    assert transaction.get_set(name).add(1)
    assert transaction.get_list(name).add(1)
    assert transaction.get_queue(name).offer(1)


def sizes(client: HazelcastClient, name: str) -> set[int]:
    kinds = client.get_map, client.get_multi_map, client.get_set, client.get_list, client.get_queue
    return {kind(name).size().result() for kind in kinds}


class TestTransaction:
    @pytest.mark.parametrize("phases", [ONE_PHASE, TWO_PHASE])
    def test_all_or_nothing(self, client: HazelcastClient, name: str, phases: int) -> None:
        abandoned = client.new_transaction(type=phases)
        abandoned.begin()
        write_everywhere(abandoned, name)
        abandoned.rollback()
        assert sizes(client, name) == {0}

        with client.new_transaction(type=phases) as transaction:
            write_everywhere(transaction, name)
            assert sizes(client, name) == {0}
        assert sizes(client, name) == {1}
