"""Types the commands of a page into Bash, and compares what they print with what it shows.

A `console` block has commands after `$ `, each followed by its output. A `python` block is a
program that must succeed.
"""

import fcntl
import os
import re
import socket
import struct
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PAGE_SECONDS = 300
MARK = "@@ next command @@"
BLOCK = re.compile(r"^```(console|python)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Ids and times differ from run to run.
VARIABLE = re.compile(r"\b[0-9a-f]{16}\b|\d{4}-\d\d-\d\dT[\d:.]+Z")
SIOCSIFFLAGS, IFF_UP = 0x8914, 1


@dataclass
class Step:
    command: str
    output: str = ""


def steps_in(page: str) -> list[Step]:
    steps: list[Step] = []
    for language, block in BLOCK.findall(page):
        if language == "python":
            steps.append(Step(f"python3 - <<'END'\n{block}END\n"))
            continue
        for line in block.splitlines(keepends=True):
            if line.startswith("$ "):
                steps.append(Step(line[2:]))
            elif steps[-1].command.endswith("\\\n"):
                steps[-1].command += line
            else:
                steps[-1].output += line
    return steps


def check(page: Path) -> None:
    steps = steps_in(page.read_text())
    if not steps:
        sys.exit(f"{page} has no commands")
    script = "".join(f"{step.command}echo '{MARK}'\n" for step in steps)
    with tempfile.TemporaryDirectory() as folder, tempfile.TemporaryFile("w+") as printed:
        subprocess.run(
            ["bash", "-c", script],
            cwd=folder,
            stdout=printed,
            stderr=printed,
            timeout=PAGE_SECONDS,
            check=False,
        )
        printed.seek(0)
        outputs = printed.read().split(f"{MARK}\n")
    for step, output in zip(steps, outputs[:-1], strict=True):
        if VARIABLE.sub("", output) != VARIABLE.sub("", step.output):
            sys.exit(f"{page}: $ {step.command}printed:\n{output}but it shows:\n{step.output}")
    print(f"{page}: {len(steps)} commands print what it shows")


if __name__ == "__main__":
    # The pages use fixed ports and leave servers running, so each gets namespaces of its own,
    # which end with this process.
    if os.getpid() != 1:
        sys.exit("run this through tests/manual/run")
    fcntl.ioctl(socket.socket(), SIOCSIFFLAGS, struct.pack("16sH14x", b"lo", IFF_UP))
    check(Path(sys.argv[1]))
