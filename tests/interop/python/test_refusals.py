"""What Filbert lacks, or has no worker for, fails at once and is counted. The client goes on."""

import time
from collections.abc import Iterator
from contextlib import contextmanager

import pytest
from hazelcast import HazelcastClient
from hazelcast.errors import HazelcastSerializationError, UnsupportedOperationError
from hazelcast.serialization.api import IdentifiedDataSerializable, ObjectDataOutput
from hazelcast.sql import HazelcastSqlError

from harness import ask

# Far below the time for which a client would resend a call.
AT_ONCE_SECONDS = 5


class JavaCode(IdentifiedDataSerializable):
    """Names a class that a Hazelcast member would have to have."""

    def write_data(self, output: ObjectDataOutput) -> None:
        output.write_int(1)

    def get_factory_id(self) -> int:
        return 66

    def get_class_id(self) -> int:
        return 1


@contextmanager
def refused(client: HazelcastClient, error: type[Exception]) -> Iterator[pytest.ExceptionInfo]:
    before, began = int(ask("refusals")), time.monotonic()
    with pytest.raises(error) as raised:
        yield raised
    assert time.monotonic() - began < AT_ONCE_SECONDS
    assert int(ask("refusals")) > before
    assert client.get_map("untouched").blocking().is_empty()


class TestRefusal:
    def test_entry_processors(self, client: HazelcastClient, name: str) -> None:
        stock = client.get_map(name).blocking()
        stock.set("nuts", 1)
        with refused(client, HazelcastSerializationError):
            stock.execute_on_key("nuts", JavaCode())
        with refused(client, HazelcastSerializationError):
            stock.execute_on_entries(JavaCode())

    def test_executors(self, client: HazelcastClient, name: str) -> None:
        with refused(client, UnsupportedOperationError) as raised:
            client.get_executor(name).blocking().execute_on_key_owner("nuts", JavaCode())
        raised.match("members cannot run.*filbert-java")

    def test_sql(self, client: HazelcastClient) -> None:
        with refused(client, HazelcastSqlError) as raised:
            client.sql.execute("SELECT 1").result()
        _, cause = raised.value.args
        assert isinstance(cause, UnsupportedOperationError)
