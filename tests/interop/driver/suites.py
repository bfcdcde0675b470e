"""The scenario programs, as `tests/interop/install` leaves them."""

import os
from dataclasses import dataclass, field
from pathlib import Path

SOURCES = Path(__file__).resolve().parent.parent

# This group gets a cluster of its own, which lets nobody in without a login.
SECURITY = "security"
# Every program has a file for each of these. Those that harm a cluster come last on it.
GROUPS = (
    "maps",
    "queries",
    "collections",
    "messaging",
    "coordination",
    "catalogs",
    "connection",
    "refusals",
    "failover",
    "restarts",
    SECURITY,
)


@dataclass(frozen=True)
class Suite:
    """A program that runs the groups of scenarios that are named after its command."""

    name: str
    command: list[str]
    groups: tuple[str, ...] = GROUPS
    environment: dict[str, str] = field(default_factory=dict)


def by_language(target: Path) -> dict[str, list[Suite]]:
    built = target / "interop"

    def java(version: str, groups: tuple[str, ...]) -> Suite:
        jars = ("classes", "dependency/*", f"hazelcast-{version}.jar")
        classpath = os.pathsep.join(str(built / "java" / jar) for jar in jars)
        small = ["-Xmx256m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"]
        return Suite(f"java-{version}", ["java", *small, "-cp", classpath, "interop.Main"], groups)

    python = Suite(
        "python",
        [str(target / "venv/bin/python"), "-B", str(SOURCES / "python/main.py")],
        ("exchange", "transactions", *GROUPS),
    )
    node = Suite(
        "node",
        ["node", str(SOURCES / "node/main.js")],
        environment={"NODE_PATH": str(built / "node/node_modules")},
    )
    return {
        "python": [python],
        "node": [node],
        # Open-source Java clients after 5.4 refuse the CP calls without asking the cluster.
        "java": [
            java("5.7", ("configuration", "transactions", *GROUPS)),
            java("5.4", ("coordination", "failover", "restarts")),
        ],
        "go": [Suite("go", [str(built / "go/scenarios")])],
    }
