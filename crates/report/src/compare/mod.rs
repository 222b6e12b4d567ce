//! Two runs side by side, and the gate, which compares many pairs of runs.

mod blocks;
pub(crate) mod comparison;
pub(crate) mod gate;
pub(crate) mod gate_figure;
pub(crate) mod limit;
pub(crate) mod regression;
mod statistics;
#[cfg(test)]
mod tests;
mod trimmed_mean;
