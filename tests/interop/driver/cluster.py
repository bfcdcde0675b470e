"""Three Filbert members on loopback, and what a scenario may have done to them."""

import json
import random
import shutil
import socket
import subprocess
import time
from pathlib import Path
from typing import Any

HOST = "127.0.0.1"
# Below the ephemeral range, so that no outgoing connection takes the port of a member that is down.
PORTS = range(22000, 23000)
SIZE = 3
DEADLINE_SECONDS = 60


class ClusterError(Exception):
    """The cluster did not do what it was asked."""


def free_addresses(count: int) -> list[str]:
    found = []
    for port in random.sample(PORTS, len(PORTS)):
        try:
            socket.create_server((HOST, port)).close()
        except OSError:
            continue
        found.append(f"{HOST}:{port}")
        if len(found) == count:
            return found
    raise ClusterError(f"fewer than {count} ports are free in {PORTS}")


class Cluster:
    """Keeps its members' data directories and logs in `home`."""

    def __init__(self, filbert: Path, home: Path) -> None:
        self.addresses = free_addresses(SIZE)
        self._filbert = filbert
        self._home = home
        self._running: dict[int, subprocess.Popen[bytes]] = {}

    def environment(self) -> dict[str, str]:
        """How a scenario program finds the cluster."""
        return {"INTEROP_MEMBERS": ",".join(self.addresses)}

    def obey(self, request: list[str]) -> str:
        """Does what a scenario asks, and returns the answer, which is one line."""
        match request:
            case ["kill"]:
                self._kill(0)
            case ["revive"]:
                self.start()
            case ["restart"]:
                self.stop()
                self.start()
            case ["replace"]:
                self.stop()
                shutil.rmtree(self._home / "data")
                self.start()
            case ["bound", queue, capacity]:
                self._command(0, "queue", "capacity", queue, capacity)
            case ["set", key, value]:
                self._command(0, "config", "set", key, value)
            case ["get", key]:
                return self._command(0, "config", "get", key).strip()
            case ["record", catalog, record_id]:
                return self._command(0, "catalog", "get", catalog, record_id).strip()
            case ["refusals"]:
                return str(sum(sum(counts.values()) for counts in self._refusals()))
            case ["refusals", *feature]:
                return str(sum(counts.get(" ".join(feature), 0) for counts in self._refusals()))
            case ["failed-logins"]:
                return str(sum(self._client_counts("failed_logins")))
            case ["connections"]:
                # One at each member is the one that asks.
                return " ".join(str(count - 1) for count in self._client_counts("connected"))
            case _:
                raise ClusterError(f"no such request: {request}")
        return "done"

    def start(self) -> None:
        """Starts the members that are not running, and waits until all call the cluster safe."""
        for member in range(SIZE):
            if member not in self._running:
                self._running[member] = self._spawn(member)
        deadline = time.monotonic() + DEADLINE_SECONDS
        while not all(self._is_safe(member) for member in self._running):
            if time.monotonic() > deadline:
                raise ClusterError(f"the cluster was not safe after {DEADLINE_SECONDS} s")
            time.sleep(0.1)

    def stop(self) -> None:
        for member in list(self._running):
            self._kill(member)

    def check_alive(self) -> None:
        """Fails if a member has ended unasked, which a failover would otherwise hide."""
        for member, process in self._running.items():
            if process.poll() is not None:
                raise ClusterError(f"member {member} ended with status {process.returncode}")

    def _refusals(self) -> list[dict[str, int]]:
        return [self._status(member)["unsupported_calls"] for member in self._running]

    def _serve_flags(self, member: int) -> list[str]:
        return [
            *("--listen", self.addresses[member]),
            *("--join", ",".join(self.addresses)),
            *("--data-dir", str(self._home / "data" / str(member))),
            # The restart scenarios show that clients carry on when their data is gone.
            *("--set", "persistence=none"),
        ]

    def _connect_flags(self, member: int) -> list[str]:
        return ["--connect", self.addresses[member]]

    def _spawn(self, member: int) -> subprocess.Popen[bytes]:
        command = [str(self._filbert), "serve", *self._serve_flags(member)]
        with (self._home / f"member-{member}.log").open("ab") as log:
            return subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=log, stderr=log)

    def _kill(self, member: int) -> None:
        process = self._running.pop(member)
        process.kill()
        process.wait()

    def _is_safe(self, member: int) -> bool:
        self.check_alive()
        try:
            status = self._status(member)
        except ClusterError:
            return False
        return bool(status["connected"] and status["safe"] and len(status["members"]) == SIZE)

    def _client_counts(self, name: str) -> list[int]:
        return [self._status(member)["clients"][name] for member in self._running]

    def _status(self, member: int) -> Any:
        return json.loads(self._command(member, "status", "--json"))

    def _command(self, member: int, *words: str) -> str:
        command = [str(self._filbert), *self._connect_flags(member), *words]
        done = subprocess.run(command, capture_output=True, text=True, timeout=DEADLINE_SECONDS)
        if done.returncode != 0:
            raise ClusterError(f"filbert {' '.join(words)}: {done.stderr.strip()}")
        return done.stdout
