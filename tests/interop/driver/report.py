"""Outcomes: a line for each as it comes, and a table by structure and client at the end."""

from collections import Counter
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Outcome:
    verdict: str
    structure: str
    scenario: str
    seconds: float


@dataclass
class Report:
    """What one suite did."""

    suite: str
    version: str = "?"
    outcomes: list[Outcome] = field(default_factory=list)
    problem: str | None = None

    def add(self, outcome: Outcome) -> None:
        self.outcomes.append(outcome)
        verdict = "FAIL" if outcome.verdict == "fail" else outcome.verdict
        what = f"{outcome.structure}: {outcome.scenario}"
        print(f"{verdict}  {self.suite:8} {outcome.seconds:5.1f} s  {what}", flush=True)

    def extend(self, later: "Report") -> None:
        """Takes in what the same suite did with another cluster."""
        self.version = later.version if later.outcomes else self.version
        self.outcomes += later.outcomes
        self.problem = "; ".join(filter(None, [self.problem, later.problem])) or None

    def failures(self) -> list[str]:
        failed = [f"{o.structure}: {o.scenario}" for o in self.outcomes if o.verdict == "fail"]
        return [*failed, self.problem] if self.problem else failed

    def heading(self) -> str:
        return f"{self.suite.partition('-')[0]} {self.version}"

    def cell(self, structure: str) -> str:
        verdicts = Counter(o.verdict for o in self.outcomes if o.structure == structure)
        if verdicts["fail"]:
            return f"{verdicts['pass']}, and {verdicts['fail']} FAILED"
        return str(verdicts["pass"] or "-")


def table(reports: list[Report]) -> str:
    """How many scenarios passed, in Markdown."""
    structures = dict.fromkeys(o.structure for report in reports for o in report.outcomes)
    rows = [
        ["scenarios passed", *(report.heading() for report in reports)],
        ["---"] * (1 + len(reports)),
        *([name, *(report.cell(name) for report in reports)] for name in structures),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join(f"| {' | '.join(map(str.ljust, row, widths))} |" for row in rows)
