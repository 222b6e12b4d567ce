//! Thresholds: `QUANTITY{SCOPE} COMPARISON LIMIT`, as in `rtt.p99{profile=4g} < 150ms`.

mod allowance;
#[cfg(test)]
mod coarse_tests;
pub(crate) mod condition;
mod lookup;
pub(crate) mod monitor;
mod own_names;
pub(crate) mod quantity;
pub(crate) mod scope;
mod series;
mod silence;
#[cfg(test)]
mod tests;
