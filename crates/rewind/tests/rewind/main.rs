//! The rewind, its traces and its gate, through their interfaces.

mod format_2;
mod gate;
mod memory;
mod oracle;
mod random;
mod random_match;
mod rules;
mod traces;

use lagswarm_rewind_bench::CountingAllocator;

#[global_allocator]
static ALLOCATOR: CountingAllocator = CountingAllocator;
