//! The `lagswarm` command.

use lagswarm_rewind_bench::CountingAllocator;

/// `lagswarm bench` fails a rewind that allocates.
#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;

fn main() -> std::process::ExitCode {
    lagswarm::main()
}
