"""Listeners to leave on each structure before a fault."""

import itertools
from collections.abc import Callable
from typing import Any

from hazelcast import HazelcastClient

from harness import Inbox, eventually, spread

Write = Callable[[str], Any]


def on_keys(structure: Any, inbox: Inbox) -> Write:
    structure.add_entry_listener(added_func=lambda event: inbox.put(event.key))
    return lambda word: structure.put(word, 1)


def on_items(structure: Any, inbox: Inbox) -> Write:
    structure.add_listener(True, item_added_func=lambda event: inbox.put(event.item))
    return structure.add


def on_messages(topic: Any, inbox: Inbox) -> Write:
    topic.add_listener(lambda event: inbox.put(event.message))
    return topic.publish


# How to get each structure, and how to listen to it. That returns a way to have a word heard.
# MultiMap is left out, as this client hears each of its events once for every connection.
LISTENERS = {
    "Map": (HazelcastClient.get_map, on_keys),
    "Set": (HazelcastClient.get_set, on_items),
    "Queue": (HazelcastClient.get_queue, on_items),
    "List": (HazelcastClient.get_list, on_items),
    "ReplicatedMap": (HazelcastClient.get_replicated_map, on_keys),
    "Topic": (HazelcastClient.get_topic, on_messages),
    "ReliableTopic": (HazelcastClient.get_reliable_topic, on_messages),
}


class Echo:
    """Listeners on structures of one kind that are spread over the members."""

    def __init__(self, client: HazelcastClient, structure: str, prefix: str) -> None:
        get, listen = LISTENERS[structure]
        self._inbox = Inbox()
        self._rounds = itertools.count()
        self._writes = {
            name: listen(get(client, name).blocking(), self._inbox) for name in spread(prefix)
        }

    def hears_each_write(self) -> None:
        words = self._write()
        assert sorted(self._inbox.take(len(words))) == sorted(words)

    def hears_again(self) -> None:
        """For a new connection, where a client registers again without saying when it has."""
        rounds: list[set[str]] = []

        def heard_a_whole_round() -> bool:
            rounds.append(self._write())
            heard = set(self._inbox.queue.copy())
            return any(words <= heard for words in rounds)

        eventually(heard_a_whole_round)

    def _write(self) -> set[str]:
        number = next(self._rounds)
        for name, write in self._writes.items():
            write(f"{name}/{number}")
        return {f"{name}/{number}" for name in self._writes}
