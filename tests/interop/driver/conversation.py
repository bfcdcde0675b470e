"""Runs one scenario program against a cluster.

The program finds the members in `INTEROP_MEMBERS`, and speaks by lines on its standard output:

    @client VERSION             the version of the client that it has loaded
    @pass STRUCTURE SCENARIO    an outcome; also @fail and @skip
    @ask REQUEST                see `Cluster.obey`; the answer is a line on its standard input

Whatever else it prints goes to a log.
"""

import os
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TextIO

from cluster import Cluster
from report import Outcome, Report
from suites import Suite

# The programs time their scenarios themselves. This is for one that hangs between them.
DEADLINE_SECONDS = 900


def converse(suite: Suite, groups: list[str], cluster: Cluster, report: Report, log: TextIO) -> int:
    """Adds the program's outcomes to the report, and returns its exit status."""
    with running(suite, groups, cluster, log) as program:
        assert program.stdout
        began = time.monotonic()
        for line in program.stdout:
            match line.split():
                case ["@client", version]:
                    report.version = version
                case ["@pass" | "@fail" | "@skip" as verdict, structure, *words]:
                    now = time.monotonic()
                    report.add(Outcome(verdict[1:], structure, " ".join(words), now - began))
                    began = now
                case ["@ask", *request]:
                    print(cluster.obey(request), file=program.stdin, flush=True)
                case [_, *_]:
                    print(line, end="", file=log, flush=True)
        return program.wait()


@contextmanager
def running(
    suite: Suite, groups: list[str], cluster: Cluster, log: TextIO
) -> Iterator[subprocess.Popen[str]]:
    with subprocess.Popen(
        [*suite.command, *groups],
        env={**os.environ, **suite.environment, **cluster.environment()},
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=log,
        text=True,
    ) as program:
        watchdog = threading.Timer(DEADLINE_SECONDS, program.kill)
        watchdog.start()
        try:
            yield program
        finally:
            watchdog.cancel()
            program.kill()
