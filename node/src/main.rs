//! The `filbert` binary.

fn main() -> std::process::ExitCode {
    filbert_node::main()
}
