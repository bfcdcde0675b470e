"""Gives each suite new clusters of three, and sums up. `tests/interop/run` starts this."""

import argparse
import shutil
import signal
import sys
import time
from pathlib import Path

from cluster import Cluster, ClusterError
from conversation import converse
from report import Report, table
from secured import SecuredCluster
from suites import GROUPS, SECURITY, Suite, by_language

MEMBER_LOG_LINES = 20


def run(suite: Suite, groups: list[str], filbert: Path, home: Path) -> Report:
    shutil.rmtree(home, ignore_errors=True)
    report = Report(suite.name)
    if ordinary := [group for group in groups if group != SECURITY]:
        run_on(Cluster(filbert, home), suite, ordinary, report, home)
    if SECURITY in groups:
        run_on(SecuredCluster(filbert, home / SECURITY), suite, [SECURITY], report, home / SECURITY)
    return report


def run_on(cluster: Cluster, suite: Suite, groups: list[str], whole: Report, home: Path) -> None:
    home.mkdir(parents=True)
    report = Report(suite.name)
    try:
        cluster.start()
        with (home / "client.log").open("a") as log:
            status = converse(suite, groups, cluster, report, log)
        cluster.check_alive()
        if not report.outcomes or (status != 0 and not report.failures()):
            report.problem = f"ended with status {status} after {len(report.outcomes)} scenarios"
    except ClusterError as error:
        report.problem = str(error)
    finally:
        cluster.stop()
        shutil.rmtree(home / "data", ignore_errors=True)
    if report.failures():
        show_logs(home)
    whole.extend(report)


def show_logs(home: Path) -> None:
    for log in sorted(home.glob("*.log")):
        lines = log.read_text(errors="replace").splitlines()
        shown = lines if log.stem == "client" else lines[-MEMBER_LOG_LINES:]
        print(f"--- {log}", *shown, sep="\n", file=sys.stderr)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--filbert", type=Path, required=True)
    parser.add_argument("--target", type=Path, required=True)
    parser.add_argument("--only", action="append", choices=["exchange", "configuration", *GROUPS])
    parser.add_argument("languages", nargs="+")
    options = parser.parse_args()
    # Unwinding is what stops the members.
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))

    began = time.monotonic()
    reports = []
    for language in options.languages:
        for suite in by_language(options.target)[language]:
            if groups := [group for group in suite.groups if group in (options.only or [group])]:
                home = options.target / "interop/runs" / suite.name
                reports.append(run(suite, groups, options.filbert, home))
    if not reports:
        parser.error("these clients have none of these groups")

    print(f"\n{table(reports)}\n")
    failures = [f"FAIL  {r.suite:8} {failure}" for r in reports for failure in r.failures()]
    passed = sum(o.verdict == "pass" for report in reports for o in report.outcomes)
    print(*failures, f"The scenarios took {time.monotonic() - began:.0f} s.", sep="\n")
    print(f"interop: {passed} passed, {len(failures)} failed")
    return 1 if failures else 0


if __name__ == "__main__":
    sys.exit(main())
