//! The `lagswarm` command.

fn main() {}
