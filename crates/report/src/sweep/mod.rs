//! A sweep: the same scenario, run with every combination of some keys' values.

pub(crate) mod costs;
pub(crate) mod estimate;
mod findings;
pub(crate) mod grid;
pub(crate) mod results;
#[cfg(test)]
mod tests;
