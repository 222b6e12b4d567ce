//! Thresholds: `QUANTITY{SCOPE} COMPARISON LIMIT`, as in `rtt.p99{profile=4g} < 150ms`.

mod allowance;
pub(crate) mod condition;
mod lookup;
pub(crate) mod monitor;
pub(crate) mod quantity;
pub(crate) mod scope;
mod series;
mod silence;
#[cfg(test)]
mod tests;
