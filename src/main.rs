//! The `lagswarm` command.

fn main() -> std::process::ExitCode {
    lagswarm::main()
}
