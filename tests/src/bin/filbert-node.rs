//! The `filbert` binary again, because Cargo gives tests only the binaries of their own package.

fn main() -> std::process::ExitCode {
    filbert_node::main()
}
