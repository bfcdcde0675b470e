"""Reports each test to the driver, and gives tests their clients.

A test's structure is its `structure` parameter, or else the name of its class.
"""

from collections.abc import Generator, Iterator
from typing import Any

import hazelcast
import pytest
from hazelcast import HazelcastClient

from harness import Connect, Inbox, clients, tell


def pytest_sessionstart() -> None:
    tell(f"@client {hazelcast.__version__}")


def pytest_report_teststatus(report: pytest.TestReport) -> tuple[str, str, str] | None:
    """Leaves out the dots, which would share a line with what the driver is told."""
    return (report.outcome, "", "") if report.when == "call" or not report.passed else None


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item: pytest.Function) -> Generator[None, Any, pytest.TestReport]:
    report = yield
    if report.when == "call" or not report.passed:
        parameters = item.callspec.params if hasattr(item, "callspec") else {}
        structure = parameters.get("structure") or item.cls.__name__.removeprefix("Test")
        scenario = item.originalname.removeprefix("test_").replace("_", " ")
        if parameters and "structure" not in parameters:
            scenario += f" ({item.callspec.id})"
        if report.skipped:
            scenario += f" ({report.longrepr[2].removeprefix('Skipped: ')})"
        verdict = {"passed": "pass", "failed": "fail", "skipped": "skip"}[report.outcome]
        tell(f"@{verdict} {structure} {scenario}")
    return report


@pytest.fixture
def connect() -> Iterator[Connect]:
    with clients() as connect:
        yield connect


@pytest.fixture(scope="module")
def connect_for_module() -> Iterator[Connect]:
    with clients() as connect:
        yield connect


@pytest.fixture(scope="module")
def client(connect_for_module: Connect) -> HazelcastClient:
    return connect_for_module()


@pytest.fixture(scope="module")
def other(connect_for_module: Connect) -> HazelcastClient:
    """A second client, and so a second owner of locks."""
    return connect_for_module()


@pytest.fixture
def name(request: pytest.FixtureRequest) -> str:
    """A name that no other test uses."""
    return request.node.nodeid


@pytest.fixture
def inbox() -> Inbox:
    return Inbox()
