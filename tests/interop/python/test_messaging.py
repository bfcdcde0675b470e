"""Topic, Ringbuffer and the reliable topic."""

import pytest
from hazelcast import HazelcastClient
from hazelcast.errors import StaleSequenceError

from harness import Inbox

MESSAGES = [f"message-{number}" for number in range(100)]


class TestTopic:
    def test_messages_come_in_order(
        self, client: HazelcastClient, other: HazelcastClient, name: str, inbox: Inbox
    ) -> None:
        heard, news = client.get_topic(name).blocking(), other.get_topic(name).blocking()
        registration = heard.add_listener(lambda event: inbox.put(event.message))
        for message in MESSAGES[:50]:
            news.publish(message)
        news.publish_all(MESSAGES[50:])
        assert inbox.take(len(MESSAGES)) == MESSAGES
        assert heard.remove_listener(registration)


class TestReliableTopic:
    def test_messages_come_in_order(
        self, client: HazelcastClient, other: HazelcastClient, name: str, inbox: Inbox
    ) -> None:
        heard, news = (one.get_reliable_topic(name).blocking() for one in (client, other))
        news.publish("before the listener")
        registration = heard.add_listener(lambda event: inbox.put(event.message))
        for message in MESSAGES[:50]:
            news.publish(message)
        news.publish_all(MESSAGES[50:])
        assert inbox.take(len(MESSAGES)) == MESSAGES
        assert heard.remove_listener(registration)


class TestRingbuffer:
    def test_sequences(self, client: HazelcastClient, name: str) -> None:
        ring = client.get_ringbuffer(name).blocking()
        assert (ring.head_sequence(), ring.tail_sequence()) == (0, -1)
        assert ring.add("a") == 0
        assert ring.add_all(["b", "c", "d"]) == 3
        assert (ring.size(), ring.read_one(1)) == (4, "b")
        batch = ring.read_many(1, 1, 2)
        assert (list(batch), batch.next_sequence_to_read_from) == (["b", "c"], 3)

    def test_a_read_waits_for_its_items(self, client: HazelcastClient, name: str) -> None:
        ring = client.get_ringbuffer(name)
        reading = ring.read_many(0, 2, 10)
        ring.add("a").result()
        assert not reading.done()
        ring.add("b").result()
        assert list(reading.result()) == ["a", "b"]

    def test_the_oldest_items_are_overwritten(self, client: HazelcastClient, name: str) -> None:
        ring = client.get_ringbuffer(name).blocking()
        assert ring.capacity() == 10_000
        for start in range(0, 11_000, 1000):
            ring.add_all(list(range(start, start + 1000)))
        assert (ring.head_sequence(), ring.size(), ring.read_one(1000)) == (1000, 10_000, 1000)
        with pytest.raises(StaleSequenceError):
            ring.read_one(999)
