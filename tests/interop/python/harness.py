"""Connecting, waiting, and asking things of the driver."""

import os
import queue
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from hazelcast import HazelcastClient

MEMBERS = os.environ["INTEROP_MEMBERS"].split(",")
DEADLINE_SECONDS = 30
# Options for a client with one connection, to the member that the driver kills.
SINGLE_CONNECTION = {"smart_routing": False, "cluster_members": MEMBERS[:1]}

Connect = Callable[..., HazelcastClient]


def tell(line: str) -> None:
    print(line, flush=True)


def ask(request: str) -> str:
    tell(f"@ask {request}")
    return input()


@contextmanager
def clients() -> Iterator[Connect]:
    """Gives a way to connect clients, and shuts them down afterwards."""
    defaults = {
        "cluster_members": MEMBERS,
        "cluster_connect_timeout": 2 * DEADLINE_SECONDS,
        "invocation_timeout": DEADLINE_SECONDS,
        "retry_initial_backoff": 0.1,
        "retry_max_backoff": 0.5,
        "statistics_enabled": False,
    }
    with ExitStack() as stack:

        def connect(**options: Any) -> HazelcastClient:
            client = HazelcastClient(**defaults | options)
            stack.callback(client.shutdown)
            return client

        yield connect


def eventually(read: Callable[[], Any], expected: Any = True) -> None:
    deadline = time.monotonic() + DEADLINE_SECONDS
    while (found := read()) != expected:
        assert time.monotonic() < deadline, f"waited for {expected!r}, but it is still {found!r}"
        time.sleep(0.05)


def spread(prefix: str) -> list[str]:
    """Enough names for every member to own some."""
    return [f"{prefix}-{number}" for number in range(12)]


class Inbox(queue.Queue[Any]):
    """What listeners have heard."""

    def take(self, count: int) -> list[Any]:
        taken = []
        try:
            while len(taken) < count:
                taken.append(self.get(timeout=DEADLINE_SECONDS))
        except queue.Empty:
            raise AssertionError(f"heard {len(taken)} of {count}: {taken}") from None
        return taken

    def on_entries(self, *kinds: str) -> dict[str, Callable[[Any], None]]:
        """Listener arguments that note (kind, key, old value, value)."""
        return {
            f"{kind}_func": lambda e, kind=kind: self.put((kind, e.key, e.old_value, e.value))
            for kind in kinds
        }

    def on_items(self) -> dict[str, Any]:
        """Listener arguments that note (kind, item)."""
        return {
            "include_value": True,
            "item_added_func": lambda event: self.put(("added", event.item)),
            "item_removed_func": lambda event: self.put(("removed", event.item)),
        }
