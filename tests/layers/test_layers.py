"""The check must fail on each kind of fault that it is there for."""

import tempfile
import unittest
from pathlib import Path

import layers


def faults(crate, files, dependencies=""):
    with tempfile.TemporaryDirectory() as root:
        files = {"Cargo.toml": f"[dependencies]\n{dependencies}", "src/lib.rs": "", **files}
        for name, text in files.items():
            path = Path(root, crate, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(text)
        return list(layers.faults_in(Path(root), crate))


class Layers(unittest.TestCase):
    def test_the_core_may_not_use_tokio(self):
        assert faults("grid/core", {}, 'tokio = "1"') == ["may not depend on tokio"]

    def test_a_layer_may_use_only_those_below(self):
        upward = {"src/link/mod.rs": "use crate::{control::{A, B}};", "src/control/mod.rs": ""}
        assert faults("grid", upward) == ["link may not use control"]
        downward = {"src/link/mod.rs": "// crate::control", "src/control.rs": "use crate::link::A;"}
        assert faults("grid", downward) == []

    def test_a_cycle_is_found_through_a_re_export(self):
        files = {
            "src/lib.rs": "pub use a::A;",
            "src/a.rs": "fn f() { super::b::g() }",
            "src/b/mod.rs": "",
            "src/b/inner.rs": "use crate::A;",
        }
        [fault] = faults("client", files)
        assert "a uses b" in fault
        assert "b::inner uses a" in fault
