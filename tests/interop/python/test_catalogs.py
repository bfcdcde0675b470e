"""The map named `catalog:NAME`, which is a view of the answering member's copy of a catalog."""

import json

from hazelcast import HazelcastClient
from hazelcast.aggregator import count
from hazelcast.core import HazelcastJsonValue
from hazelcast.predicate import equal, sql

from harness import Inbox, ask, eventually

SOIL = HazelcastJsonValue({"title": "Arctic soil"})
ICE = HazelcastJsonValue({"title": "Sea ice"})


class TestCatalog:
    def test_records(self, client: HazelcastClient) -> None:
        datasets = client.get_map("catalog:datasets").blocking()
        assert datasets.put("doi:1", ICE) is None
        assert datasets.put("doi:1", SOIL) == ICE
        datasets.put("doi:2", ICE)
        assert datasets.get("doi:1") == SOIL
        assert datasets.contains_key("doi:2")
        eventually(datasets.size, 2)
        assert datasets.remove("doi:2") == ICE
        assert not datasets.contains_key("doi:2")
        eventually(datasets.size, 1)

    def test_conditional_writes(self, client: HazelcastClient) -> None:
        datasets = client.get_map("catalog:edited").blocking()
        assert datasets.replace("doi:1", ICE) is None
        assert datasets.put_if_absent("doi:1", ICE) is None
        assert datasets.put_if_absent("doi:1", SOIL) == ICE
        assert not datasets.replace_if_same("doi:1", SOIL, ICE)
        assert datasets.replace_if_same("doi:1", ICE, SOIL)
        assert datasets.replace("doi:1", ICE) == SOIL
        assert not datasets.remove_if_same("doi:1", SOIL)
        assert datasets.remove_if_same("doi:1", ICE)

    def test_key_sets_and_queries(self, client: HazelcastClient) -> None:
        datasets = client.get_map("catalog:searched").blocking()
        datasets.put_all({"doi:1": SOIL, "doi:2": ICE, "doi:3": "<eml/>"})
        eventually(lambda: sorted(datasets.key_set()), ["doi:1", "doi:2", "doi:3"])
        eventually(lambda: list(datasets.values(sql("title LIKE 'Arctic%'"))), [SOIL])
        datasets.add_index(["title"])
        eventually(lambda: list(datasets.key_set(equal("title", "Sea ice"))), ["doi:2"])
        eventually(lambda: datasets.aggregate(count()), 3)

    def test_the_command_line_reads_a_record(self, client: HazelcastClient) -> None:
        client.get_map("catalog:shown").blocking().put("doi:1", SOIL)
        assert json.loads(ask("record shown doi:1")) == SOIL.loads()

    def test_listeners(self, client: HazelcastClient, inbox: Inbox) -> None:
        datasets = client.get_map("catalog:heard").blocking()
        datasets.add_entry_listener(True, **inbox.on_entries("added", "updated", "removed"))
        for write, expected in [
            (lambda: datasets.put("doi:1", SOIL), ("added", "doi:1", SOIL)),
            (lambda: datasets.put("doi:1", ICE), ("updated", "doi:1", ICE)),
            (lambda: datasets.remove("doi:1"), ("removed", "doi:1", None)),
        ]:
            write()
            [(kind, key, _, value)] = inbox.take(1)
            assert (kind, key, value) == expected
