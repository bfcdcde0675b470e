"""Checks that the code keeps to its layers, and prints each import that does not.

A crate depends only on what CRATES allows it, and its top-level modules import each other in no
cycle. A folder of the grid uses only the ones before it in GRID_LAYERS, and the modules of one
layer have no cycle either. The control layer counts as one module. Tests and fuzzers are exempt.
"""

import graphlib
import itertools
import re
import sys
import tomllib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

Module = tuple[str, ...]

# For each crate, which of the project's crates it may use, and whether it may use tokio.
CRATES = {
    "client/protocol": set(),
    "grid/query": {"protocol"},
    "client/io": {"protocol", "tokio"},
    "grid/core": {"protocol", "query"},
    "grid/catalog": {"protocol", "core", "io", "tokio"},
    "client": {"protocol", "io", "tokio"},
    "grid": {"protocol", "query", "io", "core", "catalog", "client", "tokio"},
    "grid/sql": {"protocol", "query", "io", "filbert", "tokio"},
    "node": {"protocol", "query", "core", "client", "filbert", "sql", "tokio"},
}
GRID_LAYERS = ["link", "control", "data", "services", "gateway", "member"]
EXEMPT = {"tests", "fuzzing", "golden"}

COMMENT_OR_STRING = re.compile(r'//[^\n]*|\'"\'|"(?:\\.|[^"\\])*"', re.DOTALL)
INLINE_TEST = re.compile(
    r"^#\[(?:cfg\(test\)|test|tokio::test.*)\]\n.*\{\n(?:.*\n)*?\}$", re.MULTILINE
)
USE = re.compile(r"\buse ([^;]+);")
INLINE_PATH = re.compile(r"\b(?:crate|super)(?:::\w+)+")


def flatten(tree: str) -> Iterator[Module]:
    """Yields each path of a `use` tree, such as `a::{b, c::d}`."""
    prefixes: list[Module] = [()]
    path: Module = ()
    for token in re.findall(r"\bas \w+|\w+|[{},*]", tree + ","):
        if token == "{":
            prefixes.append(prefixes[-1] + path)
            path = ()
        elif token in ",}":
            if path:
                yield prefixes[-1] + path
            path = ()
            if token == "}":
                prefixes.pop()
        elif token != "self" and not token.startswith("as "):
            path += (token,)


class Crate:
    """The modules of one crate, and what each imports from the others."""

    def __init__(self, source: Path) -> None:
        self.code: dict[Module, str] = {}
        for file in sorted(source.rglob("*.rs")):
            parts = file.relative_to(source).with_suffix("").parts
            module = parts[:-1] if parts[-1] in ("mod", "lib") else parts
            if EXEMPT.isdisjoint(module):
                self.code[module] = INLINE_TEST.sub("", COMMENT_OR_STRING.sub("", file.read_text()))

    def paths_in(self, module: Module) -> Iterator[Module]:
        """Yields the paths into this crate that a module names, each from the crate's root."""
        code = self.code[module]
        paths = [path for tree in USE.findall(code) for path in flatten(tree)]
        paths += [tuple(path.split("::")) for path in INLINE_PATH.findall(USE.sub("", code))]
        for path in paths:
            if path[0] == "crate":
                yield path[1:]
            elif levels := path.count("super"):
                yield module[:-levels] + path[levels:]
            elif (*module, path[0]) in self.code:
                yield module + path

    def home_of(self, path: Module) -> Module:
        """Finds the module that defines an item, through its parents' re-exports."""
        depth = max(depth for depth in range(len(path) + 1) if path[:depth] in self.code)
        module, rest = path[:depth], path[depth:]
        for imported in self.paths_in(module) if rest else ():
            is_from_child = imported[:depth] == module and len(imported) > depth + 1
            is_from_child = is_from_child and imported[: depth + 1] in self.code
            is_glob = imported[-1:] == ("*",) and self.has_item(imported[:-1], rest[0])
            if is_from_child and (is_glob or imported[-1] == rest[0]):
                return self.home_of((*imported[:-1], rest[0]))
        return module

    def has_item(self, module: Module, name: str) -> bool:
        declaration = rf"^pub (?:\w+ |use [^;]*\b){re.escape(name)}\b"
        return bool(re.search(declaration, self.code.get(module, ""), re.MULTILINE))

    def imports(self, depth: int) -> dict[Module, dict[Module, Module]]:
        """Maps each module at this depth to the siblings that it uses, and where it does."""
        found: dict[Module, dict[Module, Module]] = defaultdict(dict)
        for module in self.code:
            for used in map(self.home_of, self.paths_in(module)):
                ours, theirs = module[:depth], used[:depth]
                if (
                    len(ours) == len(theirs) == depth
                    and ours[:-1] == theirs[:-1]
                    and ours != theirs
                ):
                    found[ours].setdefault(theirs, module)
        return found


def cycles(imports: dict[Module, dict[Module, Module]]) -> Iterator[str]:
    try:
        graphlib.TopologicalSorter(imports).prepare()
    except graphlib.CycleError as error:
        steps = itertools.pairwise(reversed(error.args[1]))
        yield "import cycle: " + ", ".join(
            f"{'::'.join(imports[a][b])} uses {b[-1]}" for a, b in steps
        )


def faults_in(root: Path, crate: str) -> Iterator[str]:
    for name in tomllib.loads((root / crate / "Cargo.toml").read_text())["dependencies"]:
        short = "tokio" if name.startswith("tokio") else name.removeprefix("filbert-")
        if name.startswith(("tokio", "filbert")) and short not in CRATES[crate]:
            yield f"may not depend on {name}"

    modules = Crate(root / crate / "src")
    yield from cycles(modules.imports(depth=1))
    if crate == "grid":
        yield from cycles(
            {
                module: used
                for module, used in modules.imports(depth=2).items()
                if module[0] != "control"
            }
        )
        for (layer,), used in modules.imports(depth=1).items():
            below = GRID_LAYERS[: GRID_LAYERS.index(layer)] if layer in GRID_LAYERS else []
            yield from (
                f"{'::'.join(by)} may not use {other}"
                for (other,), by in used.items()
                if other not in below
            )


def main(root: Path) -> int:
    faults = [f"{crate}: {fault}" for crate in CRATES for fault in faults_in(root, crate)]
    print("\n".join(faults) or "the layers hold")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(Path(__file__).resolve().parents[2]))
